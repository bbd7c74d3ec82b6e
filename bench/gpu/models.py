"""Real training: stock, with expandable segments, recorded, placed and swapped."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from bench.common import example
from bench.gpu.job import COMPILE_LIMIT_S, NO_TRITON, SMALLEST, WARM_UP, Job, Trained, mib, ms
from bench.gpu.part import Part
from bench.gpu.table import Row

NOISE = 0.005  # between the medians of two processes
FOLLOWING = f"all but the first {WARM_UP}"
SAVING, SAVING_TARGET = "swapped: memory saved, slowdown", ">= 25%, <= 2% on one model"


@dataclass(frozen=True)
class Model:
    script: str
    options: str
    tiny_options: str
    compiled: bool = False


SMALL_VIT = "--layers 2 --width 256 --batch 32 --pixels 128"
MODELS = {
    "resnet50": Model("resnet50", "--batch 128", "--model resnet18 --batch 2 --pixels 64"),
    "vit": Model("vit", "--batch 64", SMALL_VIT),
    "gpt2": Model(
        "gpt2", "--batch 8 --tokens 1024", "--layers 2 --width 256 --vocabulary 512 --batch 16"
    ),
    "compiled": Model("vit", "--batch 64 --compile", f"{SMALL_VIT} --compile", compiled=True),
}


def describe(trained: Trained) -> str:
    whole = mib(trained.figures["device_bytes"])
    return f"{ms(trained.step_ns)}, {mib(trained.held_bytes)} ({whole} in all)"


def check_baselines(part: Part, job: Job) -> None:
    for name, run in (("stock", job.stock), ("expandable", job.expandable)):
        with part.item(f"{name}: step, memory") as item:
            trained = run()
            part.need_gpu()
            item.note(describe(trained))
    with part.item("expandable: results as stock's", "bit-identical") as item:
        job.judge_results(item, job.expandable())  # if these differ, ebbtide is not the cause


def check_recording(part: Part, job: Job) -> None:
    with part.item("recorded: whole", "every step, no gap") as item:
        job.recording().require_whole()
        steps = job.info()["steps"]
        item.judge(steps == job.steps, f"{steps} steps, {job.recording().kernels} kernels")
    with part.item("recorded: results as stock's", "bit-identical") as item:
        job.judge_results(item, job.recorded())
    with part.item("recorded: slowdown", "<= 5%") as item:
        slowdown = job.recorded().slowdown(job.stock())
        part.need_gpu()
        item.judge(slowdown <= 0.05, f"{slowdown:+.2%}")


def check_run(part: Part, job: Job, kind: str, run: Callable[[], Trained]) -> None:
    """What holds for any plan."""
    with part.item(f"{kind}: steps on plan", FOLLOWING) as item:
        job.judge_following(item, run())
    with part.item(f"{kind}: results as stock's", "bit-identical") as item:
        job.judge_results(item, run())
    with part.item(f"{kind}: step, memory") as item:
        trained = run()
        part.need_gpu()
        item.note(describe(trained))
    with part.item(f"{kind}: footprint, predicted and measured", "equal") as item:
        predicted, measured = run().summary["predicted_bytes"], run().summary["peak_bytes"]
        item.judge(predicted == measured, f"{predicted}, {measured} bytes")
    with part.item(f"{kind}: step, predicted and measured", "within 5%") as item:
        predicted, measured = run().summary["predicted_step_ns"], run().step_ns
        part.need_gpu()
        error = predicted / measured - 1
        item.judge(abs(error) <= 0.05, f"{ms(predicted)}, {ms(measured)} ({error:+.1%})")
    with part.item(f"{kind}: saved, slowdown against expandable") as item:
        trained, other = run(), job.expandable()
        part.need_gpu()
        item.note(
            f"{1 - trained.held_bytes / other.held_bytes:.1%}, {trained.slowdown(other):+.2%}"
        )


def check_placement(part: Part, job: Job) -> None:
    def run() -> Trained:
        job.plan("placed", "--swap", "none")
        return job.under("placed", "--plan", job.plan_file("placed"))

    check_run(part, job, "placed", run)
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


def check_swapping(part: Part, job: Job, compiled: bool) -> None:
    def plan() -> Any:
        # The default of 1% leaves the other 1% for the simulator's error. A tiny step is too short
        # to hide any copy, so there some are forced.
        options = SMALLEST if part.tiny else ()
        return job.plan("swapped", *options, *["--swap-scanned"] * compiled)

    def run(how: str = "swapped", *options: str) -> Trained:
        plan()
        return job.under(how, "--plan", job.plan_file("swapped"), *options)

    with part.item("swapped: the plan", "some swaps") as item:
        p = plan()
        figure = f"{len(p['swaps'])} swaps, {mib(p['moved_bytes'])} a step"
        item.judge(bool(p["swaps"]), figure, p["placement_only_because"] or "")
    with part.item("validated: steps on plan", FOLLOWING) as item:
        job.judge_following(item, run("validated", "--validate"))
    with part.item("validated: results as stock's", "bit-identical") as item:
        job.judge_results(item, run("validated", "--validate"))
    check_run(part, job, "swapped", run)
    with part.item(SAVING, SAVING_TARGET) as item:
        trained, stock = run(), job.stock()
        part.need_gpu()
        saved, slowdown = 1 - trained.held_bytes / stock.held_bytes, trained.slowdown(stock)
        figure = f"{saved:.1%}, {slowdown:+.2%}"
        if difference := trained.difference(stock):
            item.add("info", figure, f"does not count: {difference}")
        elif saved >= 0.25 and slowdown <= 0.02:
            item.add("pass", figure)
        else:
            item.add("info", figure, "short of the target, which another model may meet")


def check(part: Part) -> None:
    model = MODELS[part.name]
    options = model.tiny_options if part.tiny else model.options
    job = Job(part, part.name, example(model.script, *options.split()), 6 if part.tiny else 24)
    if model.compiled:
        part.need_gpu(NO_TRITON)
        # Compiling allocates, and tuning picks kernels by timing; every run below gets these.
        job.env = {"TORCHINDUCTOR_CACHE_DIR": str(part.directory / "inductor")}
        with part.item("the run that compiles") as item:
            job.train("compiling", limit_s=COMPILE_LIMIT_S)
            item.note(f"{part.ran[f'{job.name}-compiling'].seconds:.0f} s")
    check_baselines(part, job)
    check_recording(part, job)
    check_swapping(part, job, model.compiled)
    check_placement(part, job)


def verdict(rows: list[Row]) -> Row:
    """The one target that is for the models together."""
    row = Row("overall", SAVING, "skip", target=SAVING_TARGET)
    savings = [r for r in rows if r.item == SAVING and r.part in MODELS and r.figure]
    row.figure = "; ".join(f"{r.part} {r.figure}" for r in savings)
    if any(r.status == "pass" for r in savings):
        row.status = "pass"
    elif waiting := [name for name in MODELS if name not in {r.part for r in savings}]:
        row.reason = f"no GPU's figure yet for {', '.join(waiting)}"
    else:
        row.status, row.reason = "fail", "no model met it"
    return row
