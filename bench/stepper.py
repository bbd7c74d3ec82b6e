"""Lets runs take turns, a step each, so that a busy machine slows them alike."""

from __future__ import annotations

import os
import signal
import subprocess
import time

from bench.common import Command


class Stepper:
    """Pauses a training script that prints a line a step, and its ebbtide parent, between steps."""

    def __init__(self, command: Command) -> None:
        self.lines: list[str] = []
        self.process = subprocess.Popen(
            [str(word) for word in command],
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
            text=True,
        )

    def step(self) -> float:
        began = time.perf_counter()
        os.killpg(self.process.pid, signal.SIGCONT)
        if not (self.process.stdout and (line := self.process.stdout.readline())):
            raise RuntimeError(f"{self.process.args!r} ended early")
        os.killpg(self.process.pid, signal.SIGSTOP)
        self.lines.append(line)
        return time.perf_counter() - began

    def finish(self) -> str:
        """Lets it run to its end, and returns all that it has printed."""
        os.killpg(self.process.pid, signal.SIGCONT)
        self.lines += self.process.stdout or []
        if self.process.wait():
            raise RuntimeError(f"{self.process.args!r} ended with {self.process.returncode}")
        return "".join(self.lines)

    def end(self) -> None:
        if self.process.returncode is None:
            self.process.terminate()
            os.killpg(self.process.pid, signal.SIGCONT)
            self.process.communicate()
