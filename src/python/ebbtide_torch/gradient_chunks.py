"""Clips and unscales gradients a chunk at a time, so that no operator needs all of them at once.

Both work on each tensor alone. Clipping then takes the norm of the tensors' norms, which come in
the same order as before. On a GPU, the only trace of the list in one tensor's norm is the number of
zeros that are added to its partial sums (lpnorm_cleanup in ForeachReduceOp.cu).
"""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

import torch
from torch.amp import grad_scaler
from torch.nn.utils import clip_grad

from ebbtide_torch.list_chunks import Splitter, dynamo_callback

FoundInf = dict[torch.device, torch.Tensor]


def _wrap_grouping(splitter: Splitter, group: Callable[..., Any]) -> Callable[..., Any]:
    """The clipping functions run an operator for each of `items()`, which here repeat their key."""

    @functools.wraps(group)
    def group_in_chunks(*args: Any, **options: Any) -> Any:
        if torch.compiler.is_compiling() or dynamo_callback() is not None:
            return group(*args, **options)
        if sys._getframe(1).f_globals is not vars(clip_grad):  # other code expects a dict
            return group(*args, **options)
        items = []
        for key, ([tensors], indices) in group(*args, **options).items():
            # One Parameter among plain tensors turns foreach off for the whole list.
            chunks = splitter.find([tensors]) if len(set(map(type, tensors))) == 1 else []
            splitter.mark(tensors, chunks)
            parts = [[tensors[i] for i in chunk] for chunk in chunks] or [tensors]
            items += [(key, ([part], indices)) for part in parts]
        return SimpleNamespace(items=lambda: items)

    return group_in_chunks


def _wrap_unscaling(
    splitter: Splitter, unscale: Callable[..., FoundInf]
) -> Callable[..., FoundInf]:
    @functools.wraps(unscale)
    def unscale_in_chunks(
        self: Any, optimizer: Any, inv_scale: Any, found_inf: Any, allow_fp16: bool
    ) -> FoundInf:
        if torch.compiler.is_compiling() or dynamo_callback() is not None:
            return unscale(self, optimizer, inv_scale, found_inf, allow_fp16)
        weights = [w for group in optimizer.param_groups for w in group["params"]]
        weights = [weight for weight in weights if weight.grad is not None]
        gradients = [weight.grad for weight in weights]
        chunks = splitter.find([gradients])
        is_refused = not allow_fp16 and any(gradients[c[0]].dtype == torch.float16 for c in chunks)
        if not chunks or is_refused:
            return unscale(self, optimizer, inv_scale, found_inf, allow_fp16)
        splitter.mark(gradients, chunks)
        found: FoundInf = {}
        for chunk in chunks:
            part = SimpleNamespace(param_groups=[{"params": [weights[i] for i in chunk]}])
            for device, flag in unscale(self, part, inv_scale, found_inf, allow_fp16).items():
                found[device] = torch.maximum(found[device], flag) if device in found else flag
        return found

    return unscale_in_chunks


def install(splitter: Splitter) -> None:
    clipping, name = vars(clip_grad), "_group_tensors_by_device_and_dtype"
    clipping[name] = _wrap_grouping(splitter, clipping[name])
    scaler: Any = grad_scaler.GradScaler
    if getattr(scaler._unscale_grads_, "__globals__", None) is vars(grad_scaler):  # not replaced
        scaler._unscale_grads_ = _wrap_unscaling(splitter, scaler._unscale_grads_)
