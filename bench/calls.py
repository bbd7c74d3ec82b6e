"""The cost of the C API, in nanoseconds: the median of 9 runs of each kind, taken in turn."""

from __future__ import annotations

import json
from pathlib import Path
from statistics import median

from bench.common import BUILD, EBBTIDE, Command, check, run


def measure() -> bool:
    program = BUILD / "bench" / "api"
    record: Command = [EBBTIDE, "record", "-f", "-o", "api.db", "--", program]
    run(*record)
    run(EBBTIDE, "plan", "api.db", "--swap", "none", "-o", "api.plan")
    kinds: dict[str, Command] = {
        "plain (malloc)": [program],
        "recording": record,
        "paused": [EBBTIDE, "record", "--paused", "-f", "-o", "paused.db", "--", program],
        "on plan": [EBBTIDE, "run", "--plan", "api.plan", "-f", "--summary", "ran", "--", program],
    }
    runs: dict[str, list[list[float]]] = {kind: [] for kind in kinds}
    for _ in range(9):
        for kind, command in kinds.items():
            runs[kind].append([float(word) for word in run(*command).split()])
    print(f"  {'':16}{'event':>8}{'alloc':>8}{'free':>8}")
    figures = {kind: [median(column) for column in zip(*runs[kind], strict=True)] for kind in kinds}
    for kind, row in figures.items():
        print(f"  {kind:16}" + "".join(f"{value:8.1f}" for value in row))
    event_ns, alloc_ns = figures["recording"][0], figures["on plan"][1]
    stayed = json.loads(Path("ran").read_text())["steps_off_plan"] == 1
    met = check("an event when recording, at most 100 ns", f"{event_ns:.1f}", event_ns <= 100)
    return met & check(
        "an allocation on plan, at most 50 ns", f"{alloc_ns:.1f}", alloc_ns <= 50 and stayed
    )
