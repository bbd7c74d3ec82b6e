"""Optimizer steps in chunks: the lowest budget beside that of whole steps, and the time added."""

from __future__ import annotations

import json
import os
import sys
from unittest.mock import patch

from bench.adapter import on_doubles
from bench.common import EBBTIDE, MIB, ROOT, Command, check, print_row, run

TRAIN: Command = [sys.executable, ROOT / "tests" / "scripts" / "large_weights.py", "cpu"]
TIME: Command = [sys.executable, ROOT / "bench" / "optimizer_steps.py"]
MODELS = [("cuda", 40, 256), ("cuda", 24, 1024), ("cuda", 120, 1024), ("cpu", 16, 512)]
SMALL_BYTES, SMALL_ADDED_NS = 32 * MIB, 50_000
SHARE = 0.45


def lowest_share(way: str, split: bool) -> float:
    """Of the weights, gradients and state."""
    with patch.dict(os.environ, EBBTIDE_SPLIT_OPTIMIZER=str(int(split))):
        output = run(EBBTIDE, "record", "-f", "-o", "run.db", "--", *TRAIN, way)
    any_speed = ("--max-slowdown", "100000%", "--time-limit", "3s")
    footprint_bytes: int = json.loads(run(EBBTIDE, "plan", "run.db", *any_speed, "--json"))[
        "footprint_bytes"
    ]
    return footprint_bytes / int(output.split()[0])


def measure_budgets() -> bool:
    met = True
    for way in ("foreach", "fused"):
        split, whole = lowest_share(way, True), lowest_share(way, False)
        figure = f"{split:.0%}, and {whole:.0%} with whole steps"
        met &= check(f"{way}, smallest plan at most {SHARE:.0%}", figure, split <= SHARE)
    return met


def measure_times() -> bool:
    small_ns = []
    print_row("Device", "Weights", "foreach", "Added", "fused", "Added", header=True)
    for device, layers, width in MODELS:
        words = ("run", "--budget", "4GiB", "--planning", "off", "--")
        with patch.dict(os.environ, on_doubles() if device == "cuda" else {}):
            ways = json.loads(run(EBBTIDE, *words, *TIME, device, layers, width)).values()
        size_bytes = 4 * layers * width * width
        cells = [f"{time_ns / 1e6:.2f} ms" for times_ns in ways for time_ns in times_ns]
        print_row(device, f"{size_bytes // MIB} MiB in {2 * layers} tensors", *cells)
        if device == "cuda" and size_bytes < SMALL_BYTES:
            small_ns += [added_ns for _, added_ns in ways]
    what = f"a small model, at most {SMALL_ADDED_NS // 1000} us added"
    return check(what, f"{max(small_ns) / 1000:.0f} us", max(small_ns) <= SMALL_ADDED_NS)


def measure() -> bool:
    return all([measure_budgets(), measure_times()])
