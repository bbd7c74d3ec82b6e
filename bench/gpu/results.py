"""Running parts, and writing their results as they come. Several threads may run parts at once."""

from __future__ import annotations

import shutil
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from bench.gpu import pack
from bench.gpu.jobs import JOBS
from bench.gpu.part import Part
from bench.gpu.scheduler import Scheduler
from bench.gpu.table import Row, Table

Check = Callable[[Part], object]


def line(row: Row) -> str:
    said = "; ".join(filter(None, (row.figure, row.reason)))
    return f"  {row.status.replace('fail', 'FAIL')}  {row.part}: {row.item}: {said}"


@dataclass
class Results:
    table: Table
    home: Path  # holds the table between runs, since `out` may be emptied
    out: Path
    order: list[str]  # of the parts in the table
    failures: list[Row] = field(default_factory=list)  # of this run
    lock: threading.RLock = field(default_factory=threading.RLock)

    @property
    def work(self) -> Path:
        return self.home / "work"

    def save(self) -> None:
        ranks = {name: rank for rank, name in enumerate(self.order)}
        self.table.rows.sort(key=lambda row: ranks.get(row.part, len(ranks)))
        for directory in {self.home, self.out}:
            self.table.save(directory)

    def add(self, row: Row) -> None:
        with self.lock:
            self.table.rows.append(row)
            self.failures += [row] * (row.status == "fail")
            self.save()
            print(line(row), flush=True)

    def run(
        self, name: str, check: Check, limit_s: float, scheduler: Scheduler | None = None
    ) -> None:
        directory, device = self.work / name, self.table.device
        with self.lock:
            shutil.rmtree(directory, ignore_errors=True)
            directory.mkdir(parents=True)
            self.table.forget(name)
        part = Part(name, directory, limit_s, device.double, self.table.tiny, self.add, scheduler)
        with part.item("the whole part"):
            check(part)
        seconds = round(time.monotonic() - part.began)
        pack.compress_traces(directory)
        with self.lock:
            self.table.seconds[name] = seconds
        if not (scheduler and scheduler.deadline.missed):  # then all end at once, and share one
            self.pack()

    def pack(self) -> None:
        with self.lock:
            pack.pack_logs(self.work, self.out)
            traces = sorted(self.work.glob("*/*.db.gz"))
            traces.sort(key=lambda path: path.parent.name not in JOBS)
            self.table.forget("packing")
            for path in pack.pack_traces(traces, self.out):
                reason = f"no room in the archives; it is in {path.parent}"
                self.table.rows.append(Row("packing", path.name, "skip", reason=reason))
            self.save()
