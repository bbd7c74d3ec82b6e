"""What the adapter reports and offers, and the state that its replays restore and leave alone."""

import ctypes
import threading
import warnings
from contextlib import ExitStack, contextmanager, suppress
from functools import partial

import torch
from recipe_checker import (
    CALLBACK,
    CASES,
    READ,
    READ_WRITE,
    SIDE_EFFECT,
    WRITE,
    case,
    has_escaped,
    logged,
    ops_of,
    run_cases,
)
from torch.autograd.graph import saved_tensors_hooks
from torch.backends import cuda, cudnn, mkldnn
from torch.nn import functional as F
from torch.utils._python_dispatch import TorchDispatchMode


def names(ops):
    return [op.name for op in ops]


class Counting(TorchDispatchMode):
    count = 0

    def __torch_dispatch__(self, function, types, arguments=(), keywords=None):
        self.count += 1
        return function(*arguments, **(keywords or {}))


@case
def ops_are_leaves():
    x, weight, bias = torch.randn(2, 3, 8), torch.randn(4, 8), torch.randn(4)
    for _ in range(2):  # the second time, they are known by the address that they are called from
        assert names(ops_of(F.linear, x, weight, bias)) == ["addmm"]
        assert names(ops_of(F.dropout, x)) == ["empty_like", "bernoulli_", "div_", "mul"]
        assert names(ops_of(lambda: x.to(torch.float32).reshape(-1).contiguous())) == []
        assert names(ops_of(torch.kron, weight, weight)) == ["kron"]
        with torch.autocast("cpu"):
            for call in (partial(F.linear, x, weight), partial(torch.mm, weight, weight.t())):
                ops = ops_of(call)
                assert names(ops) == ["_to_copy", "_to_copy", "mm"]
                assert [op.replay() for op in ops] == ["same"] * 3


@case
def a_cast_that_autocast_kept_is_named():
    """matrix_power has no autocast kernel, and calls matmul, which has."""
    weight = torch.randn(8, 8, requires_grad=True)
    with torch.autocast("cpu"):
        kept = (weight @ weight).grad_fn._saved_self
        for _ in range(2):
            (op,) = ops_of(torch.linalg.matrix_power, weight, 2)
            assert op.mode(kept) == READ
        with saved_tensors_hooks(torch.no_grad()(lambda _: weight.mm(weight)), lambda _: None):
            (op,) = ops_of(weight.sin)
        assert op.mode(kept) == READ


@case
def only_a_whole_overwrite_is_a_write():
    x, y = torch.empty(4, 4), torch.ones(4, 4)
    for call, mode in (
        (lambda: x.copy_(y), WRITE),
        (lambda: x.t().zero_(), WRITE),
        (lambda: x[1:].zero_(), READ_WRITE),
        (lambda: x[:3].zero_(), READ_WRITE),
        (lambda: x.view(-1)[:1].expand(16).zero_(), READ_WRITE),
        (lambda: x.copy_(x), READ_WRITE),
        (lambda: x.add_(y), READ_WRITE),
    ):
        (op,) = ops_of(call)
        assert (op.mode(x), op.replay()) == (mode, "same")


@case
def batch_norm_declares_its_statistics():
    x, mean, variance = torch.randn(4, 3, 5), torch.zeros(3), torch.ones(3)
    for training, mode in ((True, SIDE_EFFECT), (False, READ)):
        op = ops_of(F.batch_norm, x, mean, variance, training=training)[-1]
        assert (op.mode(mean), op.mode(variance), op.replay()) == (mode, mode, "same")
    (op,) = ops_of(torch.batch_norm_update_stats, x, mean, variance, 0.1)
    assert op.mode(mean) == READ_WRITE and op.is_refused
    flat = torch.ones(3, 3)
    op = ops_of(F.batch_norm, x, flat[0], flat[1], flat[2], training=True)[-1]
    assert op.mode(flat) == READ_WRITE and op.is_refused


@case
def other_writes_are_declared():
    x, y, z = torch.ones(4), torch.ones(4), torch.ones(4)
    for call in (
        lambda: torch._foreach_add_([x, y], [z, z]),
        lambda: torch.add(z, z, out=x),
        lambda: x.resize_(4),
        lambda: x.index_put_((torch.tensor([0]),), z[:1]),
        lambda: x.detach().set_(z.untyped_storage()),
    ):
        op = ops_of(call)[-1]
        assert op.mode(x) == READ_WRITE and op.mode(z) in (0, READ) and op.is_refused, op.name
    assert op.mode(z) == READ


@case
def a_boxed_call_has_other_values_on_its_stack():
    if not hasattr(torch.jit, "script"):  # newer ones have no such caller
        return

    def function(x, y):
        return y, x.add_(1).relu()

    x, y = torch.ones(4), torch.ones(4)
    with torch.jit.optimized_execution(False):
        ops = ops_of(torch.jit.script(function), x, y)
    assert [(op.mode(x), op.mode(y), op.replay()) for op in ops] == [
        (READ_WRITE, 0, "same"),
        (READ, 0, "same"),
    ]


@case
def foreign_code_may_write_to_anything():
    x, hidden = torch.ones(4), torch.ones(4)
    with torch.library._scoped_library("cases", "DEF") as library:
        library.define("scribble(Tensor x) -> Tensor")
        library.impl("scribble", lambda x: x.add_(1) + hidden.mul_(2), "CPU")
        (op,) = ops_of(torch.ops.cases.scribble, x)
        assert op.mode(x) == op.mode(hidden) == READ_WRITE and op.is_refused
    with Counting():
        (op,) = ops_of(torch.exp, x)
    assert op.mode(x) == READ_WRITE and op.is_refused


@case
def a_kernel_from_python_is_not_replayed():
    x = torch.ones(4)
    assert ops_of(torch.cos, x)[0].has_recipe
    with warnings.catch_warnings(), torch.library._scoped_library("aten", "IMPL") as library:
        warnings.simplefilter("ignore")
        result, index = torch.ones(1, 4), torch.tensor([0])
        for name in ("cos", "erf", "index_select"):
            library.impl(name, lambda *_: result, "CPU")
        for _ in range(2):
            assert ops_of(F.embedding, index, result)[0].is_refused
        assert not ops_of(torch.erf, x)[0].offered
        with logged() as ops:
            torch.cos(x)
        assert not ops[0].has_recipe


@case
def a_hook_that_runs_operators_takes_the_offer_back():
    x, count = torch.ones(4, requires_grad=True), torch.zeros(1)
    with saved_tensors_hooks(lambda saved: (count.add_(1), saved.detach()), lambda kept: kept[1]):
        for call in (x.sin, x.clone().relu_):
            (op,) = ops_of(call)
            assert op.mode(count) == READ_WRITE and op.is_refused
    with saved_tensors_hooks(torch.detach, torch.detach):
        assert ops_of(x.sin)[0].replay() == "same"


@case
def an_operator_that_raises_takes_the_offer_back():
    x, y = torch.ones(4), torch.ones(3)
    for call in (torch.add, torch.Tensor.add_, torch.Tensor.copy_):
        with logged() as ops, suppress(RuntimeError):
            call(x, y)
        assert [op.is_refused for op in ops] == [True]


@case
def other_memory_is_refused():
    x, complex_x = torch.ones(4), torch.ones(4, dtype=torch.complex64)
    foreign = torch.frombuffer(bytearray(16), dtype=torch.float32)
    inner = torch.from_dlpack(x[:2])
    for tensor in (foreign, inner, x.to_sparse(), complex_x.conj(), torch.ones(4)._lazy_clone()):
        assert not any(op.offered for op in ops_of(torch.mul, tensor, 2))
    assert not ops_of(x.to, "meta")[0].offered
    mask = x > 0
    assert not ops_of(x.__getitem__, mask)[0].offered


@case
def numbers_are_copied():
    for x in (torch.arange(4), torch.tensor(3.0)):  # either would promote to double
        (op,) = ops_of(torch.mul, x, 0.1)
        assert len(op.named) == 2 and op.replay() == "same"


@case
def a_recipe_keeps_no_tensor():
    x = torch.ones(4)
    holders = partial(torch._C._storage_Use_Count, x.untyped_storage()._cdata)
    before = (holders(), x._use_count())
    ops = ops_of(lambda: (torch.cat([x, x]), x + x))
    assert all(op.has_recipe for op in ops) and (holders(), x._use_count()) == before


@case
def methods_that_loop_are_ops():
    x, y, z = torch.ones(2), torch.ones(2), torch.ones(2)
    op = ops_of(x.tolist)[0]
    assert (op.name, op.mode(x)) == ("Tensor.tolist", READ)
    (op,) = ops_of(x.apply_, lambda value: value + y.sum().item())
    assert (op.mode(x), op.mode(y)) == (READ_WRITE, READ) and op.is_refused
    (op,) = ops_of(x.map2_, y, z, lambda *values: sum(values))
    assert [op.mode(tensor) for tensor in (x, y, z)] == [READ_WRITE, READ, READ]
    with logged() as ops, suppress(ZeroDivisionError):
        x.map_(y, lambda *_: 1 / 0)
    assert names(ops) == ["Tensor.map_"] and ops_of(x.sin)[0].has_recipe


@case
def compiled_code_offers_nothing_and_its_inputs_escape():
    """The graphs have only ATen's kernels, so that Inductor has no C++ to compile."""
    attend = torch.compile(F.scaled_dot_product_attention, options={"cpp.vec_isa_ok": False})
    for _ in range(2):
        x, gradient, unrelated = (torch.randn(1, 1, 8, 8, requires_grad=True) for _ in range(3))
        y, z = x.exp(), x.sin()
        torch.autograd.grad(attend(x, y, z), y, gradient)
    assert [has_escaped(tensor) for tensor in (y, gradient, unrelated)] == [True, True, False]
    ops = ops_of(lambda: attend(x, y, z).cos())
    assert [(op.name, op.offered) for op in ops] == [
        ("_scaled_dot_product_flash_attention_for_cpu", False),
        ("cos", True),
    ]


@case
def another_threads_ops_are_reported():
    x = torch.ones(4)
    thread = threading.Thread(target=x.add_, args=(1,))
    (op,) = ops_of(lambda: (thread.start(), thread.join()))
    assert (op.mode(x), op.replay()) == (READ_WRITE, "same")


@case
def a_failed_replay_returns():
    x = torch.ones(4)
    (op,) = ops_of(x.sin)
    assert (op.replay(refuses=True), op.replay()) == ("failed", "same")
    assert names(ops_of(x.sin)) == ["sin"]


@case
def a_replay_is_invisible():
    x = torch.randn(8, 8, requires_grad=True)
    (op,) = ops_of(torch.mm, x, x)
    packed = []
    with ExitStack() as stack:
        profile = stack.enter_context(torch.autograd.profiler.profile(profile_memory=True))
        stack.enter_context(torch.autocast("cpu"))
        stack.enter_context(saved_tensors_hooks(packed.append, packed.append))
        mode = stack.enter_context(Counting())
        assert op.replay(withholds=True) == "same" and torch.is_autocast_enabled("cpu")
    assert (mode.count, packed, names(profile.function_events)) == (0, [], [])


@case
def a_replay_leaves_the_generators_alone():
    x, own = torch.ones(999), torch.Generator()
    for call in (partial(torch.native_dropout, x, 0.5, True), partial(x.normal_, generator=own)):
        (op,) = ops_of(call)
        states = (torch.get_rng_state(), own.get_state())
        assert op.replay() == op.replay(on_new_thread=True) == "same"
        assert all(map(torch.equal, states, (torch.get_rng_state(), own.get_state())))


@case
def another_thread_may_draw_during_a_replay():
    (op,) = ops_of(torch.native_dropout, torch.ones(999), 0.5, True)
    state, drawn = torch.get_rng_state(), []

    def draw():
        thread = threading.Thread(target=lambda: drawn.append(torch.rand(()).item()))
        thread.start()
        thread.join()

    assert op.replay(on_alloc=CALLBACK(draw)) == "same"
    torch.set_rng_state(state)
    assert drawn and drawn == [torch.rand(()).item() for _ in drawn]


@case
def another_thread_draws_during_the_operator():
    x = torch.ones(99, requires_grad=True)

    def dropout_while(other_work):
        def pack(saved):
            thread = threading.Thread(target=other_work)
            thread.start()
            thread.join()

        with logged() as ops, saved_tensors_hooks(pack, pack):
            torch.native_dropout(x, 0.5, True)
        return ops

    assert all(op.has_recipe for op in dropout_while(lambda: torch.ones(2)))
    assert [op.is_refused for op in dropout_while(lambda: torch.rand(2))] == [True, True]
    assert not dropout_while(lambda: torch.default_generator.manual_seed(5))[0].has_recipe


@contextmanager
def setting(get, put, value):
    before = get()
    put(value)
    try:
        yield
    finally:
        put(before)


def attribute(owner, name):
    return partial(getattr, owner, name), partial(setattr, owner, name)


def functions(name):
    return getattr(torch._C, f"_get_{name}"), getattr(torch._C, f"_set_{name}")


def precision(backend, operator):
    place = (backend, operator)
    get, put = torch._C._get_fp32_precision_getter, torch._C._set_fp32_precision_setter
    return partial(get, *place), partial(put, *place)


def check_restored(get, put, first, second):
    """The replay's allocation looks at the setting, so this holds whether or not the bits of this
    processor's results depend on it."""
    x, seen = torch.ones(4), []
    for then, now in ((first, second), (second, first)):
        with setting(get, put, then):
            (op,) = ops_of(x.sin)
        with setting(get, put, now):
            assert op.replay(on_alloc=CALLBACK(lambda: seen.append(get()))) == "same"
            assert (seen.pop(), get()) == (then, now)


def set_determinism(mode):
    torch._C._set_deterministic_algorithms(mode > 0, warn_only=mode == 1)


BOTH = (True, False)
HAS_PRECISIONS = torch.__version__ >= "2.9"
TORCH = ctypes.CDLL(torch._C.__file__)
SETTINGS = {
    "grad_mode": (torch.is_grad_enabled, torch.set_grad_enabled, *BOTH),
    "thread_count": (torch.get_num_threads, torch.set_num_threads, 1, 3),
    "default_dtype": (torch.get_default_dtype, torch.set_default_dtype, torch.float, torch.double),
    "determinism": (torch.get_deterministic_debug_mode, set_determinism, 0, 2),
    "determinism_warning": (torch.get_deterministic_debug_mode, set_determinism, 1, 2),
    "filling": (*functions("deterministic_fill_uninitialized_memory"), *BOTH),
    "onednn": (*attribute(mkldnn, "enabled"), *BOTH),
    "onednn_determinism": (*attribute(mkldnn, "deterministic"), *BOTH),
    "nnpack": (*functions("nnpack_enabled"), *BOTH),
    "cudnn": (*attribute(cudnn, "enabled"), *BOTH),
    "cudnn_benchmark": (*attribute(cudnn, "benchmark"), *BOTH),
    "cudnn_determinism": (*attribute(cudnn, "deterministic"), *BOTH),
    "cudnn_tf32": (*functions("cudnn_allow_tf32"), *BOTH),
    "cublas_tf32": (*functions("cublas_allow_tf32"), *BOTH),
    "cublas_fp16": (*attribute(cuda.matmul, "allow_fp16_reduced_precision_reduction"), *BOTH),
    "cublas_bf16": (*attribute(cuda.matmul, "allow_bf16_reduced_precision_reduction"), *BOTH),
    "cublas_accumulation": (*attribute(cuda.matmul, "allow_fp16_accumulation"), *BOTH),
    "sm_carveout": (*functions("sm_carveout_experimental"), None, 8),
}
if HAS_PRECISIONS:
    SETTINGS["onednn_products"] = (*precision("mkldnn", "matmul"), "ieee", "bf16")
else:
    SETTINGS["products"] = (*functions("float32_matmul_precision"), "highest", "medium")
with suppress(RuntimeError):  # only some processors have it
    fp16 = functions("cpu_allow_fp16_reduced_precision_reduction")
    with setting(*fp16, True):
        SETTINGS["cpu_fp16_reduction"] = (*fp16, *BOTH)
if torch.version.cuda:
    libraries = (torch._C._BlasBackend.Cublas, torch._C._BlasBackend.Cublaslt)
    SETTINGS["blas_library"] = (*functions("blas_preferred_backend"), *libraries)
if torch.backends.mkl.is_available():
    SETTINGS["mkl_dynamic"] = (TORCH.mkl_serv_get_dynamic, TORCH.mkl_serv_set_dynamic, 0, 1)
    SETTINGS["mkl_threads"] = (TORCH.MKL_Get_Max_Threads, TORCH.MKL_Set_Num_Threads_Local, 1, 3)
CASES.update({f"restores_{name}": partial(check_restored, *way) for name, way in SETTINGS.items()})


@case
def restores_inference_mode():
    x, seen = torch.ones(4), []
    look = CALLBACK(lambda: seen.append(torch.is_inference_mode_enabled()))
    for then in BOTH:
        with torch.inference_mode(then):
            (op,) = ops_of(x.clone)
        with torch.inference_mode(not then):
            assert op.replay(on_alloc=look) == "same"
            assert (seen.pop(), torch.is_inference_mode_enabled()) == (then, not then)


def an_inherited_precision_stays_inherited():
    (op,) = ops_of(torch.ones(4).sin)
    with setting(*precision("generic", "all"), "bf16"):
        assert op.replay() == "same"
    assert precision("mkldnn", "conv")[0]() == "none"


if HAS_PRECISIONS:
    case(an_inherited_precision_stays_inherited)


@case
def the_bits_do_not_follow_a_new_thread_count():
    x, image, weight = torch.randn(1 << 18), torch.randn(2, 16, 33, 33), torch.randn(16, 16, 3, 3)
    wide = torch.randn(8, 1 << 14)
    threads = partial(setting, torch.get_num_threads, torch.set_num_threads)
    with threads(3):
        ops = ops_of(lambda: (x.sum(), F.silu(x[1:]), F.conv2d(image, weight), wide @ wide.t()))
    with threads(1):
        assert {op.replay(on_new_thread=new) for op in ops for new in BOTH} == {"same"}


@case
def each_worker_flushes_denormals_as_it_did():
    """A worker keeps the mode that its thread had on starting it."""
    tiny = torch.full((1 << 18,), 1e-40)

    def flushed():
        return (tiny * 1.5).view(torch.int32)[[0, -1]].eq(0).tolist()

    def run(on_starting, later):
        torch.set_flush_denormal(on_starting)
        flushed()
        torch.set_flush_denormal(later)
        (op,) = ops_of(torch.mul, tiny, 1.5)
        found.append((op, flushed()))

    with setting(torch.get_num_threads, torch.set_num_threads, 2):
        for modes in ((False, False), (True, False), (False, True), (True, True)):
            found = []
            thread = threading.Thread(target=run, args=modes)
            thread.start()
            thread.join()
            ((op, (by_thread, by_worker)),) = found
            assert (by_worker, by_thread) == modes
            for now in BOTH:
                torch.set_flush_denormal(now)
                before = flushed()
                assert op.replay() == op.replay(on_new_thread=True) == "same"
                assert flushed() == before


run_cases()
