"""Attaches the adapter to tests/doubles/recipes in place of the library, and runs a script's cases.

The script's first argument is that double. With "cuda" after it, the ops are those on the GPUs.
"""

import ctypes
import json
import sys
import traceback
from contextlib import contextmanager
from ctypes import POINTER, Structure, c_bool, c_char_p, c_int, c_size_t, c_void_p

import torch

from ebbtide_torch import build, library_path, python_accesses

READ, WRITE, READ_WRITE, SIDE_EFFECT = 1, 2, 3, 6
OUTCOMES = ("same", "differs", "failed", "wrote elsewhere")
CALLBACK = ctypes.CFUNCTYPE(None)

ON_GPU = sys.argv[2:] == ["cuda"]
FOR_HOST, FOR_GPU, CUDA_RUNNING = 1, 2, 2  # as in the headers

# On the CPU its calls keep the GIL, which a replay on a new thread must then do without.
_double = (ctypes.CDLL if ON_GPU else ctypes.PyDLL)(sys.argv[1], mode=ctypes.RTLD_GLOBAL)
ctypes.CDLL(library_path(), mode=ctypes.RTLD_GLOBAL)
_adapter = ctypes.CDLL(str(build.adapter()))
python_accesses.watch(_adapter)
assert _adapter.ebb_torch_install(FOR_GPU if ON_GPU else FOR_HOST)
if ON_GPU:
    _memory, _size = c_void_p(), c_size_t(4 << 30)
    assert (
        ctypes.CDLL(f"libcudart.so.{torch.version.cuda[:2]}").cudaMalloc(
            ctypes.byref(_memory), _size
        )
        == 0
    )
    _double.checker_use_gpu(_memory, _size)
    ctypes.CDLL(str(build.cuda_adapter())).ebb_torch_cuda_install(CUDA_RUNNING)


def _fields(kind, names):
    return [(name, kind) for name in names.split()]


class Use(Structure):
    _fields_ = (
        ("address", c_void_p),
        ("size_bytes", c_size_t),
        ("mode", c_int),
        *_fields(c_bool, "allocated freed"),
        *_fields(c_void_p, "before after place"),
        ("given", c_bool),
    )


class Options(Structure):
    _fields_ = (
        *_fields(c_int, "on_new_thread reverses withholds refuses extra_allocations"),
        ("on_alloc", CALLBACK),
    )


class Op(Structure):
    _fields_ = (
        ("full_name", c_char_p),
        *_fields(c_int, "offered named_other_memory has_recipe undeclared_writes use_count"),
        ("uses", POINTER(Use)),
        ("recipe", c_void_p * 3),
    )

    @property
    def name(self):
        return self.full_name.decode().removeprefix("aten::")

    @property
    def is_replayable(self):
        """As a recording would have it."""
        return bool(self.offered and not self.named_other_memory)

    @property
    def is_refused(self):
        return not self.is_replayable and not self.has_recipe

    @property
    def named(self):
        return [use for use in self.uses[: self.use_count] if use.mode]

    def mode(self, tensor):
        """0 if the op did not name it."""
        address = tensor.untyped_storage().data_ptr()
        return sum(use.mode for use in self.named if use.address == address and not use.freed)

    def replay(self, **options):
        assert self.has_recipe, self.name
        given = Options(**options)
        outcome = OUTCOMES[_double.checker_replay(ctypes.byref(self), ctypes.byref(given))]
        self.extra_allocations = given.extra_allocations
        return outcome


_double.checker_stop.restype = POINTER(Op)


class Ops(list):
    writes_outside = 0


@contextmanager
def logged():
    """Gives a list, which gets the ops at the end. They last until the next use of this."""
    ops, count, unseen = Ops(), c_int(), c_int()
    _double.checker_start()
    try:
        yield ops
    finally:
        first = _double.checker_stop(ctypes.byref(count), ctypes.byref(unseen))
        ops.writes_outside = unseen.value
        ops += [first[i] for i in range(count.value)]


def ops_of(function, *arguments, **keywords):
    """The ops of one call, which must have declared all their writes."""
    with logged() as ops:
        function(*arguments, **keywords)
    assert not [op.name for op in ops if op.undeclared_writes]
    return ops


def has_escaped(tensor):
    return bool(_double.checker_has_escaped(c_void_p(tensor.data_ptr())))


CASES = {}


def case(function):
    CASES[function.__name__] = function
    return function


def run_cases():
    """Prints each case's error, or null."""
    errors = {}
    for name, function in CASES.items():
        torch.manual_seed(0)
        try:
            function()
            errors[name] = None
        except Exception:
            errors[name] = traceback.format_exc()
    print(json.dumps(errors))
