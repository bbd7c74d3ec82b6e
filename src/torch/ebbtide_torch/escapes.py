"""Telling the library of the tensors whose addresses Python is given."""

from __future__ import annotations

import ctypes
import weakref
from typing import Any

import torch

from ebbtide_torch.build import BuildError


def byte_range(array: Any) -> tuple[ctypes.c_void_p, ctypes.c_size_t]:
    """Of an array that is not empty. torch has no negative strides."""
    steps = zip(array.shape, array.strides, strict=True)
    size_bytes = array.itemsize + sum((length - 1) * stride for length, stride in steps)
    return ctypes.c_void_p(array.__array_interface__["data"][0]), ctypes.c_size_t(size_bytes)


def watch(library: ctypes.CDLL, adapter: ctypes.CDLL) -> None:
    def lend(array: Any) -> None:
        """Until the array dies. Its views and buffers keep it alive."""
        if hasattr(array, "__array_interface__") and array.size:
            span = byte_range(array)
            library.ebb_lend(*span)
            weakref.finalize(array, library.ebb_take_back, *span).atexit = False

    objects = (torch._C, torch._C.TensorBase, torch._C.StorageBase, lend)
    with_gil = ctypes.PyDLL(adapter._name)
    if not with_gil.ebb_torch_watch_escapes(*map(ctypes.py_object, objects)):
        raise BuildError(
            f"torch {torch.__version__} gives out addresses in ways that are not known"
        )
