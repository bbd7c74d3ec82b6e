"""Steps that leave several tensors idle for long, and use each in its own way. Tensor N of KINDS
has 8 + 2N MiB. Prints the kinds whose bytes were found unchanged, for each step."""

import ctypes

import torch
import torch.distributed as dist
from torch.testing._internal.distributed.fake_pg import FakeStore
from torch.utils._python_dispatch import TorchDispatchMode

MIB = 1 << 20
hidden = []
cudart = ctypes.CDLL(f"libcudart.so.{torch.version.cuda[:2]}")
cudart.cudaMemcpy.argtypes = [ctypes.c_void_p, ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int]


def copy_by_pointer(tensor):
    copy = torch.empty(tensor.shape, dtype=tensor.dtype)
    assert cudart.cudaMemcpy(copy.data_ptr(), tensor.data_ptr(), tensor.nbytes, 2) == 0
    return copy


def plain(tensor):
    return tensor.cpu()


@torch.library.custom_op("kinds::custom", mutates_args=())
def custom(tensor: torch.Tensor) -> torch.Tensor:
    return copy_by_pointer(tensor)


@torch.library.custom_op("kinds::custom_of_aten", mutates_args=())
def custom_of_aten(tensor: torch.Tensor) -> torch.Tensor:
    return tensor.cpu()


class HiddenUseMode(TorchDispatchMode):
    def __torch_dispatch__(self, *_):
        return copy_by_pointer(hidden.pop())


class HiddenUseTensor(torch.Tensor):
    @classmethod
    def __torch_dispatch__(cls, *_):
        return copy_by_pointer(hidden.pop())


def behind_a_mode(tensor):
    hidden.append(tensor)
    with HiddenUseMode():
        return torch.neg(small)


def behind_a_subclass(tensor):
    hidden.append(tensor)
    return torch.neg(torch.Tensor._make_wrapper_subclass(HiddenUseTensor, (1,), device="cuda"))


def collective(tensor):
    dist.all_reduce(tensor)
    return tensor.cpu()


def lent_to_a_stream(tensor):
    tensor.record_stream(side)
    return tensor.cpu()


KINDS = {
    "plain": plain,
    "custom": custom,
    "custom_of_aten": custom_of_aten,
    "behind_a_mode": behind_a_mode,
    "behind_a_subclass": behind_a_subclass,
    "collective": collective,
    "lent_to_a_stream": lent_to_a_stream,
}

torch.manual_seed(0)
dist.init_process_group("fake", rank=0, world_size=2, store=FakeStore())
side, small = torch.cuda.Stream(), torch.ones(1, device="cuda")
weight = torch.ones(64, 64, device="cuda", requires_grad=True)
optimizer = torch.optim.SGD([weight])
places, values = torch.zeros(1, 111, dtype=torch.long).cuda(), torch.ones(111).cuda()
sparse = torch.sparse_coo_tensor(places, values, (5,), check_invariants=False)
for _ in range(5):
    sources = [torch.randint(1 << 62, ((8 + 2 * n) * MIB // 8,)) for n in range(len(KINDS))]
    idle = [source.cuda() for source in sources]
    peak = torch.zeros(64 * MIB, dtype=torch.uint8, device="cuda")
    (weight @ weight).sum().backward()
    sparse._nnz()
    del peak
    uses = zip(KINDS.items(), idle, sources, strict=True)
    print(*(name for (name, use), tensor, source in uses if torch.equal(use(tensor), source)))
    del idle, uses
    optimizer.step()
    optimizer.zero_grad()
