"""Generated traces of a million events: `import`, then `plan --place smartpool`."""

from __future__ import annotations

import csv
import random
import time
from collections.abc import Iterable, Iterator

from bench.common import MIB, check, timed

Row = tuple[object, ...]
ROWS = 1_000_000


def training(layers: int, steps: int) -> Iterator[Row]:
    """Forward and backward passes with workspaces: 14 rows a layer and step."""
    yield "time_ns", "event", "block", "size"
    rng = random.Random(0)
    sizes = [[int(2 ** rng.uniform(9, 24)) for _ in range(3)] for _ in range(layers)]
    weights = [int(2 ** rng.uniform(9, 24)) for _ in range(min(layers, 500))]
    for i, size in enumerate(weights):
        yield 0, "alloc", f"w{i}", size
    now = 0
    for step in range(steps):
        for backward in (False, True):
            for i in reversed(range(layers)) if backward else range(layers):
                kept, scratch = f"x{step}.{i}", f"t{step}.{i}.{backward:d}"
                if not backward:
                    yield now, "alloc", kept, sizes[i][2]
                yield now, "alloc", scratch, sizes[i][backward]
                yield now, "op", "backward" if backward else "forward", 300_000
                yield now, "read", f"w{i % len(weights)}", weights[i % len(weights)]
                yield now, "write", kept, sizes[i][2]
                yield now, "write", scratch, sizes[i][backward]
                now += 300_000
                yield now, "free", scratch, sizes[i][backward]
                if backward:
                    yield now, "free", kept, sizes[i][2]


def buffers() -> Iterator[Row]:
    """Two events a row, with lives that are mostly short and sometimes very long."""
    yield "id", "lower", "upper", "size"
    rng = random.Random(0)
    for i in range(ROWS // 2):
        yield i, i, i + int(rng.paretovariate(0.6) % 100_000) + 1, int(2 ** rng.uniform(9, 24))


def measure_one(name: str, rows: Iterable[Row], swaps: bool = True) -> bool:
    with open("in.csv", "w", newline="") as file:
        csv.writer(file).writerows(rows)
    began = time.perf_counter()
    with open("in.csv", newline="") as file:
        count = sum(1 for _ in csv.reader(file)) - 1
    print(
        f"  {name}: {count} rows, which Python's csv reads in {time.perf_counter() - began:.1f} s"
    )
    import_s, import_bytes = timed("import", "in.csv", "-fo", "in.db")
    met = True
    for options in [["--swap", "none"], []][: 1 + swaps]:
        plan_s, plan_bytes = timed("plan", "in.db", "--place", "smartpool", "-fo", "p.db", *options)
        seconds, peak_bytes = import_s + plan_s, max(import_bytes, plan_bytes)
        met &= check(
            f"  {'placing' if options else 'swapping too'}, in 10 s and 1 GiB",
            f"{import_s:.1f} + {plan_s:.1f} s, {peak_bytes // MIB} MiB",
            seconds <= 10 and peak_bytes <= 1024 * MIB,
        )
    return met


def measure() -> bool:
    met = measure_one("100 steps", training(ROWS // 1400 + 1, 100))
    met &= measure_one("one step", training(ROWS // 14 + 1, 1))
    return met & measure_one("a buffer list", buffers(), swaps=False)
