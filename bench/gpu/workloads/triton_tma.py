"""Negating a matrix in Triton, through TMA descriptors, which hold its address."""

from __future__ import annotations

import torch
import triton  # type: ignore[import-untyped]
import triton.language as tl  # type: ignore[import-untyped]
from triton.tools.tensor_descriptor import TensorDescriptor  # type: ignore[import-untyped]

TILE = 64


@triton.jit  # type: ignore[untyped-decorator]
def negate_kernel(source, target, TILE: tl.constexpr):  # type: ignore[no-untyped-def]
    row, column = tl.program_id(0) * TILE, tl.program_id(1) * TILE
    target.store([row, column], -source.load([row, column]))


def negate(source: torch.Tensor, target: torch.Tensor) -> None:
    descriptors = [TensorDescriptor.from_tensor(t, [TILE, TILE]) for t in (source, target)]
    negate_kernel[source.shape[0] // TILE, source.shape[1] // TILE](*descriptors, TILE)
