"""Recordings with recipes, and the plans with rebuilds that are made from them, saved and run."""

import json
from pathlib import Path

import pytest

from support import BUILD, MLP, document, ebbtide, query, refused, run, summary

PROGRAM = BUILD / "tests" / "programs" / "layers_with_recipes"
STEPS = "t" * 8
BLOCK = 256 << 10
BUDGET = ("--budget", 12 * BLOCK)
ALONE = ("--swap", "none", "--recompute", "search")
PATIENT = ("--time-limit", "60s")
SLOW_LINK = ("--link", "1MB/s")


def record(*arguments):
    ebbtide("record", "-o", "run.db", "--", PROGRAM, *(arguments or [STEPS]))
    return "run.db"


def saved_plan(*arguments):
    return document("plan", record(*arguments), *BUDGET, *ALONE, *PATIENT, "-o", "plan.db")


def run_identically(*options, steps=STEPS, **settings):
    done = ebbtide("run", *options, "--summary", "summary.json", "--", PROGRAM, steps, **settings)
    assert done.stdout == run(PROGRAM, steps).stdout
    return summary()


def test_a_recording_keeps_recipes_and_side_effects_through_an_import():
    flagged = "SELECT kind, flags, count(*) FROM events WHERE flags GROUP BY 1, 2"
    ebbtide("import", record(), "-o", "imported.db")
    for path in ("run.db", "imported.db"):
        assert query(path, "SELECT has_recipes FROM timelines") == [(1,)]
        assert query(path, flagged) == [(3, 2, 8 * 10), (5, 1, 1 + 8 * 32)]


def test_a_saved_plan_rebuilds_what_it_says():
    plan = saved_plan()
    assert not plan["estimate"] and not plan["swaps"]
    assert {replay["name"] for replay in plan["replays"]} <= {"noise", "linear", "activate"}
    ran = run_identically("--plan", "plan.db")
    assert ran["steps_on_plan"] >= len(STEPS) - 2 and ran["peak_bytes"] <= 12 * BLOCK
    assert ran["recomputed_bytes"] == ran["steps_on_plan"] * plan["recomputed_bytes"] > 0


def test_the_search_is_the_default_unless_a_swap_strategy_is_named():
    options = ("plan", record(), *BUDGET, *SLOW_LINK, *PATIENT)
    assert document(*options) == document(*options, "--recompute", "search")
    assert document(*options)["replays"]
    for words in (("--recompute", "none"), ("--swap", "search"), ("--swap", "doa")):
        assert "replays" not in document(*options, *words)
    assert "nothing fits" in refused(*options, "--swap", "none", status=1)
    report = ebbtide("report", *options[1:], "--all", "-o", "report.html").stdout
    assert "What is recomputed" in report and "-o plan.db" in report
    for text in (ebbtide(*options).stdout, report, Path("report.html").read_text()):
        assert "an estimate" not in text


def test_a_recording_without_recipes_is_only_swapped():
    ebbtide("record", "-o", "run.db", "--", MLP)
    assert "recompute" not in document("plan", "run.db", "--budget", "80%")
    assert "cannot be saved" in refused("plan", "run.db", "--recompute", "search", "-o", "plan.db")


@pytest.mark.parametrize("flaw", ["escape", "foreign", "seldom"])
def test_a_flaw_in_any_step_keeps_a_block_from_being_dropped(flaw):
    options = (*ALONE, *PATIENT, "--budget")
    assert "nothing fits" in refused("plan", record(STEPS, flaw), *options, 12 * BLOCK, status=1)
    plan = document("plan", "run.db", *options, 17 * BLOCK)
    assert {replay["name"] for replay in plan["replays"]} == {"noise"}


@pytest.mark.parametrize("by_options", [True, False])
def test_a_bare_budget_recomputes_if_told_to(by_options):
    env = {} if by_options else {"EBBTIDE_SWAP": "none", "EBBTIDE_RECOMPUTE": "search"}
    options = (*BUDGET, "--planning", "wait", *(ALONE if by_options else ()))
    ran = run_identically(*options, steps="t" * 12, env=env)
    assert ran["steps_on_plan"] >= 4 and ran["recomputed_bytes"]
    assert ran["moved_bytes"] == ran["paged_bytes"]


def test_a_bare_budget_only_swaps_if_told_to():
    ran = run_identically(*BUDGET, "--planning", "wait", "--recompute", "none", steps="t" * 12)
    assert ran["steps_on_plan"] >= 4 and not ran["recomputed_bytes"]


def test_run_refuses_what_it_cannot_do():
    saved_plan()
    program = ("--", PROGRAM, "t")
    assert "saved plan" in refused("run", "--plan", "plan.db", *ALONE, *program, status=125)
    assert "none or search" in ebbtide("run", "--swap", "doa", *program, status=125).stderr
    done = ebbtide("run", *BUDGET, *program, env={"EBBTIDE_RECOMPUTE": "yes"}, status=125)
    assert "EBBTIDE_RECOMPUTE: 'yes' is not none or search" in done.stderr


def test_another_kind_of_step_is_rebuilt_too():
    steps = "t" * 9 + "f" * 6
    (part,) = saved_plan(steps)["parts"]
    assert part["replays"]
    assert run_identically("--plan", "plan.db", steps=steps)["steps_on_plan"] >= 12


def test_ranks_share_a_plan_that_rebuilds():
    job = ("sh", "-c", f'export WORLD_SIZE=2; RANK=0 "$0" {STEPS} && RANK=1 "$0" {STEPS}', PROGRAM)
    ebbtide("record", "-o", "run.db", "--", *job)
    plan = document("plan", "run.db", *BUDGET, *ALONE, *PATIENT, "-o", "plan.db")
    rows = [(rank["plan_of_rank"], rank["recompute_ns"]) for rank in plan["job"]["ranks"]]
    assert rows == [(0, plan["recompute_ns"])] * 2
    ebbtide("run", "--plan", "plan.db", "--summary", "summary.json", "--", *job)
    assert all(rank["steps_on_plan"] and rank["recomputed_bytes"] for rank in summary()["ranks"])


def test_a_saved_plan_is_exported_and_compared_as_it_was_made():
    plan = saved_plan()
    timeline = json.loads(ebbtide("export", "plan.db", "--format", "chrome").stdout)["otherData"]
    assert not timeline["estimate"] and timeline["recompute_ns"] == plan["recompute_ns"]
    Path("plan.json").write_text(json.dumps(plan))
    given = ("--with", "saved=plan.db", "--with", "json=plan.json")
    report = document("report", "run.db", *BUDGET, *ALONE, *given, "-o", "report.html")
    keys = ("fits", "step_ns", "recompute_ns", "recomputed_bytes", "load_bytes")
    rows = [[row[key] for key in keys] for row in report["results"] if row["outside"]]
    assert rows == [[plan[key] for key in keys]] * 2


def test_a_job_can_be_recorded_under_a_plan_that_rebuilds():
    saved_plan()
    env = {"EBBTIDE_PLAN": str(Path("plan.db").resolve())}
    ebbtide("record", "-o", "again.db", "--", PROGRAM, STEPS, env=env)
    events = "SELECT kind, subject, flags FROM events ORDER BY id"
    assert query("again.db", events) == query("run.db", events)


def test_damaged_rebuilds_never_start_the_program():
    saved_plan()
    whole = Path("plan.db").read_bytes()
    replays, added = "repeats IS NOT NULL", "stands_for IS NOT NULL"
    for statement, words in [
        ("UPDATE cycle SET has_recipes = 0", "no recipes"),
        ("UPDATE cycle_ops SET replayable = 0", "cannot be replayed"),
        (f"UPDATE cycle_ops SET repeats = id WHERE {replays}", "out of order"),
        (f"UPDATE cycle_ops SET repeats = 0 WHERE {replays}", "damaged"),
        (f"UPDATE cycle_ops SET duration_ns = 0 WHERE {replays}", "wrong duration"),
        (f"UPDATE cycle_blocks SET stands_for = id WHERE {added}", "stands for no block"),
        (f"UPDATE cycle_blocks SET dropped_after = 9999 WHERE {added}", "outside its lifetime"),
        (f"UPDATE cycle_blocks SET dropped_after = NULL WHERE {added}", "overlap"),
        ("UPDATE cycle_blocks SET escaped = 1", "cannot be dropped"),
        ("UPDATE cycle_uses SET flags = 99", "flags is out of range"),
        ("DELETE FROM cycle_uses WHERE flags IS NULL", "used by no replay"),
        (
            f"INSERT OR IGNORE INTO cycle_uses SELECT 0, id, NULL FROM cycle_ops WHERE {replays}",
            "more blocks than it uses",
        ),
    ]:
        Path("plan.db").write_bytes(whole)
        query("plan.db", statement)
        assert words in refused("run", "--plan", "plan.db", "--", "touch", "ran", status=125)
