"""The adapter's replays on the doubles of two GPUs. Their kernels compute nothing, so a replay is
judged by the work that it queues."""

import ctypes
import re
import struct
import warnings
from contextlib import contextmanager
from ctypes import CFUNCTYPE, POINTER, Structure, c_char_p, c_int, c_uint32, c_uint64, c_void_p

import torch
from recipe_checker import (
    CALLBACK,
    READ,
    READ_WRITE,
    SIDE_EFFECT,
    WRITE,
    case,
    logged,
    ops_of,
    run_cases,
)
from recipe_samples import contiguous, listed, samples, sliced
from torch.nn import functional as F
from torch.nn.attention import SDPBackend, sdpa_kernel

DRIVER = ctypes.CDLL("libcuda.so.1")
DRIVER.cuda_double_control.restype = POINTER(CFUNCTYPE(None, c_char_p))


class Record(Structure):
    """The start of dbl_record."""

    _fields_ = (
        ("kind", c_int),
        ("name", c_char_p),
        *((name, c_uint64) for name in ("start_ns", "end_ns", "bytes")),
        *((name, c_uint32) for name in ("correlation", "device", "context", "stream", "graph")),
        ("shape", c_uint32 * 7),
    )


@contextmanager
def queued():
    """Gives a list of the work that is queued, and of the calls that wait for work."""
    work = []

    @CFUNCTYPE(None, POINTER(c_char_p))
    def on_call(note):
        if b"Synchronize" in note[0]:
            work.append(note[0])

    @CFUNCTYPE(c_void_p, POINTER(Record))
    def on_queued(pointer):
        record = pointer[0]
        work.append((record.name, record.bytes, record.device, record.stream, *record.shape))

    observer = (c_void_p * 3)(*(ctypes.cast(f, c_void_p) for f in (on_call, on_queued)))
    DRIVER.cuda_double_observe(observer)
    try:
        yield work
    finally:
        DRIVER.cuda_double_observe(None)


def visible_state():
    devices = range(torch.cuda.device_count())
    return [
        (torch.cuda.current_device(), [torch.cuda.current_stream(gpu) for gpu in devices]),
        [torch.cuda.default_generators[gpu].get_offset() for gpu in devices],
        [torch.cuda.memory_stats(gpu) for gpu in devices],
    ]


def replayed_work(op, **options):
    with queued() as work:
        assert op.replay(**options) == "same", op.name
    return work


def is_subsequence(part, whole):
    rest = iter(whole)
    return all(item in rest for item in part)


def check_replays(call, description):
    """Returns the names of the ops that were replayed."""
    with queued() as original, logged() as ops:
        call()
    before, names = visible_state(), set()
    for op in ops:
        if op.has_recipe:
            work = replayed_work(op)
            assert not [item for item in work if isinstance(item, bytes)], (op.name, "waits")
            skips_statistics = op.name == "native_batch_norm"  # whose update is a kernel of its own
            assert skips_statistics or is_subsequence(work, original), (op.name, description)
            assert not op.extra_allocations, (op.name, description)
            names.add(op.name.removesuffix("_"))
    assert visible_state() == before, description
    return names


def has_python_kernel(name):
    """As a newer torch gives some operators."""
    return re.search(
        r"^CUDA: registered at (/dev/null|\S+\.py)",
        torch._C._dispatch_dump(f"aten::{name}"),
        re.MULTILINE,
    )


@case
def replays_queue_the_same_work_and_leave_no_trace():
    replayed = set()
    with torch.device("cuda"), torch.cuda.stream(torch.cuda.Stream()):
        for call, description in samples((contiguous, sliced)):
            replayed |= check_replays(call, description)
        heads = [torch.randn(2, 3, 16, 64, dtype=torch.bfloat16) for _ in range(3)]
        for backend in (
            SDPBackend.FLASH_ATTENTION,
            SDPBackend.EFFICIENT_ATTENTION,
            SDPBackend.CUDNN_ATTENTION,
        ):
            with sdpa_kernel(backend):
                replayed |= check_replays(
                    lambda: F.scaled_dot_product_attention(*heads, dropout_p=0.125), backend
                )
    missing = {name for name in listed("REPLAYABLE") - replayed if not has_python_kernel(name)}
    if torch.__version__ < "2.9":
        missing.remove("_fused_rms_norm")  # it has no kernel for a GPU yet
    assert missing == {"_scaled_dot_product_flash_attention_for_cpu"}, missing


@case
def a_replay_is_on_its_ops_device_and_stream():
    x = torch.ones(99, device="cuda:1")
    with torch.cuda.stream(torch.cuda.Stream(1)), queued() as original:
        ops = ops_of(lambda: (x.sin(), torch.ones(9, device="cuda")))
    with torch.cuda.stream(torch.cuda.Stream(0)):
        before = visible_state()
        for new in (False, True):
            assert [replayed_work(op, on_new_thread=new)[0] for op in ops] == original
        assert visible_state() == before


@case
def a_replay_gets_the_same_seed_and_offset():
    x, seen = torch.ones(4096, device="cuda"), []
    with queued() as work:
        F.dropout(x)
    ((name, *_),) = work
    body = CFUNCTYPE(None, POINTER(c_uint64))(lambda words: seen.append((words[5], words[6])))
    layout = b"".join(struct.pack("NN", 8 * i, size) for i, size in enumerate([1] * 5 + [16]))
    addresses = [ctypes.cast(part, c_void_p).value for part in (name, body, layout)]
    DRIVER.cuda_double_control()[0](struct.pack("PPPNQ", *addresses, 6, 0))
    torch.manual_seed(7)
    F.dropout(x)
    (op,) = ops_of(F.dropout, x)
    torch.manual_seed(8)
    assert op.replay() == op.replay(on_new_thread=True) == "same"
    F.dropout(x)
    torch.cuda.synchronize()
    DRIVER.cuda_double_control()[0](struct.pack("PPPNQ", addresses[0], 0, 0, 0, 0))
    assert seen == [(7, 0), *[(7, 4)] * 3, (8, 0)]


@case
def a_replay_ignores_the_guard_that_linear_algebra_sets():
    """at::NoTF32Guard. The answer is the one that cuBLAS's callers get."""
    x, seen = torch.ones(9, device="cuda"), []
    library = ctypes.CDLL("libtorch_cpu.so")
    newer = getattr(library, "_ZN2at11NoTF32Guard37should_disable_fp32_reduced_precisionEv", None)
    is_disabled = newer or library._ZN2at11NoTF32Guard19should_disable_tf32Ev
    is_disabled.restype = ctypes.c_bool

    @contextmanager
    def guard(on):
        state = c_uint64()
        if on:
            library._ZN2at11NoTF32GuardC1Ev(ctypes.byref(state))
        yield
        library._ZN2at11NoTF32GuardD1Ev(ctypes.byref(state))

    for then in (False, True):
        with guard(then):
            (op,) = ops_of(x.sin)
        with guard(not then):
            assert op.replay(on_alloc=CALLBACK(lambda: seen.append(is_disabled()))) == "same"
            assert (seen.pop(), is_disabled()) == (then, not then)


@case
def a_workspace_that_a_replay_makes_is_counted():
    x = torch.ones(8, 8, device="cuda")
    torch._C._cuda_clearCublasWorkspaces()
    torch.mm(x, x)
    (op,) = ops_of(torch.mm, x, x)
    with_workspace = torch.cuda.memory_allocated()
    torch._C._cuda_clearCublasWorkspaces()
    before = torch.cuda.memory_allocated()
    assert before < with_workspace or torch.__version__ > "2.12"  # a later one may keep none
    assert op.replay() == "same" and torch.cuda.memory_allocated() == with_workspace
    torch._C._cuda_clearCublasWorkspaces()
    assert torch.cuda.memory_allocated() == before


@case
def misplaced_results_are_copied():
    x = torch.ones(8, 64, device="cuda")
    (op,) = ops_of(F.layer_norm, x, (64,))
    kernels, before = len(replayed_work(op)), visible_state()
    assert len(replayed_work(op, withholds=True)) == kernels + 3
    assert len(replayed_work(op, reverses=True)) == kernels + 4  # two, each by way of scratch
    assert op.replay(refuses=True) == "failed" and visible_state() == before


@case
def modes_are_as_on_the_cpu():
    x, mean, variance = (torch.ones(shape, device="cuda") for shape in ((4, 3, 5, 5), 3, 3))
    weight = torch.ones(3, device="cuda")
    with logged() as ops:
        y = F.batch_norm(x, mean, variance, weight, weight, training=True)
    op = ops[-1]
    assert op.name == "cudnn_batch_norm"
    assert [op.mode(tensor) for tensor in (x, mean, y)] == [READ, SIDE_EFFECT, WRITE]
    with torch.autograd.graph.saved_tensors_hooks(lambda _: weight.data.add_(1), lambda _: None):
        (op,) = ops_of(torch.mul, x.requires_grad_(), weight[0])
    assert op.mode(weight) == READ_WRITE and op.is_refused


@case
def only_work_that_repeats_on_one_gpu_is_offered():
    x, weight = torch.ones(2, 4, 8, 8, device="cuda"), torch.ones(4, 4, 3, 3, device="cuda")
    host, number, mask = torch.ones(2, 4, 8, 8), torch.tensor(2.0), x > 0

    def offers(call):
        return any(op.offered for op in ops_of(call))

    assert ops_of(torch.mul, x, number)[0].replay() == "same"
    with queued() as work:
        assert not offers(lambda: x.masked_fill(mask, x[0, 0, 0, 0]))
    assert b"cuStreamSynchronize" in work
    for copy in (x.cpu, host.cuda, number.cuda, lambda: x.to(1), lambda: x.copy_(host)):
        assert not offers(copy)
    for benchmark, deterministic in ((False, False), (False, True), (True, True)):
        with torch.backends.cudnn.flags(True, benchmark, deterministic=deterministic):
            assert offers(lambda: F.conv2d(x, weight)) == (not benchmark)
            repeats = deterministic and not benchmark
            assert offers(lambda: F.conv_transpose2d(x, weight)) == repeats


warnings.simplefilter("ignore")
run_cases()
