"""x / (1 + |x|) in Triton, so that launches outside any operator use a saved activation."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torch
import triton  # type: ignore[import-untyped]
import triton.language as tl  # type: ignore[import-untyped]


@triton.jit  # type: ignore[untyped-decorator]
def squash_kernel(x_at, grad_at, out_at, count, BACKWARD: tl.constexpr):  # type: ignore[no-untyped-def]
    index = tl.program_id(0) * 1024 + tl.arange(0, 1024)
    x = tl.load(x_at + index, index < count).to(tl.float32)
    under = 1 + tl.abs(x)
    if BACKWARD:
        out = tl.load(grad_at + index, index < count).to(tl.float32) / (under * under)
    else:
        out = x / under
    tl.store(out_at + index, out, index < count)


def launch(x: torch.Tensor, grad: torch.Tensor | None = None) -> torch.Tensor:
    out = torch.empty_like(x)
    grid = (triton.cdiv(x.numel(), 1024),)
    squash_kernel[grid](x, x if grad is None else grad, out, x.numel(), grad is not None)
    return out


class Squash(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, x: torch.Tensor) -> torch.Tensor:
        x = x.contiguous()
        context.save_for_backward(x)
        return launch(x)

    @staticmethod
    def backward(context: Any, *grads: torch.Tensor) -> torch.Tensor:
        return launch(context.saved_tensors[0], grads[0].contiguous())


squash: Callable[[torch.Tensor], torch.Tensor] = Squash.apply
