"""Paths, and helpers that run commands and print results, for all the benchmarks."""

from __future__ import annotations

import os
import subprocess
import sys
import time
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
BUILD = ROOT / os.environ.get("BUILD", "build")
EBBTIDE = BUILD / "bin" / "ebbtide"
SHARED = ROOT.parent / "shared"
MIB = 1 << 20
NO_FIT = 1  # the command's exit status

Command = list[object]


class NoFitError(RuntimeError):
    pass


def example(name: str, *options: object) -> Command:
    return [sys.executable, ROOT / "examples" / f"{name}.py", *options]


def run(*command: object, timeout: float | None = None) -> str:
    words = [str(word) for word in command]
    done = subprocess.run(words, capture_output=True, text=True, timeout=timeout)
    if done.returncode:
        raise RuntimeError(f"{command} ended with {done.returncode}:\n{done.stderr}")
    return done.stdout


def timed(*words: str, to: str = os.devnull) -> tuple[float, int]:
    """The seconds and the peak resident bytes of an ebbtide command."""
    with open(to, "wb") as file:
        output = (os.POSIX_SPAWN_DUP2, file.fileno(), 1)
        began = time.perf_counter()
        child = os.posix_spawn(EBBTIDE, [str(EBBTIDE), *words], os.environ, file_actions=[output])
        _, status, usage = os.wait4(child, 0)
        seconds = time.perf_counter() - began
    if code := os.waitstatus_to_exitcode(status):
        raise (NoFitError if code == NO_FIT else RuntimeError)(f"ebbtide {words} failed")
    return seconds, usage.ru_maxrss * 1024


def check(what: str, figure: str, met: bool) -> bool:
    print(f"  {what}: {figure}: {'met' if met else 'MISSED'}", flush=True)
    return met


def print_row(*cells: str, header: bool = False) -> None:
    """Of a table in Markdown."""
    print(f"| {' | '.join(cells)} |" + f"\n{'|---' * len(cells)}|" * header, flush=True)
