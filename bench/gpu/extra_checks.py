"""Checks for a job that is asked for by name: validation, and a plan with no swaps."""

from __future__ import annotations

from bench.gpu import jobs
from bench.gpu.job import Job, Trained
from bench.gpu.part import Part
from bench.gpu.scheduler import Stage
from bench.gpu.table import Row

NOISE = 0.005  # between the medians of two processes
SAVING, SAVING_TARGET = "swapped: memory saved, slowdown", ">= 25%, <= 2% on one model"


def check_placement(job: Job) -> None:
    def run() -> Trained:
        job.plan("placed", "--swap", "none")
        return job.under("placed", "--plan", job.plan_file("placed"))

    part = job.part
    jobs.check_run(job, "placed", run)
    with part.item("placed: efficiency", ">= 99%") as item:
        efficiency = job.info()["peak_load_bytes"] / run().summary["peak_bytes"]
        figure = f"{efficiency:.2%}"
        if part.tiny:
            item.add("skip", figure, "tiny sizes: whole pages outweigh the packing")
        else:
            item.judge(efficiency >= 0.99, figure)
    with part.item("placed: slowdown", f"none ({NOISE:.1%} for noise)") as item:
        slowdown = run().slowdown(job.stock())
        part.need_gpu()
        item.judge(slowdown <= NOISE, f"{slowdown:+.2%}")
    with part.item("placed: memory against expandable", "no more") as item:
        ours, theirs = run().held_bytes, job.expandable().held_bytes
        part.need_gpu()
        item.judge(ours <= theirs, f"{ours / theirs - 1:+.2%}")


def check_validation(job: Job) -> None:
    with job.part.item("validated: steps on plan", jobs.FOLLOWING) as item:
        job.judge_following(item, jobs.swapped(job, "validated", "--validate"))
    with job.part.item("validated: results as stock's", jobs.SAME) as item:
        job.judge_results(item, jobs.swapped(job, "validated", "--validate"))


def check_saving(job: Job) -> None:
    with job.part.item(SAVING, SAVING_TARGET) as item:
        trained, stock = jobs.swapped(job), job.stock()
        job.part.need_gpu()
        saved, slowdown = 1 - trained.held_bytes / stock.held_bytes, trained.slowdown(stock)
        figure = f"{saved:.1%}, {slowdown:+.2%}"
        if difference := trained.difference(stock):
            item.add("info", figure, f"does not count: {difference}")
        elif saved >= 0.25 and slowdown <= 0.02:
            item.add("pass", figure)
        else:
            item.add("info", figure, "short of the target, which another model may meet")


def check(part: Part) -> None:
    job = jobs.at_stage(jobs.check(part, briefly=False), Stage.LONGER)
    job.limit_s = None
    with part.item("recorded: slowdown", "<= 5%") as item:
        slowdown = job.recorded().slowdown(job.stock())
        part.need_gpu()
        item.judge(slowdown <= 0.05, f"{slowdown:+.2%}")
    check_saving(job)
    check_validation(job)
    check_placement(job)


def verdict(rows: list[Row]) -> Row:
    """The one target that is for the jobs together."""
    row = Row("overall", SAVING, "skip", target=SAVING_TARGET)
    savings = [r for r in rows if r.item == SAVING and r.part in jobs.JOBS and r.figure]
    row.figure = "; ".join(f"{r.part} {r.figure}" for r in savings)
    if any(r.status == "pass" for r in savings):
        row.status = "pass"
    elif waiting := [name for name in jobs.JOBS if name not in {r.part for r in savings}]:
        row.reason = f"no GPU's figure yet for {', '.join(waiting)}"
    else:
        row.status, row.reason = "fail", "no model met it"
    return row
