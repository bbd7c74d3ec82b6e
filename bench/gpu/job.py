"""One training command, taken through ebbtide. Each run happens when it is first asked for."""

from __future__ import annotations

import sys
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from statistics import median
from typing import Any

from bench.common import EBBTIDE, MIB, ROOT, Command
from bench.gpu.part import COMMAND_LIMIT_S, Failed, Item, Part
from bench.gpu.recording import Recording
from bench.gpu.scheduler import Turn

WARM_UP = 3
COMPILE_LIMIT_S = 240  # for a run that may have to compile the adapter, or the model
NO_TRITON = "it does not know the arguments of Triton's kernels"
NO_REBUILDS = ("--recompute", "none")
# The plan that swaps most, which unlike a budget always fits.
SMALLEST = ("--max-slowdown", "10000%", *NO_REBUILDS)

# A double's kernels compute nothing. With these, a rebuilt block still equals its original.
BLANK_REBUILDS = {"CUDA_DOUBLE_BLANK_DOWNLOADS": "4096", "CUDA_DOUBLE_POISON": "0"}

NO_ADAPTER = {"TORCH_DEVICE_BACKEND_AUTOLOAD": "0"}
# With no adapter and no cache, torch is a plain CUDA program, and only the scan finds its blocks.
PLAIN = {**NO_ADAPTER, "PYTORCH_NO_CUDA_MEMORY_CACHING": "1"}


def mib(size_bytes: int) -> str:
    return f"{size_bytes / MIB:.0f} MiB"


def ms(time_ns: float) -> str:
    return f"{time_ns / 1e6:.2f} ms"


@dataclass
class Trained:
    """A script's own measurements, and the summary from `ebbtide run`."""

    name: str
    losses: list[str]
    figures: dict[str, Any]
    summary: dict[str, Any]

    @property
    def step_ns(self) -> float:
        """The median of the later half, which leaves out what is done only once."""
        times_ns = self.figures["step_ns"]
        return float(median(times_ns[len(times_ns) // 2 :]))

    @property
    def held_bytes(self) -> int:
        """torch's count and ebbtide's may each hold something that the other lacks."""
        return int(max(self.figures["reserved_bytes"], self.summary.get("peak_bytes", 0)))

    def slowdown(self, other: Trained) -> float:
        return self.step_ns / other.step_ns - 1

    def difference(self, other: Trained) -> str:
        """The first difference between the results, if any."""
        for step, (ours, theirs) in enumerate(zip(self.losses, other.losses, strict=True)):
            if ours != theirs:
                return f"step {step} has {ours}, and {theirs} in {other.name}"
            if ours in ("nan", "inf"):
                return f"step {step} has {ours}, which would hide any difference"
        same = self.figures["weights"] == other.figures["weights"]
        return "" if same else f"the last weights differ from those in {other.name}"


@dataclass
class Job:
    part: Part
    name: str
    script: Command  # takes the options of examples/training.py
    steps: int
    env: Mapping[str, str] = field(default_factory=dict)
    turn: Turn | None = None  # for a script that waits for one
    limit_s: float | None = None  # of each run
    deterministic: bool = True

    def command(self, name: str) -> Command:
        options = ["--device", "cuda", "--steps", self.steps]
        options += ["--deterministic"] * self.deterministic
        return [*self.script, *options, "--measure", f"{name}.json"]

    def train(
        self,
        how: str,
        launcher: Command | None = None,
        env: Mapping[str, str] | None = None,
        limit_s: float = COMMAND_LIMIT_S,
    ) -> Trained:
        name = f"{self.name}-{how}"
        command = [*(launcher or []), *self.command(name)]
        if launcher:
            self.part.need_build()
        env = {**self.env, **(env or {})}
        if not launcher:  # the build may be replacing the adapter's files
            env |= NO_ADAPTER
        ran = self.part.run(name, command, env, self.limit_s or limit_s, self.turn)
        losses = [line.split()[-1] for line in ran.output.splitlines() if line.startswith("step ")]
        if len(losses) != self.steps:
            raise Failed(f"{name} printed {len(losses)} losses for {self.steps} steps")
        return Trained(name, losses, self.part.read(f"{name}.json"), {})

    def stock(self) -> Trained:
        return self.train("stock")

    def expandable(self) -> Trained:
        return self.train("expandable", env={"PYTORCH_CUDA_ALLOC_CONF": "expandable_segments:True"})

    def recorded(self) -> Trained:
        launcher: Command = [EBBTIDE, "record", "-o", f"{self.name}.db", "--"]
        return self.train("recorded", launcher, limit_s=COMPILE_LIMIT_S)

    def recording(self) -> Recording:
        self.recorded()
        return Recording(self.part.directory / f"{self.name}.db")

    def info(self) -> Any:
        self.recorded()
        return self.part.ask(f"{self.name}-info", "info", f"{self.name}.db")

    def plan_file(self, kind: str) -> str:
        return f"{self.name}-{kind}-plan.db"

    def plan(self, kind: str, *options: str) -> Any:
        self.recorded()
        words = ["plan", f"{self.name}.db", *options, "-o", self.plan_file(kind)]
        return self.part.ask(f"{self.name}-{kind}-plan", *words)

    def under(self, how: str, *options: str, env: Mapping[str, str] | None = None) -> Trained:
        summary = f"{self.name}-{how}-summary.json"
        trained = self.train(how, [EBBTIDE, "run", *options, "--summary", summary, "--"], env)
        trained.summary = self.part.read(summary)
        return trained

    def with_options(self, *options: object) -> Job:
        return replace(self, script=[*self.script, *options])

    def judge_results(self, item: Item, trained: Trained) -> None:
        self.part.need_gpu("its kernels compute nothing")
        difference = trained.difference(self.stock())
        figure = "differ" if difference else f"{self.steps} losses and the weights"
        item.judge(not difference, figure, difference)

    def judge_following(self, item: Item, trained: Trained) -> None:
        s = trained.summary
        figure = f"{s['steps_on_plan']} on, {s['steps_off_plan']} off"
        met = s["steps_on_plan"] >= self.steps - WARM_UP and not s["fault"]
        item.judge(met, figure, s["fault"] or s["off_plan_because"] or "")


def workload(name: str, *options: object) -> Command:
    return [sys.executable, ROOT / "bench" / "gpu" / "workloads" / f"{name}.py", *options]


def mixed(part: Part, name: str, *options: object, steps: int = 8) -> Job:
    sizes = ["--batch", 8, "--width", 256] if part.tiny else []
    return Job(part, name, workload("mixed", *sizes, *options), steps)
