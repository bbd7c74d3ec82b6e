"""The swap search beside the published strategies and the judge's bound. Steps are simulated."""

from __future__ import annotations

import csv
import json
import statistics
import sys
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from bench import access_traces
from bench.common import EBBTIDE, MIB, SHARED, check, run

PUBLISHED = ["doa", "aoa", "wdoa", "swdoa", "vote", "bayes"]
Plan = dict[str, Any]


@dataclass
class Case:
    path: Path
    gigabytes_per_s: float
    latency_us: int
    slowdown_percent: int | None = None
    budget_bytes: int | None = None
    judged: bool = True  # the judge reads only traces with op rows

    def options(self) -> list[object]:
        link = ["--link", f"{self.gigabytes_per_s}GB/s,{self.latency_us}us"]
        if self.budget_bytes:
            return [*link, "--budget", self.budget_bytes]
        return [*link, "--max-slowdown", f"{self.slowdown_percent}%"]

    def judge_options(self) -> list[object]:
        link = ["--link", round(self.gigabytes_per_s * 1e9), self.latency_us * 1000]
        if self.slowdown_percent is None:
            return [*link, "--budget-bytes", self.budget_bytes]
        return [*link, "--max-slowdown", self.slowdown_percent / 100]


@dataclass
class Outcome:
    plan: Plan
    seconds: float
    judge_bound_bytes: int | None
    published: Plan | None  # the best that meets the goal

    def over_bound(self, plan: Plan) -> float:
        return float(plan["footprint_bytes"] / (self.judge_bound_bytes or self.plan["bound_bytes"]))


def over_ideal(plan: Plan) -> float:
    return float(plan["step_ns"] / (plan["step_ns"] - plan["stall_ns"]))


def best_published(case: Case) -> Plan | None:
    """With time enough for each to finish, under either of SmartPool's placements."""
    report = run(EBBTIDE, "report", case.path, *case.options(), "--time-limit", "20s", "--json")
    for result in json.loads(report)["results"]:
        if result["swap"] in PUBLISHED and result["place"] != "search" and result["fits"]:
            return dict(result)
    return None


def try_case(case: Case) -> Outcome:
    began = time.perf_counter()
    text = run(EBBTIDE, "plan", case.path, *case.options(), "--json")
    seconds = time.perf_counter() - began
    bound_bytes = None
    if case.judged:
        Path("plan.json").write_text(text)
        judge = [sys.executable, SHARED / "tools" / "judge.py", case.path, "plan.json"]
        bound_bytes = json.loads(run(*judge, *case.judge_options()))["bound_bytes"]
    return Outcome(json.loads(text), seconds, bound_bytes, best_published(case))


def show_smallest(name: str, case: Case) -> Outcome:
    outcome = try_case(case)
    plan, published = outcome.plan, outcome.published
    assert published  # swapping nothing is within any slowdown
    print(
        f"    {name} at {case.slowdown_percent}%: {plan['footprint_bytes'] / MIB:.0f} MiB,"
        f" {outcome.over_bound(plan):.3f} of the {'judge' if case.judged else 'planner'}'s bound"
        f" ({plan['footprint_bytes'] / plan['bound_bytes']:.3f} of ours)"
        f" in {outcome.seconds:.1f} s; published: {published['footprint_bytes'] / MIB:.0f} MiB,"
        f" {outcome.over_bound(published):.3f}",
        flush=True,
    )
    return outcome


def show_both_slowdowns(name: str, path: Path, gigabytes_per_s: float) -> list[Outcome]:
    return [show_smallest(name, Case(path, gigabytes_per_s, 10, percent)) for percent in (1, 25)]


def access(name: str) -> Path:
    return SHARED / "data" / "access" / f"{name}.csv.gz"


def measure_footprints() -> bool:
    outcomes = [
        outcome
        for name in ("dtr-resnet32-b56", "dtr-transformer-b10", "dtr-unet-b6")
        for outcome in show_both_slowdowns(name, access(name), 12)
    ]
    mean = statistics.geometric_mean(o.over_bound(o.plan) for o in outcomes)
    slowest = max(o.seconds for o in outcomes)
    met = check(
        "those six within 1.03 of the bound in geometric mean, in 10 s each",
        f"{mean:.4f}, at most {slowest:.1f} s",
        mean <= 1.03 and slowest <= 10,
    )
    for name in ("dtr-lstm-seq128", "et-resnet18-b128"):
        show_both_slowdowns(name, access(name), 12)
    path = SHARED / "data" / "singa" / "access" / "vgg16_b100.csv"
    plan = show_smallest("vgg16_b100", Case(path, 12.15, 47, 1, judged=False)).plan
    saving = 1 - plan["footprint_bytes"] / plan["peak_load_bytes"]
    figure = f"{plan['footprint_bytes'] / MIB:.0f} MiB, {saving:.1%} below the peak load"
    return met & check("VGG-16 in 350 MiB", figure, plan["footprint_bytes"] <= 350 * MIB)


def measure_steps() -> bool:
    met = True
    for name, target in (("bert-b256", 1.004), ("inceptionv3-b1536", 1.023), ("vit-b1280", 1.30)):
        outcome = try_case(Case(access(f"g10-{name}"), 15.754, 10, budget_bytes=40 << 30))
        plan = outcome.plan
        least = 1 + plan["stall_bound_ns"] / (plan["step_ns"] - plan["stall_ns"])
        published = f"{over_ideal(outcome.published):.4f}" if outcome.published else "no fit"
        met &= check(
            f"g10-{name} in 40 GiB within {target} of the ideal step",
            f"{over_ideal(plan):.4f} in {outcome.seconds:.1f} s"
            f" (bound {least:.4f}, published {published})",
            over_ideal(plan) <= target,
        )
    return met


def measure_generated() -> bool:
    outcomes = []
    for family in access_traces.FAMILIES:
        step = access_traces.Step(seed=2)
        family(step)
        with open("step.csv", "w", newline="") as file:
            csv.writer(file).writerows(step.rows())
        outcomes += show_both_slowdowns(f"generated {family.__name__}", Path("step.csv"), 25)
    ratios = [o.over_bound(o.plan) / o.over_bound(o.published or o.plan) for o in outcomes]
    return check(
        "never larger than the published strategies' best",
        f"{min(ratios):.3f} to {max(ratios):.3f} of it",
        max(ratios) <= 1,
    )


def measure() -> bool:
    if not SHARED.is_dir():
        print(f"  skipped: the traces and the judge are not in {SHARED}")
        return True
    return measure_footprints() & measure_steps() & measure_generated()
