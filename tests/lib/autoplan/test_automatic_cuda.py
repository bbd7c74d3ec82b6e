"""A budget and no plan, on the driver double, which stops at any unordered use of a byte."""

from dataclasses import replace
from functools import cache

import pytest

from support import document, ebbtide, require_cuda
from support.conformance import (
    DEVIATIONS,
    JOBS,
    PINNED,
    Scenario,
    environment,
    program,
    run_scenarios,
)

require_cuda()

MARKED = [name for name, words in JOBS.items() if words.startswith("framework")]


@cache
def peak_load_bytes(words):
    ebbtide("record", "-o", "peak.db", "-f", "--", *program(words, 3), env=environment(words))
    return document("info", "peak.db")["peak_load_bytes"]


def within(words, share, steps, more="", planning="wait"):
    options = ("--budget", int(share * peak_load_bytes(words)), "--planning", planning)
    return Scenario(f"{words} {more}".strip(), steps, options)


def schedules(scenario, count=3):
    many = [scenario.where(seed=n, ready_percent=(0, 25, 100)[n % 3]) for n in range(count)]
    outcomes = run_scenarios(many)
    for outcome in outcomes:
        assert outcome.fault is None, outcome.fault
        assert outcome.summary["peak_bytes"] <= scenario.options[1]
    return outcomes


def swapped_bytes(outcome):
    return outcome.summary["moved_bytes"] - outcome.summary["paged_bytes"]


@pytest.mark.parametrize("name", MARKED)
def test_three_steps_are_recorded_and_the_rest_swap_on_plan(name):
    scenario = within(JOBS[name], 0.9, 8)
    for outcome in schedules(replace(scenario, env=PINNED if name == "dependent" else {}), 2):
        assert outcome.summary["off_plan_steps"] == [0, 1, 2], outcome.described("other steps")
        assert swapped_bytes(outcome) > 0
        assert outcome.driver["peak_device_bytes"] <= scenario.options[1]


def test_a_plain_program_is_placed_where_it_fits_and_else_paged():
    (roomy,) = schedules(within(JOBS["plain async"], 1.5, 14), 1)
    assert roomy.summary["steps_on_plan"] >= 6 and swapped_bytes(roomy) == 0
    (tight,) = schedules(within(JOBS["plain async"], 0.6, 10), 1)
    assert tight.summary["plans_made"] == 0 and "--swap-scanned" in tight.stderr
    assert "--validate" in tight.summary["no_plan_because"]


@pytest.mark.parametrize("hidden", ["--table", "--bypass"])
def test_hidden_accesses_stay_safe(hidden):
    for outcome in schedules(within(JOBS["plain async"], 0.8, 10, hidden), 2):
        assert swapped_bytes(outcome) == 0


@pytest.mark.parametrize("planning", ["wait", "background"])
def test_steps_that_keep_changing(planning):
    plans = []
    for seed, name in enumerate(("two streams", "three streams", "per thread")):
        # Other sizes make a plan flexible, and such a plan holds too many steps to be made again.
        kinds = ",".join((DEVIATIONS, DEVIATIONS[:-1], ("early", "late", "evaluation"))[seed])
        more = f"--deviate {kinds} --deviation-seed {seed} --deviation-percent 70"
        (outcome,) = schedules(within(JOBS[name], (1.2, 1.2, 0.75)[seed], 120, more, planning), 1)
        plans.append(outcome.summary["plans_made"])
    assert planning == "background" or max(plans) > 1, plans


@pytest.mark.parametrize(
    ("settings", "because"),
    [({"cupti_taken": 1}, "another tool is using it"), ({"cupti_drop": 50}, "CUPTI dropped")],
)
def test_without_complete_cupti_records_nothing_is_swapped(settings, because):
    (outcome,) = schedules(within(JOBS["two streams"], 0.7, 5).where(**settings), 1)
    assert swapped_bytes(outcome) == 0 and because in outcome.summary["no_plan_because"]
