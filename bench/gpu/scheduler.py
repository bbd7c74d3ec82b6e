"""Sharing one GPU among many runs.

Starting Python takes longer than most runs use the GPU. So runs start side by side, each says when
it has imported what it needs, and then waits for its turn. A timed run has the GPU and some cores
to itself. Untimed runs share it. The most important run that is ready goes next.
"""

from __future__ import annotations

import contextlib
import itertools
import os
import re
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from enum import IntEnum
from pathlib import Path

from bench.gpu.process import POLL_S, Child, Deadline, Ran

WHOLE_GPU = 8  # in shares, of which a run that needs under 3 GiB takes one
TIMED_CORES = 6
START_LIMIT_S, EXIT_LIMIT_S = 150, 60


class Stage(IntEnum):
    """By importance: if time runs out, the last are what is missing."""

    CASES, PLANS, QUEUES, BASELINES, LONGER = range(5)


@dataclass(frozen=True, order=True)
class Turn:
    stage: Stage
    rank: int = 0  # within the stage
    shares: int = WHOLE_GPU

    @property
    def timed(self) -> bool:
        return self.shares == WHOLE_GPU


class PrioritySemaphore:
    """Only the first in line may take units, so a small request cannot starve a large one."""

    def __init__(self, units: int, deadline: Deadline) -> None:
        self.free, self.deadline = units, deadline
        self.line: list[tuple[Turn, int]] = []
        self.tickets = itertools.count()
        self.changed = threading.Condition()

    @contextlib.contextmanager
    def hold(self, turn: Turn, units: int = 1) -> Iterator[None]:
        with self.changed:
            self.line.append(place := (turn, next(self.tickets)))
            try:
                self.deadline.check()
                while min(self.line) != place or self.free < units:
                    self.changed.wait(10 * POLL_S)
                    self.deadline.check()
                self.free -= units
            finally:
                self.line.remove(place)
                self.changed.notify_all()
        try:
            yield
        finally:
            with self.changed:
                self.free += units
                self.changed.notify_all()


def first_sibling(core: int) -> int:
    path = Path(f"/sys/devices/system/cpu/cpu{core}/topology/thread_siblings_list")
    try:
        return int(re.split("[,-]", path.read_text())[0])
    except (OSError, ValueError):
        return core


class Scheduler:
    def __init__(self, deadline: Deadline, cores: set[int] | None = None) -> None:
        self.deadline = deadline
        self.cores = cores or os.sched_getaffinity(0)
        by_sibling = sorted(self.cores, key=first_sibling)  # so as to share no physical core
        enough = len(self.cores) >= 2 * TIMED_CORES
        self.timed_cores = set(by_sibling[:TIMED_CORES]) if enough else self.cores
        self.spare_cores = self.cores - self.timed_cores or self.cores
        self.gpu = PrioritySemaphore(WHOLE_GPU, deadline)
        # Counted apart, or timed runs that wait would keep untimed ones from starting together.
        most = min(max(2, len(self.cores) // 2), WHOLE_GPU)
        self.started = {timed: PrioritySemaphore(most, deadline) for timed in (False, True)}
        self.built = threading.Event()  # ebbtide is ready, or `unbuilt` says why it will not be
        self.unbuilt = ""
        self.timed_s = 0.0

    def run(self, start: Callable[[], Child], turn: Turn, limit_s: float) -> Ran:
        """The limit is for the turn alone. Raises OutOfTime at the deadline."""
        with self.started[turn.timed].hold(turn):
            child = start()
            try:
                self.deadline.wait(lambda: child.is_ready() or child.has_ended(), START_LIMIT_S)
                if child.is_ready():
                    self.give_turn(child, turn, limit_s)
                    self.deadline.wait(child.has_ended, EXIT_LIMIT_S)
            finally:
                child.stop()
        return child.outcome()

    def give_turn(self, child: Child, turn: Turn, limit_s: float) -> None:
        with self.gpu.hold(turn, turn.shares):
            child.begin_turn(self.timed_cores if turn.timed else self.cores)
            try:
                self.deadline.wait(child.has_left_gpu, limit_s)
            finally:
                if not child.has_left_gpu():
                    child.stop()  # before the next run gets the GPU
                if turn.timed:
                    self.timed_s += time.monotonic() - child.began

    def side_by_side(self, tasks: Iterable[Callable[[], object]]) -> None:
        """Run each in a thread on the spare cores, which its children inherit."""

        def on_spare_cores(task: Callable[[], object]) -> None:
            with contextlib.suppress(OSError):
                os.sched_setaffinity(0, self.spare_cores)  # of this thread alone
            task()

        tasks = list(tasks)
        with ThreadPoolExecutor(max(1, len(tasks))) as pool:
            try:
                futures = [pool.submit(on_spare_cores, task) for task in tasks]
                for future in futures:
                    future.result()
            except KeyboardInterrupt:
                self.deadline.expire()
                raise
