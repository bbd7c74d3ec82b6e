"""Long histories of a GPU's memory, made from a seed as they are read."""

from __future__ import annotations

import random
from collections import defaultdict
from collections.abc import Iterator
from itertools import count

from bench.common import MIB

PHASES = SETUP, FORWARD, BACKWARD, OPTIMIZER = range(4)
SITES = 100  # in each phase
LAYERS, WIDTH, HEADS, WORDS = 48, 1024, 16, 32000

Request = tuple[int, int, int]  # a block's name while it lives, its size or 0 to free it, its site
Step = list[Request]


class Transformer:
    """Training with Adam. Each step of 2,800 blocks ends with the optimizer's."""

    WEIGHTS = (3 * WIDTH**2, WIDTH**2, 4 * WIDTH**2, 4 * WIDTH**2, WIDTH, WIDTH)

    def __init__(self) -> None:
        self.names = count()
        self.requests: Step = []

    def op(self, phase: int, site: int, floats: int, *last_uses: int) -> int:
        name = next(self.names)
        self.requests.append((name, 4 * floats, phase * SITES + site))
        self.free(phase, *last_uses)
        return name

    def free(self, phase: int, *names: int) -> None:
        self.requests += [(name, 0, phase * SITES) for name in names]

    def keep_weights(self, phase: int) -> None:
        for floats in self.WEIGHTS * LAYERS:
            self.op(phase, 0, floats)

    def step(self, tokens: int) -> Step:
        hidden, scores = tokens * WIDTH, HEADS * tokens**2
        shapes = (hidden, tokens, 3 * hidden, scores, hidden, 4 * hidden, 4 * hidden, hidden)
        saved: list[tuple[int, int]] = []
        for site, floats in [*enumerate(shapes)] * LAYERS:
            workspace = self.op(FORWARD, 50 + site, floats // (1 + site % 3))
            saved.append((self.op(FORWARD, site, floats, workspace), floats))
        flowing = self.op(FORWARD, 20, tokens * WORDS, self.op(FORWARD, 21, tokens * WORDS))
        gradients: list[tuple[int, int]] = []
        for index, (name, floats) in enumerate(reversed(saved)):
            site = index % len(shapes)
            workspace = self.op(BACKWARD, 50 + site, floats // (1 + site % 2))
            if site < len(self.WEIGHTS):
                weight = self.WEIGHTS[site]
                partial = self.op(BACKWARD, 70 + site, weight)
                gradients.append((self.op(BACKWARD, 30 + site, weight, partial), weight))
            flowing = self.op(BACKWARD, site, floats, workspace, flowing, name)
        self.free(BACKWARD, flowing)
        for _, floats in gradients:
            self.free(OPTIMIZER, self.op(OPTIMIZER, 1, floats, self.op(OPTIMIZER, 2, floats)))
        self.free(OPTIMIZER, *(name for name, _ in gradients))
        requests, self.requests = self.requests, []
        return requests


def like_steps() -> Iterator[Step]:
    model = Transformer()
    for phase in (SETUP, OPTIMIZER, OPTIMIZER):
        model.keep_weights(phase)
    yield model.step(1024)
    step = model.step(1024)
    while True:
        yield step


def unlike_steps() -> Iterator[Step]:
    """Every step has a sequence length of its own."""
    model, rng = Transformer(), random.Random(0)
    for phase in (SETUP, OPTIMIZER, OPTIMIZER):
        model.keep_weights(phase)
    while True:
        for tokens in rng.sample(range(128, 2048), 1920):
            yield model.step(tokens)


def no_steps() -> Iterator[Step]:
    """Lives are mostly short and sometimes very long, so memory is never near empty."""
    rng = random.Random(0)
    ends: defaultdict[int, Step] = defaultdict(list)
    for first in count(0, 1000):
        requests: Step = []
        for name in range(first, first + 1000):
            requests.append((name, int(2 ** rng.uniform(9, 24)), name % SITES))
            ends[name + int(rng.paretovariate(0.6) % 100_000)].append((name, 0, 0))
            requests += ends.pop(name, ())
        yield requests


class Pool:
    """A caching allocator with a free list for each power of two."""

    def __init__(self) -> None:
        self.segments: list[tuple[int, int]] = []  # address and size
        self.vacant: list[list[int]] = [[] for _ in range(64)]
        self.live: dict[int, tuple[int, int]] = {}  # address and size, by name
        self.reserved_bytes = self.load_bytes = self.peak_bytes = 0

    def alloc(self, name: int, size: int) -> int:
        bits = ((size - 1) | 511).bit_length()
        vacant = self.vacant[bits]
        if not vacant:
            address, length = (0x7F << 40) + self.reserved_bytes, max(1 << bits, 2 * MIB)
            self.segments.append((address, length))
            self.reserved_bytes += length
            vacant += reversed(range(address, address + length, 1 << bits))
        self.load_bytes += size
        if self.load_bytes > self.peak_bytes:
            self.peak_bytes = self.load_bytes
        address = vacant.pop()
        self.live[name] = address, size
        return address

    def free(self, name: int) -> tuple[int, int]:
        address, size = block = self.live.pop(name)
        self.vacant[((size - 1) | 511).bit_length()].append(address)
        self.load_bytes -= size
        return block
