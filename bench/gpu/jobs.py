"""Real training: stock, swapping within a 1% slowdown, and beside gradient checkpointing."""

from __future__ import annotations

import functools
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from bench.common import MIB
from bench.gpu.job import (
    BLANK_REBUILDS,
    NO_REBUILDS,
    NO_TRITON,
    SMALLEST,
    WARM_UP,
    Job,
    Trained,
    mib,
    ms,
    workload,
)
from bench.gpu.part import Failed, Part, Skipped
from bench.gpu.scheduler import Stage, Turn

# The jobs of workloads/jobs.py by importance, each with its number of steps.
JOBS = {
    "llama": 20,  # under a bare budget, training goes on while it plans
    "gpt2": 10,
    "resnet50": 10,
    "vit": 10,
    "compiled": 10,
    "lora": 10,
    "moe": 10,
    "lengths": 24,
    "accumulation": 6,
}
COMPARED = ("llama", "gpt2", "resnet50", "vit", "lora")  # with checkpointing, in the default run
TINY_STEPS = 6
LIMIT_S, PAGED_LIMIT_S, COMPILING_LIMIT_S = 45, 90, 120  # of a turn
TOLERANCE, REBUILT_TOLERANCE = 0.03, 0.1
SLOWDOWN_SHARE = 2 / 3  # of checkpointing's
BUDGET_SHARE = 0.7  # of what stock reserves
SAME = "bit-identical"
FOLLOWING = f"all but the first {WARM_UP}"


def make_job(part: Part) -> Job:
    script = workload("jobs", part.name, *["--tiny"] * part.tiny)
    turn = Turn(Stage.PLANS, list(JOBS).index(part.name))
    steps = TINY_STEPS if part.tiny else JOBS[part.name]
    return Job(part, part.name, script, steps, turn=turn, limit_s=LIMIT_S)


def at_stage(job: Job, stage: Stage) -> Job:
    assert job.turn
    return replace(job, turn=replace(job.turn, stage=stage))


def compile_ahead(job: Job) -> Job:
    """Fill Inductor's cache in untimed turns. Every later run then has the same kernels."""
    part, cache = job.part, {"TORCHINDUCTOR_CACHE_DIR": str(job.part.directory / "inductor")}
    turn = Turn(Stage.CASES, rank=-1, shares=2)
    first = replace(job, steps=2, env=cache, turn=turn, limit_s=COMPILING_LIMIT_S)

    def compile_checkpointed() -> None:
        with part.item("compiling with checkpoints"):
            first.with_options("--checkpoint").train("compiling-checkpointed")

    part.need_build()  # so that it shares the GPU with the cases
    part.side_by_side(functools.partial(first.train, "compiling"), compile_checkpointed)
    # Or a pool of workers would import torch beside the timed steps.
    return replace(job, env={**cache, "TORCHINDUCTOR_COMPILE_THREADS": "1"})


def describe(trained: Trained) -> str:
    whole = mib(trained.figures["device_bytes"])
    return f"{ms(trained.step_ns)}, {mib(trained.held_bytes)} ({whole} in all)"


def beside(trained: Trained, stock: Trained) -> str:
    memory = trained.held_bytes / stock.held_bytes - 1
    step = f"{ms(trained.step_ns)} ({trained.slowdown(stock):+.1%})"
    return f"{step}, {mib(trained.held_bytes)} ({memory:+.1%})"


def prediction(job: Job, trained: Trained) -> tuple[float, str]:
    """Where lengths vary, a plan predicts the shortest step."""
    predicted_ns = trained.summary["predicted_step_ns"]
    step_ns = min(trained.figures["step_ns"]) if job.name == "lengths" else trained.step_ns
    error = predicted_ns / step_ns - 1
    return error, f"{ms(predicted_ns)}, {ms(step_ns)} ({error:+.1%})"


def run_stock(job: Job) -> None:
    """Nothing else can be judged without it, so its failure ends the part."""
    try:
        stock = job.stock()
    except Failed:
        if "CUDA out of memory" in job.part.ran[f"{job.name}-stock"].errors:
            raise Skipped("the job does not fit on this GPU without ebbtide") from None
        raise
    with job.part.item("stock: step, memory") as item:
        job.part.need_gpu()
        item.note(describe(stock))


def check_figures(job: Job, kind: str, run: Callable[[], Trained]) -> None:
    with job.part.item(f"{kind}: step, memory") as item:
        trained = run()
        job.part.need_gpu()
        item.note(beside(trained, job.stock()))


def check_recording(job: Job) -> None:
    part = job.part
    with part.item("recorded: whole", "every step, no gap") as item:
        job.recording().require_whole()
        steps = job.info()["steps"]
        item.judge(steps == job.steps, f"{steps} steps, {job.recording().kernels} kernels")
    with part.item("recorded: results as stock's", SAME) as item:
        job.judge_results(item, job.recorded())
    check_figures(job, "recorded", job.recorded)


def check_run(
    job: Job, kind: str, run: Callable[[], Trained], tolerance: float = TOLERANCE
) -> None:
    """What holds for any plan."""
    part = job.part
    with part.item(f"{kind}: results as stock's", SAME) as item:
        job.judge_results(item, run())
    with part.item(f"{kind}: steps on plan", FOLLOWING) as item:
        job.judge_following(item, run())
    check_figures(job, kind, run)
    with part.item(f"{kind}: footprint, predicted and measured", "equal") as item:
        predicted, measured = run().summary["predicted_bytes"], run().summary["peak_bytes"]
        item.judge(predicted == measured, f"{predicted}, {measured} bytes")
    with part.item(f"{kind}: step, predicted and measured", f"within {tolerance:.0%}") as item:
        trained = run()
        part.need_gpu()
        error, figure = prediction(job, trained)
        item.judge(abs(error) <= tolerance, figure)


def default_plan(job: Job) -> Any:
    """A tiny step is too short to hide any copy, so there some are forced. Where lengths vary, the
    limit is for the shortest step, in which 1% allows none."""
    limit = ("--max-slowdown", "3%") if job.name == "lengths" else ()
    return job.plan("swapped", *(SMALLEST if job.part.tiny else (*NO_REBUILDS, *limit)))


def swapped(job: Job, how: str = "swapped", *options: str) -> Trained:
    default_plan(job)
    return job.under(how, "--plan", job.plan_file("swapped"), *options)


def check_default_plan(job: Job) -> None:
    part = job.part
    with part.item("swapped: the plan", "some swaps") as item:
        p = default_plan(job)
        figure = f"{len(p['swaps'])} swaps, {mib(p['moved_bytes'])} a step"
        figure += "; its search was cut short" * p["timed_out"]
        item.judge(bool(p["swaps"]), figure, p["placement_only_because"] or "")
    check_run(job, "swapped", lambda: swapped(job))
    with part.item("swapped: slowdown", f"<= {TOLERANCE:.0%}") as item:
        slowdown = swapped(job).slowdown(job.stock())
        part.need_gpu()
        item.judge(slowdown <= TOLERANCE, f"{slowdown:+.2%}")
    with part.item("swapped: memory saved", "some") as item:
        saved = 1 - swapped(job).held_bytes / job.stock().held_bytes
        part.need_gpu()
        item.judge(saved > 0, f"{saved:.1%}")


def check_new_lengths(job: Job) -> None:
    """Loading a kernel waits for the swaps that are queued. Two steps are left out as warm-up."""
    with job.part.item("swapped: slowdown while the lengths are new") as item:
        ours, stock = (
            sum(trained.figures["step_ns"][2 : job.steps // 2])
            for trained in (swapped(job), job.stock())
        )
        job.part.need_gpu()
        item.note(f"{ours / stock - 1:+.1%}")


def check_bare_budget(job: Job) -> None:
    part, budget_bytes = job.part, int(job.stock().held_bytes * BUDGET_SHARE) // MIB * MIB
    options = ["--budget", str(budget_bytes)]
    options += ["--planning", "wait"] * part.tiny  # or the job would end before its plan came

    def run() -> Trained:
        return replace(job, limit_s=PAGED_LIMIT_S).under("budgeted", *options)

    with part.item("bare budget: results as stock's", SAME) as item:
        job.judge_results(item, run())
    with part.item("bare budget: peak, budget", "held") as item:
        peak_bytes = run().summary["peak_bytes"]
        item.judge(peak_bytes <= budget_bytes, f"{mib(peak_bytes)}, {mib(budget_bytes)}")
    with part.item("bare budget: steps on plan", "half or more") as item:
        s = run().summary
        met = 2 * s["steps_on_plan"] >= job.steps and not s["fault"]
        why_not = s["fault"] or s["no_plan_because"] or s["off_plan_because"] or ""
        item.judge(met, f"{s['steps_on_plan']} on, {s['steps_off_plan']} off", why_not)
    check_figures(job, "bare budget", run)
    with part.item("bare budget: step, predicted and measured") as item:
        if not run().summary["predicted_step_ns"]:
            raise Skipped("no plan was made")
        part.need_gpu()
        item.note(prediction(job, run())[1])


def check_beside_checkpointing(job: Job) -> None:
    """The script without checkpoints, in the memory that it was measured to need with them."""
    part = job.part
    checkpointed = functools.partial(job.with_options("--checkpoint").train, "checkpointed")

    def plan() -> Any:
        return job.plan("rebuilt", "--budget", str(checkpointed().held_bytes))

    def run() -> Trained:
        plan()
        options = ("--plan", job.plan_file("rebuilt"))
        paged = replace(job, limit_s=PAGED_LIMIT_S)  # as its first step is
        return paged.under("rebuilt", *options, env=BLANK_REBUILDS if part.double else None)

    check_figures(job, "checkpointed", checkpointed)
    with part.item("rebuilt: the plan", "fits checkpointing's memory") as item:
        p = plan()
        figure = f"{mib(p['recomputed_bytes'])} rebuilt and {mib(p['moved_bytes'])} moved a step"
        item.judge(p["fits"], figure + "; its search was cut short" * p["timed_out"])
    check_run(job, "rebuilt", run, REBUILT_TOLERANCE)
    with part.item("rebuilt: memory, and checkpointing's", "no more") as item:
        ours, theirs = run().held_bytes, checkpointed().held_bytes
        part.need_gpu()
        item.judge(ours <= theirs, f"{mib(ours)}, {mib(theirs)}")
    with part.item("rebuilt: slowdown, and checkpointing's", "two thirds at most") as item:
        added, theirs_added = (each().slowdown(job.stock()) for each in (run, checkpointed))
        part.need_gpu()
        item.judge(added <= SLOWDOWN_SHARE * theirs_added, f"{added:+.1%}, {theirs_added:+.1%}")


def check_expandable(job: Job) -> None:
    check_figures(job, "expandable", job.expandable)
    with job.part.item("expandable: results as stock's", SAME) as item:
        job.judge_results(item, job.expandable())  # if these differ, ebbtide is not the cause


def check(part: Part, briefly: bool = True) -> Job:
    job = make_job(part)
    if part.name == "compiled":
        part.need_gpu(NO_TRITON)
        job = compile_ahead(job)
    run_stock(job)
    check_recording(job)
    check_default_plan(job)
    if part.name == "lengths":
        check_new_lengths(job)
    if part.name in COMPARED or not briefly:
        check_beside_checkpointing(job)
    if part.name == "llama":
        check_bare_budget(job)
    if part.name == "llama" or not briefly:
        check_expandable(at_stage(job, Stage.BASELINES))
    return job
