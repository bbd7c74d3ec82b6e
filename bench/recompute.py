"""Plans that recompute, beside DTR and gradient checkpointing. Our steps are simulated."""

from __future__ import annotations

import json
import subprocess
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from bench.common import EBBTIDE, MIB, NO_FIT, SHARED, check, print_row

# The time that DTR's own simulator adds, with no fragmentation, by percentage of the peak load.
DTR_SLOWDOWNS = {
    "dtr-resnet32-b56": {70: 0.0463, 50: 0.1068},
    "dtr-unet-b6": {70: 0.0846, 50: 0.1587},
    "dtr-transformer-b10": {70: 0.0314, 50: 0.0584},
}
SHARE_OF_DTR = 0.8  # the target with swaps
DTR_LINK = ("--link", "12GB/s,10us")
# Measured on an H100: checkpointing's MiB and slowdown. Then our target, two thirds of that.
CHECKPOINTING = {
    "llama": (20434, 0.24, 0.16),
    "resnet50": (5916, 0.40, 0.26),
    "gpt2": (13200, 0.27, 0.17),
}
CURVE_PERCENTS = (90, 80, 70, 60, 50, 40, 30)
SLOWDOWN_PERCENTS = (2, 5, 10)
TIME_LIMIT_S = 5  # the default

RECOMPUTING = ("--swap", "none", "--recompute", "search")
BOTH = ("--recompute", "search")


@dataclass
class Outcome:
    plan: dict[str, Any] | None  # None if nothing fits
    seconds: float
    message: str

    @property
    def slowdown(self) -> float:
        if not self.plan:
            return float("inf")
        added_ns = self.plan["stall_ns"] + self.plan["recompute_ns"]
        return float(added_ns / (self.plan["step_ns"] - added_ns))

    @property
    def least_slowdown(self) -> float:
        assert self.plan
        return float(self.plan["added_bound_ns"] * (1 + self.slowdown) / self.plan["step_ns"])

    @property
    def saving(self) -> float:
        assert self.plan
        return float(1 - self.plan["footprint_bytes"] / self.plan["peak_load_bytes"])

    def __str__(self) -> str:
        return f"{self.slowdown:.2%}" if self.plan else "no fit"


def plan(trace: Path, *options: str) -> Outcome:
    began = time.perf_counter()
    done = subprocess.run(
        [EBBTIDE, "plan", trace, *options, "--json"], capture_output=True, text=True
    )
    if done.returncode not in (0, NO_FIT):
        raise RuntimeError(done.stderr)
    found = None if done.returncode else json.loads(done.stdout)
    return Outcome(found, time.perf_counter() - began, done.stderr.strip())


def meets(what: str, outcome: Outcome, target: float) -> bool:
    bound = f" (bound {outcome.least_slowdown:.2%})" if outcome.plan else f": {outcome.message}"
    return check(
        f"{what}, at most {target:.2%} slower",
        f"{outcome}{bound} in {outcome.seconds:.1f} s",
        outcome.slowdown <= target,
    )


def measure_dtr() -> bool:
    met = True
    for name, slowdowns in DTR_SLOWDOWNS.items():
        trace = SHARED / "data" / "access" / f"{name}.csv.gz"
        for percent, dtr in slowdowns.items():
            budget = ("--budget", f"{percent}%")
            alone, both = plan(trace, *budget, *RECOMPUTING), plan(trace, *budget, *BOTH, *DTR_LINK)
            met &= meets(f"{name} in {percent}%, recomputing alone", alone, dtr)
            met &= meets(f"{name} in {percent}%, with swaps", both, SHARE_OF_DTR * dtr)
    return met


def h100(job: str) -> Path:
    return SHARED / "data" / "h100" / f"{job}.db.gz"


def measure_checkpointing() -> bool:
    met = True
    for job, (mebibytes, slowdown, target) in CHECKPOINTING.items():
        budget = ("--budget", str(mebibytes * MIB))
        both = plan(h100(job), *budget, *BOTH)
        met &= meets(f"{job} in {mebibytes} MiB (checkpointing: {slowdown:.0%})", both, target)
        met &= check(
            f"planned within {TIME_LIMIT_S} s",
            f"{both.seconds:.1f} s",
            both.seconds <= TIME_LIMIT_S and both.plan is not None and not both.plan["timed_out"],
        )
        alone, swapping = plan(h100(job), *budget, *RECOMPUTING), plan(h100(job), *budget)
        print(f"    recomputing alone: {alone}; swapping alone: {swapping}", flush=True)
    return met


def measure_curves() -> bool:
    """Each point is planned by itself, which is a harder test than a range of budgets."""
    percents = [f"{percent}%" for percent in CURVE_PERCENTS]
    savings = [f"Saved at {percent}%" for percent in SLOWDOWN_PERCENTS]
    print_row("Job", *percents, *savings, header=True)
    monotonic, refusals = True, []
    for job in CHECKPOINTING:
        curve: list[Outcome] = []
        for percent in percents:
            missed = curve and not curve[-1].plan
            curve.append(curve[-1] if missed else plan(h100(job), "--budget", percent, *BOTH))
        smallest = [plan(h100(job), "--max-slowdown", f"{p}%", *BOTH) for p in SLOWDOWN_PERCENTS]
        print_row(job, *map(str, curve), *(f"{outcome.saving:.1%}" for outcome in smallest))
        slowdowns = [outcome.slowdown for outcome in curve]
        monotonic &= slowdowns == sorted(slowdowns)
        if not curve[-1].plan:
            refusals.append(f"  {job}: {curve[-1].message}")
    print("\n".join(refusals))
    return check("a larger budget is never slower", "yes" if monotonic else "no", monotonic)


def measure() -> bool:
    if not SHARED.is_dir():
        print(f"  skipped: the traces are not in {SHARED}")
        return True
    return measure_dtr() & measure_checkpointing() & measure_curves()
