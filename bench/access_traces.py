"""Generated access traces of one training step, in several families."""

from __future__ import annotations

import random
from collections.abc import Callable, Iterator

from bench.common import MIB

Row = tuple[object, ...]
BYTES_PER_NS = 400  # at which a memory-bound op goes through its operands


class Step:
    """Blocks are freed after their last use, unless they were there before the step."""

    def __init__(self, seed: int) -> None:
        self.rng = random.Random(seed)
        self.sizes: list[int] = []
        self.kept: set[int] = set()
        self.ops: list[tuple[int, list[int]]] = []
        self.tape: list[tuple[int, list[int], int | None, float]] = []

    def block(self, size: float, kept: bool = False) -> int:
        self.sizes.append(int(size))
        if kept:
            self.kept.add(len(self.sizes) - 1)
        return len(self.sizes) - 1

    def op(self, blocks: list[int], intensity: float = 1) -> None:
        touched = sum(self.sizes[block] for block in blocks)
        if intensity > 1 and self.rng.random() < 0.3:
            blocks = [*blocks, self.block(touched * self.rng.uniform(0.05, 0.5))]
        duration = touched / BYTES_PER_NS * intensity * self.rng.uniform(0.7, 1.3)
        self.ops.append((5000 + int(duration), blocks))

    def layer(self, inputs: list[int], size: float, weight_size: float = 0) -> int:
        output = self.block(size)
        weight = self.block(weight_size, kept=True) if weight_size else None
        intensity = self.rng.uniform(4, 16) if weight_size else 1
        self.op([*inputs, output, *([] if weight is None else [weight])], intensity)
        self.tape.append((output, inputs, weight, intensity))
        return output

    def train(self, states: int) -> None:
        """The backward pass, and an optimizer that keeps so many copies of each weight."""
        flows: dict[int, int] = {}
        gradients = []
        for output, inputs, weight, intensity in reversed(self.tape):
            for block in (output, *inputs):
                if block not in flows:
                    flows[block] = self.block(self.sizes[block])
            operands = [flows[output], *inputs, *(flows[block] for block in inputs)]
            if weight is not None:
                gradients.append([weight, self.block(self.sizes[weight])])
                operands += gradients[-1]
            self.op(operands, intensity)
        for pair in reversed(gradients):
            self.op(pair + [self.block(self.sizes[pair[0]], kept=True) for _ in range(states)], 2)

    def rows(self) -> Iterator[Row]:
        yield "time_ns", "event", "block", "size"
        last = {block: i for i, (_, blocks) in enumerate(self.ops) for block in blocks}
        live, now = set(self.kept), 0
        yield from ((0, "alloc", block, self.sizes[block]) for block in sorted(live))
        for i, (duration, blocks) in enumerate(self.ops):
            yield from ((now, "alloc", b, self.sizes[b]) for b in blocks if b not in live)
            live.update(blocks)
            yield now, "op", "op", duration
            yield from ((now, "write", block, self.sizes[block]) for block in blocks)
            now += duration
            dead = [b for b in blocks if last[b] == i and b not in self.kept]
            yield from ((now, "free", block, self.sizes[block]) for block in dead)


def transformer(step: Step) -> None:
    """Weights and Adam's state outweigh the activations."""
    tokens, width = step.rng.uniform(12, 30) * MIB, step.rng.uniform(10, 20) * MIB
    x = step.block(tokens)
    for _ in range(24):
        qkv = step.layer([step.layer([x], tokens)], 3 * tokens, 3 * width)
        x = step.layer([x, step.layer([step.layer([qkv], tokens)], tokens, width)], tokens)
        hidden = step.layer([step.layer([x], tokens)], 4 * tokens, 4 * width)
        x = step.layer(
            [x, step.layer([step.layer([hidden], 4 * tokens)], tokens, 4 * width)], tokens
        )
    step.layer([x], 30 * tokens, 30 * width)
    step.train(states=2)


def hourglass(step: Step) -> None:
    """A few huge activations, which skip across the middle."""
    size, skips = step.rng.uniform(300, 500) * MIB, []
    x = step.block(size / 16)
    for depth in range(5):
        for _ in range(3):
            x = step.layer([step.layer([x], size / 2**depth, 4**depth * 200_000)], size / 2**depth)
        skips.append(x)
    for depth in reversed(range(4)):
        x = step.layer([x, skips[depth]], 2 * size / 2**depth)
        for _ in range(2):
            x = step.layer([step.layer([x], size / 2**depth, 4**depth * 200_000)], size / 2**depth)
    step.train(states=1)


def tangle(step: Step) -> None:
    """Sizes that never recur, and inputs from anywhere earlier."""
    blocks = [step.block(20 * MIB)]
    for _ in range(200):
        inputs = {blocks[-1], blocks[-1 - int(len(blocks) * step.rng.random() ** 4)]}
        weight_size = step.rng.choice([0, 2 ** step.rng.uniform(16, 25)])
        blocks.append(step.layer(sorted(inputs), 2 ** step.rng.uniform(22, 28), weight_size))
    step.train(states=2)


FAMILIES: list[Callable[[Step], None]] = [transformer, hourglass, tangle]
