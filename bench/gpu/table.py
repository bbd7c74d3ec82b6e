"""The results table, which grows as parts are run."""

from __future__ import annotations

import json
from collections import Counter
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Literal

# "info" is a figure that has no target.
Status = Literal["pass", "fail", "skip", "info"]
STATUSES: tuple[Status, ...] = ("pass", "fail", "skip", "info")
ON_A_DOUBLE = "ON A TEST DOUBLE, NOT A GPU: no figure here is a GPU's"


@dataclass(frozen=True)
class Device:
    name: str
    driver: str
    double: bool


@dataclass
class Row:
    part: str
    item: str
    status: Status
    figure: str = ""
    target: str = ""
    reason: str = ""


@dataclass
class Table:
    device: Device
    tiny: bool
    rows: list[Row] = field(default_factory=list)
    seconds: dict[str, int] = field(default_factory=dict)  # of each part that came to its end

    def resume(self, directory: Path) -> bool:
        """Take up the table in a directory, unless it is of another device or other sizes."""
        try:
            saved = json.loads((directory / "results.json").read_text())
            if (Device(**saved["device"]), saved["tiny"]) != (self.device, self.tiny):
                return False
            self.rows, self.seconds = [Row(**row) for row in saved["rows"]], saved["seconds"]
        except (OSError, ValueError, KeyError, TypeError):
            return False
        return True

    def forget(self, part: str) -> None:
        self.rows = [row for row in self.rows if row.part != part]
        self.seconds.pop(part, None)

    def tally(self) -> str:
        counts = Counter(row.status for row in self.rows)
        return ", ".join(f"{counts[status]} {status}" for status in STATUSES)

    def heading(self) -> str:
        lines = [f"{self.device.name}, driver {self.device.driver}"]
        lines += [ON_A_DOUBLE] * self.device.double
        lines += ["TINY SIZES: not the workloads that the targets are for"] * self.tiny
        return "\n".join(lines)

    def text(self) -> str:
        lines = [self.heading(), self.tally()]
        for part in dict.fromkeys(row.part for row in self.rows):
            cells = [("", "item", "figure", "target", "reason")]
            cells += [
                (row.status.replace("fail", "FAIL"), row.item, row.figure, row.target, row.reason)
                for row in self.rows
                if row.part == part
            ]
            widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
            lines += ["", part + (f" ({self.seconds[part]} s)" if part in self.seconds else "")]
            lines += ["  ".join(map(str.ljust, row, widths)).rstrip() for row in cells]
        return "\n".join(lines) + "\n"

    def save(self, directory: Path) -> None:
        document = json.dumps(asdict(self), indent=1) + "\n"
        for name, text in (("results.json", document), ("results.txt", self.text())):
            draft = directory / f"{name}.draft"
            draft.write_text(text)
            draft.replace(directory / name)
