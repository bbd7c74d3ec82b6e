"""Runs the foreach and fused steps of torch's optimizers a chunk of parameters at a time, so that
no operator needs all the weights, gradients and state at once.

It wraps the private functions that do the arithmetic, such as `_multi_tensor_adam`. By then torch
has chosen among foreach, fused and a plain loop from the whole list, and they depend on nothing but
their arguments, so any optimizer may be the caller.
"""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable, Sequence
from typing import Any

import torch

from ebbtide_torch.list_chunks import Splitter, dynamo_callback

Step = Callable[..., None]

# In these, no parameter's update depends on another's. Adafactor is left out: its default epsilon
# comes from the dtype that the list happens to give first.
OPTIMIZERS = (
    *("adadelta", "adagrad", "adam", "adamax", "asgd"),
    *("nadam", "radam", "rmsprop", "rprop", "sgd"),
)


def _find_chunks(
    splitter: Splitter, args: Sequence[Any], options: dict[str, Any]
) -> list[list[int]]:
    if not args or type(args[0]) is not list or not splitter.find(args[:1]):
        return []  # the parameters alone rule out a small model, which then pays little
    rest = [*(arg for arg in args if type(arg) is not list), *options.values()]
    if any(isinstance(arg, Sequence) for arg in rest):
        return []
    # SGD's momentum buffers are None until it makes them. It takes another path if only some are,
    # and then a None among the tensors keeps the step whole.
    lists = [arg for arg in args if type(arg) is list and any(t is not None for t in arg)]
    return splitter.find(lists, [arg for arg in rest if isinstance(arg, torch.Tensor)])


def _run(step: Step, chunks: list[list[int]], args: Sequence[Any], options: dict[str, Any]) -> None:
    lists = [n for n, arg in enumerate(args) if type(arg) is list and arg]
    new_buffers = [n for n in lists if args[n][0] is None]
    for chunk in chunks:
        parts = [[arg[i] for i in chunk] if n in lists else arg for n, arg in enumerate(args)]
        step(*parts, **options)
        for n in new_buffers:
            for index, buffer in zip(chunk, parts[n], strict=True):
                args[n][index] = buffer


def _wrap(splitter: Splitter, step: Step) -> Step:
    @functools.wraps(step)
    def split_step(*args: Any, **options: Any) -> None:
        if torch.compiler.is_compiling() or dynamo_callback() is not None:
            return step(*args, **options)
        if not (chunks := _find_chunks(splitter, args, options)):
            return step(*args, **options)
        splitter.mark(args[0], chunks)
        return _run(step, chunks, args, options)

    return split_step


def install(splitter: Splitter) -> None:
    for optimizer in OPTIMIZERS:
        module = vars(sys.modules[f"torch.optim.{optimizer}"])
        for name in (f"_multi_tensor_{optimizer}", f"_fused_{optimizer}"):
            step: Any = module.get(name)
            inner = getattr(step, "_torchdynamo_orig_callable", step)
            if getattr(inner, "__globals__", None) is not module:
                continue  # there is none, or the program has replaced it
            module[name] = _wrap(splitter, inner)
            if inner is not step:  # torch.compile ran before ebbtide.enable(), and excluded it
                module[name] = torch.compiler.disable(module[name])
