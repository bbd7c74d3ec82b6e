"""Train a small language model, doing what real scripts do. It knows nothing of ebbtide.

It prints a loss for each optimizer step, and `event STEP NAME RESULT` for whatever else came in it.
"""

from __future__ import annotations

import argparse
import hashlib
import io
import itertools
import random
from collections.abc import Iterator

import torch
import training
from torch import nn
from torch.utils.checkpoint import checkpoint
from torch.utils.data import DataLoader, Dataset

VOCABULARY, HEAD = 512, 32
WAYS = ("accumulate", "lengths", "recompute", "autocast", "scaler", "fork", "spawn")
EVENTS = ("evaluate", "save", "log", "short", "skip", "overflow", "oom", "epoch")


class Layer(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.norms = nn.ModuleList(nn.LayerNorm(width) for _ in range(2))
        self.attend, self.project = nn.Linear(width, 3 * width), nn.Linear(width, width)
        self.up, self.down = nn.Linear(width, 4 * width), nn.Linear(4 * width, width)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        heads = self.attend(self.norms[0](x)).unflatten(-1, (3, -1, HEAD))
        q, k, v = heads.permute(2, 0, 3, 1, 4)
        mixed = (q @ k.mT / HEAD**0.5).softmax(-1) @ v  # so some sizes go with the length squared
        x = x + self.project(mixed.transpose(1, 2).flatten(2))
        out: torch.Tensor = x + self.down(nn.functional.gelu(self.up(self.norms[1](x))))
        return out


class Model(nn.Module):
    def __init__(self, layers: int, width: int, recompute: bool) -> None:
        super().__init__()
        self.embed, self.head = nn.Linear(HEAD, width), nn.Linear(width, VOCABULARY)
        self.layers = nn.ModuleList(Layer(width) for _ in range(layers))
        self.recompute = recompute

    def forward(self, frames: torch.Tensor, fail: bool = False) -> torch.Tensor:
        x = self.embed(frames)
        for layer in self.layers:
            x = checkpoint(layer, x, use_reentrant=False) if self.recompute else layer(x)
        if fail:
            x = x.repeat(1 << 33, 1, 1)  # more than there are addresses
        logits: torch.Tensor = self.head(x)
        return logits


class Batches(Dataset[tuple[torch.Tensor, torch.Tensor]]):
    """Each is the same whichever process makes it."""

    def __init__(self, batch: int, lengths: list[int]) -> None:
        self.batch, self.lengths = batch, lengths

    def __len__(self) -> int:
        return len(self.lengths)

    def __getitem__(self, index: int) -> tuple[torch.Tensor, torch.Tensor]:
        source, shape = torch.Generator().manual_seed(index), (self.batch, self.lengths[index])
        frames = torch.randn(*shape, HEAD, generator=source)
        return frames, torch.randint(VOCABULARY, shape, generator=source)


class Trainer:
    def __init__(self, options: argparse.Namespace) -> None:
        self.options, self.device = options, options.device
        self.model = Model(options.layers, options.width, "recompute" in options.do)
        training.prepare(self.model, options)
        self.optimizer = torch.optim.AdamW(self.model.parameters(), lr=1e-3)
        self.scaler = torch.GradScaler(self.device.type, enabled="scaler" in options.do)
        self.passes = 3 if "accumulate" in options.do else 1
        self.batches = self.load()

    def load(self) -> Iterator[tuple[torch.Tensor, torch.Tensor]]:
        options, source = self.options, random.Random(self.options.seed)
        lengths = [options.tokens] * (2 * options.steps * self.passes)
        if "lengths" in options.do:  # the longest comes once early, and in any pass
            lengths = [source.randint(2, options.tokens) for _ in lengths]
            lengths[source.randrange(4 * self.passes)] = options.tokens
        context = next((how for how in ("fork", "spawn") if how in options.do), None)
        data, workers = Batches(options.batch, lengths), 2 if context else 0
        return iter(DataLoader(data, None, num_workers=workers, multiprocessing_context=context))

    def backward(self, rows: int | None = None, factor: float = 1, fail: bool = False) -> None:
        self.optimizer.zero_grad()
        for frames, labels in itertools.islice(self.batches, self.passes):
            frames, self.labels = frames[:rows].to(self.device), labels[:rows].to(self.device)
            with torch.autocast(self.device.type, torch.bfloat16, "autocast" in self.options.do):
                self.logits = self.model(frames, fail).flatten(0, 1)
                self.loss = nn.functional.cross_entropy(self.logits, self.labels.flatten())
            self.scaler.scale(self.loss * (factor / self.passes)).backward()

    def update(self) -> None:
        self.scaler.step(self.optimizer)
        self.scaler.update()

    def evaluate(self) -> float:
        data = Batches(self.options.batch * 3 // 2, [self.options.tokens] * 2)
        with torch.no_grad():
            return sum(self.model(data[i][0].to(self.device)).mean().item() for i in range(2))

    def save(self) -> str:
        file = io.BytesIO()
        torch.save([self.model.state_dict(), self.optimizer.state_dict()], file)
        return hashlib.sha256(file.getvalue()).hexdigest()

    def log(self) -> tuple[float, float]:
        norm = nn.utils.get_total_norm(
            p.grad for p in self.model.parameters() if p.grad is not None
        )
        return norm.item(), (self.logits.argmax(-1) == self.labels.flatten()).float().mean().item()

    def skip(self) -> float:
        self.backward()
        return self.loss.item()

    def overflow(self) -> float:
        self.backward(factor=float("inf"))
        self.update()
        return self.scaler.get_scale()

    def oom(self) -> str:
        try:
            self.backward(fail=True)
        except RuntimeError as error:
            if "memory" not in str(error):
                raise
            return "caught"
        raise AssertionError("there was room")

    def epoch(self) -> str:
        """New workers, while blocks are swapped out."""
        self.batches = self.load()
        return "begun"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--do", nargs="*", default=[], choices=WAYS + EVENTS)
    parser.add_argument("--every", type=int, default=4, help="steps; the events take turns")
    parser.add_argument("--seed", type=int, default=0, help="of the lengths")
    for name, default in (("layers", 4), ("width", 64), ("batch", 8), ("tokens", 96)):
        parser.add_argument(f"--{name}", type=int, default=default)
    options = training.parse(parser)
    trainer = Trainer(options)
    events = itertools.cycle([name for name in options.do if name in EVENTS] or [None])
    for step in training.steps(trainer.model, options):
        event = next(events) if step and step % options.every == 0 else None
        if event:
            print("event", step, event, 3 if event == "short" else getattr(trainer, event)())
        trainer.backward(3 if event == "short" else None)
        trainer.update()
        print(f"step {step} loss {trainer.loss.item()!r}", flush=True)


if __name__ == "__main__":
    main()
