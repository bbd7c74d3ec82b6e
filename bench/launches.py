"""What the interposer adds to a launch, in nanoseconds, on the driver double: medians of 9 runs."""

from __future__ import annotations

import json
import os
from pathlib import Path
from statistics import median
from unittest.mock import patch

from bench.common import BUILD, EBBTIDE, Command, check, run

TARGET_NS = 500
CASES = [(4, "plain"), (8, "plain"), (32, "plain"), (8, "framework"), (32, "framework")]


def added_ns(pointers: int, mode: str) -> dict[str, float]:
    program: Command = [BUILD / "bench" / "launch", pointers, mode]
    record: Command = [EBBTIDE, "record", "-f", "-o", "launch.db", "--", *program]
    run(*record)
    run(EBBTIDE, "plan", "launch.db", "--swap", "none", "-f", "-o", "launch.plan")
    apply: Command = [EBBTIDE, "run", "-f", "--summary", "ran"]
    kinds: dict[str, Command] = {
        "bare": program,
        "recording": record,
        "off plan": [*apply, "--budget", "8GiB", "--", *program],
        "on plan": [*apply, "--plan", "launch.plan", "--", *program],
    }
    runs: dict[str, list[float]] = {kind: [] for kind in kinds}
    for _ in range(9):
        for kind, command in kinds.items():
            runs[kind].append(float(run(*command)))
    if json.loads(Path("ran").read_text())["steps_off_plan"] > 2:
        raise RuntimeError("the launches did not stay on plan")
    bare_ns = median(runs.pop("bare"))
    return {"bare": bare_ns} | {kind: median(times) - bare_ns for kind, times in runs.items()}


def measure() -> bool:
    double = {"LD_LIBRARY_PATH": str(BUILD / "tests" / "doubles"), "CUDA_DOUBLE_NULL_LAUNCH": "1"}
    print(f"  {'':28}{'bare':>8}{'recording':>12}{'off plan':>12}{'on plan':>12}")
    worst_ns = 0.0
    for pointers, mode in CASES:
        with patch.dict(os.environ, double):
            bare_ns, *added = added_ns(pointers, mode).values()
        cells = "".join(f"{ns:+12.0f}" for ns in added)
        print(f"  {f'{pointers} pointers, {mode}':28}{bare_ns:8.0f}{cells}", flush=True)
        worst_ns = max(worst_ns, added[-1])
    return check(f"on plan, at most {TARGET_NS} ns", f"{worst_ns:.0f}", worst_ns <= TARGET_NS)
