"""Runs one part of gpu-check. All CUDA work is in child processes with time limits."""

from __future__ import annotations

import contextlib
import functools
import json
import shlex
import time
import traceback
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from bench.common import EBBTIDE, Command
from bench.gpu.process import Child, Deadline, OutOfTime, Ran
from bench.gpu.scheduler import Scheduler, Turn
from bench.gpu.table import Row, Status

COMMAND_LIMIT_S = 150
NEEDS_A_GPU = "only a GPU can settle it"


class Failed(Exception):
    """The item fails, for this reason."""


class Skipped(Exception):
    """The item cannot be tried, for this reason."""


@dataclass
class Item:
    part: Part
    name: str
    target: str

    def add(self, status: Status, figure: str = "", reason: str = "") -> None:
        self.part.add(self.name, status, figure, self.target, reason)

    def judge(self, met: bool, figure: str, why_not: str = "") -> None:
        self.add("pass" if met else "fail", figure, "" if met else why_not)

    def note(self, figure: str) -> None:
        self.add("info", figure)


@dataclass
class Part:
    name: str
    directory: Path  # where its commands run, and leave their logs and traces
    limit_s: float
    double: bool
    tiny: bool
    on_row: Callable[[Row], None]
    scheduler: Scheduler | None = None  # if it runs beside other parts, and by their deadline
    began: float = field(default_factory=time.monotonic)
    ran: dict[str, Ran] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.deadline = self.scheduler.deadline if self.scheduler else Deadline(self.limit_s)

    def add(self, item: str, status: Status, figure: str, target: str, reason: str) -> None:
        self.on_row(Row(self.name, item, status, figure, target, reason))

    @contextlib.contextmanager
    def item(self, name: str, target: str = "") -> Iterator[Item]:
        """Whatever goes wrong inside becomes this item's row."""
        item = Item(self, name, target)
        try:
            yield item
        except Skipped as reason:
            item.add("skip", reason=str(reason))
        except Failed as reason:
            item.add("fail", reason=str(reason))
        except OutOfTime:
            if self.scheduler:  # another part may have taken the time; one row fails for them all
                item.add("skip", reason="the time ran out")
            else:
                item.add("fail", reason=f"the part's {self.limit_s:.0f} s ran out")
        except Exception as fault:
            with open(self.directory / "gpu-check.log", "a") as log:
                traceback.print_exc(file=log)
            item.add("fail", reason=f"{type(fault).__name__}: {fault}")

    def need_gpu(self, reason: str = NEEDS_A_GPU) -> None:
        if self.double:
            raise Skipped(f"on a double: {reason}")

    def need_build(self) -> None:
        """Beside other parts, the build may still be going on."""
        if self.scheduler:
            self.deadline.wait(self.scheduler.built.is_set)
            if self.scheduler.unbuilt:
                raise Skipped(self.scheduler.unbuilt)

    def side_by_side(self, *tasks: Callable[[], object]) -> None:
        assert self.scheduler
        self.scheduler.side_by_side(tasks)

    def log(self, line: str) -> None:
        with open(self.directory / "commands.log", "a") as log:
            log.write(f"{time.monotonic() - self.began:5.1f} s  {line}\n")

    def attempt(
        self,
        name: str,
        command: Command,
        env: Mapping[str, str] | None = None,
        limit_s: float = COMMAND_LIMIT_S,
        turn: Turn | None = None,
    ) -> Ran:
        """Run a command, however it ends. A name that has been run is not run again."""
        if name in self.ran:
            return self.ran[name]
        self.deadline.check()
        words = [str(word) for word in command]
        settings = [f"{key}={value}" for key, value in (env or {}).items()]
        self.log(f"{name}: {shlex.join(settings + words)}")
        start = functools.partial(Child, name, words, env or {}, self.directory, bool(turn))
        if turn:
            assert self.scheduler
            ran = self.scheduler.run(start, turn, limit_s)
        else:
            ran = self.wait_for(start(), limit_s)
        self.log(f"{name} took {ran.seconds:.1f} s{' from the start of its turn' * bool(turn)}")
        self.ran[name] = ran
        return ran

    def wait_for(self, child: Child, limit_s: float) -> Ran:
        try:
            self.deadline.wait(child.has_ended, limit_s)
        except OutOfTime:
            if self.scheduler:
                raise
        finally:
            child.stop()
        return child.outcome()

    def run(
        self,
        name: str,
        command: Command,
        env: Mapping[str, str] | None = None,
        limit_s: float = COMMAND_LIMIT_S,
        turn: Turn | None = None,
    ) -> Ran:
        """As `attempt`, but it must succeed. Its failure fails one item, and skips later ones."""
        known = name in self.ran
        ran = self.attempt(name, command, env, limit_s, turn)
        if ran.status != 0:
            raise Skipped(f"it needs {name}, which failed") if known else Failed(ran.trouble())
        return ran

    def ask(self, name: str, *words: object) -> Any:
        """The JSON of an analysis command."""
        return json.loads(self.run(name, [EBBTIDE, *words, "--json"]).output)

    def read(self, file: str) -> Any:
        return json.loads((self.directory / file).read_text())
