"""The programs of workloads/cases.py must print under ebbtide what they print alone."""

from __future__ import annotations

import functools
from collections.abc import Callable, Collection
from dataclasses import dataclass

from bench.common import EBBTIDE, MIB, NO_FIT
from bench.gpu.job import NO_REBUILDS, SMALLEST, WARM_UP, Job, Trained, mib, ms, workload
from bench.gpu.part import Failed, Part, Skipped
from bench.gpu.scheduler import Stage, Turn

STEPS, LATE = 12, 9
LIMIT_S = 60
PLAN_BUDGET = "60%"
BUDGET_BYTES, TINY_BUDGET_BYTES = 400 * MIB, 50 * MIB  # 12.5 of a case's tensors


@dataclass(frozen=True)
class Case:
    planned: bool = True  # recorded, and run under a plan
    budgeted: bool = False  # run under a budget and no plan
    least_on_plan: int = STEPS - WARM_UP
    swaps: bool = True
    double_lacks: str = ""


CASES = {
    "table": Case(budgeted=True),
    "scales": Case(budgeted=True),
    "hook": Case(budgeted=True),
    "registered": Case(planned=False, budgeted=True),
    "receive": Case(budgeted=True),
    "descriptor": Case(least_on_plan=LATE - WARM_UP, double_lacks="TMA descriptors"),
    "graph": Case(planned=False, budgeted=True),
    "foreach": Case(swaps=False),
    "cublas": Case(),
    "dlpack": Case(),
    "transforms": Case(),
    "lstm": Case(double_lacks="cuDNN's recurrent networks"),
    "layouts": Case(double_lacks="the values that give a sparse tensor its shape"),
}


def make_job(part: Part, name: str) -> Job:
    script = workload("cases", name, "--late", LATE, *["--tiny"] * part.tiny)
    env = {"CUBLAS_WORKSPACE_CONFIG": ":16:8" if part.tiny else ":4096:8"}
    if part.double:  # torch has a kernel check a quantizer, and reads a flag that none wrote
        env["CUDA_DOUBLE_POISON"] = "0"
    turn = Turn(Stage.CASES, list(CASES).index(name), shares=1)
    # Deterministic mode would send some operators to other kernels than people get.
    return Job(part, name, script, STEPS, env, turn, LIMIT_S, deterministic=False)


def make_plan(job: Job) -> str:
    """Within the budget if any plan is, and else the smallest."""
    job.with_options("--late", STEPS).recorded()  # no recording foresees the descriptors
    file = job.plan_file("swapped")
    command = [EBBTIDE, "plan", f"{job.name}.db", "--budget", PLAN_BUDGET, "-o", file, "--json"]
    ran = job.part.attempt(f"{job.name}-swapped-plan", [*command, *NO_REBUILDS])
    if ran.status == NO_FIT:
        job.plan("smallest", *SMALLEST)
        return job.plan_file("smallest")
    if ran.status != 0:
        raise Failed(ran.trouble())
    return file


def check_results(job: Job, label: str, run: Callable[[], Trained]) -> None:
    with job.part.item(f"{job.name}, {label}: results as alone", "bit-identical") as item:
        job.judge_results(item, run())


def check_planned(job: Job, case: Case) -> None:
    def run() -> Trained:
        return job.under("planned", "--plan", make_plan(job))

    check_results(job, "planned", run)
    target = f"{case.least_on_plan} steps or more{', with swaps' * case.swaps}"
    with job.part.item(f"{job.name}, planned: on plan", target) as item:
        s = run().summary  # equal results show nothing of a plan that moved nothing
        swapped_bytes = s["moved_bytes"] - s["paged_bytes"]
        followed = s["steps_on_plan"] >= case.least_on_plan and not s["fault"]
        why_not = "nothing was swapped" if followed else s["fault"] or s["off_plan_because"]
        figure = f"{s['steps_on_plan']} steps, {mib(swapped_bytes)} swapped"
        item.judge(followed and (swapped_bytes > 0 or not case.swaps), figure, why_not or "")


def check_budgeted(job: Job) -> None:
    budget_bytes = TINY_BUDGET_BYTES if job.part.tiny else BUDGET_BYTES

    def run() -> Trained:  # the program would end before a plan from the background came
        return job.under("budgeted", "--budget", str(budget_bytes), "--planning", "wait")

    check_results(job, "budgeted", run)
    with job.part.item(f"{job.name}, budgeted: peak", f"within {mib(budget_bytes)}") as item:
        s = run().summary
        figure = f"{mib(s['peak_bytes'])}; {mib(s['moved_bytes'])} moved"
        met = s["peak_bytes"] <= budget_bytes and not s["fault"]
        item.judge(met, figure, s["fault"] or "")


def check_floor(job: Job) -> None:
    with job.part.item(f"{job.name}: the smallest plan", "smaller, or no slower") as item:
        smallest, placed = job.plan("smallest", *SMALLEST), job.plan("placed", "--swap", "none")
        met = smallest["footprint_bytes"] < placed["footprint_bytes"]
        met |= smallest["step_ns"] <= placed["step_ns"]
        said = [f"{mib(p['footprint_bytes'])}, {ms(p['step_ns'])}" for p in (smallest, placed)]
        figure = "" if job.part.double else f"simulated: {said[0]}; with no swaps {said[1]}"
        item.judge(met, figure, "a plan with no swaps is as small, and faster")


def check_case(part: Part, name: str) -> None:
    case, job = CASES[name], make_job(part, name)
    with part.item(name):
        if case.double_lacks and part.double:
            raise Skipped(f"on a double: it lacks {case.double_lacks}")
        part.need_build()  # or the plain runs would hold up the timed ones, which can start now
        job.stock()
        if case.planned:
            check_planned(job, case)
        if case.budgeted:
            check_budgeted(job)
        if not case.swaps:
            check_floor(job)


def check(part: Part, names: Collection[str] = CASES) -> None:
    part.side_by_side(*(functools.partial(check_case, part, name) for name in names))
