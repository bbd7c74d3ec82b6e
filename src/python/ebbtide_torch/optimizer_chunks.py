"""Runs the foreach and fused steps of torch's optimizers a chunk of parameters at a time, so that
no operator needs all the weights, gradients and state at once. The results have the same bits.

It wraps the private functions that do the arithmetic, such as `_multi_tensor_adam`. By then torch
has chosen among foreach, fused and a plain loop from the whole list, and they depend on nothing but
their arguments, so any optimizer may be the caller. optimizer_chunks.cpp chooses the chunks.
"""

from __future__ import annotations

import ctypes
import functools
import os
import sys
from array import array
from collections.abc import Callable, Sequence
from itertools import chain
from operator import attrgetter
from typing import Any

import torch
from torch.utils._device import DeviceContext

from ebbtide_torch import build

Step = Callable[..., None]

# Each was read for anything that one parameter's update takes from another's. Adafactor is left
# out: its default epsilon comes from the dtype that the list happens to give first.
OPTIMIZERS = (
    *("adadelta", "adagrad", "adam", "adamax", "asgd"),
    *("nadam", "radam", "rmsprop", "rprop", "sgd"),
)
PLAIN_TYPES = frozenset((torch.Tensor, torch.nn.Parameter))

_implementation_of = attrgetter("_cdata")  # the address of a tensor's c10::TensorImpl
_dynamo_callback = torch._C._dynamo.eval_frame.get_eval_frame_callback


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

    def _divide(self, lists: Sequence[list[Any]], others: Sequence[Any] = ()) -> list[list[int]]:
        tensors = [*chain(*lists, others)]
        if not PLAIN_TYPES.issuperset(map(type, tensors)):
            return []
        with torch._C.DisableTorchFunction():
            addresses = array("Q", map(_implementation_of, tensors))
        chunk_of = array("I", [0]) * len(lists[0])
        sizes = (len(tensors), len(lists), len(chunk_of))
        count = self._find(addresses.buffer_info()[0], *sizes, chunk_of.buffer_info()[0])
        chunks: list[list[int]] = [[] for _ in range(count)]
        for index, chunk in enumerate(chunk_of if count else ()):
            chunks[chunk].append(index)
        return chunks

    def find_chunks(self, args: Sequence[Any], options: dict[str, Any]) -> list[list[int]]:
        """The indices of each chunk's parameters. Empty if the step is to stay whole."""
        if not args or type(args[0]) is not list or not self._divide(args[:1]):
            return []  # the parameters alone rule out a small model, which then pays little
        lists = [arg for arg in args if type(arg) is list and arg]
        others = [arg for arg in (*args, *options.values()) if isinstance(arg, torch.Tensor)]
        if (
            any(len(one) != len(args[0]) for one in lists)
            or any(isinstance(arg, Sequence) and type(arg) is not list for arg in args)
            or any(isinstance(option, Sequence) for option in options.values())
            or _is_intercepted()
        ):
            return []
        # SGD's momentum buffers are None until it makes them. It takes another path if only some
        # are, and then the None among the tensors keeps the step whole.
        chunks = self._divide([one for one in lists if any(t is not None for t in one)], others)
        on_gpu = any(args[0][chunk[0]].is_cuda for chunk in chunks)
        return [] if on_gpu and torch.cuda.is_current_stream_capturing() else chunks

    def run(
        self, step: Step, chunks: list[list[int]], args: Sequence[Any], options: dict[str, Any]
    ) -> None:
        marked = None
        lists = [n for n, arg in enumerate(args) if type(arg) is list and arg]
        new_buffers = [n for n in lists if args[n][0] is None]
        for chunk in chunks:
            first = args[0][chunk[0]]
            if (device := first.get_device()) != marked:
                stream = torch._C._cuda_getCurrentRawStream(device) if first.is_cuda else None
                self._mark(first._cdata, stream)
                marked = device
            parts = [[arg[i] for i in chunk] if n in lists else arg for n, arg in enumerate(args)]
            step(*parts, **options)
            for position in new_buffers:
                for index, buffer in zip(chunk, parts[position], strict=True):
                    args[position][index] = buffer

    def wrap(self, step: Step) -> Step:
        @functools.wraps(step)
        def split_step(*args: Any, **options: Any) -> None:
            # TorchDynamo traces only the first test. The second is for a frame that it gave up on.
            if torch.compiler.is_compiling() or _dynamo_callback() is not None:
                return step(*args, **options)
            if chunks := self.find_chunks(args, options):
                return self.run(step, chunks, args, options)
            return step(*args, **options)

        return split_step


def _is_wanted(adapter: ctypes.CDLL) -> bool:
    """A newer torch's optimizers have not been read, and could mix their parameters' updates."""
    return (
        os.environ.get("EBBTIDE_SPLIT_OPTIMIZER") != "0"
        and torch.__version__ < build.FIRST_UNTESTED
        and not adapter.ebb_torch_plan_has_whole_steps()
    )


def install(adapter: ctypes.CDLL) -> None:
    if not _is_wanted(adapter):
        return
    splitter = Splitter(adapter)
    for optimizer in OPTIMIZERS:
        module = vars(sys.modules[f"torch.optim.{optimizer}"])
        for name in (f"_multi_tensor_{optimizer}", f"_fused_{optimizer}"):
            step: Any = module.get(name)
            inner = getattr(step, "_torchdynamo_orig_callable", step)
            if getattr(inner, "__globals__", None) is not module:
                continue  # there is none, or the program has replaced it
            module[name] = splitter.wrap(inner)
            if inner is not step:  # torch.compile ran before ebbtide.enable(), and excluded it
                module[name] = torch.compiler.disable(module[name])
