"""`make demo`: the whole loop on ResNet-50, with before beside after."""

from __future__ import annotations

import json
import os
import shlex
import subprocess
import sys

from bench.common import BUILD, EBBTIDE, MIB, ROOT, example, run
from bench.memory import run_planned
from bench.resident_memory import run_measured

SCRIPT = example("resnet50", "--steps", 4)


def announce(*words: object) -> list[str]:
    command = [str(word) for word in words]
    shown = shlex.join(word.removeprefix(f"{ROOT}/") for word in command)
    print(f"\n$ {shown.replace('build/bin/', '')}", flush=True)
    return command


def ebbtide(*words: object) -> None:
    subprocess.run(announce(EBBTIDE, *words), check=True)


def main() -> int:
    directory = BUILD / "demo"
    directory.mkdir(exist_ok=True)
    os.chdir(directory)
    before = run_measured(announce(*SCRIPT))
    print(before.output, end="")
    ebbtide("record", "-fo", "run.db", "--", *SCRIPT)
    ebbtide("report", "run.db", "--budget", "50%", "-fo", "memory.svg")
    ebbtide("plan", "run.db", "--budget", "50%", "-fo", "plan.db")
    announce(EBBTIDE, "run", "--plan", "plan.db", "--", *SCRIPT)
    after = run_planned(SCRIPT, "plan.db")

    info = json.loads(run(EBBTIDE, "info", "run.db", "--json"))
    summary, measured = after.summary, after.measured
    rows = [
        ("", "before", "after"),
        ("tensors in memory, MiB", info["peak_load_bytes"] // MIB, summary["peak_bytes"] // MIB),
        ("whole process, MiB", before.peak_bytes // MIB, measured.peak_bytes // MIB),
        ("a steady step, ms", info["step_ns"] // 10**6, (summary["step_ns"] or 0) // 10**6),
        ("steps on plan", "", f"{summary['steps_on_plan']} of {info['steps']}"),
    ]
    for old, new in zip(before.output.splitlines(), measured.output.splitlines(), strict=True):
        label, loss = old.rsplit(maxsplit=1)
        rows.append((label, loss, new.split()[-1]))
    print("\n" + "\n".join(f"{name:24}{old!s:>20}{new!s:>20}" for name, old, new in rows))
    same = before.output == measured.output
    print(
        f"\nThe losses {'are bit-identical' if same else 'DIFFER'}. The files are in {directory}."
    )
    return 0 if same else 1


if __name__ == "__main__":
    sys.exit(main())
