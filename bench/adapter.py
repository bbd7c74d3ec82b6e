"""The host's time for a step of a 40-layer MLP on the doubles, beside stock PyTorch's. The three
processes take turns on one core, and each figure is the median over the turns."""

from __future__ import annotations

import json
import os
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path
from statistics import median
from unittest.mock import patch

from bench.common import BUILD, EBBTIDE, ROOT, Command, check, run

ROUNDS, TURNS, WARM_UP = 5, 30, 3
TARGETS = {"on plan": 0.10, "recording": 0.30}
RECORD: Command = [EBBTIDE, "record", "-f", "-o", "mlp.db", "--"]
SCRIPT: Command = [sys.executable, ROOT / "bench" / "mlp_steps.py"]


def on_doubles() -> dict[str, str]:
    doubles = BUILD / "tests" / "doubles"
    preload = f"{doubles}/cudart/libcudart.so.13:{doubles}/libcupti.so.13"
    return {"LD_LIBRARY_PATH": str(doubles), "LD_PRELOAD": preload}


def start(prefix: Command) -> subprocess.Popen[str]:
    one_core = ["taskset", "--cpu-list", min(os.sched_getaffinity(0))]
    words = [str(word) for word in (*prefix, *one_core, *SCRIPT, "--on-request")]
    pipe, quiet = subprocess.PIPE, subprocess.DEVNULL
    return subprocess.Popen(words, stdin=pipe, stdout=pipe, stderr=quiet, text=True)


def take_turn(process: subprocess.Popen[str]) -> float:
    assert process.stdin and process.stdout
    print(file=process.stdin, flush=True)
    return float(process.stdout.readline())


def take_turns() -> list[dict[str, float]]:
    apply: Command = [EBBTIDE, "run", "-f", "--plan", "mlp.plan", "--summary", "ran", "--"]
    with ExitStack() as stack:
        prefixes: dict[str, Command] = {"stock": [], "on plan": apply, "recording": RECORD}
        processes = {name: stack.enter_context(start(words)) for name, words in prefixes.items()}
        turns = [{name: take_turn(p) for name, p in processes.items()} for _ in range(TURNS)]
    if json.loads(Path("ran").read_text())["steps_off_plan"] > 1:
        raise RuntimeError("the steps did not stay on plan")
    return turns[WARM_UP:]


def step_times_ns() -> dict[str, list[float]]:
    """A process's speed varies by some percent with where its memory lies, so there are several."""
    run(*RECORD, *SCRIPT)
    run(EBBTIDE, "plan", "mlp.db", "--swap", "none", "-o", "mlp.plan")
    turns = [turn for _ in range(ROUNDS) for turn in take_turns()]
    return {name: [turn[name] for turn in turns] for name in turns[0]}


def measure() -> bool:
    with patch.dict(os.environ, on_doubles()):
        times_ns = step_times_ns()
    print(f"  stock: {median(times_ns['stock']) / 1e6:.2f} ms")
    met = True
    for name, target in TARGETS.items():
        pairs = zip(times_ns[name], times_ns["stock"], strict=True)
        added = median(ours / stock for ours, stock in pairs) - 1
        figure = f"{median(times_ns[name]) / 1e6:.2f} ms, {added:+.1%}"
        met &= check(f"{name}, at most {target:.0%} more", figure, added <= target)
    return met
