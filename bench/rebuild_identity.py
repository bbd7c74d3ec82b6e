"""Five models in fp32 and bf16, plain and with rebuilds alone in 60% of the peak load."""

from __future__ import annotations

import json
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from bench.common import EBBTIDE, MIB, ROOT, Command, print_row, run
from bench.resident_memory import Measured, run_measured

NAMES = ("resnet50", "vit", "llama", "gpt2", "lora")
CASES = [name + precision for name in NAMES for precision in ("", ":bf16")]
# In bf16 at the usual batch, ResNet-50's weights, gradients and momentum take 45% of the peak.
BATCHES = {"resnet50:bf16": 32}
ENV: Command = ["env", f"PYTHONPATH={ROOT}:{ROOT / 'examples'}", "OMP_NUM_THREADS=1"]
SCRIPT: Command = [sys.executable, ROOT / "bench" / "gpu" / "workloads" / "models.py"]
REBUILDS_ALONE = ("--swap", "none", "--recompute", "search")
STEPS, RECORDED_STEPS = 5, 4  # the last two of the five rebuild with no original to fall back on
LEAST_SAVED = 0.75  # of what the plan says that it saves

# Otherwise glibc raises this threshold as it goes, and the plain run keeps freed tensors in its
# heap: an unpredictable amount, which would count as a saving.
NO_HOARDING = f"MALLOC_MMAP_THRESHOLD_={128 << 10}"


@dataclass
class Outcome:
    plain: Measured
    planned: Measured
    plan: dict[str, Any]
    summary: dict[str, Any]

    @property
    def saved_share(self) -> float:
        """The measured saving, over the one that the budget asks for."""
        asked_bytes = self.plan["peak_load_bytes"] - self.plan["budget_bytes"]
        return float((self.plain.data_bytes - self.planned.data_bytes) / asked_bytes)

    def faults(self) -> list[str]:
        s, arena_bytes = self.summary, self.planned.arena_bytes
        met = {
            "the results differ": self.planned.output == self.plain.output,
            "the losses are not numbers": "nan" not in self.plain.output,
            f"steps {s['off_plan_steps']} were off plan: {s['off_plan_because']}": (
                (s["steps_on_plan"], s["off_plan_steps"]) == (STEPS - 1, [0])
            ),
            "it swaps, or rebuilds nothing": s["recomputed_bytes"] and not self.plan["swaps"],
            "it is over budget": max(arena_bytes, s["peak_bytes"]) <= self.plan["budget_bytes"],
            f"it saved {self.saved_share:.2f} of what it should": self.saved_share >= LEAST_SAVED,
        }
        return [fault for fault, good in met.items() if not good]


def try_models(words: list[str], directory: Path, *planning: str) -> Outcome:
    trace, plan, summary = (directory / name for name in ("run.db", "plan.db", "summary.json"))
    script = [*SCRIPT, *words, "--steps"]
    run(*ENV, EBBTIDE, "record", "-o", trace, "--", *script, RECORDED_STEPS)
    options = ("--budget", "60%", *REBUILDS_ALONE, *planning, "-o", plan, "--json")
    made = json.loads(run(EBBTIDE, "plan", trace, *options))
    launcher: Command = [EBBTIDE, "run", "--plan", plan, "--summary", summary, "--"]
    planned = run_measured([*ENV, NO_HOARDING, *launcher, *script, STEPS])
    plain = run_measured([*ENV, NO_HOARDING, *script, STEPS])
    return Outcome(plain, planned, made, json.loads(summary.read_text()))


def words_of(case: str) -> list[str]:
    return [case, "--batch", str(BATCHES.get(case, 16))]


def try_case(case: str) -> Outcome:
    directory = Path(case.replace(":", "-"))
    directory.mkdir()
    return try_models(words_of(case), directory)


def measure() -> bool:
    met = True
    titles = (
        "Peak load",
        "Rebuilt a step",
        "Resident, plain",
        "Resident, ebbtide",
        "Saved / asked",
    )
    print_row("Model", "Results", "On plan", *titles, header=True)
    with ThreadPoolExecutor(2) as pool:  # nothing here is timed
        for case, outcome in zip(CASES, pool.map(try_case, CASES), strict=True):
            faults, s = outcome.faults(), outcome.summary
            sizes = [outcome.plan["peak_load_bytes"], s["recomputed_bytes"] // (STEPS - 1)]
            sizes += [outcome.plain.data_bytes, outcome.planned.data_bytes]
            print_row(
                case.replace(":", ", ") + ": MISSED" * bool(faults),
                "identical" if outcome.planned.output == outcome.plain.output else "DIFFERENT",
                f"{s['steps_on_plan']} of {STEPS - 1}",
                *(f"{size_bytes // MIB:,} MiB" for size_bytes in sizes),
                f"{outcome.saved_share:.2f}",
            )
            if faults:
                print(f"  {'; '.join(faults)}", flush=True)
            met &= not faults
    return met
