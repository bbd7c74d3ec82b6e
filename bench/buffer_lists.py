"""Buffer lists made from a seed: a transformer's training, and tilings that only just fit."""

from __future__ import annotations

import random
from collections import deque
from collections.abc import Iterable
from dataclasses import dataclass

Buffer = tuple[int, int, int]  # lower, upper, size
IN_FLIGHT = 4  # micro-batches, as at the first stage of a pipeline
EXPERTS = 4


@dataclass
class Layer:
    width: int
    experts: int
    recomputed: bool

    def weight_sizes(self) -> list[int]:
        square = 2 * self.width**2
        return [3 * square, square, 4 * self.width] + [4 * square] * 2 * self.experts


@dataclass
class Batch:
    tokens: int
    routes: list[list[int]]  # the tokens that each layer sends to each expert
    saved: list[list[int]]  # each layer's input, then what it keeps for its backward pass


class Training:
    """Sharded training of a transformer, one forward and one backward pass in turn.

    Micro-batches differ in length and are freed in the order they came, so lifetimes cross as well
    as nest. Each layer gathers its weights a layer early and reduces its gradients a layer late.
    A third of the layers are recomputed, and a quarter route tokens to experts.
    """

    def __init__(self, layers: int, seed: int) -> None:
        self.rng = random.Random(seed)
        self.layers = [
            Layer(self.rng.choice((768, 1024, 1536)), 1 if i % 4 else EXPERTS, i % 3 == 0)
            for i in range(layers)
        ]
        self.now = 0
        self.buffers: list[list[int]] = []
        self.shards = [size // 8 for layer in self.layers for size in layer.weight_sizes()]
        for size in self.shards:
            for copies in (1, 2, 2):  # the weight and Adam's two moments
                self.alloc(size * copies)

    def alloc(self, size: int) -> int:
        self.buffers.append([self.now, 0, -(-size // 512) * 512])
        return len(self.buffers) - 1

    def free(self, buffers: Iterable[int]) -> None:
        for buffer in buffers:
            self.buffers[buffer][1] = self.now

    def op(self, size: int, last_uses: Iterable[int] = ()) -> int:
        output = self.alloc(size)
        workspace = [self.alloc(int(2 ** self.rng.uniform(9, 25)))] if self.now % 3 == 0 else []
        self.now += 1
        self.free([*workspace, *last_uses])
        return output

    def gather(self, index: int) -> list[int]:
        inside = 0 <= index < len(self.layers)
        return [self.alloc(sum(self.layers[index].weight_sizes()))] if inside else []

    def activate(self, batch: Batch, index: int) -> list[int]:
        row = 2 * self.layers[index].width
        hidden, scores = batch.tokens * row, 8 * batch.tokens**2
        kept = [self.op(hidden), self.op(8 * batch.tokens), self.op(3 * hidden)]
        kept.append(self.op(scores, [self.op(scores)]))
        kept += [self.op(scores // 2), self.op(hidden, [self.op(hidden)])]
        results = []
        for tokens in batch.routes[index]:
            kept += [self.op(4 * tokens * row), self.op(4 * tokens * row)]
            results.append(self.op(tokens * row))
        return [*kept, self.op(hidden // 2, results)]

    def forward(self) -> Batch:
        tokens = 8 * self.rng.randint(32, 256)
        batch, weights = Batch(tokens, [], []), self.gather(0)
        for index, layer in enumerate(self.layers):
            shares = [self.rng.uniform(1, 4) for _ in range(layer.experts)]
            batch.routes.append([int(tokens * share / sum(shares)) for share in shares])
            coming, source = self.gather(index + 1), self.op(2 * tokens * layer.width)
            kept = self.activate(batch, index)
            self.free(weights + kept * layer.recomputed)
            batch.saved.append([source] if layer.recomputed else [source, *kept])
            weights = coming
        return batch

    def backward(self, batch: Batch, gradients: dict[int, list[int]]) -> None:
        flowing = self.op(batch.tokens * 2048, [self.op(batch.tokens * 4 * 32000)])  # the logits
        weights = self.gather(len(self.layers) - 1)
        reducing: list[int] = []
        for index, layer in reversed(list(enumerate(self.layers))):
            coming, saved = self.gather(index - 1), batch.saved[index]
            if layer.recomputed:
                saved += self.activate(batch, index)
            sizes, whole = layer.weight_sizes(), []
            for buffer in reversed(saved):
                if sizes:
                    whole.append(self.op(sizes.pop()))
                flowing = self.op(self.buffers[buffer][2], [flowing, buffer])
            if index not in gradients:
                gradients[index] = [self.op(size // 4) for size in layer.weight_sizes()]
            self.free(weights + reducing)
            weights, reducing = coming, whole
        self.free([flowing, *reducing])

    def step(self, micro_batches: int) -> None:
        gradients: dict[int, list[int]] = {}
        waiting: deque[Batch] = deque()
        for _ in range(micro_batches):
            waiting.append(self.forward())
            if len(waiting) == IN_FLIGHT:
                self.backward(waiting.popleft(), gradients)
        while waiting:
            self.backward(waiting.popleft(), gradients)
        for shards in gradients.values():
            for shard in shards:
                self.free([self.op(self.buffers[shard][2], [shard])])


def training(count: int, layers: int, seed: int = 0) -> list[Buffer]:
    """The first so many buffers of a run. Those that it never frees live to its end."""
    run = Training(layers, seed)
    while len(run.buffers) < count:
        run.step(micro_batches=8)
    return [
        (lower, max(upper or run.now, lower + 1), size)
        for lower, upper, size in run.buffers[:count]
    ]


def tiling(height: int, seed: int) -> list[Buffer]:
    """Nine in ten of the pieces that fill a rectangle, so that its height is enough."""
    rng, floors, pieces = random.Random(seed), [0] * 80, []
    while (floor := min(floors)) < height:
        lower = upper = floors.index(floor)
        most = min(lower + rng.randint(1, 24), len(floors))
        while upper < most and floors[upper] == floor:
            upper += 1
        size = min(height - floor, height // 1024 * rng.randint(20, 110))
        if lower and rng.random() < 0.5:
            size = floors[lower - 1] - floor
        floors[lower:upper] = [floor + size] * (upper - lower)
        if rng.random() >= 0.1:
            pieces.append((lower, upper, size))
    rng.shuffle(pieces)
    return pieces
