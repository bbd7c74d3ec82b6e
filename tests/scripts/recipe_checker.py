"""Attaches the adapter to tests/doubles/recipes in place of the library, and runs a script's cases.

The script's first argument is that double.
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

_double = ctypes.PyDLL(sys.argv[1], mode=ctypes.RTLD_GLOBAL)  # its calls keep the GIL
ctypes.CDLL(library_path(), mode=ctypes.RTLD_GLOBAL)
_adapter = ctypes.CDLL(str(build.adapter()))
python_accesses.watch(_adapter)
assert _adapter.ebb_torch_install(1)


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
    _fields_ = (*_fields(c_int, "on_new_thread reverses withholds refuses"), ("on_alloc", CALLBACK))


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
    def named(self):
        return [use for use in self.uses[: self.use_count] if use.mode]

    def mode(self, tensor):
        """0 if the op did not name it."""
        address = tensor.untyped_storage().data_ptr()
        return sum(use.mode for use in self.named if use.address == address and not use.freed)

    def replay(self, **options):
        assert self.has_recipe, self.name
        return OUTCOMES[
            _double.checker_replay(ctypes.byref(self), ctypes.byref(Options(**options)))
        ]


_double.checker_stop.restype = POINTER(Op)


@contextmanager
def logged():
    """Gives a list, which gets the ops at the end. They last until the next use of this."""
    ops, count = [], c_int()
    _double.checker_start()
    try:
        yield ops
    finally:
        first = _double.checker_stop(ctypes.byref(count))
        ops += [first[i] for i in range(count.value)]


def ops_of(function, *arguments, **keywords):
    """The ops of one call, which must have declared all their writes."""
    with logged() as ops:
        function(*arguments, **keywords)
    assert not [op.name for op in ops if op.undeclared_writes]
    return ops


def run_cases(cases):
    """Prints each case's error, or null."""
    errors = {}
    for name, case in cases.items():
        torch.manual_seed(0)
        try:
            case()
            errors[name] = None
        except Exception:
            errors[name] = traceback.format_exc()
    print(json.dumps(errors))
