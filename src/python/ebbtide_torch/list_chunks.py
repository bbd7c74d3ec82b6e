"""Divides lists of tensors into chunks, where foreach and fused operators then give the same bits.

list_chunks.cpp judges the tensors and chooses the chunks. This half rules out what only Python can
see: subclasses, modes and graph capture.
"""

from __future__ import annotations

import ctypes
import os
from array import array
from collections.abc import Sequence
from itertools import chain
from operator import attrgetter
from typing import Any

import torch
from torch.utils._device import DeviceContext

from ebbtide_torch import versions

PLAIN_TYPES = frozenset((torch.Tensor, torch.nn.Parameter))

# Not None while TorchDynamo watches this thread. A wrapper tests `is_compiling()` and then this, in
# its own body, so that torch.compile sees only the wrapped function even after a graph break.
dynamo_callback = torch._C._dynamo.eval_frame.get_eval_frame_callback

_implementation_of = attrgetter("_cdata")  # the address of a tensor's c10::TensorImpl


def is_wanted(adapter: ctypes.CDLL) -> bool:
    """Another torch has not been read, and could make one tensor's result depend on its list."""
    return (
        os.environ.get("EBBTIDE_SPLIT_OPTIMIZER") != "0"
        and versions.is_supported()
        and not adapter.ebb_torch_plan_has_whole_lists()
    )


def _is_intercepted() -> bool:
    """Whether a mode sees the operators, and might treat a list as a whole."""
    modes = torch.overrides._get_current_function_mode_stack()
    return bool(torch._C._len_torch_dispatch_stack()) or any(
        type(mode) is not DeviceContext for mode in modes
    )


class Splitter:
    def __init__(self, adapter: ctypes.CDLL) -> None:
        pointer, number = ctypes.c_void_p, ctypes.c_size_t
        self._find = ctypes.PyDLL(adapter._name).ebb_torch_find_chunks
        self._find.argtypes = (pointer, number, number, number, pointer)
        self._mark = adapter.ebb_torch_mark_chunks
        self._mark.argtypes, self._mark.restype = (pointer, pointer), None

    def find(self, lists: Sequence[Sequence[Any]], others: Sequence[Any] = ()) -> list[list[int]]:
        """Each chunk's indices, in order, all of one device and dtype. Empty if the lists are to
        stay whole. The first list decides the sizes. `others` are tensors that every chunk uses."""
        tensors = [*chain(*lists, others)]
        if not PLAIN_TYPES.issuperset(map(type, tensors)) or len(set(map(len, lists))) != 1:
            return []
        with torch._C.DisableTorchFunction():
            addresses = array("Q", map(_implementation_of, tensors))
        chunk_of = array("I", [0]) * len(lists[0])
        sizes = (len(tensors), len(lists), len(chunk_of))
        count = self._find(addresses.buffer_info()[0], *sizes, chunk_of.buffer_info()[0])
        if not count or _is_intercepted():
            return []
        chunks: list[list[int]] = [[] for _ in range(count)]
        for index, chunk in enumerate(chunk_of):
            chunks[chunk].append(index)
        on_gpu = any(lists[0][chunk[0]].is_cuda for chunk in chunks)
        return [] if on_gpu and torch.cuda.is_current_stream_capturing() else chunks

    def mark(self, tensors: Sequence[torch.Tensor], chunks: list[list[int]]) -> None:
        """Call before running the chunks. It shows in each device's recording, and so in a plan."""
        firsts = {tensors[chunk[0]].get_device(): tensors[chunk[0]] for chunk in reversed(chunks)}
        for device, tensor in firsts.items():
            stream = torch._C._cuda_getCurrentRawStream(device) if tensor.is_cuda else None
            self._mark(tensor._cdata, stream)
