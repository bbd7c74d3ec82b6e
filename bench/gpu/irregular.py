"""Runs the cases of bench/irregular.py on a GPU."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from bench.gpu.job import NO_REBUILDS, SMALLEST, Job, Trained, mib, workload
from bench.gpu.part import Part
from bench.irregular import (
    ALL_EVENTS,
    ALL_WAYS,
    BUDGET,
    EVENTS,
    LEAST_ON_PLAN,
    RECORDED_STEPS,
    WAYS,
    Case,
    Outcome,
)

GROUPS = {"varied": WAYS, "interrupted": EVENTS}
TINY_GROUPS = {"varied": (ALL_WAYS,), "interrupted": (ALL_EVENTS,)}
SIZES = "--layers 8 --width 512 --batch 64 --tokens 128"
TINY_SIZES = "--layers 6 --width 128 --batch 16 --tokens 256"
NEED_VALUES = ("scaler", "overflow")  # a double computes none, so GradScaler would skip every step


def check_case(part: Part, case: Case) -> None:
    script = workload("irregular", *(TINY_SIZES if part.tiny else SIZES).split())
    name = "-".join(case.words.split()) or "unseen"
    recorded = Job(part, name, [*script, *case.recorded()], RECORDED_STEPS)
    job = Job(part, name, [*script, *case.running()], case.steps)

    def plan() -> Any:
        options = SMALLEST if part.tiny else ("--budget", BUDGET, *NO_REBUILDS)
        return recorded.plan("swapped", *options)

    def train() -> Trained:
        plan()
        return job.under("swapped", "--plan", recorded.plan_file("swapped"))

    def run() -> Outcome:
        trained = train()
        limit_bytes = plan()["footprint_bytes" if part.tiny else "budget_bytes"]
        return Outcome(part.ran[trained.name].output, trained.summary, limit_bytes)

    target = "within the smallest plan" if part.tiny else f"within {BUDGET}"
    with part.item(f"{case.name}: peak, budget", target) as item:
        outcome = run()
        item.judge(
            outcome.held, f"{mib(outcome.summary['peak_bytes'])}, {mib(outcome.budget_bytes)}"
        )
    target = f"every ordinary step; with none irregular, {LEAST_ON_PLAN:.0%}"
    with part.item(f"{case.name}: steps on plan", target) as item:
        outcome = run()
        why = outcome.summary["fault"] or outcome.summary["off_plan_because"]
        item.judge(outcome.followed, outcome.following(), f"steps {outcome.late}: {why}")
    with part.item(f"{case.name}: results as stock's", "bit-identical") as item:
        outcome = run()
        part.need_gpu("its kernels compute nothing")
        stock = job.stock()
        difference = train().difference(stock)
        if not difference and outcome.output != part.ran[stock.name].output:
            difference = "an evaluation, a checkpoint or a logged figure differs"
        item.judge(not difference, "differ" if difference else "all that it prints", difference)


def check(part: Part) -> None:
    for case in (TINY_GROUPS if part.tiny else GROUPS)[part.name]:
        words = [word for word in case.words.split() if not (part.double and word in NEED_VALUES)]
        check_case(part, replace(case, words=" ".join(words)))
