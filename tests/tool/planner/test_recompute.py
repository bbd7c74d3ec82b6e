"""--recompute, as a user sees it."""

import copy
import csv
import json
from pathlib import Path

import pytest

from support import ROOT, document, ebbtide, refused, shared, write_rows
from support.rebuild_judge import judge

MIB = 1 << 20
SEARCH = ("--recompute", "search", "--time-limit", "60s")
SLOW_LINK = ("--link", "4GB/s,10us")


def network(layers=10, size=8 * MIB, names=("mm", "add_", "relu")):
    """Each layer is a product, a bias added in place and an activation, which backward reads."""
    rows = [("time_ns", "event", "block", "size"), (0, "alloc", "w", MIB), (0, "alloc", "y0", size)]
    time = 0

    def op(name, duration, reads, writes, new=(), frees=()):
        nonlocal time
        rows.extend((time, "alloc", block, size) for block in new)
        rows.append((time, "op", name, duration))
        rows.extend((time, "read", block, MIB if block == "w" else size) for block in reads)
        rows.extend((time, "write", block, size) for block in writes)
        time += duration
        rows.extend((time, "free", block, size) for block in frees)

    for i in range(1, layers + 1):
        op(names[0], 900_000, [f"y{i - 1}", "w"], [f"x{i}"], new=[f"x{i}"])
        op(names[1], 50_000, [f"x{i}", "w"], [f"x{i}"])
        op(names[2], 100_000, [f"x{i}"], [f"y{i}"], new=[f"y{i}"])
    op("ones_like", 10_000, [], ["g"], new=["g"])
    for i in range(layers, 0, -1):
        op("layer_backward", 2_000_000, [f"x{i}", f"y{i}", "g"], ["g"], frees=[f"x{i}", f"y{i}"])
    op("sum", 10_000, ["g"], ["g"], frees=["g"])
    return write_rows("network.csv", rows)


def added_ns(result):
    return result["stall_ns"] + result["recompute_ns"]


@pytest.mark.parametrize("swap", ["none", "search"])
@pytest.mark.parametrize("budget", ["70%", "45%"])
def test_an_independent_judge_accepts_the_plan_and_its_figures(swap, budget):
    plan = document("plan", network(), *SEARCH, *SLOW_LINK, "--swap", swap, "--budget", budget)
    assert plan["estimate"] and plan["recompute"] == "search"
    assert bool(plan["swaps"]) == (swap == "search")
    assert judge("network.csv", plan) == plan["recompute_ns"] > 0
    assert plan["recomputed_bytes"] == len(plan["drops"]) * 8 * MIB
    assert plan["step_ns"] == 30_520_000 + added_ns(plan)
    assert plan["bound_bytes"] <= plan["footprint_bytes"] <= plan["budget_bytes"]
    assert 0 <= plan["added_bound_ns"] <= added_ns(plan)


def given(plan):
    Path("mine.json").write_text(json.dumps(plan))
    return ("report", "network.csv", "--swap", "none", *SLOW_LINK, "--with", "mine=mine.json")


def test_a_plan_that_is_given_back_gets_the_same_figures():
    plan = document("plan", network(), *SEARCH, *SLOW_LINK, "--budget", "45%")
    (mine,) = (result for result in document(*given(plan))["results"] if result["outside"])
    for key in ("footprint_bytes", "step_ns", "recompute_ns", "moved_bytes", "estimate"):
        assert mine[key] == plan[key] and plan[key]


@pytest.mark.parametrize(
    ("key", "change", "words"),
    [
        ("replays", {"op": -1}, "replays[0]: op must be a whole number"),
        ("replays", {"repeats": 9999}, "is out of order"),
        ("replays", {"uses": "w"}, "uses must be a list of ids"),
        ("replays", {"uses": ["nothing"]}, "block nothing is not in the"),
        ("replays", {"uses": ["w", "w"]}, "listed twice"),
        ("drops", {"rebuilt_as": "w"}, "needs an id of its own"),
        ("drops", {"block": "nothing"}, "block nothing is not in the"),
        ("drops", {"after": 9999}, "outside its lifetime"),
    ],
)
def test_a_malformed_list_of_rebuilds_is_refused(key, change, words):
    plan = document("plan", network(), *SEARCH, "--swap", "none", "--budget", "70%")
    plan[key][0].update(change)
    assert words in refused(*given(plan))


def test_the_judge_and_the_validator_refuse_wrong_plans():
    plan = document("plan", network(), *SEARCH, "--swap", "none", "--budget", "45%")
    in_place = next(replay for replay in plan["replays"] if replay["name"] == "add_")
    changes = [
        lambda wrong: wrong["drops"][0].update(after=0),
        lambda wrong: wrong["replays"][plan["replays"].index(in_place)].update(
            repeats=in_place["repeats"] + 1
        ),
        lambda wrong: wrong["blocks"][-1].update(extents=wrong["blocks"][0]["extents"]),
        lambda wrong: wrong["drops"].pop(),
    ]
    for change in changes:
        wrong = copy.deepcopy(plan)
        change(wrong)
        with pytest.raises((AssertionError, KeyError)):
            judge("network.csv", wrong)
        refused(*given(wrong))


@pytest.mark.parametrize(
    ("name", "options", "dtr_slowdown"),
    [
        ("dtr-resnet32-b56", ("--swap", "none"), 0.1068),
        ("dtr-unet-b6", ("--link", "12GB/s,10us"), 0.8 * 0.1587),
    ],
)
def test_published_traces_beat_dtr_at_half_the_memory(name, options, dtr_slowdown):
    trace = shared(f"data/access/{name}.csv.gz")
    plan = document("plan", trace, *SEARCH, *options, "--budget", "50%")
    assert judge(trace, plan) == plan["recompute_ns"]
    assert added_ns(plan) <= dtr_slowdown * (plan["step_ns"] - added_ns(plan))


def test_a_gpu_recording_replays_products_beside_their_workspace_and_no_optimizer():
    trace = ROOT / "traces" / "gpt2.db.gz"
    plan = document("plan", trace, "--recompute", "search", "--swap", "none", "--budget", "60%")
    names = {replay["name"] for replay in plan["replays"]}
    assert {"aten::addmm", "aten::tanh"} <= names
    assert not [name for name in names if "backward" in name or "_foreach" in name]


@pytest.mark.parametrize("link", ["4GB/s,10us", "4000GB/s,1us"])
def test_a_faster_link_does_not_lose_the_only_plans_that_fit(link):
    """Neither rebuilds nor swaps are enough alone, since the state has no recipe."""
    rows = list(csv.reader(Path(network()).read_text().splitlines()))
    state = [f"s{i}" for i in range(8)]
    rows[1:1] = [(0, "alloc", block, 8 * MIB) for block in state]
    for i, block in enumerate(state):
        time = 31_000_000 + 100_000 * i
        rows += [(time, "op", "add_", 100_000), (time, "read", block, 8 * MIB)]
        rows.append((time, "write", block, 8 * MIB))
    limits = ("--budget", "45%", "--host-budget", "64MiB", "--link", link)
    plan = document("plan", write_rows("state.csv", rows), *SEARCH, *limits)
    assert plan["recomputed_bytes"] and 0 < plan["host_bytes"] <= 64 * MIB


def test_the_host_budget_and_the_slowdown_hold():
    options = ("plan", network(), *SEARCH, *SLOW_LINK)
    assert document(*options, "--budget", "45%")["host_bytes"] > 8 * MIB
    assert document(*options, "--budget", "45%", "--host-budget", "8MiB")["host_bytes"] <= 8 * MIB
    smallest = document(*options, "--max-slowdown", "5%")
    assert smallest["estimate"] and added_ns(smallest) <= 0.05 * 30_520_000
    assert "nothing fits" in refused(*options, "--budget", "30%", "--max-slowdown", "1%", status=1)


def test_nothing_is_recomputed_unless_asked_for():
    options = ("plan", network(), *SLOW_LINK, "--budget", "70%", "--time-limit", "60s")
    plan = document(*options)
    assert plan == document(*options, "--recompute", "none")
    assert (plan["recompute_ns"], plan["recomputed_bytes"]) == (0, 0)
    assert "replays" not in plan


def test_ops_that_are_not_on_the_list_are_only_swapped():
    trace = network(names=("all_reduce", "my_kernel", "triton_poi_fused_0"))
    options = ("plan", trace, *SLOW_LINK, "--budget", "70%", "--time-limit", "60s")
    plan = document(*options, *SEARCH)
    assert not plan["estimate"] and plan["swaps"] == document(*options)["swaps"]
    assert "nothing fits" in refused(*options, *SEARCH, "--swap", "none", status=1)


def test_an_estimate_is_labelled_and_cannot_be_saved():
    options = (network(), *SEARCH, *SLOW_LINK, "--budget", "60%")
    text = ebbtide("plan", *options).stdout
    assert "(an estimate)" in text and "cannot be run" in text and "plan.db" not in text
    assert "plan.db" not in ebbtide("report", *options).stdout
    assert "cannot be saved or run" in refused("plan", *options, "-o", "plan.db")
    assert "use --swap search or none" in refused("plan", *options, "--swap", "doa")
    assert "none or search" in ebbtide("plan", *options, "--recompute", "all", status=2).stderr


def test_the_report_has_each_method_beside_the_winner_and_true_bounds():
    options = (network(), *SEARCH, *SLOW_LINK, "--swap", "search", "--place", "search")
    report = document("report", *options, "--budget", "45%:85%:20%", "--tables", "tables")
    with Path("tables/methods.csv").open() as file:
        rows = [{key: float(cell) for key, cell in row.items()} for row in csv.DictReader(file)]
    assert all(r["slowdown"] <= min(r["swapping_alone"], r["recomputing_alone"]) for r in rows)
    assert rows[0]["slowdown"] < rows[0]["recomputing_alone"] < rows[0]["swapping_alone"]
    assert [r["slowdown"] for r in rows] == sorted((r["slowdown"] for r in rows), reverse=True)
    for result in report["results"]:
        as_fast = [other for other in report["results"] if other["step_ns"] <= result["step_ns"]]
        assert result["bound_bytes"] <= min(other["footprint_bytes"] for other in as_fast)
    (winner,) = (result for result in report["results"] if result["winner"])
    with Path("tables/replays.csv").open() as file:
        replays = list(csv.DictReader(file))
    for key in ("recompute_ns", "recomputed_bytes"):
        assert sum(int(row[key]) for row in replays) == winner[key]


@pytest.mark.parametrize("swap", ["none", "search"])
def test_the_timeline_and_the_figures_show_the_replays(swap):
    options = (network(), *SEARCH, *SLOW_LINK, "--swap", swap, "--budget", "45%")
    plan = document("plan", *options)
    timeline = json.loads(ebbtide("export", *options, "--format", "chrome").stdout)
    events = timeline["traceEvents"]
    assert timeline["otherData"]["estimate"]
    for category in ("replay", "rebuild"):
        time_us = sum(event["dur"] for event in events if event.get("cat") == category)
        assert time_us == pytest.approx(plan["recompute_ns"] / 1000)
    rebuilt = [event["args"]["bytes"] for event in events if event.get("cat") == "rebuild"]
    assert sum(rebuilt) == plan["recomputed_bytes"]
    for counter, key in (("Resident", "load_bytes"), ("Live", "peak_load_bytes")):
        samples = [event for event in events if event["ph"] == "C" and event["name"] == counter]
        assert max(value for event in samples for value in event["args"].values()) == plan[key]

    ebbtide("report", *options, "--figures", "figures", "-o", "report.html")

    def series(figure, name):
        with Path(f"figures/{figure}.csv").open() as file:
            return [row for row in csv.DictReader(file) if row["series"] == name]

    assert max(int(row["bytes"]) for row in series("memory", "after")) == plan["load_bytes"]
    assert sum(int(row["busy_ns"]) for row in series("lanes", "replay")) == plan["recompute_ns"]
    assert series("plan-map", "rebuilt")
    assert "recompute alone" in {row["swap"] for row in series("tradeoff", "plan")}
    for point in series("tradeoff", "plan"):
        for bound in series("tradeoff", "bound"):
            if int(bound["step_ns"]) >= int(point["step_ns"]):
                assert int(bound["footprint_bytes"]) <= int(point["footprint_bytes"])
    assert "What is recomputed" in Path("report.html").read_text()
