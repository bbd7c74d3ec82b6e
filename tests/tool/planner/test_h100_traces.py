"""Recordings from an H100, against the steps that were measured on it."""

import bisect
import gzip
import json
import sqlite3
from collections import Counter
from contextlib import closing
from pathlib import Path

import pytest

from support import document, ebbtide, query, shared

STOCK_MS = {
    "llama": 182.2,
    "vit": 109.7,
    "resnet50": 64.7,
    "gpt2": 127.6,
    "lora": 193.4,
    "moe": 158.1,
    "compiled": 67.3,
}


def h100(name):
    return shared(f"data/h100/{name}.gz")


def launch_delay_ns(plan):
    """For the plan in plan.db."""
    ((ops, ops_ns),) = query(
        "plan.db", "SELECT count(*), sum(duration_ns) FROM cycle_ops WHERE duration_ns"
    )
    link, each_way = plan["link"], plan["moved_bytes"] / 2
    return sum(
        ns * ops / ops_ns * 1e9 * each_way / link[f"{way}_bytes_per_s"]
        for way, ns in (("out", 2000), ("in", 4000))
    )


@pytest.mark.parametrize("job", STOCK_MS)
def test_placement_alone_has_the_stock_step_and_fits_where_expandable_segments_do(job):
    results = document("report", h100(f"{job}.db"), "--swap", "none")["results"]
    by_place = {result["place"]: result for result in results}
    ours = by_place["search"]
    assert 0.83 <= ours["step_ns"] / 1e6 / STOCK_MS[job] <= 1.03
    assert ours["footprint_bytes"] <= by_place["torch-expandable"]["footprint_bytes"]


def test_a_plan_that_delays_the_programs_reads_is_seen_to_be_slow():
    given = ("--with", f"old={h100('llama.plan')}", "--swap", "none", "--place", "smartpool")
    results = document("report", h100("llama.db"), *given)["results"]
    (old,) = (result for result in results if result["outside"])
    assert old["step_ns"] / 1e6 == pytest.approx(234.5, rel=0.1)
    assert not old["fits"]


def test_an_outside_plan_need_not_know_of_the_launch_delay():
    plan = document("plan", h100("gpt2.db"), "--budget", "97%", "-o", "plan.db")
    assert plan["stall_ns"] > 0.002 * plan["step_ns"]
    own_ns, plan["step_ns"] = plan["step_ns"], plan["step_ns"] - round(launch_delay_ns(plan))
    Path("mine.json").write_text(json.dumps(plan))
    given = ("--with", "mine=mine.json", "--swap", "none", "--place", "smartpool")
    results = document("report", h100("gpt2.db"), *given)["results"]
    assert [result["step_ns"] for result in results if result["outside"]] == [own_ns]


@pytest.mark.parametrize("job", ["llama", "gpt2"])
def test_a_plan_saves_memory_and_keeps_clear_of_the_reads(job):
    """Such a plan was 3% slower on the H100, mostly because copies delay launches."""
    plan = document("plan", h100(f"{job}.db"), "--max-slowdown", "4%", "-o", "plan.db")
    assert plan["footprint_bytes"] <= 0.95 * plan["peak_load_bytes"]
    assert plan["stall_ns"] <= 0.04 * (plan["step_ns"] - plan["stall_ns"])
    assert max(Counter(swap["out_after"] for swap in plan["swaps"]).values()) <= 20
    reads = query("plan.db", "SELECT id, name FROM cycle_ops WHERE read_bytes ORDER BY id")
    assert [name for _, name in reads] == ["aten::item", "aten::is_nonzero"]

    # The saved plan keeps the reads, so its timeline has the same stalls.
    ebbtide("export", "plan.db", "--format", "chrome", "-o", "plan.json")
    events = json.loads(Path("plan.json").read_text())["traceEvents"]
    stalls_us = sum(event["dur"] for event in events if event.get("cat") == "stall")
    delay_ns = launch_delay_ns(plan)
    assert stalls_us * 1000 + delay_ns == pytest.approx(plan["stall_ns"], rel=0.01, abs=1000)


def test_a_cheaper_recorder_gives_the_same_step():
    """All time in which the GPU idles is cut to a quarter."""
    Path("vit.db").write_bytes(gzip.decompress(h100("vit.db").read_bytes()))
    placed = ("plan", "vit.db", "--swap", "none", "--place", "smartpool")
    before = document(*placed)["step_ns"], document("info", "vit.db")["step_ns"]
    with closing(sqlite3.connect("vit.db")) as database, database:
        work = database.execute("SELECT start_ns, end_ns FROM activities ORDER BY 1").fetchall()
        ends, saved = [0], [0]
        for start, end in work:
            saved.append(saved[-1] + max(start - ends[-1] - 4000, 0) * 3 // 4)
            ends.append(max(end, ends[-1]))
        starts = [start for start, _ in work]

        def hurried(time):
            begun = bisect.bisect_right(starts, time)
            return time - saved[begun] - max(time - ends[begun] - 4000, 0) * 3 // 4

        database.create_function("hurried", 1, hurried)
        database.execute("UPDATE events SET time_ns = hurried(time_ns)")
        database.execute(
            "UPDATE activities SET start_ns = hurried(start_ns), end_ns = hurried(end_ns)"
        )
    assert document("info", "vit.db")["step_ns"] < 0.75 * before[1]
    assert document(*placed)["step_ns"] == pytest.approx(before[0], rel=0.001)
