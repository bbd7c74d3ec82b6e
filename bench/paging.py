"""A steady step with --planning off at 70% of the peak load, beside the best swap plan."""

from __future__ import annotations

import json
import os
from dataclasses import dataclass
from pathlib import Path
from unittest.mock import patch

from bench.common import BUILD, EBBTIDE, MIB, Command, check, example, print_row, run

SHARE, BYTES_TARGET, TIME_TARGET = 0.7, 1.5, 2.0
WARM_UP, STEADY = 4, 2  # steps

# The driver double, with the rates and mapping times that were measured on an H100.
H100 = {
    "LD_LIBRARY_PATH": str(BUILD / "tests" / "doubles"),
    "CUDA_DOUBLE_LINK_BYTES_PER_S": str(47 * 10**9),
    "CUDA_DOUBLE_LINK_IN_BYTES_PER_S": str(39 * 10**9),
    "CUDA_DOUBLE_DUPLEX_PERCENT": "67",
    "CUDA_DOUBLE_MAPPING_TIMES": "1",
    "CUDA_DOUBLE_DRY_COPIES": "1",
}

# Each takes its number of steps as a last argument.
ON_THE_CPU = {
    "ResNet-18": example("resnet50", "--model", "resnet18", "--batch", 8, "--steps"),
    "GPT-2": example("gpt2", "--layers", 4, "--width", 256, "--vocabulary", 4096, "--steps"),
}


@dataclass
class Paged:
    budget_bytes: int
    planned_bytes: int  # moved in a step, in both directions
    paged_bytes: int
    output: str


def moved(budget_bytes: int, job: Command, steps: int) -> tuple[int, str]:
    options = ["--budget", budget_bytes, "--planning", "off", "--summary", "ran.json", "-f"]
    output = run(EBBTIDE, "run", *options, "--", *job, steps)
    return json.loads(Path("ran.json").read_text())["moved_bytes"], output


def page(job: Command) -> Paged:
    """Leaves the plan in swap.plan."""
    run(EBBTIDE, "record", "-f", "-o", "job.db", "--", *job, 5)
    load_bytes = json.loads(run(EBBTIDE, "info", "job.db", "--json"))["peak_load_bytes"]
    budget_bytes = int(SHARE * load_bytes)
    goal = ["--budget", budget_bytes, "--recompute", "none"]
    plan = json.loads(run(EBBTIDE, "plan", "job.db", *goal, "-f", "-o", "swap.plan", "--json"))
    before_bytes, _ = moved(budget_bytes, job, WARM_UP)
    after_bytes, output = moved(budget_bytes, job, WARM_UP + STEADY)
    return Paged(budget_bytes, plan["moved_bytes"], (after_bytes - before_bytes) // STEADY, output)


def steady_ms(output: str) -> float:
    return sum(map(float, output.split()[-STEADY:])) / STEADY / 1e6


def watched_ms(paged: Paged, job: Command) -> float:
    options = ["--budget", paged.budget_bytes, "--planning", "wait"]
    return float(run(EBBTIDE, "run", *options, "--", *job, 2).split()[-1]) / 1e6


def measure_on_the_double() -> tuple[Paged, bool]:
    job: Command = [BUILD / "bench" / "resnet", 256]
    with patch.dict(os.environ, H100):
        paged = page(job)
        stock_ms = steady_ms(run(*job, WARM_UP + STEADY))
        apply = ["--plan", "swap.plan", "--summary", "ran.json", "-f"]
        planned_ms = steady_ms(run(EBBTIDE, "run", *apply, "--", *job, WARM_UP + STEADY))
        if json.loads(Path("ran.json").read_text())["steps_off_plan"] > 1:
            raise RuntimeError("the job did not stay on plan")
        others_ms = {"a watched step, which has a plan's small pages": watched_ms(paged, job)}
        with patch.dict(os.environ, EBBTIDE_COPY_AHEAD="1"):
            output = moved(paged.budget_bytes, job, WARM_UP + STEADY)[1]
            others_ms["a paged step with EBBTIDE_COPY_AHEAD=1"] = steady_ms(output)
            others_ms["a watched step with EBBTIDE_COPY_AHEAD=1"] = watched_ms(paged, job)
    paged_ms = steady_ms(paged.output)
    what = f"simulated H100, ResNet-50: at most {TIME_TARGET} times the planned step"
    times = f"stock {stock_ms:.0f} ms, planned {planned_ms:.0f}, paged {paged_ms:.0f}"
    ratio = paged_ms / planned_ms
    for name, step_ms in others_ms.items():
        print(f"  {name}: {step_ms / planned_ms:.2f} ({step_ms:.0f} ms, simulated)")
    return paged, check(what, f"{ratio:.2f} ({times})", ratio <= TIME_TARGET)


def measure() -> bool:
    on_the_double, met = measure_on_the_double()
    rows = {"ResNet-50, driver double": on_the_double}
    rows |= {f"{name}, CPU": page(job) for name, job in ON_THE_CPU.items()}
    print_row("Job", "Budget, MiB", "Planned, MiB a step", "Paged", "Ratio", header=True)
    ratios = [row.paged_bytes / row.planned_bytes for row in rows.values()]
    for (name, row), ratio in zip(rows.items(), ratios, strict=True):
        sizes = (row.budget_bytes, row.planned_bytes, row.paged_bytes)
        print_row(name, *(f"{size // MIB:,}" for size in sizes), f"{ratio:.2f}")
    what = f"at most {BYTES_TARGET} times the plan's bytes"
    return met & check(what, f"{max(ratios):.2f}", max(ratios) <= BYTES_TARGET)
