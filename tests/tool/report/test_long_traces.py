"""Reports on long histories. How long they take is for `make bench`."""

from pathlib import Path

import pytest

from bench import histories, trace_writers
from support import document, write_rows

BASELINES = {"cnmem", "torch", "torch-expandable", "bfc"}


@pytest.mark.parametrize("steps", [histories.like_steps, histories.no_steps])
@pytest.mark.parametrize(
    "write",
    [trace_writers.write_snapshot, trace_writers.write_profile, trace_writers.write_accesses],
)
def test_a_page_with_more_events_than_points_keeps_the_exact_peak(write, steps):
    peak = write(Path("history"), steps(), 40_000)
    options = ("--swap", "none", "--time-limit", "1ms", "-o", "page.html")
    assert document("report", "history", *options)["peak_load_bytes"] == peak
    assert f"({peak} bytes)" in Path("page.html").read_text()


def test_a_long_pair_is_merged_with_the_recorded_peak():
    peak = trace_writers.write_pair(
        Path("nodes"), Path("profile"), histories.unlike_steps(), 60_000
    )
    info = document("info", "nodes", "profile")
    assert (info["source"], info["peak_load_bytes"]) == ("execution", peak)


def strategies(key, *words):
    report = document("report", *words, "--time-limit", "1ms")
    return {result[key] for result in report["results"]}, " ".join(report["notes"])


def test_a_very_long_step_gets_a_published_selection_only_by_name():
    rows = [("time_ns", "event", "block", "size"), (0, "alloc", "w", 4 << 20)]
    rows += [(0, "op", "first", 1000), (0, "write", "w", 4 << 20)]
    rows += [(1000, event, "x", size) for size in range(1, 100_001) for event in ("alloc", "free")]
    rows += [(1000, "op", "last", 1000), (1000, "read", "w", 4 << 20)]
    write_rows("step.csv", rows)
    names, notes = strategies("swap", "step.csv")
    assert names == {"none", "search"} and "name one with --swap" in notes
    names, notes = strategies("swap", "step.csv", "--swap", "doa")
    assert names == {"doa"} and "name one" not in notes


def test_a_very_long_trace_gets_a_published_placement_only_by_name():
    rows = "".join(f"{i},{i},{i + 1},{int(i < 9)}\n" for i in range(1_000_001))
    Path("buffers.csv").write_text("id,lower,upper,size\n" + rows)
    names, notes = strategies("place", "buffers.csv")
    assert names - BASELINES == {"search"} and "name one with --place" in notes
    names, notes = strategies("place", "buffers.csv", "--place", "smartpool")
    assert names == {"smartpool"} and "name one" not in notes
