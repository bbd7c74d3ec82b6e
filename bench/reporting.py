"""`report -o x.html` with its defaults, on real histories and on ten million generated events."""

from __future__ import annotations

import json
from collections.abc import Callable
from pathlib import Path

from bench.common import EBBTIDE, MIB, SHARED, check, print_row, run, timed
from bench.histories import like_steps, no_steps, unlike_steps
from bench.writers import write_accesses, write_profile, write_snapshot

EVENTS = 10_000_000
COMPLETE = ("lm-3steps-complete", "lm-amp-3steps-complete", "opt-zeroth-order-complete")
HISTORIES: dict[str, Callable[[Path], int]] = {
    "Snapshot, like steps": lambda path: write_snapshot(path, like_steps(), EVENTS),
    "Snapshot, no steps": lambda path: write_snapshot(path, no_steps(), EVENTS, stepped=False),
    "Chrome trace, like steps": lambda path: write_profile(path, like_steps(), EVENTS),
    "Access CSV, like steps": lambda path: write_accesses(path, like_steps(), EVENTS),
    "Access CSV, unlike steps": lambda path: write_accesses(path, unlike_steps(), EVENTS),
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
        shares = {result["place"]: result["efficiency"] for result in report["results"]}
        load = f"{report['peak_load_bytes'] / MIB:,.0f} MiB"
        print_row(f"`{name}`", load, *(f"{shares[place]:.3%}" for place in places))
        least = min(least, shares["search"])
    return check("at least 99% efficient", f"{least:.3%} at worst", least >= 0.99)


def measure_history(name: str) -> bool:
    path, page = Path("history"), Path("report.html")
    peak_bytes = HISTORIES[name](path)
    seconds, resident_bytes = timed("report", path.name, "--json", "-fo", page.name, to="out.json")
    report = json.loads(Path("out.json").read_text())
    exact = report["peak_load_bytes"] == peak_bytes and f"({peak_bytes} bytes)" in page.read_text()
    page_bytes = page.stat().st_size
    met = seconds <= 60 and resident_bytes <= 2048 * MIB and page_bytes < 5e6 and exact
    print_row(
        name + ", missed" * (not met),
        f"{path.stat().st_size / MIB:,.0f} MiB",
        f"{seconds:.0f} s",
        f"{resident_bytes / MIB:,.0f} MiB",
        f"{page_bytes / 1e6:.2f} MB",
        "Exact" if exact else "Wrong",
        str(len(report["results"])),
    )
    path.unlink()
    return met


def measure() -> bool:
    efficient = measure_efficiency()
    print_row("History", "File", "Time", "Memory", "Page", "Peak", "Strategies", header=True)
    results = [measure_history(name) for name in HISTORIES]
    target = "in 60 s and 2 GiB, with a page under 5 MB that has the exact peak"
    return check(target, f"{sum(results)} of {len(results)}", all(results)) and efficient
