"""Copies tensors that are mapped privately from a file into ebbtide's blocks, as they are loaded.

safetensors and torch.load(mmap=True) map a whole file as one storage, and slice it for each tensor.
Their slices are copied one by one. Any other private mapping is copied whole. A copy is made before
the program has the tensor, so no address changes.
"""

from __future__ import annotations

import ctypes
import functools
import os
import sys
from collections import Counter
from collections.abc import Callable
from types import FrameType
from typing import Any

import torch
from torch import UntypedStorage

# A safetensors file may be a dataset, of which a row at a time is read. Each read slices the whole
# tensor again.
MOST_COPIES_OF_A_SLICE = 3
SAFETENSORS_HEADER = 8  # where its JSON begins
MAPPED, COPIED = 0, 1  # results of ebb_torch_share_mapped


@functools.cache
def _warn(why: str) -> None:
    text = f"ebbtide: warning: a tensor stays mapped from its file, outside the budget: {why}"
    print(text, file=sys.stderr, flush=True)


class _Copier:
    def __init__(self, library: ctypes.CDLL, adapter: ctypes.CDLL) -> None:
        self._is_active = library.ebb_is_active
        self._copy, self._share = adapter.ebb_torch_copy_mapped, adapter.ebb_torch_share_mapped
        self._copy.argtypes = (ctypes.c_void_p,)
        self._share.argtypes = (ctypes.c_void_p, ctypes.c_void_p, ctypes.c_int)
        self._most_bytes = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") // 4

    def _is_wanted(self, storage: UntypedStorage) -> bool:
        """Once a GPU is in use, the budget is the GPU's. A forked child has none."""
        if not storage.nbytes() or torch.cuda.is_initialized() or not self._is_active():
            return False
        if storage.nbytes() > self._most_bytes:
            _warn("it is larger than a quarter of this machine's memory")
        return storage.nbytes() <= self._most_bytes

    def copy(self, storage: UntypedStorage) -> None:
        if self._is_wanted(storage) and not self._copy(storage._cdata):
            _warn("there is no room for a copy")

    def share(self, file: int, copies: Counter[int], start: int, part: UntypedStorage) -> None:
        """Once one slice of a range stays mapped, all later ones do, since they must alias it."""
        if not part.nbytes():
            return
        may_copy = copies[start] < MOST_COPIES_OF_A_SLICE and self._is_wanted(part)
        result = self._share(part._cdata, file, may_copy)
        if result == MAPPED and may_copy:
            _warn("there is no room for a copy")
        if result == MAPPED:
            copies[start] = MOST_COPIES_OF_A_SLICE
        copies[start] += result == COPIED

    def adopt(self, file: UntypedStorage, caller: FrameType) -> None:
        """safetensors is native code, so the nearest frame is its user's."""
        on_slice: Callable[[int, UntypedStorage], None]
        if caller.f_globals is vars(torch.serialization):
            on_slice = lambda _, part: self.copy(part)  # noqa: E731
        elif "from_file" not in caller.f_code.co_names and _is_safetensors(file):
            on_slice = functools.partial(self.share, file._cdata, Counter())
        else:
            self.copy(file)
            return
        vars(file)["_ebbtide_on_slice"] = on_slice


def _is_safetensors(file: UntypedStorage) -> bool:
    return file.nbytes() > SAFETENSORS_HEADER and file[SAFETENSORS_HEADER] == ord("{")


def _is_private_mapping(storage: UntypedStorage) -> bool:
    """Only a shared mapping has a file name. A fake tensor's storage is on no real device."""
    return storage.device.type == "cpu" and storage.filename is None


def watch(library: ctypes.CDLL, adapter: ctypes.CDLL) -> None:
    copier = _Copier(library, adapter)
    map_storage, map_tensor = UntypedStorage.from_file, torch.from_file
    get_item: Callable[..., Any] = UntypedStorage.__getitem__

    @functools.wraps(map_storage)
    def storage_from_file(*args: Any, **kwargs: Any) -> Any:
        storage: Any = map_storage(*args, **kwargs)
        if _is_private_mapping(storage):
            copier.adopt(storage, sys._getframe(1))
        return storage

    @functools.wraps(map_tensor)
    def tensor_from_file(*args: Any, **kwargs: Any) -> torch.Tensor:
        tensor = map_tensor(*args, **kwargs)
        if type(tensor) is torch.Tensor and _is_private_mapping(tensor.untyped_storage()):
            copier.copy(tensor.untyped_storage())
        return tensor

    @functools.wraps(get_item)
    def slice_storage(storage: UntypedStorage, index: Any) -> Any:
        part = get_item(storage, index)
        on_slice = vars(storage).get("_ebbtide_on_slice")
        if on_slice and isinstance(index, slice):
            on_slice(index.start, part)
        return part

    UntypedStorage.from_file = staticmethod(storage_from_file)  # type: ignore[method-assign]
    UntypedStorage.__getitem__ = slice_storage  # type: ignore[method-assign]
    torch.from_file = tensor_from_file
    # A plan knows weights of one size by their order, which transformers' loader threads shuffle.
    os.environ.setdefault("HF_DEACTIVATE_ASYNC_LOAD", "1")


def is_wanted(library: ctypes.CDLL) -> bool:
    """A plan that was recorded without recipes was also recorded without these blocks."""
    return os.environ.get("EBBTIDE_COPY_MAPPED") != "0" and bool(library.ebb_use_recipes())
