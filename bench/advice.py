"""What `report` predicts, beside what then happens: the largest batch for a budget, and the memory
and time of gradient checkpointing."""

from __future__ import annotations

import json
import math
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any
from unittest import mock

from bench.checkpointing import Run, take_turns
from bench.common import EBBTIDE, MIB, SHARED, Command, NoFitError, check, print_row, run, timed
from bench.rebuild_identity import ENV, SCRIPT

NAMES = ("resnet50", "vit", "gpt2")
BATCHES, BUDGET_SHARE, LARGER = (2, 4), 1.5, 1.2
LIVE_BATCH, TURNS = 4, 15
MEMORY_TOLERANCE, SLOWDOWN_TOLERANCE = 0.15, 0.10

# Measured on an H100: a stock step in ms, and with checkpointing the MiB reserved and a step.
H100 = {
    "llama": (188.4, 20_434, 234.3),
    "resnet50": (64.7, 5_916, 90.8),
    "gpt2": (127.6, 13_200, 161.8),
}


def script(name: str, batch: int, *options: str) -> Command:
    return [*SCRIPT, name, "--batch", batch, *options]


def record(name: str, batch: int, *options: str) -> str:
    trace = f"{name}-{batch}{''.join(options)}.db"
    if not Path(trace).exists():
        run(
            *ENV, EBBTIDE, "record", "-o", trace, "--", *script(name, batch, *options), "--steps", 4
        )
    return trace


def report(*words: object) -> Any:
    return json.loads(run(EBBTIDE, "report", *words, "--json"))


def peak_bytes(trace: str) -> int:
    return int(json.loads(run(EBBTIDE, "info", trace, "--json"))["peak_load_bytes"])


def plans_within(trace: str, budget_bytes: int) -> bool:
    try:
        timed("plan", trace, "--budget", str(budget_bytes))
    except NoFitError:
        return False
    return True


def measure_largest_batch(name: str) -> bool:
    traces = [record(name, batch, "--narrow") for batch in BATCHES]
    budget_bytes = int(BUDGET_SHARE * peak_bytes(traces[1]))
    batches = ",".join(map(str, BATCHES))
    largest = report(*traces, "--batches", batches, "--budget", budget_bytes)["largest_batch"]
    tests: dict[str, Callable[[str], bool]] = {
        "stock": lambda trace: peak_bytes(trace) <= budget_bytes,
        "planned": lambda trace: plans_within(trace, budget_bytes),
    }
    met = True
    for key, fits in tests.items():
        sizes = largest[key], math.ceil(LARGER * largest[key])
        outcomes = [fits(record(name, size, "--narrow")) for size in sizes]
        words = [
            f"{n} {'fits' if ok else 'does not'}" for n, ok in zip(sizes, outcomes, strict=True)
        ]
        what = f"{name} in {budget_bytes // MIB} MiB, {key}"
        met &= check(what, ", ".join(words), outcomes == [True, False])
    return met


def simulated_checkpointing(trace: object) -> tuple[int, float]:
    rows = report(trace, "--swap", "none", "--budget", "1000%")["tables"]["alternatives"]
    row = next(row for row in rows if row["method"] == "checkpointing")
    return row["footprint_bytes"], row["slowdown"]


def compare(label: str, trace: object, measured_bytes: int, measured_slowdown: float) -> bool:
    size_bytes, slowdown = simulated_checkpointing(trace)
    met = abs(size_bytes / measured_bytes - 1) <= MEMORY_TOLERANCE
    met &= abs(slowdown - measured_slowdown) <= SLOWDOWN_TOLERANCE
    sizes = [f"{size / MIB:,.0f} MiB" for size in (size_bytes, measured_bytes)]
    slowdowns = [f"{share:+.1%}" for share in (slowdown, measured_slowdown)]
    print_row(label, *sizes, *slowdowns, "met" if met else "MISSED")
    return met


def compare_live(name: str) -> bool:
    plain, checkpointed = (
        Run(script(name, LIVE_BATCH, *options), record(name, LIVE_BATCH, *options))
        for options in ((), ("--checkpoint",))
    )
    take_turns([plain, checkpointed], TURNS)
    measured_bytes = peak_bytes(checkpointed.trace)
    return compare(f"{name}, CPU", plain.trace, measured_bytes, checkpointed.added(plain))


def measure_checkpointing() -> bool:
    print()
    print_row("Checkpointing", "Simulated", "Measured", "Simulated", "Measured", "", header=True)
    met = True
    for name, (stock_ms, mib, step_ms) in H100.items():
        trace = SHARED / "data" / "h100" / f"{name}.db.gz"
        if trace.exists():
            met &= compare(f"{name}, H100", trace, mib * MIB, step_ms / stock_ms - 1)
        else:
            print(f"  skipped: there is no {trace}")
    return all([met, *(compare_live(name) for name in NAMES)])


def measure() -> bool:
    """No plan is cut short on a busy machine, since the planner's speed is not what is measured."""
    with mock.patch.dict(os.environ, EBBTIDE_DEADLINE_FACTOR="20"):
        return all([*(measure_largest_batch(name) for name in NAMES), measure_checkpointing()])
