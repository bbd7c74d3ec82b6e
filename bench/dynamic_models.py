"""Trains a model whose shapes depend on its data, and prints each step's loss and processor time,
then a hash of the weights."""

from __future__ import annotations

import argparse
import hashlib
import random
import time
from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch.nn import functional

VOCABULARY = 256


def mlp(width: int, hidden: int, bias: bool = True) -> nn.Module:
    return nn.Sequential(nn.Linear(width, hidden, bias), nn.GELU(), nn.Linear(hidden, width, bias))


class Experts(nn.Module):
    """Each token goes to two experts. The router favours a few, so others are often idle."""

    def __init__(self, width: int, count: int) -> None:
        super().__init__()
        self.router = nn.Linear(width, count)
        self.experts = nn.ModuleList(mlp(width, 2 * width, bias=False) for _ in range(count))
        self.preference = torch.linspace(0, -2, count)

    def forward(self, x: Tensor) -> Tensor:
        tokens = x.flatten(0, 1)
        weights, chosen = (self.router(tokens) + self.preference).softmax(-1).topk(2)
        out = torch.zeros_like(tokens)
        for index, expert in enumerate(self.experts):
            rows, ranks = torch.where(chosen == index)
            if len(rows):
                out.index_add_(0, rows, expert(tokens[rows]) * weights[rows, ranks, None])
        return out.view_as(x)


class Block(nn.Module):
    def __init__(self, width: int, feed_forward: nn.Module) -> None:
        super().__init__()
        self.attention = nn.MultiheadAttention(width, 4, batch_first=True)
        self.first, self.second = nn.LayerNorm(width), nn.LayerNorm(width)
        self.feed_forward = feed_forward

    def forward(self, x: Tensor) -> Tensor:
        h = self.first(x)
        x = x + self.attention(h, h, h, need_weights=False)[0]
        return x + self.feed_forward(self.second(x))  # type: ignore[no-any-return]


class LanguageModel(nn.Module):
    def __init__(self, width: int, blocks: list[Block], length: Callable[[], int]) -> None:
        super().__init__()
        head = nn.Linear(width, VOCABULARY)
        self.layers = nn.Sequential(nn.Embedding(VOCABULARY, width), *blocks, head)
        self.length = length

    def forward(self, batch: int) -> Tensor:
        text = torch.randint(VOCABULARY, (batch, self.length() + 1)).cumsum(1) // 7 % VOCABULARY
        logits = self.layers(text[:, :-1])
        return functional.cross_entropy(logits.flatten(0, 1), text[:, 1:].flatten())


class Pruned(nn.Module):
    """Before each block, drops the positions whose score is under a threshold that varies."""

    def __init__(self, width: int, depth: int) -> None:
        super().__init__()
        self.embed = nn.Linear(48, width)
        self.scores = nn.ModuleList(nn.Linear(width, 1) for _ in range(depth))
        self.blocks = nn.ModuleList(Block(width, mlp(width, 4 * width)) for _ in range(depth))
        self.head = nn.Linear(width, 10)

    def forward(self, batch: int) -> Tensor:
        x = self.embed(torch.randn(batch, 196, 48))
        for scorer, block in zip(self.scores, self.blocks, strict=True):
            score = scorer(x).sigmoid()
            mean = score.detach().mean((0, 2))
            kept = mean > mean.mean() - random.uniform(0.5, 2) * mean.std()
            x = block((x * score)[:, kept])
        return functional.cross_entropy(self.head(x.mean(1)), torch.randint(10, (batch,)))


class Boxes(nn.Module):
    """A backbone, then a head for each image on as many boxes as it has, which may be none."""

    def __init__(self, width: int) -> None:
        super().__init__()
        layers: list[nn.Module] = [nn.Conv2d(3, width, 4, 4)]
        for _ in range(4):
            layers += [nn.Conv2d(width, width, 3, padding=1), nn.GroupNorm(4, width), nn.SiLU()]
        self.backbone = nn.Sequential(*layers)
        self.head = nn.Sequential(nn.Linear(49 * width, 128), nn.ReLU(), mlp(128, 512))

    def forward(self, batch: int) -> Tensor:
        features = self.backbone(torch.randn(batch, 3, 128, 128))
        loss = features.square().mean()
        for image in features:
            count = max(0, int(random.gauss(40, 30)))
            if count:
                cells = torch.randint(32 * 32, (count * 49,))
                crops = image.flatten(1).t().index_select(0, cells).reshape(count, -1)
                loss = loss + self.head(crops).square().mean()
        return loss  # type: ignore[no-any-return]


def with_experts(width: int, count: int, depth: int) -> nn.Module:
    blocks = [Block(width, Experts(width, count)) for _ in range(depth)]
    return LanguageModel(width, blocks, lambda: 128)


def with_long_tail(width: int) -> nn.Module:
    blocks = [Block(width, mlp(width, 4 * width)) for _ in range(4)]
    return LanguageModel(width, blocks, lambda: int(random.lognormvariate(4.7, 0.25)))


MODELS: dict[str, Callable[[int], nn.Module]] = {
    "experts8": lambda width: with_experts(width, 8, 4),
    "experts64": lambda width: with_experts(width, 64, 2),
    "pruned": lambda width: Pruned(width, 4),
    "boxes": lambda width: Boxes(width // 2),
    "long_tail": with_long_tail,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", choices=MODELS)
    parser.add_argument("--width", type=int, default=128)
    parser.add_argument("--batch", type=int, default=16)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--steps", type=int, default=40)
    args = parser.parse_args()
    torch.manual_seed(args.seed)
    random.seed(args.seed)
    model = MODELS[args.model](args.width)
    optimizer = torch.optim.AdamW(model.parameters(), 1e-3)
    for _ in range(args.steps):
        began = time.process_time()
        loss = model(args.batch)
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        print(f"loss {loss.item().hex()} | cpu {time.process_time() - began:.4f}", flush=True)
    weights = b"".join(p.detach().numpy().tobytes() for p in model.parameters())
    print("hash", hashlib.sha256(weights).hexdigest()[:16])


if __name__ == "__main__":
    main()
