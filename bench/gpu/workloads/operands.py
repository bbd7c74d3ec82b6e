"""Run GEMMs and attention on operands that no other kernel touches, and print their sizes.

Each operand's storage has a size of its own, by which it is found in a recording.
"""

from __future__ import annotations

import json
import math

import torch
from torch.nn.attention import SDPBackend, sdpa_kernel

GEMMS = {"bfloat16 GEMM": torch.bfloat16, "float32 GEMM": torch.float32}
ATTENTIONS = {
    "flash attention": SDPBackend.FLASH_ATTENTION,
    "efficient attention": SDPBackend.EFFICIENT_ATTENTION,
    "cuDNN attention": SDPBackend.CUDNN_ATTENTION,
}
sizes: dict[str, list[int]] = {}


def three(name: str, dtype: torch.dtype, *shape: int) -> list[torch.Tensor]:
    count, padding = math.prod(shape), 3 * len(sizes) + 1
    wholes = [
        torch.empty(count + 256 * (padding + i), dtype=dtype, device="cuda") for i in range(3)
    ]
    sizes[name] = [whole.nbytes for whole in wholes]
    return [whole[:count].view(shape) for whole in wholes]


# All are made first, so that none can lie where a stale word points.
operands = {name: three(name, dtype, 2048, 2048) for name, dtype in GEMMS.items()}
operands |= {name: three(name, torch.bfloat16, 4, 8, 512, 64) for name in ATTENTIONS}
refused = {}
for name, (a, b, c) in operands.items():
    try:
        if name in GEMMS:
            torch.mm(a, b, out=c)
        else:
            with sdpa_kernel(ATTENTIONS[name]):
                torch.nn.functional.scaled_dot_product_attention(a, b, c)
    except RuntimeError as fault:
        refused[name] = str(fault).splitlines()[0]
torch.cuda.synchronize()
print(json.dumps({"sizes": sizes, "refused": refused}))
