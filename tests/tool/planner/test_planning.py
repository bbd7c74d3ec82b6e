"""`report` and `plan`, on small generated traces."""

import re
import resource
import shlex
import signal
import xml.etree.ElementTree as ElementTree
from pathlib import Path

import pytest

from support import EBBTIDE, document, ebbtide, one_step, refused, run, write_rows

PEAK = 8 * (4 << 20) + 1000


@pytest.fixture(autouse=True)
def _trace(_own_directory):
    write_rows("in.csv", one_step())


def test_the_report_lists_every_strategy_and_the_plan_is_its_winner():
    options = ["in.csv", "--budget", "60%", "--link", "2GB/s"]
    report, plan = document("report", *options), document("plan", *options)
    swaps = ["none", "doa", "aoa", "wdoa", "swdoa", "vote", "bayes", "search"]
    pairs = {(s, p) for s in swaps for p in ("smartpool", "smartpool-first-fit", "search")}
    pairs |= {("none", model) for model in ("cnmem", "torch", "torch-expandable", "bfc")}
    assert {(r["swap"], r["place"]) for r in report["results"]} == pairs
    assert report["peak_load_bytes"] == PEAK
    assert all(r["fits"] == (r["swap"] != "none") for r in report["results"])
    (winner,) = [r for r in report["results"] if r["winner"]]
    assert winner["step_ns"] == min(r["step_ns"] for r in report["results"] if r["fits"])
    assert all(plan[key] == winner[key] for key in ("swap", "place", "footprint_bytes", "step_ns"))
    assert plan["bound_bytes"] <= plan["footprint_bytes"] <= 0.6 * PEAK
    assert plan["step_ns"] == 16_000_000 + plan["stall_ns"] > 16_000_000
    assert plan == document("plan", *options)


def test_a_larger_budget_is_never_slower():
    report = document("report", "in.csv", "--budget", "30%:110%:10%", "--link", "2GB/s")
    budgets = sorted({r["budget_bytes"] for r in report["results"]})
    steps = [
        min(r["step_ns"] for r in report["results"] if r["fits"] and r["budget_bytes"] == budget)
        for budget in budgets
    ]
    assert len(steps) == 9 and steps == sorted(steps, reverse=True) and steps[-1] == 16_000_000


def step_with_list_optimizer(layers: int = 16, size: int = 16 << 20) -> list[tuple[object, ...]]:
    """Three steps whose optimizer works on all the layers in each op, with brief ops."""
    rows: list[tuple[object, ...]] = [("time_ns", "event", "block", "size")]
    now = 0

    def each(kinds: str) -> list[str]:
        return [f"{kind}{layer}" for kind in kinds for layer in range(layers)]

    def note(event: str, blocks: list[str]) -> None:
        rows.extend((now, event, block, size) for block in blocks)

    def op(name: str, blocks: list[str]) -> None:
        nonlocal now
        rows.append((now, "op", name, 50_000))
        note("write", blocks)
        now += 50_000

    note("alloc", each("wmv"))
    for _ in range(3):
        for weight in each("w"):
            op("forward", [weight])
        for layer in reversed(range(layers)):
            note("alloc", [f"g{layer}"])
            op("backward", [f"w{layer}", f"g{layer}"])
        for kinds in ("w", "mg", "v", "vg"):
            op(f"update {kinds}", each(kinds))
        note("alloc", each("t"))
        for kinds in ("vt", "t", "wmt"):
            op(f"update {kinds}", each(kinds))
        note("free", each("tg"))
    return rows


def test_a_budget_that_is_hard_to_place_is_no_slower_than_a_plan_found_by_slowdown() -> None:
    write_rows("lists.csv", step_with_list_optimizer())
    options = ["lists.csv", "--link", "25GB/s", "--time-limit", "60s"]
    other = document("plan", *options, "--max-slowdown", "600%")
    plan = document("plan", *options, "--budget", other["footprint_bytes"])
    assert other["swaps"] and plan["step_ns"] <= other["step_ns"]


def test_the_limits_on_slowdown_and_host_memory_hold():
    plan = document("plan", "in.csv", "--link", "2GB/s")
    assert plan["swaps"] and plan["stall_ns"] <= 160_000
    plan = document("plan", "in.csv", "--max-slowdown", "500%", "--host-budget", "8MiB")
    assert plan["host_bytes"] == 8 << 20


def test_the_search_is_the_default_and_says_how_near_the_bound_it_is():
    options = ["plan", "in.csv", "--budget", "50%", "--link", "2GB/s"]
    plan = document(*options)
    assert (plan["swap"], plan["place"]) == ("search", "search")
    assert 0 < plan["stall_bound_ns"] <= plan["stall_ns"]
    text = ebbtide(*options).stdout
    above = 100 * (plan["footprint_bytes"] / plan["bound_bytes"] - 1)
    assert f"this one is {above:.2f}% larger" in text and "stalls for less than" in text
    assert document("plan", "in.csv")["stall_bound_ns"] is None


def test_with_no_time_there_is_still_a_plan_and_it_says_so():
    plan = document("plan", "in.csv", "--budget", "60%", "--time-limit", "0s")
    assert plan["timed_out"] and plan["footprint_bytes"] <= 0.6 * PEAK
    line = refused("plan", "in.csv", "--budget", "1MiB", "--time-limit", "0s", status=1)
    assert "found within --time-limit" in line


def test_the_deadline_factor_gives_more_time_for_the_same_work():
    options = ("plan", "in.csv", "--budget", "60%", "--time-limit", "1us")
    hurried, *patient = (
        document(*options, env={"EBBTIDE_DEADLINE_FACTOR": factor})
        for factor in ("1", str(10**9), str(10**18))
    )
    assert hurried["timed_out"] and not patient[0]["timed_out"] and patient[0] == patient[1]
    line = refused(*options, env={"EBBTIDE_DEADLINE_FACTOR": "soon"})
    assert "EBBTIDE_DEADLINE_FACTOR: 'soon' is not a whole number" in line


def test_an_assumed_link_is_labelled():
    assert "(assumed)" in ebbtide("report", "in.csv").stdout
    assert document("plan", "in.csv", "--link", "pcie3")["link"]["origin"] == "given"


def test_a_trace_without_accesses_gets_placement_only():
    write_rows("bare.csv", [row for row in one_step() if row[1] not in ("read", "write")])
    assert "placement only" in ebbtide("report", "bare.csv").stdout
    assert "no accesses" in refused("plan", "bare.csv", "--budget", "50%", status=1)


def test_an_impossible_budget_names_one_that_works():
    line = refused("plan", "in.csv", "--budget", "1MiB", "-o", "plan.db", status=1)
    lowest = re.search(r"lowest possible budget is (\d+) bytes", line)[1]
    assert document("plan", "in.csv", "--budget", lowest)["footprint_bytes"] == int(lowest)
    refused("plan", "in.csv", "--budget", int(lowest) - 1, status=1)
    text = ebbtide("report", "in.csv", "--budget", "1MiB", status=1).stdout
    assert lowest in text.splitlines()[0]


@pytest.mark.parametrize("budget", ["1MiB", "60%", "30%:60%:10%"])
def test_the_suggested_command_works(budget):
    Path("in.csv").rename("it's $mine.csv")
    text = ebbtide("report", "it's $mine.csv", "--budget", budget, status=budget == "1MiB").stdout
    ebbtide(*shlex.split(text.splitlines()[-1])[2:])
    assert Path("plan.db").exists()


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (["--budget", "lots"], "'lots' is not a size"),
        (["--budget", "10%:50%:5%"], "'report' takes a range"),
        (["--max-slowdown", "5"], "'5' is not a percentage"),
        (["--link", "fast"], "'fast' is not a link"),
        (["--swap", "magic"], "choose from none, doa, aoa, wdoa, swdoa, vote, bayes, search"),
        (["--place", "magic"], "choose from smartpool, smartpool-first-fit, search"),
        (["--place", "cnmem"], "cnmem is an allocator model"),
        (["--seed", "x"], "'x' is not a whole number"),
    ],
)
def test_a_bad_option_is_named(options, words):
    assert words in refused("plan", "in.csv", *options)


def limit_file_size():
    signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_FSIZE, (500, 500))


@pytest.mark.parametrize(
    ("command", "name"),
    [("import", "o.db"), ("plan", "o.db"), ("export", "o.csv"), ("report", "o.gp")],
)
def test_an_output_is_complete_or_not_written(command, name):
    assert "No such file" in refused(command, "in.csv", "-o", f"nowhere/{name}")
    Path(name).touch()
    ebbtide(command, "in.csv", "-o", name)
    Path(name).write_text("precious")
    assert "--force" in refused(command, "in.csv", "-o", name)
    failed = ebbtide(command, "in.csv", "-fo", name, status=2, preexec_fn=limit_file_size)
    assert failed.stderr == f"ebbtide: cannot write {name}: File too large\n"
    assert sorted(p.name for p in Path().iterdir()) == ["in.csv", name]
    assert Path(name).read_text() == "precious"
    ebbtide(command, "in.csv", "-fo", name)
    assert Path(name).stat().st_size > 500


def test_a_full_standard_output_is_an_error():
    failed = run("sh", "-c", '"$0" export in.csv >/dev/full', EBBTIDE, status=2)
    assert "No space left" in failed.stderr


def test_the_figure_keeps_the_peak():
    write_rows("long.csv", one_step(3000, 1 << 20))
    ebbtide("report", "long.csv", "--swap", "doa", "--figures", "out", "-o", "memory.png")
    assert Path("memory.png").read_bytes().startswith(b"\x89PNG")
    labels = "".join(ElementTree.parse("out/memory.svg").getroot().itertext())
    assert "as recorded" in labels and "doa + s" in labels
    before = Path("out/memory.gp").read_text().split("$before << END\n")[1].split("END")[0]
    heights = [float(line.split()[1]) for line in before.splitlines()]
    assert len(heights) < 2000 and max(heights) == pytest.approx(3000 + 1000 / (1 << 20), abs=1e-4)


def test_without_gnuplot_the_tables_are_still_written():
    done = ebbtide("report", "in.csv", "-o", "page.html", env={"PATH": "/nonexistent"})
    assert "swdoa" in Path("page.html").read_text() and "gnuplot" in done.stderr
    done = ebbtide("report", "in.csv", "-o", "memory.svg", env={"PATH": "/nonexistent"}, status=2)
    assert "smallest plan needs" in done.stdout and not Path("memory.svg").exists()


def test_the_text_is_a_verdict_a_table_and_a_command_on_one_screen():
    lines = ebbtide("report", "in.csv", "--budget", "60%").stdout.splitlines()
    assert lines[0].startswith("Fits in") and lines[-1].startswith("Next: ") and len(lines) <= 24
    report = document("report", "in.csv", "--budget", "60%")
    assert {row["swap"] for row in report["tables"]["strategies"]} == {
        result["swap"] for result in report["results"]
    }
    everything = ebbtide("report", "in.csv", "--budget", "60%", "--all").stdout
    assert everything.count("smartpool-first-fit") == 8 and report["trace_hash"] in everything


@pytest.mark.parametrize(
    ("options", "worth"),
    [
        (["--link", "pcie4"], True),
        (["--link", "100MB/s"], False),
        (["--link", "pcie4", "--budget", "60%"], True),
        (["--link", "100MB/s", "--budget", "60%"], False),
    ],
)
def test_it_says_when_swapping_is_not_worth_it(options, worth):
    assert ("not worth it" not in ebbtide("report", "in.csv", *options).stdout) == worth


def test_what_moves_where_it_stalls_and_what_a_slower_link_costs():
    report = document("report", "in.csv", "--budget", "50%", "--link", "2GB/s")
    (winner,) = [result for result in report["results"] if result["winner"]]
    tables = report["tables"]
    assert 2 * sum(row["bytes"] for row in tables["moves"]) == winner["moved_bytes"]
    assert sum(row["stall_ns"] for row in tables["stalls"]) == pytest.approx(
        winner["stall_ns"], abs=20
    )
    planned, half, quarter = (row["step_ns"] for row in tables["links"])
    assert winner["step_ns"] == planned < half < quarter
    assert half >= winner["moved_bytes"] / 2  # a byte a nanosecond, each way
