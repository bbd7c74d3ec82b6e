"""Reads a GPU recording's kernels, gaps and block uses."""

from __future__ import annotations

import contextlib
import sqlite3
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from bench.gpu.part import Failed


@dataclass
class Recording:
    path: Path

    def column(self, sql: str, *values: object) -> list[Any]:
        with contextlib.closing(sqlite3.connect(f"{self.path.as_uri()}?mode=ro", uri=True)) as db:
            return [row[0] for row in db.execute(sql, values)]

    def count(self, rows: str, *values: object) -> int:
        return int(self.column(f"SELECT count(*) FROM {rows}", *values)[0])

    @property
    def kernels(self) -> int:
        return self.count("kernels")

    @property
    def gaps(self) -> list[str]:
        return self.column("SELECT DISTINCT text FROM gaps")

    def require_whole(self) -> None:
        if gaps := self.gaps:
            raise Failed(f"{len(gaps)} gaps, the first being: {gaps[0]}")
        if self.count("timelines WHERE lost_events"):
            raise Failed("events were lost")
        if not self.kernels:
            raise Failed("no kernel was recorded")

    def is_used(self, size_bytes: int) -> bool:
        """Whether the arguments of some launch pointed into the GPU's block of this size."""
        rows = """blocks b JOIN gpus USING (timeline) WHERE size_bytes = ? AND (
            id IN (SELECT block FROM hits WHERE timeline = b.timeline) OR
            id IN (SELECT subject FROM events WHERE timeline = b.timeline AND kind IN (2, 3)))"""
        return self.count(rows, size_bytes) > 0
