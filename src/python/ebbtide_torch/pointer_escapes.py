"""Tells the library when Python obtains a tensor's raw address, as from data_ptr()."""

from __future__ import annotations

import ctypes

import torch

from ebbtide_torch.build import BuildError


def watch(adapter: ctypes.CDLL) -> None:
    objects = (torch._C, torch._C.TensorBase, torch._C.StorageBase)
    with_gil = ctypes.PyDLL(adapter._name)
    if not with_gil.ebb_torch_watch_escapes(*map(ctypes.py_object, objects)):
        raise BuildError(
            f"torch {torch.__version__} is not supported: its data_ptr or DLPack has changed"
        )
