"""Uses each feature of torch's CUDA allocator beyond allocation. Prints the results as JSON."""

import ctypes
import gc
import json
import os
import sys
import threading

import torch

MIB = 1 << 20
parts = []
part = parts.append


def noise(size):
    return torch.randint(1 << 62, (size // 8 + 1,)).view(torch.uint8)[:size]


def blank(size):
    return torch.empty(size, dtype=torch.uint8, device="cuda")


def statistic(name):
    return torch.cuda.memory_stats()[name]


def failure(action):
    try:
        action()
    except RuntimeError as error:
        return f"{type(error).__name__}: {error}"
    return None


@part
def empty_cache():
    kept = noise(MIB)
    on_device, dropped = kept.cuda(), blank(40 * MIB)
    del dropped
    before = torch.cuda.memory_reserved()
    torch.cuda.empty_cache()
    generic = torch.accelerator if torch.__version__ >= "2.9" else torch.cuda
    return {
        "released": before - torch.cuda.memory_reserved(),
        "intact": torch.equal(on_device.cpu(), kept),
        "accelerator": generic.memory_allocated(),
        "backend": torch.cuda.get_allocator_backend(),
    }


@part
def out_of_memory():
    seen = []
    torch._C._cuda_attach_out_of_memory_observer(lambda *facts: seen.append(facts[1]))
    message = failure(lambda: blank(1 << 40))
    return {"message": message, "observed": seen, "count": statistic("num_ooms")}


@part
def memory_fraction():
    torch.cuda.set_per_process_memory_fraction(50 * MIB / torch.cuda.mem_get_info()[1])
    failures = [failure(lambda size=size: blank(size * MIB)) for size in (30, 60, 40)]
    torch.cuda.set_per_process_memory_fraction(1.0)
    failures.append(failure(lambda: blank(60 * MIB)))
    return [text and text.split(":")[0] for text in failures]


@part
def raw_blocks():
    address = torch.cuda.caching_allocator_alloc(1000)
    held = torch.cuda.memory_allocated()
    torch.cuda.caching_allocator_delete(address)
    data = noise(700)
    grown = data.cuda().resize_(5000)
    intact = torch.equal(grown[:700].cpu(), data)
    return [held, torch.cuda.memory_allocated(), intact, blank(0).data_ptr()]


@part
def record_stream():
    """Each block is freed while a side stream has yet to read it, and then wanted again. The read
    bypasses the interposer, so that only record_stream reveals it."""
    dlvsym, word = ctypes.CDLL(None).dlvsym, ctypes.c_void_p
    dlvsym.restype = ctypes.CFUNCTYPE(word, word, ctypes.c_char_p)
    real_dlsym = dlvsym(None, b"dlsym", b"GLIBC_2.34") or dlvsym(None, b"dlsym", b"GLIBC_2.2.5")
    address = real_dlsym(ctypes.CDLL("libcuda.so.1")._handle, b"cuMemcpyAsync")
    unseen_copy = ctypes.CFUNCTYPE(ctypes.c_int, word, word, word, word)(address)
    side, sources = torch.cuda.Stream(), [noise(4 * MIB) for _ in range(6)]
    copies = [blank(4 * MIB) for _ in sources]
    for source, copy in zip(sources, copies, strict=True):
        block = source.cuda()
        side.wait_stream(torch.cuda.current_stream())
        assert unseen_copy(copy.data_ptr(), block.data_ptr(), block.nbytes, side.cuda_stream) == 0
        block.record_stream(side)
        del block
    side.synchronize()
    return [torch.equal(copy.cpu(), source) for source, copy in zip(sources, copies, strict=True)]


@part
def graph():
    source, captured, replayed = blank(3 * MIB), torch.cuda.CUDAGraph(), []
    with torch.cuda.graph(captured):
        result = source.clone().clone()
    for _ in range(3):
        data = noise(3 * MIB)
        source.copy_(data)
        captured.replay()
        replayed.append(torch.equal(result.cpu(), data))
    private = torch.cuda.memory_snapshot(captured.pool())
    return {
        "replayed": replayed,
        "private": sum(segment["requested_size"] for segment in private),
        "peak": statistic("requested_bytes.all.peak"),
    }


@part
def pool():
    """A pool takes this thread's blocks alone."""
    own, others = torch.cuda.MemPool(), []
    with torch.cuda.use_mem_pool(own):
        inside = blank(5000)
        thread = threading.Thread(target=lambda: others.append(blank(7000)))
        thread.start()
        thread.join()
    inside.record_stream(torch.cuda.Stream())
    requested = sum(segment["requested_size"] for segment in own.snapshot())
    total = statistic("requested_bytes.all.current")
    standard = [
        torch._C._has_Standard_Deleter(t.untyped_storage()._cdata) for t in (inside, *others)
    ]
    del inside
    return [requested, total, standard]


@part
def checkpoint():
    """What CUDA graph trees do to return a pool to an earlier state."""
    captured = torch.cuda.CUDAGraph()
    with torch.cuda.graph(captured):
        output = blank(9000).clone()
    address, state = output.data_ptr(), torch._C._cuda_getCheckpointState(0, captured.pool())
    del output
    storage = torch._C._construct_storage_from_data_pointer(address, torch.device("cuda", 0), 9000)
    torch._C._cuda_setCheckpointPoolState(0, state, [], [storage._cdata])
    seen = [
        torch._C._has_Standard_Deleter(storage._cdata),
        torch._C._cuda_checkPoolLiveAllocations(0, captured.pool(), {address}),
        statistic("requested_bytes.all.current"),
    ]
    torch._C._free_And_Remove_DeleterFn(storage._cdata)
    return [*seen, statistic("requested_bytes.all.current")]


@part
def cudnn_benchmark():
    """The stub of cuDNN has an engine that wants 256 MiB."""
    ooms = statistic("num_ooms")
    model = torch.nn.Sequential(torch.nn.Conv2d(8, 8, 3), torch.nn.BatchNorm2d(8)).cuda()
    with torch.backends.cudnn.flags(enabled=True, benchmark=True):
        model(torch.randn(4, 8, 16, 16).cuda()).sum().backward()
    return {
        "workspace": torch.cuda.max_memory_allocated() // MIB,
        "ooms": statistic("num_ooms") - ooms,
    }


@part
def sharing():
    return failure(lambda: blank(100).untyped_storage()._share_cuda_())


@part
def profiler():
    activities = [torch.profiler.ProfilerActivity.CPU]
    with torch.profiler.profile(activities=activities, profile_memory=True) as profile:
        kept = blank(4000)
    del kept
    return [e.device_memory_usage for e in profile.events() if e.name == "aten::empty"]


@part
def second_device():
    data = noise(11000)
    there = data.cuda().to("cuda:1")
    back = there.to("cuda:0")
    return [torch.equal(back.cpu(), data), torch.cuda.memory_allocated(1)]


@part
def fork():
    """A loader's worker may collect a tensor of its parent's."""
    data = noise(MIB)
    on_device = data.cuda()
    if not (child := os.fork()):
        del on_device
        os._exit(int(torch.ones(3).sum()))
    return [os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), torch.equal(on_device.cpu(), data)]


torch.manual_seed(0)
results = {"initialised_by_import": torch._C._cuda_hasPrimaryContext(0)}
torch.cuda.init()
for action in parts:
    if action.__name__ in sys.argv or not sys.argv[1:]:
        gc.collect()
        torch.cuda.empty_cache()
        torch.cuda.reset_peak_memory_stats()
        results[action.__name__] = action()
print(json.dumps(results))
