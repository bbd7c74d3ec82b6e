"""Snapshots and Chrome traces, read into traces, beside Python's pickle.load and json.load."""

from __future__ import annotations

import gzip
import re
import shutil
import sys
from pathlib import Path
from typing import NamedTuple

from bench.common import BUILD, MIB, SHARED, check, print_row, run
from bench.histories import like_steps
from bench.trace_writers import write_profile, write_snapshot

EVENTS, RUNS = 1_000_000, 3
PYTHON = """
import json, pickle, sys, time
print(open("/proc/self/status").read())
began = time.process_time()
loaded = (json if sys.argv[1].endswith(".json") else pickle).load(open(sys.argv[1], "rb"))
print("Seconds:", time.process_time() - began)
print(open("/proc/self/status").read(), flush=True)
__import__("os")._exit(0)
"""


class Cost(NamedTuple):
    seconds: float  # of the processor; both readers have one thread
    bytes: int  # by which the process's peak grew


def cost(*command: object) -> Cost:
    output = run(*command)
    before, after = map(int, re.findall(r"VmHWM:\s*(\d+)", output))
    return Cost(float(re.findall(r"Seconds: (.*)", output)[0]), (after - before) * 1024)


def compare(name: str, path: Path) -> bool:
    """They take turns, and each keeps its fastest run."""
    readers = ([BUILD / "bench" / "read"], [sys.executable, "-c", PYTHON])
    runs = [[cost(*reader, path) for reader in readers] for _ in range(RUNS)]
    ours, theirs = map(min, zip(*runs, strict=True))
    met: bool = ours.seconds < theirs.seconds and ours.bytes < theirs.bytes
    print_row(
        name + ", missed" * (not met),
        f"{path.stat().st_size / MIB:,.1f} MiB",
        *(f"{each.seconds * 1000:,.1f} ms" for each in (ours, theirs)),
        *(f"{each.bytes / MIB:,.1f} MiB" for each in (ours, theirs)),
    )
    path.unlink()
    return met


def unpacked(path: Path) -> Path:
    with gzip.open(path) as packed, open(path.stem, "wb") as plain:
        shutil.copyfileobj(packed, plain)
    return Path(path.stem)


def measure() -> bool:
    real = [p for kind in ("snapshots", "kineto") for p in sorted(SHARED.glob(f"data/{kind}/*.gz"))]
    if not real:
        print(f"  skipped: the real files are not in {SHARED}")
    print_row("File", "Size", "Time", "Python's", "Memory", "Python's", header=True)
    results = [compare(f"`{path.stem}`", unpacked(path)) for path in real]
    write_snapshot(Path("in.pickle"), like_steps(), EVENTS)
    results.append(compare("Generated snapshot", Path("in.pickle")))
    write_profile(Path("in.json"), like_steps(), EVENTS)
    results.append(compare("Generated Chrome trace", Path("in.json")))
    return check("faster and in less memory", f"{sum(results)} of {len(results)}", all(results))
