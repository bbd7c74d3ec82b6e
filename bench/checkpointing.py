"""Rebuilds beside torch.utils.checkpoint on each block, on one thread. The runs of a model take
turns, a step each, and each time added is the median over the turns, in processor time."""

from __future__ import annotations

import json
import random
import subprocess
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from pathlib import Path
from statistics import median
from typing import Any

from bench.common import EBBTIDE, MIB, Command, check, print_row, run
from bench.rebuild_identity import ENV, REBUILDS_ALONE, SCRIPT
from bench.resident_memory import process_tree, sample

TURNS = {"resnet50": 7, "vit": 9, "llama": 9, "gpt2": 9}
BATCH = 12
WARM_UP = 3  # one step off plan, and two that check their rebuilds
RECORDED_STEPS = 5
TOLERANCE = 0.1
PLAIN, CHECKPOINTED, PLACED = "plain", "checkpointed", "ebbtide, placement alone"
SAME, HALFWAY = "ebbtide, checkpointing's memory", "ebbtide, halfway"


@dataclass
class Run:
    script: Command
    trace: str  # of the same script
    plan_file: str | None = None  # none for stock PyTorch
    tensor_bytes: int = 0  # the peak load, or under a plan the arena's peak
    predicted_ns: int = 0
    resident_bytes: int = 0
    times_ns: list[int] = field(default_factory=list)
    processor_times_ns: list[int] = field(default_factory=list)
    lines: list[str] = field(default_factory=list)

    @property
    def summary_file(self) -> Path:
        return Path(f"{self.plan_file}.json")

    def added(self, baseline: Run) -> float:
        pairs = zip(self.processor_times_ns, baseline.processor_times_ns, strict=True)
        return median(ours / theirs for ours, theirs in pairs) - 1


class Trainer:
    """A run's process, which waits before each step."""

    def __init__(self, of: Run, stack: ExitStack) -> None:
        launcher: Command = [EBBTIDE, "run", "-q", "--plan", of.plan_file]
        launcher += ["--summary", of.summary_file, "--"]
        command = [*ENV, *launcher * bool(of.plan_file), *of.script, "--on-request", "--steps", 999]
        words, pipe = [str(word) for word in command], subprocess.PIPE
        self.run = of
        self.process = stack.enter_context(subprocess.Popen(words, 0, stdin=pipe, stdout=pipe))
        stack.callback(self.process.communicate)

    def step(self) -> int:
        assert self.process.stdin and self.process.stdout
        began_ns = time.perf_counter_ns()
        self.process.stdin.write(b"\n")
        if not (line := self.process.stdout.readline()):
            raise RuntimeError(f"{self.process.args!r} ended early")
        self.run.lines.append(line.decode())
        return time.perf_counter_ns() - began_ns

    def processor_ns(self) -> int:
        """So far, of all its threads and children, in the kernel too."""
        tree = process_tree(self.process.pid)
        files = (file for process in tree for file in process.glob("task/*/schedstat"))
        return sum(int(file.read_text().split()[0]) for file in files)

    def warm_up(self) -> None:
        """One more step is for measuring its memory, which would disturb a timed one."""
        for _ in range(WARM_UP):
            self.step()
        with ThreadPoolExecutor(1) as pool:
            stepping = pool.submit(self.step)
            while not stepping.done():
                with suppress(OSError):
                    anonymous, _, arena, cached = sample(self.process.pid)
                    held_bytes = anonymous + arena + (cached or 0)
                    self.run.resident_bytes = max(self.run.resident_bytes, held_bytes)
                time.sleep(0.002)
            stepping.result()


def record(script: Command, trace: str, steps: int) -> Run:
    run(*ENV, EBBTIDE, "record", "-o", trace, "--", *script, "--steps", steps)
    info = json.loads(run(EBBTIDE, "info", trace, "--json"))
    return Run(script, trace, tensor_bytes=info["peak_load_bytes"])


def plan(stock: Run, file: str, *options: object) -> Run:
    made = json.loads(run(EBBTIDE, "plan", stock.trace, *options, "-o", file, "--json"))
    return Run(stock.script, stock.trace, file, predicted_ns=made["step_ns"])


def prepare(name: str) -> dict[str, Run]:
    """Checkpointing's memory is its peak load, which no allocator can go below."""
    script = [*SCRIPT, name, "--batch", BATCH]
    checkpointed = record([*script, "--checkpoint"], f"{name}-checkpointed.db", steps=2)
    plain = record(script, f"{name}.db", RECORDED_STEPS)
    least_bytes = checkpointed.tensor_bytes
    halfway_bytes = (least_bytes + plain.tensor_bytes) // 2
    placement = ("--swap", "none", "--recompute", "none", "--time-limit", "1s")
    return {
        PLAIN: plain,
        CHECKPOINTED: checkpointed,
        PLACED: plan(plain, f"{name}-placed.plan", *placement),
        SAME: plan(plain, f"{name}-same.plan", "--budget", least_bytes, *REBUILDS_ALONE),
        HALFWAY: plan(plain, f"{name}-halfway.plan", "--budget", halfway_bytes, *REBUILDS_ALONE),
    }


def take_turns(runs: list[Run], turns: int, step: Callable[[Trainer], int] = Trainer.step) -> None:
    with ExitStack() as stack:
        trainers = [Trainer(each, stack) for each in runs]
        with ThreadPoolExecutor(len(trainers)) as pool:
            list(pool.map(Trainer.warm_up, trainers))
        order = random.Random(0)
        for _ in range(turns):
            for trainer in order.sample(trainers, len(trainers)):
                before_ns = trainer.processor_ns()
                trainer.run.times_ns.append(step(trainer))
                trainer.run.processor_times_ns.append(trainer.processor_ns() - before_ns)
    for each in runs:
        if each.plan_file:
            summary: dict[str, Any] = json.loads(each.summary_file.read_text())
            if summary["off_plan_steps"] != [0]:
                raise RuntimeError(f"{each.plan_file} was left: {summary['off_plan_because']}")
            each.tensor_bytes = summary["peak_bytes"]


def print_table(name: str, runs: dict[str, Run]) -> None:
    """Stock PyTorch takes page faults for its large tensors, and an arena does not. So a run under
    a plan is also set beside the plain script under placement alone."""
    print()
    titles = ("Tensors", "Resident", "Processor", "Over plain", "Over placement alone", "Step")
    print_row(name, *titles, "Predicted", header=True)
    for label, each in runs.items():
        print_row(
            label,
            *(f"{size // MIB:,} MiB" for size in (each.tensor_bytes, each.resident_bytes)),
            f"{median(each.processor_times_ns) / 1e6:,.0f} ms",
            f"{each.added(runs[PLAIN]):+.1%}" * (label != PLAIN),
            f"{each.added(runs[PLACED]):+.1%}" * (label in (SAME, HALFWAY)),
            f"{median(each.times_ns) / 1e6:,.0f} ms",
            f"{each.predicted_ns / 1e6:,.0f} ms" * bool(each.plan_file),
        )
    print()


def judge(runs: dict[str, Run]) -> bool:
    """Each method's time added is over its own allocator's plain run, so ebbtide gets no credit
    there for the page faults that it saves."""
    slower, theirs = runs[SAME].added(runs[CHECKPOINTED]), runs[CHECKPOINTED].added(runs[PLAIN])
    ours = runs[HALFWAY].added(runs[PLACED])
    same = all(each.lines == runs[PLAIN].lines for each in runs.values())
    met = check("the same losses", f"{len(runs[PLAIN].lines)} in each run", same)
    met &= check("at checkpointing's memory, no slower than it", f"{slower:+.1%}", slower <= 0)
    print(f"    it adds {runs[SAME].added(runs[PLACED]):+.1%} against {theirs:+.1%}")
    figure = f"{ours:+.1%} against {theirs:+.1%}"
    met &= check("halfway, at most a third of its time added", figure, ours <= theirs / 3)
    for label in (SAME, HALFWAY):
        error = runs[label].predicted_ns / median(runs[label].times_ns) - 1
        what = f"{label}: predicted within {TOLERANCE:.0%}"
        met &= check(what, f"{error:+.1%}", abs(error) <= TOLERANCE)
    return met


def measure() -> bool:
    met = True
    for name, turns in TURNS.items():
        try:
            runs = prepare(name)
        except RuntimeError as failure:
            met = check(f"{name}: recorded and planned", str(failure).splitlines()[-1], False)
            continue
        take_turns(list(runs.values()), turns)
        print_table(name, runs)
        met &= judge(runs)
    return met
