"""Running a part. All that touches CUDA is a child with a time limit, so nothing stops the rest."""

from __future__ import annotations

import contextlib
import json
import os
import re
import shlex
import signal
import subprocess
import time
import traceback
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from bench.common import EBBTIDE, Command
from bench.gpu.table import Row, Status

COMMAND_LIMIT_S = 150
GRACE_S = 5
NEEDS_A_GPU = "only a GPU can settle it"


class Failed(Exception):
    """The item fails, for this reason."""


class Skipped(Exception):
    """The item cannot be tried, for this reason."""


@dataclass
class Ran:
    name: str
    status: int | None  # None if it was stopped at its limit
    output: str
    errors: str
    seconds: float

    def trouble(self) -> str:
        if self.status is None:
            ending = f"was stopped after {self.seconds:.0f} s"
        elif self.status < 0:
            ending = f"was killed by signal {-self.status} ({signal.strsignal(-self.status)})"
        else:
            ending = f"exited with status {self.status}"
        lines = [" ".join(line.split()) for line in self.errors.splitlines() if line.strip()]
        # `record` and `run` have their say after the program's last words.
        telling = [line for line in lines if re.search(r"[Ee]rror\b|cuda double:", line)]
        return f"{self.name} {ending}" + "".join(f": {x[:200]}" for x in (telling or lines)[-1:])


def stop(process: subprocess.Popen[bytes]) -> None:
    """End the process's group. SIGTERM comes first, so that launchers can end their workers."""
    for number in (signal.SIGTERM, signal.SIGKILL):
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, number)
        with contextlib.suppress(subprocess.TimeoutExpired):  # a hung driver can outlast SIGKILL
            process.wait(GRACE_S)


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
    began: float = field(default_factory=time.monotonic)
    ran: dict[str, Ran] = field(default_factory=dict)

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
        except Exception as fault:
            with open(self.directory / "gpu-check.log", "a") as log:
                traceback.print_exc(file=log)
            item.add("fail", reason=f"{type(fault).__name__}: {fault}")

    def need_gpu(self, reason: str = NEEDS_A_GPU) -> None:
        if self.double:
            raise Skipped(f"on a double: {reason}")

    def attempt(
        self,
        name: str,
        command: Command,
        env: Mapping[str, str] | None = None,
        limit_s: float = COMMAND_LIMIT_S,
    ) -> Ran:
        """Run a command, however it ends. A name that has been run is not run again."""
        if name in self.ran:
            return self.ran[name]
        began = time.monotonic()
        left_s = self.began + self.limit_s - began
        if left_s <= 0:
            raise Failed(f"the part's {self.limit_s:.0f} s ran out before {name}")
        words = [str(word) for word in command]
        settings = [f"{key}={value}" for key, value in (env or {}).items()]
        with open(self.directory / "commands.log", "a") as log:
            print(f"{name}: {shlex.join(settings + words)}", file=log)
        output, errors = self.directory / f"{name}.out", self.directory / f"{name}.err"
        with open(output, "wb") as stdout, open(errors, "wb") as stderr:
            process = subprocess.Popen(
                words,
                stdin=subprocess.DEVNULL,
                stdout=stdout,
                stderr=stderr,
                cwd=self.directory,
                env={**os.environ, **(env or {})},
                start_new_session=True,
            )
        try:
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.wait(min(limit_s, left_s))
            status, seconds = process.returncode, time.monotonic() - began
        finally:
            stop(process)  # also whatever it left behind, which would hold the GPU's memory
        texts = [path.read_text(errors="replace") for path in (output, errors)]
        self.ran[name] = Ran(name, status, texts[0], texts[1], seconds)
        return self.ran[name]

    def run(
        self,
        name: str,
        command: Command,
        env: Mapping[str, str] | None = None,
        limit_s: float = COMMAND_LIMIT_S,
    ) -> Ran:
        """As `attempt`, but it must succeed. Its failure fails one item, and skips later ones."""
        known = name in self.ran
        ran = self.attempt(name, command, env, limit_s)
        if ran.status != 0:
            raise Skipped(f"it needs {name}, which failed") if known else Failed(ran.trouble())
        return ran

    def ask(self, name: str, *words: object) -> Any:
        """The JSON of an analysis command."""
        return json.loads(self.run(name, [EBBTIDE, *words, "--json"]).output)

    def read(self, file: str) -> Any:
        return json.loads((self.directory / file).read_text())
