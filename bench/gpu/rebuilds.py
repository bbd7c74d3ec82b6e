"""The five models of workloads/models.py, trained together under plans that only rebuild, must end
with the losses, weights, buffers and generator states that they have alone."""

from __future__ import annotations

import functools

from bench.gpu.job import BLANK_REBUILDS, WARM_UP, Job, Trained, mib, workload
from bench.gpu.part import Part
from bench.gpu.scheduler import Stage, Turn
from bench.rebuild_identity import NAMES, REBUILDS_ALONE

STEPS, LIMIT_S = 8, 60
BATCH = 64  # so that a transformer's activations fill whole pages
PRECISIONS = {"fp32": "", "bf16": ":bf16"}
# A cheap plan need not replay attention or a convolution, but the smallest does.
PLANS = {"budgeted": ("--budget", "60%"), "smallest": ("--max-slowdown", "10000%")}


def make_job(part: Part, precision: str) -> Job:
    sizes = ["--narrow"] if part.tiny else ["--batch", BATCH]
    script = workload("models", *(name + PRECISIONS[precision] for name in NAMES), *sizes)
    env = {"CUBLAS_WORKSPACE_CONFIG": ":16:8" if part.tiny else ":4096:8"}
    if part.double:
        env |= {**BLANK_REBUILDS, "CUDA_DOUBLE_GRANULARITY": "65536"}
    return Job(part, precision, script, STEPS, env, Turn(Stage.CASES, -1, shares=3), LIMIT_S)


def check_plan(job: Job, kind: str) -> None:
    plan = functools.partial(job.plan, kind, *PLANS[kind], *REBUILDS_ALONE)

    def run() -> Trained:
        plan()
        return job.under(kind, "--plan", job.plan_file(kind))

    with job.part.item(f"{job.name}, {kind}: results as stock's", "bit-identical") as item:
        job.judge_results(item, run())
    target = f"all but the first {WARM_UP}, with no op banned"
    with job.part.item(f"{job.name}, {kind}: on plan", target) as item:
        s = run().summary  # a rebuild that differs is replaced by its original, and its op banned
        met = s["steps_on_plan"] >= STEPS - WARM_UP and s["recomputed_bytes"]
        names = sorted({replay["name"].removeprefix("aten::") for replay in plan()["replays"]})
        figure = f"{s['steps_on_plan']} steps, {mib(s['recomputed_bytes'])} by {' '.join(names)}"
        why_not = (
            s["fault"] or s["banned_because"] or s["off_plan_because"] or "nothing was rebuilt"
        )
        item.judge(met and not s["banned_ops"] and not s["fault"], figure, why_not)


def check_precision(part: Part, precision: str) -> None:
    job = make_job(part, precision)
    with part.item(precision):
        part.need_build()  # or the plain runs would hold up the timed ones, which can start now
        part.side_by_side(job.stock, job.recorded)
        part.side_by_side(*(functools.partial(check_plan, job, kind) for kind in PLANS))


def check(part: Part) -> None:
    part.side_by_side(*(functools.partial(check_precision, part, name) for name in PRECISIONS))
