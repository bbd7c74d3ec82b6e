"""A stream that is blocked until later work finishes blocks no other stream, and loses no data."""

import re
from dataclasses import replace
from functools import cache
from pathlib import Path

import pytest

from support import THOROUGH, require_cuda, run, summary
from support.blocked_streams import BLOCKERS, BUDGETS, capturing, on_plan, paged, plan
from support.edge_cases import BLOCK, EDGE_CASES, ENV

require_cuda()


@pytest.fixture(scope="module")
def plans(tmp_path_factory):
    return cache(lambda name, dependency: plan(name, dependency, tmp_path_factory.mktemp("plan")))


@pytest.mark.parametrize("name", [*BUDGETS, "held-on-plan"])
def test_the_programs_are_right_without_ebbtide(name):
    run(EDGE_CASES, name, env=ENV | {"SURPRISE": "before"})


@pytest.mark.parametrize("name", BUDGETS)
def test_under_a_budget(name):
    assert paged(name).fault() is None


@pytest.mark.parametrize(
    "name",
    [
        "used-before",
        "through-an-event",
        "merely-slow",
        "reader-waits",
        "stalled-op",
        "events-meanwhile",
    ],
)
def test_with_pinned_host_memory(name):
    assert paged(name, pinned=True).fault() is None


@pytest.mark.parametrize("dependency", BLOCKERS[1:])
@pytest.mark.parametrize(
    "name", ["freed-behind", "through-an-event", "plain-receive", "budget-held"]
)
def test_each_kind_of_host_dependency(name, dependency):
    assert paged(name, dependency).fault() is None


def assert_stops_clearly(case):
    hasty = replace(case, env=case.env | {"EBBTIDE_BLOCKED_TIMEOUT": "100ms"})
    assert re.match("status 125\n.*out of memory: for 0.1 s.*early receive", hasty.fault())


def test_a_wait_that_cannot_end_stops_the_program(plans):
    assert_stops_clearly(paged("budget-held", pinned=True))
    name = "used-while-leaving"
    assert_stops_clearly(on_plan(name, plans(name, "value"), surprise="early use"))


def test_a_receive_before_the_first_block():
    assert paged("held-from-the-start", "receive").fault() is None


@pytest.mark.parametrize("seed", range(2, 100 if THOROUGH else 10))
def test_at_random(seed):
    assert paged("held-at-random", BLOCKERS[seed % 3], seed % 2, seed).fault() is None


@pytest.mark.parametrize("dependency", ["value", "receive", "kernel"])
def test_an_early_receive_stays_on_plan(plans, dependency):
    assert on_plan("early-receive", plans("early-receive", dependency), dependency).fault() is None
    assert (summary()["steps_on_plan"], summary()["steps_off_plan"]) == (4, 1)
    assert summary()["moved_bytes"] - summary()["paged_bytes"] >= 4 * 2 * BLOCK


@pytest.mark.parametrize("surprise", ["freed", "early use"])
def test_a_plan_is_detached_and_attached_beside_an_early_receive(plans, surprise):
    made = plans("early-receive", "value")
    assert on_plan("early-receive", made, surprise=surprise).fault() is None
    assert summary()["joins"] == 2


@pytest.mark.parametrize("arrival", ["before", "after"])
def test_a_second_stream_reads_what_is_swapped_in_around_a_host_dependency(plans, arrival):
    assert on_plan("held-on-plan", plans("held-on-plan", "value"), surprise=arrival).fault() is None
    assert summary()["steps_on_plan"] == 4


def test_work_beside_a_capture_waits_for_blocked_copies():
    assert capturing(Path()).fault() is None


@pytest.mark.parametrize("how", ["escaped", "scanned", "kept", "opaque"])
def test_a_hidden_use_waits_for_a_blocked_copy(plans, how):
    name = "hidden-while-arriving"
    assert on_plan(name, plans(name, "value"), surprise=how).fault() is None


@pytest.mark.parametrize("whose", ["own", "third"])
def test_long_work_after_a_finished_host_dependency_stays_on_plan(plans, whose):
    name = "long-after-a-blocker"
    assert on_plan(name, plans(name, "value"), surprise=whose).fault() is None
    assert summary()["steps_on_plan"] == 4


@pytest.mark.parametrize("surprise", ["", "op", "group"])
def test_a_buffer_is_reused_while_the_next_collective_is_blocked(plans, surprise):
    name = "between-collectives"
    assert on_plan(name, plans(name, "receive"), "receive", surprise).fault() is None
    assert surprise or summary()["steps_on_plan"] == 4
