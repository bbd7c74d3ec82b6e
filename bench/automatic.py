"""One command, `run --budget`: Hugging Face's Trainer, and a job far above a memory limit."""

from __future__ import annotations

import json
from pathlib import Path
from typing import Any

from bench.common import EBBTIDE, MIB, Command, check, example, run
from bench.resident_memory import Measured, run_measured

TRAINER_BUDGET = 150 * MIB
LARGE = example("resnet50", "--batch", 32, "--steps", 8)
LARGE_BUDGET, LIMIT = 900 * MIB, 1800 * MIB  # for its tensors, and for the whole process tree


def within(budget_bytes: int, script: Command, *options: str) -> tuple[Measured, dict[str, Any]]:
    words = ["--budget", budget_bytes, *options, "--summary", "summary.json", "-f"]
    measured = run_measured([EBBTIDE, "run", *words, "--", *script])
    return measured, json.loads(Path("summary.json").read_text())


def following(summary: dict[str, Any]) -> str:
    return (
        f"{summary['steps_on_plan']} on, and off {summary['off_plan_steps']}; "
        f"{summary['planning_ns'] / 1e9:.1f} s of planning"
    )


def measure_trainer() -> bool:
    plain = run_measured(example("trainer", "--output", "plain"))
    run(EBBTIDE, "record", "--steps", 3, "--", *example("trainer", "--output", "r", "--steps", 4))
    load_bytes = json.loads(run(EBBTIDE, "info", "ebbtide.db", "--json"))["peak_load_bytes"]
    ours, summary = within(TRAINER_BUDGET, example("trainer", "--output", "ours"))
    paged, _ = within(TRAINER_BUDGET, example("trainer", "--output", "paged"), "--planning", "off")
    files = [*Path("plain").glob("*/model.safetensors"), *Path("plain").glob("*/optimizer.pt")]
    same = [path.read_bytes() == Path("ours", *path.parts[1:]).read_bytes() for path in files]
    print(f"  Trainer: peak load {load_bytes // MIB} MiB, budget {TRAINER_BUDGET // MIB} MiB")
    for label, measured in (("plain", plain), ("run --budget", ours), ("--planning off", paged)):
        print(f"    {label:16}{measured.peak_bytes // MIB:5} MiB{measured.seconds:7.1f} s in all")
    arena_bytes = max(ours.arena_bytes, summary["peak_bytes"])
    on_plan = summary["steps_on_plan"] > summary["steps_off_plan"]
    return all(
        [
            check("  the same checkpoints", f"{sum(same)} of {len(same)} files", sum(same) == 6),
            check("  most steps on plan", following(summary), on_plan),
            check("  within budget", f"{arena_bytes} bytes", arena_bytes <= TRAINER_BUDGET),
        ]
    )


def measure_large() -> bool:
    plain = run_measured(LARGE)
    recorded = run_measured(
        [EBBTIDE, "record", "--budget", LARGE_BUDGET, "-o", "l.db", "--", *LARGE]
    )
    info = json.loads(run(EBBTIDE, "info", "l.db", "--json"))
    ours, summary = within(LARGE_BUDGET, LARGE)
    print(f"  ResNet-50: peak load {info['peak_load_bytes'] // MIB} MiB", end="")
    print(f", budget {LARGE_BUDGET // MIB} MiB, limit {LIMIT // MIB} MiB")
    met = check(
        "  plain, far above it", f"{plain.peak_bytes // MIB} MiB", plain.peak_bytes > 1.5 * LIMIT
    )
    for label, measured in (("record --budget", recorded), ("run --budget", ours)):
        slowdown = measured.seconds / plain.seconds
        figure = f"{measured.peak_bytes // MIB} MiB, {slowdown:.2f} times as long"
        met &= check(f"  {label}, within it", figure, measured.peak_bytes <= LIMIT)
    same = plain.output == recorded.output == ours.output
    met &= check("  the same losses", f"{plain.output.count('loss')} compared", same)
    return met & check("  steps on plan", following(summary), summary["steps_on_plan"] >= 3)


def measure() -> bool:
    return all([measure_trainer(), measure_large()])
