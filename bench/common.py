"""What the parts of the benchmark share."""

from __future__ import annotations

import os
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
BUILD = ROOT / os.environ.get("BUILD", "build")
EBBTIDE = BUILD / "bin" / "ebbtide"
MIB = 1 << 20

Command = list[object]


def example(name: str, *options: object) -> Command:
    return [sys.executable, ROOT / "examples" / f"{name}.py", *options]


def run(*command: object) -> str:
    done = subprocess.run([str(word) for word in command], capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(f"{command} ended with {done.returncode}:\n{done.stderr}")
    return done.stdout


def check(what: str, figure: str, met: bool) -> bool:
    print(f"  {what}: {figure}: {'met' if met else 'MISSED'}", flush=True)
    return met
