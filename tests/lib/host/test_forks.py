"""A program that forks at every point of its step. It checks its own bytes, and its children's."""

import pytest

from support import BUILD, document, ebbtide, query, summary

FORKS = BUILD / "tests" / "programs" / "forks"
COUNT, OTHER_STEPS, LAYERS = 200, 5, 6
GUARD_S = 600  # against a hang


@pytest.fixture(scope="module")
def plan(tmp_path_factory):
    """Its footprint is less than the weights, so some are swapped out at every fork."""
    path = tmp_path_factory.mktemp("forks")
    ebbtide("record", "-o", path / "run.db", "--", FORKS, 0)
    planned = document("plan", path / "run.db", "--budget", "45%", "-o", path / "plan.db")
    assert planned["footprint_bytes"] < LAYERS * (64 << 10)
    return path / "plan.db"


def test_a_recording_holds_the_parent_once_and_no_child():
    done = ebbtide("record", "-o", "run.db", "--", FORKS, COUNT, timeout=GUARD_S)
    info, steps = document("info", "run.db"), COUNT + OTHER_STEPS
    assert done.stdout == f"{COUNT} forks\n" and "warning" not in done.stderr
    assert (info["steps"], info["allocations"]) == (steps, 1 + LAYERS + steps * LAYERS)
    assert query("run.db", "SELECT count(*), count(DISTINCT timeline) FROM ops") == [
        (2 * LAYERS * steps, 1)
    ]


@pytest.mark.parametrize("words", [(COUNT,), (24, "busy")], ids=["alone", "busy"])
def test_each_side_of_a_fork_has_its_own_bytes_and_the_plan_is_kept(plan, words):
    options = ("--plan", plan, "--summary", "summary.json")
    done = ebbtide("run", *options, "--", FORKS, *words, timeout=GUARD_S)
    assert done.stdout == f"{words[0]} forks\n" and "warning" not in done.stderr
    assert summary()["peak_bytes"] <= summary()["predicted_bytes"]
    assert summary()["steps_on_plan"] + summary()["steps_off_plan"] == words[0] + OTHER_STEPS
    assert "busy" in words or summary()["off_plan_steps"] == [0]


@pytest.mark.parametrize("how", [("run",), ("record", "-o", "run.db")], ids=["run", "record"])
def test_forks_while_paging_and_planning(how):
    done = ebbtide(*how, "--budget", "384KiB", "--", FORKS, 24, "busy", timeout=GUARD_S)
    assert done.stdout == "24 forks\n"
