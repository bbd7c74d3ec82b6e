"""A child process with its output in files, and waiting for it against a deadline."""

from __future__ import annotations

import contextlib
import os
import re
import signal
import socket
import subprocess
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path

from bench.gpu.workloads.turn import VARIABLE

GRACE_S = 5
POLL_S = 0.02


class OutOfTime(Exception):
    """The deadline came first."""


class Deadline:
    def __init__(self, seconds: float) -> None:
        self.at = time.monotonic() + seconds
        self.missed = False  # whether anything was left undone for it

    def expire(self) -> None:
        self.at = 0

    def check(self) -> None:
        if time.monotonic() >= self.at:
            self.missed = True
            raise OutOfTime

    def wait(self, condition: Callable[[], object], limit_s: float = float("inf")) -> bool:
        """False if the limit comes before the condition holds."""
        limit = time.monotonic() + limit_s
        while not condition():
            if time.monotonic() >= limit:
                return False
            self.check()
            time.sleep(POLL_S)
        return True


@dataclass
class Ran:
    name: str
    status: int | None  # None if it was stopped at its limit
    output: str
    errors: str
    seconds: float  # from the start of its turn, if it had one

    def trouble(self) -> str:
        if self.status is None:
            ending = f"was stopped after {self.seconds:.0f} s"
        elif self.status < 0:
            ending = f"was killed by signal {-self.status} ({signal.strsignal(-self.status)})"
        else:
            ending = f"exited with status {self.status}"
        lines = [" ".join(line.split()) for line in self.errors.splitlines() if line.strip()]
        # `record` and `run` print after the program's last lines.
        telling = [line for line in lines if re.search(r"[Ee]rror\b|cuda double:", line)]
        return f"{self.name} {ending}" + "".join(f": {x[:200]}" for x in (telling or lines)[-1:])


class Child:
    """A command in a process group of its own. The other side of a turn is workloads/turn.py."""

    def __init__(
        self, name: str, words: list[str], env: Mapping[str, str], directory: Path, has_turn: bool
    ) -> None:
        self.name, self.began = name, time.monotonic()
        self.logs = [directory / f"{name}.out", directory / f"{name}.err"]
        self.pid = 0  # of the process that asked for the turn, which a launcher may have started
        self.result: tuple[int | None, float] | None = None
        self.channel, theirs = socket.socketpair()
        self.channel.setblocking(False)
        with theirs, open(self.logs[0], "wb") as stdout, open(self.logs[1], "wb") as stderr:
            self.process = subprocess.Popen(
                words,
                stdin=theirs.fileno() if has_turn else subprocess.DEVNULL,
                stdout=stdout,
                stderr=stderr,
                cwd=directory,
                env={**os.environ, **env, VARIABLE: "1" * has_turn},
                start_new_session=True,
            )

    def has_ended(self) -> bool:
        return self.process.poll() is not None

    def is_ready(self) -> bool:
        with contextlib.suppress(OSError):
            self.pid = self.pid or int(self.channel.recv(32) or 0)
        return bool(self.pid)

    def begin_turn(self, cores: set[int]) -> None:
        self.began = time.monotonic()
        with contextlib.suppress(OSError):  # if it has died, its status says so
            for thread in os.listdir(f"/proc/{self.pid}/task"):
                with contextlib.suppress(OSError):
                    os.sched_setaffinity(int(thread), cores)
            self.channel.send(b"\n")

    def has_left_gpu(self) -> bool:
        """A launcher may go on, as `ebbtide record` does to write its file."""
        return self.has_ended() or not os.path.exists(f"/proc/{self.pid}")

    def stop(self) -> None:
        """End whatever is left of its group, which would hold the GPU's memory."""
        if self.result:
            return
        self.result = self.process.poll(), time.monotonic() - self.began
        for number in (
            signal.SIGTERM,
            signal.SIGKILL,
        ):  # the first lets launchers end their workers
            with contextlib.suppress(ProcessLookupError):
                os.killpg(self.process.pid, number)
            with contextlib.suppress(subprocess.TimeoutExpired):  # a hung driver outlasts SIGKILL
                self.process.wait(GRACE_S)
        self.channel.close()

    def outcome(self) -> Ran:
        self.stop()
        assert self.result
        output, errors = (path.read_text(errors="replace") for path in self.logs)
        return Ran(self.name, self.result[0], output, errors, self.result[1])
