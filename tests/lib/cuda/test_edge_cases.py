"""Unusual things that CUDA programs do, one at a time, on the driver double."""

from dataclasses import replace
from pathlib import Path

import pytest

from support import document, ebbtide, query, refused, require_cuda, run, summary
from support.edge_cases import BLOCK, EDGE_CASES, ENV, NAMES, PINNED, PLANNED, case, planned

require_cuda()

TEXTURED = {"SURPRISE": "texture"}


def under(plan, name, **env):
    options = ("--plan", plan, "--summary", "summary.json", "--force")
    return ebbtide("run", *options, "--", EDGE_CASES, name, env=ENV | env)


@pytest.mark.parametrize("title", NAMES)
def test_the_bytes_are_right(title):
    assert case(title, Path()).fault() is None


@pytest.mark.parametrize("name", PLANNED)
def test_the_planned_cases_swap_on_plan(name):
    under(planned(name, Path()), name)
    assert (summary()["steps_on_plan"], summary()["steps_off_plan"]) == (5, 1)
    assert summary()["moved_bytes"] - summary()["paged_bytes"] >= 5 * 2 * BLOCK


@pytest.mark.parametrize(
    "taker", ["kernel", "texture", "pitched texture", "reference", "pitched reference"]
)
def test_a_block_whose_address_is_shared_is_no_longer_swapped(taker):
    under(planned("rotation", Path()), "rotation", SURPRISE=taker)
    assert summary()["steps_on_plan"] >= 1
    assert summary()["joins"] >= 2


def plan_for(name, *options, env=ENV):
    ebbtide("record", "-o", "run.db", "--", EDGE_CASES, name, env=env)
    return document("plan", "run.db", "-o", "plan.db", *options)


def test_a_block_under_a_texture_is_planned_to_stay():
    planned_swaps = plan_for("rotation", "--budget", int(2.5 * BLOCK), env=ENV | TEXTURED)["swaps"]
    under("plan.db", "rotation", **TEXTURED)
    assert planned_swaps and summary()["joins"] == 1


@pytest.mark.parametrize("surprise", ["stored", "opaque", "no preload"])
def test_swaps_are_guarded_when_only_a_further_part_has_any(surprise):
    plan = plan_for("smaller-worker", "--budget", 5 * BLOCK, "--time-limit", "1s")
    assert not plan["swaps"] and plan["parts"][0]["swaps"]
    if surprise == "no preload":
        run(
            EDGE_CASES,
            "smaller-worker",
            env=ENV | {"EBBTIDE_PLAN": "plan.db", "SURPRISE": "stored"},
        )
    else:
        under("plan.db", "smaller-worker", SURPRISE=surprise)


def test_no_worker_attaches_during_an_unreadable_launch():
    plan_for("smaller-worker", "--budget", 5 * BLOCK, "--time-limit", "1s")
    under("plan.db", "smaller-worker", SURPRISE="opaque")
    attaching_at_once = summary()["steps_on_plan"]
    under("plan.db", "smaller-worker", SURPRISE="in flight")
    assert summary()["steps_on_plan"] == attaching_at_once - 1


def test_validation_needs_each_part_that_swaps_scanned_blocks_to_run():
    plan_for("smaller-worker", "--budget", 5 * BLOCK, "--time-limit", "1s")
    query("plan.db", "UPDATE part1_cycle_blocks SET scanned = 1")
    validate = ("run", "--validate", "--plan", "plan.db", "--", EDGE_CASES, "smaller-worker")
    done = ebbtide(*validate, env=ENV | {"UNMARKED": "1"}, status=1)
    assert "not validated: part 1" in done.stderr
    assert "--validate" in refused("run", "--plan", "plan.db", "--", "true", status=125)
    assert "is validated" in ebbtide(*validate, env=ENV).stderr


def test_an_op_keeps_its_blocks_when_its_own_allocation_leaves_the_plan():
    plan_for("greedy-op", "--swap", "none")
    under("plan.db", "greedy-op", SURPRISE="1", **PINNED)
    assert summary()["paged_bytes"] > 0


def test_validation_finds_a_hidden_access_wherever_a_run_would_be_harmed():
    env = ENV | {"CUDA_DOUBLE_LINK_BYTES_PER_S": "30000000"}
    (swap,) = plan_for("idle-block", "--budget", "2400KiB", "--swap-scanned", env=env)["swaps"]
    assert swap["in_by"] - swap["in_after"] > 1  # some launches run while it is arriving
    command = ("run", "--validate", "--plan", "plan.db", "--", EDGE_CASES, "idle-block")
    for hidden in range(12):
        done = ebbtide(*command, env=env | {"HIDDEN": str(hidden)}, status=1)
        assert "expected" in done.stderr
    ebbtide(*command, env=env)


def test_a_step_may_be_captured_with_or_without_the_preload():
    plan_for("captured-step", "--swap", "none")
    under("plan.db", "captured-step", SURPRISE="1")
    run(EDGE_CASES, "captured-step", env=ENV | {"EBBTIDE_PLAN": "plan.db", "SURPRISE": "1"})


def test_without_the_preload_nothing_moves_and_it_says_so():
    plan = planned("rotation", Path())
    done = run(EDGE_CASES, "rotation", env=ENV | {"EBBTIDE_PLAN": str(plan), "SURPRISE": "1"})
    assert "swapping and the budget are off" in done.stderr
    assert "0 B paged" in done.stderr


@pytest.mark.parametrize("code", [214, 226, 700, 702, 710, *range(714, 720), 721, 810, 911, 720])
def test_an_error_that_kills_the_context_is_left_for_the_program_to_find(code):
    env = {"CUDA_DOUBLE_FAIL": "cuMemUnmap:4+", "CUDA_DOUBLE_FAIL_CODE": str(code)}
    fault = replace(case("kept", Path()), env=env).fault() or ""
    assert ("its results could be wrong" in fault) == (code == 720)


def test_an_automatic_budget_is_most_of_what_is_free():
    env = ENV | {"CUDA_DOUBLE_DEVICE_BYTES": str(3 * BLOCK)}
    run(EDGE_CASES, "rotation", env=env, status=1)
    options = ("--budget", "auto", "--summary", "summary.json")
    ebbtide("run", *options, "--", EDGE_CASES, "rotation", env=env)
    assert 2 * BLOCK < summary()["peak_bytes"] < 3 * BLOCK


def test_a_plan_with_finer_pages_than_the_gpu_is_refused():
    command = ("run", "--plan", planned("rotation", Path()), "--", EDGE_CASES, "rotation")
    done = ebbtide(*command, env=ENV | {"CUDA_DOUBLE_GRANULARITY": str(BLOCK)}, status=125)
    assert "does not match this GPU" in done.stderr
