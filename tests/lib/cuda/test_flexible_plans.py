"""Flexible plans on the driver double, with real bytes. Most of these jobs are regular, so their
plans are made flexible by an edit, and then meet the surprises of the other CUDA tests."""

import pytest

from support import THOROUGH, blocked_streams, gpu_rebuilds, query, require_cuda
from support.conformance import JOBS, PINNED, Scenario, assert_no_faults, prepare, scenarios

require_cuda()

SEEDS = range(24 if THOROUGH else 4)
REBUILDING = "framework --recipes --streams 2 --seed 2 --own-stream --backward-thread"


def flexible(plan):
    query(plan, "UPDATE cycle SET flexible = 1")
    return plan


def straying(job):
    """Also with other sizes alone, which a flexible plan should mostly hold."""
    for env in ({}, PINNED):
        yield from (s.where(late_downloads=True) for s in scenarios(job, "changing", SEEDS, env))
        for seed in SEEDS:
            words = f"{job.words} --deviate sizes --deviation-percent 100 --deviation-seed {seed}"
            yield Scenario(words, 8, ("--plan", job.plan), {"seed": seed}, env)


def assert_held_other_sizes(outcomes):
    sized = [o.summary for o in outcomes if "--deviate sizes " in o.scenario.words]
    assert sum(s["steps_on_plan"] for s in sized) >= 0.75 * 7 * len(sized)


@pytest.mark.parametrize("name", [name for name, words in JOBS.items() if "framework" in words])
def test_straying_jobs_with_swaps(name, tmp_path):
    job = prepare(JOBS[name], tmp_path)
    flexible(job.plan)
    assert_held_other_sizes(assert_no_faults(straying(job)))


@pytest.mark.parametrize("swaps", [False, True], ids=["alone", "with swaps"])
def test_straying_jobs_with_rebuilds(swaps, tmp_path):
    job = gpu_rebuilds.make_plan(REBUILDING, swaps, tmp_path)
    flexible(job.plan)
    outcomes = assert_no_faults(straying(job))
    assert all(outcome.summary["recomputed_bytes"] for outcome in outcomes)


def test_a_recording_with_other_sizes_gives_a_flexible_plan_that_holds_more(tmp_path):
    words = f"{JOBS['two streams']} --deviate sizes --deviation-percent 100 --deviation-seed"
    job = prepare(f"{words} 1", tmp_path)
    assert query(job.plan, "SELECT flexible FROM cycle") == [(1,)]
    for outcome in assert_no_faults(
        Scenario(f"{words} {seed}", 12, ("--plan", job.plan), {"seed": seed}) for seed in SEEDS
    ):
        assert outcome.summary["off_plan_steps"] == [0]
        assert outcome.driver["peak_device_bytes"] <= job.footprint_bytes


@pytest.fixture(scope="module")
def rebuild_plans(tmp_path_factory):
    made = gpu_rebuilds.plans(tmp_path_factory.mktemp("plans"))
    return {name: flexible(plan) for name, plan in made.items()}


@pytest.mark.parametrize("title", list(gpu_rebuilds.SURPRISES)[:: 1 if THOROUGH else 3])
def test_a_surprise_finds_a_dropped_blocks_bytes(rebuild_plans, title):
    done, summary = gpu_rebuilds.SURPRISES[title].run(rebuild_plans)
    assert done.returncode == 0 and summary["recomputed_bytes"], done.stderr


@pytest.mark.parametrize(
    ("name", "blocker", "surprises"),
    [
        ("early-receive", "value", ["", "freed", "early use"]),
        ("held-on-plan", "value", ["before", "after"]),
        ("captured-while-arriving", "value", ["capture"]),
        ("hidden-while-arriving", "value", ["escaped", "scanned", "kept", "opaque"]),
        ("between-collectives", "receive", ["", "op", "group"]),
    ],
)
def test_blocked_streams_neither_hang_nor_race(name, blocker, surprises, tmp_path):
    plan = flexible(blocked_streams.plan(name, blocker, tmp_path))
    for surprise in surprises:
        assert blocked_streams.on_plan(name, plan, blocker, surprise).fault() is None
