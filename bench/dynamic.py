"""Models whose shapes change, at 70% of their peak, under a saved plan and under a bare budget."""

from __future__ import annotations

import json
import re
import sys
from pathlib import Path

from bench.common import EBBTIDE, MIB, Command, check, print_row, run

SCRIPT = Path(__file__).with_name("dynamic_models.py")
MODELS = ("experts8", "experts64", "pruned", "boxes", "long_tail")
ENV = ("env", "OMP_NUM_THREADS=1")
SHARE, RECORDED_STEPS, STEPS = 0.7, 8, 30
ON_PLAN_TARGET, TIME_TARGET = 0.9, 0.2


def train(launcher: Command, model: str, steps: int) -> tuple[list[str], list[float]]:
    """The results, and each step's processor time."""
    output = run(*ENV, *launcher, sys.executable, SCRIPT, model, "--steps", steps)
    times = [float(time) for time in re.findall(r"cpu (\S+)", output)]
    return [line.partition(" |")[0] for line in output.splitlines()], times


def peak_bytes(model: str, steps: int, trace: str) -> int:
    train([EBBTIDE, "record", "-f", "-o", trace, "--"], model, steps)
    return int(json.loads(run(EBBTIDE, "info", trace, "--json"))["peak_load_bytes"])


def measure_model(model: str) -> bool:
    """The warm-up is the steps before the first on plan, and the two that check its rebuilds."""
    results, plain_times = train([], model, STEPS)
    recorded_bytes = int(SHARE * peak_bytes(model, RECORDED_STEPS, "short.db"))
    whole_bytes = int(SHARE * peak_bytes(model, STEPS, "whole.db"))
    run(EBBTIDE, "plan", "short.db", "--budget", recorded_bytes, "-f", "-o", "plan.db")
    ways: dict[str, Command] = {
        "saved plan": ["--plan", "plan.db", "--budget", recorded_bytes],
        "bare budget": ["--budget", whole_bytes, "--planning", "wait"],
    }
    met = True
    for way, options in ways.items():
        launcher = [EBBTIDE, "run", *options, "--summary", "ran.json", "-f", "--"]
        own_results, times = train(launcher, model, STEPS)
        summary = json.loads(Path("ran.json").read_text())
        first = min(set(range(STEPS + 1)) - set(summary["off_plan_steps"]))
        steady = min(first + 2, STEPS - 1)
        added = sum(times[steady:]) / sum(plain_times[steady:]) - 1
        share = summary["steps_on_plan"] / max(STEPS - first, 1)
        print_row(
            f"{model}, {way}",
            f"{summary['peak_bytes'] // MIB} MiB",
            f"{summary['steps_on_plan']} of {STEPS - first}",
            f"{1000 * sum(plain_times[steady:]) / (STEPS - steady):.0f} ms",
            f"{added:+.0%}",
            "same" if own_results == results else "DIFFERENT",
        )
        met &= own_results == results and share >= ON_PLAN_TARGET and added <= TIME_TARGET
    return met


def measure() -> bool:
    print_row("Job", "Peak", "On plan", "Plain step", "Processor time", "Results", header=True)
    missed = [model for model in MODELS if not measure_model(model)]
    what = f"{ON_PLAN_TARGET:.0%} of steps on plan, in {TIME_TARGET:.0%} more processor time"
    return check(what, f"all but {', '.join(missed)}" if missed else "all", not missed)
