"""Trains with swapped blocks unmapped, so that an access which the scan misses faults."""

from __future__ import annotations

from bench.gpu.job import PLAIN, SMALLEST, Job, Trained, mib, mixed
from bench.gpu.part import Part


def validated(job: Job, how: str = "validated", **env: str) -> Trained:
    job.plan("swapped", *SMALLEST, "--swap-scanned")
    return job.under(how, "--plan", job.plan_file("swapped"), "--validate", env=env)


def check_unmapped(part: Part, label: str, job: Job) -> None:
    with part.item(f"P10 {label}: really unmapped", "swaps, and no fault") as item:
        summary = validated(job).summary
        if job.env == PLAIN:
            part.need_gpu("it does not know the arguments of torch's kernels")
        job.recording().require_whole()
        swapped_bytes = summary["moved_bytes"] - summary["paged_bytes"]
        figure = f"{summary['steps_on_plan']} steps on plan, {mib(swapped_bytes)} swapped"
        item.judge(swapped_bytes > 0 and not summary["fault"], figure, summary["fault"] or "")
    with part.item(f"P10 {label}: results as stock's", "bit-identical") as item:
        job.judge_results(item, validated(job))


def check(part: Part) -> None:
    uses = ["--use", "cudnn", "--use", "sdpa", *["--use", "triton"] * (not part.double)]
    job = mixed(part, "adapted", *uses)
    check_unmapped(part, "with the adapter", job)
    with part.item("P10 false hits inside operators") as item:
        hits = validated(job).summary["stale_hits"]
        part.need_gpu("the libraries are stubs")
        item.note(f"{hits} in {job.steps} steps")
    with part.item("P10 with the pinned tier: results as stock's", "bit-identical") as item:
        job.judge_results(item, validated(job, "pinned", EBBTIDE_HOST_TIER="pinned"))

    plain = mixed(part, "plain", *uses)
    plain.env = PLAIN
    check_unmapped(part, "by the scan alone", plain)
