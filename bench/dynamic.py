"""Models whose shapes change, at 70% of their peak, under a saved plan and under a bare budget."""

from __future__ import annotations

import json
import re
import sys
from pathlib import Path

from bench.common import EBBTIDE, MIB, Command, check, print_row, run
from bench.stepper import Stepper

SCRIPT = Path(__file__).with_name("dynamic_models.py")
MODELS = ("experts8", "experts64", "pruned", "boxes", "long_tail")
ENV = ("env", "OMP_NUM_THREADS=1")
SHARE, RECORDED_STEPS, STEPS = 0.7, 8, 40
ON_PLAN_TARGET, TIME_TARGET = 0.9, 0.2


def training(launcher: Command, script: Command, steps: int) -> Command:
    return [*ENV, *launcher, sys.executable, *script, steps]


def take_turns(launchers: list[Command], script: Command) -> list[tuple[list[str], list[float]]]:
    """Each run's results, and its steps' processor times."""
    runs = [Stepper(training(launcher, script, STEPS)) for launcher in launchers]
    try:
        for _ in range(STEPS):
            for stepper in runs:
                stepper.step()
        outputs = [stepper.finish() for stepper in runs]
    finally:
        for stepper in runs:
            stepper.end()
    return [
        (
            [line.partition(" |")[0] for line in output.splitlines()],
            [float(time) for time in re.findall(r"cpu (\S+)", output)],
        )
        for output in outputs
    ]


def peak_bytes(script: Command, steps: int, trace: str) -> int:
    run(*training([EBBTIDE, "record", "-f", "-o", trace, "--"], script, steps))
    return int(json.loads(run(EBBTIDE, "info", trace, "--json"))["peak_load_bytes"])


def measure_model(model: str, script: Command) -> bool:
    """The script takes its number of steps last. The warm-up is the steps before the first on plan,
    and the two that check its rebuilds."""
    recorded_bytes = int(SHARE * peak_bytes(script, RECORDED_STEPS, "short.db"))
    whole_bytes = int(SHARE * peak_bytes(script, STEPS, "whole.db"))
    run(EBBTIDE, "plan", "short.db", "--budget", recorded_bytes, "-f", "-o", "plan.db")
    ways: dict[str, Command] = {
        "saved plan": ["--plan", "plan.db", "--budget", recorded_bytes],
        "bare budget": ["--budget", whole_bytes, "--planning", "wait"],
    }
    launchers: list[Command] = [
        [EBBTIDE, "run", *options, "--summary", f"{way}.json", "-f", "--"]
        for way, options in ways.items()
    ]
    (results, plain_times), *runs = take_turns([[], *launchers], script)
    met = True
    for way, (own_results, times) in zip(ways, runs, strict=True):
        summary = json.loads(Path(f"{way}.json").read_text())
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
    missed = [model for model in MODELS if not measure_model(model, [SCRIPT, model, "--steps"])]
    what = f"{ON_PLAN_TARGET:.0%} of steps on plan, in {TIME_TARGET:.0%} more processor time"
    return check(what, f"all but {', '.join(missed)}" if missed else "all", not missed)
