"""Plans that drop and rebuild blocks, on the driver double with real bytes."""

import json
import random
import re
from dataclasses import replace
from functools import cache

import pytest

from support import THOROUGH, ebbtide, refused, require_cuda, run
from support.conformance import (
    PINNED,
    Scenario,
    assert_no_faults,
    run_scenarios,
    scenarios,
)
from support.edge_cases import EDGE_CASES, ENV
from support.gpu_rebuilds import (
    BUDGET,
    REBUILDING,
    ROUTES,
    STEPS,
    SURPRISES,
    Surprise,
    make_plan,
    plans,
)

require_cuda()

JOBS = {
    "one stream": "framework --recipes --seed 1 --dependent",
    "two streams": "framework --recipes --streams 2 --seed 2 --own-stream --backward-thread",
    "three streams": "framework --recipes --streams 3 --seed 3 --library --extra --layers 9",
}
SEEDS = range(12 if THOROUGH else 4)
WAITING = {"EBBTIDE_PLANNING": "wait"}


@pytest.fixture(scope="module")
def case_plans(tmp_path_factory):
    return plans(tmp_path_factory.mktemp("plans"))


@pytest.mark.parametrize("title", SURPRISES)
def test_a_surprise_finds_the_right_bytes(case_plans, title):
    assert SURPRISES[title].fault(case_plans) is None


@pytest.mark.parametrize("title", ROUTES if THOROUGH else list(ROUTES)[::7])
@pytest.mark.parametrize(("options", "env"), [(("--budget", BUDGET), {}), ((), PINNED)])
def test_so_it_does_under_a_strict_budget_or_if_evicting_unmaps(case_plans, title, options, env):
    if env and title in (
        "scanned reads the result, early",
        "shown to a peer reads the result, early",
    ):
        pytest.skip("with or without rebuilds, paging unmaps a block that is used unseen")
    schedule = {"CUDA_DOUBLE_SEED": "2", "CUDA_DOUBLE_READY_PERCENT": "25"}
    assert ROUTES[title].fault(case_plans, options=options, **schedule, **env) is None


def test_the_usual_step_rebuilds_on_plan(case_plans):
    _, summary = SURPRISES["none"].run(case_plans)
    assert (summary["steps_on_plan"], summary["steps_off_plan"]) == (STEPS - 1, 1)
    assert summary["recomputed_bytes"] == (STEPS - 1) << 20
    assert summary["peak_bytes"] <= BUDGET


@pytest.mark.parametrize(
    "title", ["differs while held while checking", "held before the drop while checking"]
)
def test_an_original_that_had_to_be_pinned_is_freed(case_plans, title):
    assert SURPRISES[title].fault(case_plans, STEADY="1") is None


def test_a_ban_brings_a_new_plan(case_plans):
    done, summary = SURPRISES["differs while checking"].run(
        case_plans, options=("--budget", "3MiB"), **WAITING
    )
    assert done.returncode == 0 and re.search(
        r"warning: (?!an op)\S+ is no longer replayed", done.stderr
    )
    assert summary["plans_made"] == 1 and STEPS - 1 not in summary["off_plan_steps"]
    assert summary["recomputed_bytes"] == 1 << 20


def test_validation_finds_a_hidden_read_of_a_dropped_block(case_plans):
    assert SURPRISES["none on two streams"].fault(case_plans, options=["--validate"]) is None
    hidden = Surprise({"SURPRISE": "unseen"})
    done, summary = hidden.run(case_plans, options=["--validate"])
    assert "is not validated" in done.stderr and "ILLEGAL_ADDRESS" in summary["fault"]


def test_without_the_preload_nothing_is_dropped(case_plans):
    done = run(EDGE_CASES, "two-rebuilds", env=ENV | {"EBBTIDE_PLAN": case_plans["two-rebuilds"]})
    assert "swapping and the budget are off" in done.stderr and "rebuilt" not in done.stderr


def test_an_op_on_a_per_thread_stream_is_not_replayed():
    ebbtide(
        "record", "-o", "run.db", "--", EDGE_CASES, "one-rebuild", env=ENV | {"PER_THREAD": "1"}
    )
    assert "nothing fits" in refused("plan", "run.db", "--budget", BUDGET, *REBUILDING, status=1)


@pytest.fixture(scope="module")
def planned(tmp_path_factory):
    return cache(lambda words, swaps: make_plan(words, swaps, tmp_path_factory.mktemp("job")))


def check_with_late_downloads(many):
    return assert_no_faults(scenario.where(late_downloads=True) for scenario in many)


@pytest.mark.parametrize("swaps", [False, True], ids=["alone", "with swaps"])
@pytest.mark.parametrize("name", JOBS)
def test_a_job_rebuilds_on_plan(planned, name, swaps):
    job = planned(JOBS[name], swaps)
    for outcome in check_with_late_downloads(scenarios(job, "on plan", SEEDS)):
        summary = outcome.summary
        assert (summary["steps_on_plan"], summary["joins"], summary["banned_ops"]) == (5, 1, 0)
        assert summary["recomputed_bytes"] > 0
        assert (summary["moved_bytes"] > summary["paged_bytes"]) == swaps
        assert outcome.driver["peak_device_bytes"] <= job.footprint_bytes < job.peak_load_bytes


@pytest.mark.parametrize("swaps", [False, True], ids=["alone", "with swaps"])
@pytest.mark.parametrize("name", JOBS)
def test_a_job_strays_from_its_plan(planned, name, swaps):
    job, fixed = planned(JOBS[name], swaps), {"EBBTIDE_PLANNING": "off"}
    outcomes = check_with_late_downloads(
        scenario
        for env in (fixed, fixed | PINNED)
        for scenario in scenarios(job, "changing", SEEDS, env)
    )
    assert any(outcome.summary["joins"] > 1 for outcome in outcomes)
    assert any(outcome.summary["recomputed_bytes"] for outcome in outcomes)


def test_a_steady_step_maps_nothing(planned):
    job = planned(JOBS["two streams"], True)
    (outcome,) = check_with_late_downloads(
        [Scenario(f"{job.words} --counters 6", 18, ("--plan", job.plan))]
    )
    counts = [json.loads(line) for line in outcome.stderr.splitlines() if line.startswith("{")]
    assert len({(count["maps"], count["device_bytes"]) for count in counts}) == 1


def test_a_validated_job_rebuilds(planned):
    job = planned(JOBS["two streams"], True)
    (outcome,) = check_with_late_downloads(
        [Scenario(job.words, 6, ("--validate", "--plan", job.plan))]
    )
    assert outcome.summary["steps_on_plan"] == 5 and outcome.summary["recomputed_bytes"]


@pytest.mark.parametrize("deviations", ["", "--deviate extra,early,late,skip,streams"])
def test_a_bare_budget_rebuilds(planned, deviations):
    job = planned(JOBS["one stream"], False)
    options = ("--budget", job.footprint_bytes * 11 // 10, *REBUILDING)
    scenario = Scenario(f"{job.words} {deviations}", 24, options, env=WAITING)
    for outcome in check_with_late_downloads(scenario.where(seed=seed) for seed in range(2)):
        assert outcome.summary["steps_on_plan"] and outcome.summary["recomputed_bytes"]


@pytest.mark.parametrize("model", range(60 if THOROUGH else 3))
def test_random_jobs_stray_from_their_smallest_plans(tmp_path, model):
    draw = random.Random(model)
    flags = draw.sample(["extra", "library", "dependent", "own-stream", "backward-thread"], 3)
    shape = f"--seed {model} --streams {draw.randint(1, 3)} --layers {draw.randint(6, 9)}"
    job = make_plan(" --".join([f"framework --recipes {shape}", *flags]), False, tmp_path)
    words = f"{job.words} --deviate all --deviation-percent 40 --deviation-seed"
    outcomes = check_with_late_downloads(
        Scenario(f"{words} {seed}", 12, ("--plan", job.plan), {"seed": seed}, WAITING | host_pages)
        for seed in range(model, model + 2)
        for host_pages in ({}, PINNED)
    )
    if not any(outcome.summary["recomputed_bytes"] for outcome in outcomes):
        pytest.skip("nothing was rebuilt in this job")


@pytest.mark.parametrize("call", ["cuMemcpyAsync", "cuStreamSynchronize", "cuStreamWaitEvent"])
def test_a_failing_driver_call_corrupts_nothing(planned, call):
    job = planned(JOBS["two streams"], False)
    usual = replace(next(scenarios(job, "on plan", [0])), env={"EBBTIDE_PLANNING": "off"})
    calls = run_scenarios([usual])[0].driver["calls"][call]
    failing = range(1, calls + 1, 1 if THOROUGH else -(-calls // 12))
    for outcome in run_scenarios(usual.where(fail=f"{call}:{n}") for n in failing):
        assert outcome.corruption is None, outcome.corruption
