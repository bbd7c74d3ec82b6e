"""Real training with irregular steps, under `plan --budget 60%`, beside a plain run."""

from __future__ import annotations

import json
import sys
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from bench.common import EBBTIDE, ROOT, Command, print_row, run

WORKLOAD = ROOT / "bench" / "gpu" / "workloads" / "irregular.py"
ENV = ("env", f"PYTHONPATH={ROOT / 'examples'}", "OMP_NUM_THREADS=1")
SIZES = ("--layers", 3, "--batch", 4, "--tokens", 64)
BUDGET, LEAST_ON_PLAN = "60%", 0.9
RECORDED_STEPS = 13


@dataclass(frozen=True)
class Case:
    """Words for the script's --do. The run is longer than the recording, and has other lengths."""

    name: str
    words: str
    unseen: str = ""  # only in the run
    steps: int = 31
    every: int = 4  # steps between events

    def recorded(self) -> Command:
        return ["--every", self.every, "--do", *self.words.split()]

    def running(self) -> Command:
        return ["--seed", 1, *self.recorded(), *self.unseen.split()]


WAYS = (
    Case("gradient accumulation", "accumulate"),
    Case("varying lengths", "lengths", steps=101),
    Case("accumulation of varying lengths", "accumulate lengths"),
    Case("activation checkpointing", "recompute"),
    Case("autocast", "autocast"),
    Case("forked loaders, anew each epoch", "fork epoch"),
    Case("spawned loaders", "spawn"),
)
EVENTS = (
    Case("evaluation", "evaluate"),
    Case("saving a checkpoint", "save"),
    Case("logging", "log"),
    Case("a short batch", "short"),
    Case("a skipped optimizer step", "skip"),
    Case("a step that GradScaler skips", "scaler overflow"),
    Case("a caught out-of-memory error", "oom"),
    Case("six of those in turn, never recorded", "", "evaluate save log short skip oom"),
)


# For a quick trial. The recording of the second holds its first four events.
ALL_WAYS = Case("all ways at once", "accumulate lengths recompute autocast spawn", steps=11)
ALL_EVENTS = Case(
    "each event in turn",
    "scaler fork evaluate log short skip overflow oom save epoch",
    steps=27,
    every=3,
)


@dataclass
class Outcome:
    """Of a run under a plan. Its first step is the warm-up."""

    output: str
    summary: dict[str, Any]
    budget_bytes: int

    @property
    def events(self) -> set[int]:
        lines = self.output.splitlines()
        return {int(line.split()[1]) for line in lines if line.startswith("event ")}

    @property
    def held(self) -> bool:
        return bool(0 < self.summary["peak_bytes"] <= self.budget_bytes)

    @property
    def late(self) -> list[int]:
        """The ordinary steps that were off plan."""
        return sorted(set(self.summary["off_plan_steps"]) - {0} - self.events)

    @property
    def longest_off_plan(self) -> int:
        """The most steps in a row that were off plan."""
        off_plan = sorted(set(self.summary["off_plan_steps"]) - {0})
        spells = Counter(step - rank for rank, step in enumerate(off_plan))
        return max(spells.values(), default=0)

    @property
    def followed(self) -> bool:
        on_plan, steps = self.summary["steps_on_plan"], self.output.count(" loss ")
        if on_plan + self.summary["steps_off_plan"] != steps or self.summary["fault"]:
            return False
        if self.longest_off_plan > 1:
            return False
        return not self.late if self.events else bool(on_plan >= LEAST_ON_PLAN * (steps - 1))

    def following(self) -> str:
        on_plan, off_plan = self.summary["steps_on_plan"], self.summary["steps_off_plan"]
        steps = max(on_plan + off_plan - 1, 1)
        return f"{on_plan} of {steps}, {on_plan / steps:.0%}"


def try_case(case: Case) -> tuple[str, Outcome]:
    """What a plain run prints, and the run under a plan, with no hard budget."""
    script = [sys.executable, WORKLOAD, *SIZES]
    recorded = [*script, "--steps", RECORDED_STEPS, *case.recorded()]
    running = [*script, "--steps", case.steps, *case.running()]
    run(*ENV, EBBTIDE, "record", "-fo", "run.db", "--", *recorded)
    plan = json.loads(run(EBBTIDE, "plan", "run.db", "--budget", BUDGET, "-fo", "p.db", "--json"))
    launcher = [EBBTIDE, "run", "--plan", "p.db", "--summary", "s.json", "-f", "--"]
    output = run(*ENV, *launcher, *running)
    summary = json.loads(Path("s.json").read_text())
    return run(*ENV, *running), Outcome(output, summary, plan["budget_bytes"])


def measure() -> bool:
    met = True
    titles = ("Results", "Peak / budget", "Irregular steps", "On plan", "Steps to get back")
    print_row("Case", *titles, header=True)
    for case in WAYS + EVENTS:
        plain, outcome = try_case(case)
        same = outcome.output == plain
        good = same and outcome.held and outcome.followed
        print_row(
            case.name + ": MISSED" * (not good),
            "identical" if same else "DIFFERENT",
            f"{outcome.summary['peak_bytes'] / outcome.budget_bytes:.3f}",
            str(len(outcome.events) or ""),
            outcome.following(),
            str(outcome.longest_off_plan),
        )
        if not good:
            print(f"  off plan {outcome.late}: {outcome.summary['off_plan_because']}", flush=True)
        met &= good
    return met
