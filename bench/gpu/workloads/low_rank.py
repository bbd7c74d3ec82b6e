"""LoRA: trained corrections of low rank to a frozen model's linear layers."""

from __future__ import annotations

import torch
from torch import nn


class LowRank(nn.Module):
    """A frozen linear layer, and a trained correction to it."""

    def __init__(self, frozen: nn.Linear, rank: int = 16) -> None:
        super().__init__()
        self.frozen = frozen
        self.down = nn.Linear(frozen.in_features, rank, bias=False)
        self.up = nn.Linear(rank, frozen.out_features, bias=False)
        nn.init.zeros_(self.up.weight)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        out: torch.Tensor = self.frozen(x) + self.up(self.down(x)) / 2
        return out


def add_adapters(layers: nn.Module) -> None:
    for parent in list(layers.modules()):
        for name, child in list(parent.named_children()):
            if isinstance(child, nn.Linear):
                setattr(parent, name, LowRank(child))
