"""`report -o x.html` with its defaults, on real histories and on ten million generated events.
HISTORY=words picks the histories whose names have them."""

from __future__ import annotations

import json
import os
import shutil
from collections.abc import Callable, Iterable
from pathlib import Path

from bench.common import EBBTIDE, MIB, SHARED, check, print_row, run, timed
from bench.histories import Step, like_steps, no_steps, unlike_steps
from bench.trace_writers import (
    write_accesses,
    write_buffers,
    write_pair,
    write_profile,
    write_snapshot,
)

EVENTS = 10_000_000
INPUTS = Path("inputs")
FILE, PARTNER = INPUTS / "history", INPUTS / "partner"
COMPLETE = ("lm-3steps-complete", "lm-amp-3steps-complete", "opt-zeroth-order-complete")


def write_database(steps: Iterable[Step]) -> int:
    peak_bytes = write_accesses(PARTNER, steps, EVENTS)
    run(EBBTIDE, "import", PARTNER, "-o", FILE)
    PARTNER.unlink()
    return peak_bytes


HISTORIES: dict[str, Callable[[], int]] = {
    "Snapshot, like steps": lambda: write_snapshot(FILE, like_steps(), EVENTS),
    "Snapshot, no steps": lambda: write_snapshot(FILE, no_steps(), EVENTS, stepped=False),
    "Chrome trace, like steps": lambda: write_profile(FILE, like_steps(), EVENTS),
    "Chrome trace, unlike steps": lambda: write_profile(FILE, unlike_steps(), EVENTS),
    "Execution trace, like steps": lambda: write_pair(FILE, PARTNER, like_steps(), EVENTS),
    "Execution trace, unlike steps": lambda: write_pair(FILE, PARTNER, unlike_steps(), EVENTS),
    "Access CSV, like steps": lambda: write_accesses(FILE, like_steps(), EVENTS),
    "Access CSV, no steps": lambda: write_accesses(FILE, no_steps(), EVENTS),
    "SQLite, like steps": lambda: write_database(like_steps()),
    "SQLite, unlike steps": lambda: write_database(unlike_steps()),
    "Buffer list, like steps": lambda: write_buffers(FILE, like_steps(), EVENTS),
    "Buffer list, no steps": lambda: write_buffers(FILE, no_steps(), EVENTS),
}


def measure_efficiency() -> bool:
    if not SHARED.is_dir():
        print(f"  skipped: the snapshots are not in {SHARED}")
        return True
    places, least = ("search", "smartpool", "torch"), 1.0
    print_row("Snapshot", "Peak load", *(f"`{place}`" for place in places), header=True)
    for name in COMPLETE:
        path = SHARED / "data" / "snapshots" / f"{name}.pickle.gz"
        report = json.loads(run(EBBTIDE, "report", path, "--json"))
        load_bytes = report["peak_load_bytes"]
        shares = {each["place"]: load_bytes / each["footprint_bytes"] for each in report["results"]}
        load = f"{load_bytes / MIB:,.0f} MiB"
        print_row(f"`{name}`", load, *(f"{shares[place]:.3%}" for place in places))
        least = min(least, shares["search"])
    return check("at least 99% efficient", f"{least:.3%} at worst", least >= 0.99)


def processor_seconds() -> float:
    times = os.times()
    return times.children_user + times.children_system


def measure_history(name: str) -> bool:
    INPUTS.mkdir()
    peak_bytes = HISTORIES[name]()
    paths, page = sorted(INPUTS.iterdir()), Path("report.html")
    before = processor_seconds()
    seconds, resident_bytes = timed(
        "report", *map(str, paths), "--json", "-fo", page.name, to="out.json"
    )
    report = json.loads(Path("out.json").read_text())
    exact = report["peak_load_bytes"] == peak_bytes and f"({peak_bytes} bytes)" in page.read_text()
    page_bytes = page.stat().st_size
    met = seconds <= 60 and resident_bytes <= 2048 * MIB and page_bytes < 5e6 and exact
    print_row(
        name + ", missed" * (not met),
        f"{sum(path.stat().st_size for path in paths) / MIB:,.0f} MiB",
        f"{seconds:.0f} s",
        f"{processor_seconds() - before:.0f} s",
        f"{resident_bytes / MIB:,.0f} MiB",
        f"{page_bytes / 1e6:.2f} MB",
        "Exact" if exact else "Wrong",
        str(len(report["results"])),
    )
    shutil.rmtree(INPUTS)
    return met


def measure() -> bool:
    efficient = measure_efficiency()
    columns = ("History", "Files", "Time", "Processor", "Memory", "Page", "Peak", "Strategies")
    print_row(*columns, header=True)
    results = [measure_history(name) for name in HISTORIES if os.environ.get("HISTORY", "") in name]
    target = "in 60 s and 2 GiB, with a page under 5 MB that has the exact peak"
    return (
        check(target, f"{sum(results)} of {len(results)}", bool(results) and all(results))
        and efficient
    )
