"""supermalloc.py FILE SECONDS [CAPACITY] prints SuperMalloc's height, or 0, and its time.

It runs in a venv that has omnimalloc. Starting Python and reading the file are not timed.
"""

from __future__ import annotations

import csv
import gzip
import importlib
import os
import resource
import sys
import time
from typing import Any

omnimalloc = importlib.import_module("omnimalloc")
core = importlib.import_module("omnimalloc._cpp")
front = importlib.import_module("omnimalloc.allocators.supermalloc")

ORDERS = ["".join(keys) for keys in front.DEFAULT_HEURISTICS]
RULES = ("canonical", "dominance", "floor_inference", "monotonic_floor", "decompose")
# With fewer threads than orders, the last order never starts.
THREADS = max(len(ORDERS), len(os.sched_getaffinity(0)))
MOST_BYTES = 4 << 30  # it lists every pair of buffers that meet


def read(path: str) -> list[Any]:
    with (gzip.open if path.endswith(".gz") else open)(path, "rt") as file:
        rows = [(int(r["size"]), int(r["lower"]), int(r["upper"])) for r in csv.DictReader(file)]
    return [
        omnimalloc.Allocation(id=i, size=size, start=lower, end=upper)
        for i, (size, lower, upper) in enumerate(rows)
    ]


def fit(buffers: list[Any], seconds: float, capacity: int) -> int:
    """Its threaded search, which is faster told the capacity than working down to it.

    It would go on to the max load, so a buffer of the capacity's size comes after all the others.
    """
    end = max(buffer.end for buffer in buffers)
    last = omnimalloc.Allocation(id=len(buffers), size=capacity, start=end, end=end + 1)
    whole = core.Partition.from_allocations([*buffers, last])
    parts = [whole.reorder(order).with_bound(capacity + 1) for order in ORDERS]
    options = dict.fromkeys(RULES, True)
    found = core.try_solve_many(
        parts, capacity + 1, None, timeout=seconds, num_threads=THREADS, **options
    )
    return int(found.peak) if found else 0


def minimise(buffers: list[Any], seconds: float) -> int:
    allocator = front.SupermallocAllocator(timeout=seconds, num_threads=THREADS)
    return int(allocator.solve(tuple(buffers)).peak)


def main(path: str, seconds: str, capacity: str = "") -> None:
    resource.setrlimit(resource.RLIMIT_DATA, (MOST_BYTES, MOST_BYTES))
    buffers = read(path)
    began = time.perf_counter()
    try:
        limit = float(seconds)
        height = fit(buffers, limit, int(capacity)) if capacity else minimise(buffers, limit)
    except MemoryError:
        height = 0
    print(height, time.perf_counter() - began)


if __name__ == "__main__":
    main(*sys.argv[1:])
