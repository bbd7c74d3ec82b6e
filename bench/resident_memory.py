"""The peak memory of a process tree, counted so that ebbtide cannot hide any.

RSS misses arena pages that are not mapped at the moment, and the page cache of the swap file. So
this adds anonymous and file pages, the blocks of ebbtide's memfds, and the swap file's cached
pages, every few milliseconds.
"""

from __future__ import annotations

import contextlib
import ctypes
import os
import subprocess
import tempfile
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

CACHESTAT = 451  # the same on every architecture; Linux 6.5 and later
KCMP, KCMP_VM = 312 if os.uname().machine == "x86_64" else 272, 1
LIBC = ctypes.CDLL(None)


@dataclass
class Measured:
    output: str
    seconds: float
    peak_bytes: int
    data_bytes: int  # the peak without the mapped files, which are mostly torch's libraries
    arena_bytes: int  # the most in the memfd
    cached_bytes: int | None  # the most of the swap file in the page cache, if the kernel tells


def process_tree(pid: int) -> Iterator[Path]:
    """Without any child that is still being spawned, and so shares its parent's memory."""
    process = Path(f"/proc/{pid}")
    yield process
    for children in process.glob("task/*/children"):
        for child in children.read_text().split():
            if LIBC.syscall(KCMP, pid, int(child), KCMP_VM, 0, 0) != 0:
                yield from process_tree(int(child))


def cached_bytes(path: Path) -> int | None:
    whole, counts = (ctypes.c_uint64 * 2)(), (ctypes.c_uint64 * 5)()
    with open(path, "rb") as file:
        failed = LIBC.syscall(CACHESTAT, file.fileno(), whole, counts, 0)
    return None if failed else int(counts[0]) * os.sysconf("SC_PAGESIZE")


def sample(pid: int) -> tuple[int, int, int, int | None]:
    """The bytes of anonymous memory, of mapped files, of the arena and of the cached swap file."""
    anonymous = files = arena = 0
    cached: int | None = 0
    recordings: dict[int, int] = {}  # by inode, since the planner has them open too
    for process in process_tree(pid):
        for line in (process / "status").read_text().splitlines():
            if line.startswith("RssAnon:"):
                anonymous += int(line.split()[1]) * 1024
            elif line.startswith("RssFile:"):
                files += int(line.split()[1]) * 1024
        for descriptor in (process / "fd").iterdir():
            target = os.readlink(descriptor)
            if target.startswith("/memfd:ebbtide "):
                arena += descriptor.stat().st_blocks * 512
            elif target.startswith("/memfd:ebbtide-"):
                recordings[descriptor.stat().st_ino] = descriptor.stat().st_blocks * 512
            elif "/ebbtide-swap-" in target and cached is not None:
                more = cached_bytes(descriptor)
                cached = None if more is None else cached + more
    return anonymous + sum(recordings.values()), files, arena, cached


def run_measured(command: Sequence[object]) -> Measured:
    result = Measured("", 0, 0, 0, 0, 0)
    with tempfile.TemporaryFile("w+") as output, tempfile.TemporaryFile("w+") as errors:
        began = time.perf_counter()
        process = subprocess.Popen([str(word) for word in command], stdout=output, stderr=errors)
        while process.poll() is None:
            with contextlib.suppress(OSError):  # a process or a descriptor has just gone
                anonymous, files, arena, cached = sample(process.pid)
                data = anonymous + arena + (cached or 0)
                result.data_bytes = max(result.data_bytes, data)
                result.peak_bytes = max(result.peak_bytes, data + files)
                result.arena_bytes = max(result.arena_bytes, arena)
                if cached is None or result.cached_bytes is None:
                    result.cached_bytes = None
                else:
                    result.cached_bytes = max(result.cached_bytes, cached)
            time.sleep(0.005)
        result.seconds = time.perf_counter() - began
        output.seek(0)
        errors.seek(0)
        if process.returncode:
            raise RuntimeError(f"{command} ended with {process.returncode}:\n{errors.read()}")
        result.output = output.read()
    return result
