"""Real training: plain, in an arena with nothing swapped, and under `plan --budget 50%`."""

from __future__ import annotations

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from bench.common import EBBTIDE, MIB, Command, check, example, run
from bench.resident_memory import Measured, run_measured

MODELS = {"ResNet-50 (SGD)": example("resnet50"), "GPT-2 (AdamW)": example("gpt2")}


@dataclass
class Planned:
    measured: Measured
    summary: dict[str, Any]


def run_planned(script: Command, plan: str) -> Planned:
    command = [EBBTIDE, "run", "--plan", plan, "--summary", "summary.json", "-f", "--", *script]
    return Planned(run_measured(command), json.loads(Path("summary.json").read_text()))


def measure_one(name: str, script: Command) -> bool:
    plain = run_measured(script)
    run(EBBTIDE, "record", "-fo", "run.db", "--", *script)
    info = json.loads(run(EBBTIDE, "info", "run.db", "--json"))
    run(EBBTIDE, "plan", "run.db", "--swap", "none", "-fo", "whole.db")
    swapping = ("--budget", "50%", "--recompute", "none")
    plan = json.loads(run(EBBTIDE, "plan", "run.db", *swapping, "-fo", "half.db", "--json"))
    whole, half = run_planned(script, "whole.db"), run_planned(script, "half.db")

    rates = [plan["link"][f"{way}_bytes_per_s"] / 1e9 for way in ("out", "in")]
    print(f"  {name}: peak load {info['peak_load_bytes'] // MIB} MiB", end="")
    print(f"; the swap file takes {rates[0]:.2f} GB/s and gives {rates[1]:.2f}")
    print(f"    {'':14}{'resident':>10}{'arena':>10}{'cached':>10}{'step':>10}{'predicted':>11}")
    print(f"    {'plain':14}{plain.peak_bytes // MIB:6} MiB{'':20}", end="")
    print(f"{info['step_ns'] / 1e9:8.2f} s (as recorded)")
    for label, ran in (("nothing swapped", whole), ("50%", half)):
        m, s = ran.measured, ran.summary
        cached = "unknown" if m.cached_bytes is None else f"{m.cached_bytes // MIB} MiB"
        print(f"    {label:15}{m.peak_bytes // MIB:5} MiB{m.arena_bytes // MIB:6} MiB", end="")
        print(f"{cached:>10}{s['step_ns'] / 1e9:8.2f} s{s['predicted_step_ns'] / 1e9:9.2f} s")

    on, off = half.summary["steps_on_plan"], half.summary["steps_off_plan"]
    arena_bytes = max(half.measured.arena_bytes, half.summary["peak_bytes"])
    share = half.measured.peak_bytes / plain.peak_bytes
    same = plain.output == whole.measured.output == half.measured.output
    return all(
        [
            check("  the same losses", f"{plain.output.count('loss')} compared", same),
            check("  every steady step on plan", f"{on} on, {off} off", off == 1),
            check(
                "  the arena within budget",
                f"{arena_bytes} of {plan['budget_bytes']} bytes",
                arena_bytes <= plan["budget_bytes"],
            ),
            check("  resident, at most 0.65 of plain", f"{share:.2f}", share <= 0.65),
        ]
    )


def measure() -> bool:
    return all([measure_one(name, script) for name, script in MODELS.items()])
