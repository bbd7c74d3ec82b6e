"""The CUDA path, on the driver double: the conformance program must print under ebbtide what
it prints alone, and the double must find nothing unordered."""

import json
import random
import shutil
from dataclasses import replace
from functools import cache
from pathlib import Path

import pytest

from support import ROOT, THOROUGH, document, ebbtide, require_cuda, run
from support.conformance import (
    CONFORMANCE,
    DEVIATIONS,
    JOBS,
    PAGE,
    PINNED,
    Scenario,
    assert_no_faults,
    baseline,
    environment,
    prepare,
    program,
    run_scenario,
    run_scenarios,
    scenarios,
)
from support.overlapped_moves import AT_ONCE

require_cuda()

SCHEDULES = (
    25 if THOROUGH else 15
)  # for each of the eight jobs, of which the last five use pinned memory
EVICTING = (114, 143, 240, 270, 296)  # models in which an op leaves the plan as it allocates


@pytest.fixture(scope="module")
def planned(tmp_path_factory):
    return cache(lambda words: prepare(words, tmp_path_factory.mktemp("job")))


def schedules(job, kind):
    seeds = range(SCHEDULES)
    return assert_no_faults(
        [*scenarios(job, kind, seeds[:-5]), *scenarios(job, kind, seeds[-5:], PINNED)]
    )


def swapped_bytes(outcome):
    return outcome.summary["moved_bytes"] - outcome.summary["paged_bytes"]


def test_the_program_prints_its_usage():
    assert "framework|plain" in run(CONFORMANCE, status=2).stderr
    assert "no deviation 'odd'" in run(CONFORMANCE, "plain", "--deviate", "odd", status=2).stderr


def test_checksums_depend_on_the_job_and_not_on_how_it_is_launched():
    usual = baseline("framework", 4)
    assert len({line.split()[2] for line in usual.splitlines()}) == 4
    for words in JOBS.values():
        assert baseline(f"{words} --seed 1", 4) == usual
    assert baseline("framework --seed 2", 4) != usual
    for kind in DEVIATIONS:
        deviant = baseline(f"framework --deviate {kind} --deviation-percent 100", 4)
        assert (deviant == usual) == (kind == "streams"), kind


@pytest.mark.parametrize(("target", "begin"), [("sm_75", ""), ("sm_90", "griddepcontrol.wait;")])
def test_the_kernels_assemble_for_a_gpu(target, begin):
    ptxas = shutil.which("ptxas") or shutil.which("/usr/local/cuda/bin/ptxas")
    if not ptxas:
        pytest.skip("ptxas is absent")
    header = f".version 7.8\n.target {target}\n.address_size 64\n.func begin() {{ {begin} ret; }}\n"
    Path("fold.ptx").write_text(header + (ROOT / "tests/programs/conformance/fold.ptx").read_text())
    assert "fold_table" in run(ptxas, "-v", "-arch", target, "fold.ptx").stderr


@pytest.mark.parametrize("name", JOBS)
def test_on_plan(planned, name):
    job = planned(JOBS[name])
    outcomes = schedules(job, "on plan")
    for outcome in outcomes:
        # Without step marks, it takes a step more to find the boundary.
        assert outcome.summary["steps_on_plan"] >= (4 if "plain" in name else 5)
        assert outcome.summary["joins"] == 1
        assert swapped_bytes(outcome) > job.peak_load_bytes
        assert outcome.driver["peak_device_bytes"] <= job.footprint_bytes < job.peak_load_bytes
        assert outcome.summary["peak_bytes"] == outcome.driver["peak_device_bytes"]
    if name != "plain":  # in which each free waits for everything
        assert len({outcome.driver["schedule"] for outcome in outcomes}) == SCHEDULES


@pytest.mark.parametrize("name", ["dependent", "plain dependent"])
def test_blocks_that_are_stitched_and_never_swapped(name, tmp_path_factory):
    jobs = (
        prepare(f"{JOBS[name]} --seed {seed}", tmp_path_factory.mktemp("job"), budget=None)
        for seed in range(20)
    )
    job = next(job for job in jobs if job.stitched_unswapped)
    for outcome in schedules(job, "on plan"):
        assert outcome.summary["steps_on_plan"] >= 4
        assert outcome.driver["peak_device_bytes"] <= job.footprint_bytes
    schedules(job, "changing")


@pytest.mark.parametrize("name", JOBS)
def test_off_plan(planned, name):
    job = planned(JOBS[name])
    for outcome in schedules(job, "off plan"):
        _, budget = outcome.scenario.options
        assert outcome.summary["steps_on_plan"] == 0
        assert outcome.driver["peak_device_bytes"] <= budget
        assert outcome.summary["paged_bytes"] > 0 or budget >= job.peak_load_bytes
        overlaps = "plain" not in name and "EBBTIDE_HOST_TIER" not in outcome.scenario.env
        overlaps &= outcome.scenario.env["EBBTIDE_COPY_AHEAD"] == "1"
        assert overlaps or not outcome.summary["paged_ahead_bytes"]
        assert not overlaps or outcome.summary["paged_ahead_bytes"] or budget >= job.peak_load_bytes


@pytest.mark.parametrize("planning", ["off", "wait"])
@pytest.mark.parametrize("name", [name for name in JOBS if "plain" not in name])
def test_straying_while_copies_are_started_ahead(planned, name, planning):
    job = planned(JOBS[name])
    words = f"{job.words} --table-writes --deviate all --deviation-percent 40 --deviation-seed"
    outcomes = assert_no_faults(
        Scenario(
            f"{words} {seed}",
            12,
            ("--budget", job.peak_load_bytes * (6 + seed % 3) // 10, "--planning", planning),
            {"seed": seed, "ready_percent": (0, 25, 100)[seed % 3]},
            AT_ONCE,
        )
        for seed in range(30 if THOROUGH else 3 if planning == "off" else 1)
    )
    assert all(outcome.summary["paged_ahead_bytes"] for outcome in outcomes)


@pytest.mark.parametrize("planning", ["off", "wait"])
def test_failing_each_driver_call_while_paging(planned, planning):
    job = planned("framework --streams 2 --per-thread --layers 3")
    options = ("--budget", job.peak_load_bytes * 3 // 4, "--planning", planning)
    scenario = Scenario(job.words, 3 if planning == "off" else 2, options, env=AT_ONCE)
    assert run_scenario(scenario).summary["paged_ahead_bytes"]
    for outcome in run_scenarios(failures(scenario, 6)):
        assert_clear_or_safe(outcome)


@pytest.mark.parametrize("name", JOBS)
def test_changing_between_them(planned, name):
    job = planned(JOBS[name])
    outcomes = schedules(job, "changing")
    assert sum(outcome.summary["joins"] > 1 for outcome in outcomes) > SCHEDULES / 2
    assert all(swapped_bytes(outcome) > 0 for outcome in outcomes)
    for outcome in outcomes:
        # What a capture allocates comes from the framework's own pool.
        outside = 4 * PAGE * ("cuGraphLaunch" in str(outcome.driver["calls"]))
        assert outcome.driver["peak_device_bytes"] <= job.footprint_bytes + outside


@pytest.mark.parametrize("kind", DEVIATIONS)
@pytest.mark.parametrize("name", ["three streams", "plain async"])
def test_each_deviation(planned, name, kind):
    job = planned(JOBS[name])
    words = f"{job.words} --deviate {kind} --deviation-percent 40 --deviation-seed"
    outcomes = assert_no_faults(
        Scenario(f"{words} {seed}", 12, ("--plan", job.plan), {"seed": seed}) for seed in range(3)
    )
    assert all(
        outcome.stdout != baseline(job.words, 12) or kind == "streams" for outcome in outcomes
    )
    assert any(swapped_bytes(outcome) > 0 for outcome in outcomes)


def test_larger_blocks_stay_on_a_plan_for_steps_that_were_alike(planned):
    job = planned(JOBS["three streams"])
    words = f"{job.words} --deviate sizes --deviation-percent 50 --deviation-seed"
    outcomes = assert_no_faults(
        Scenario(f"{words} {seed}", 12, ("--plan", job.plan), {"seed": seed}) for seed in range(3)
    )
    assert [outcome.summary["off_plan_steps"] for outcome in outcomes] == [[0]] * 3


@pytest.mark.parametrize("model", range(100, 300) if THOROUGH else EVICTING)
def test_random_jobs_under_their_smallest_plans(tmp_path, model):
    """With no room to spare, leaving the plan evicts at once, and in the middle of an op. In the
    pinned host pool, a wrongly evicted block is unmapped."""
    draw = random.Random(model)
    mode = draw.choice(["framework", "framework", "plain", "plain --async"])
    flags = draw.sample(["structs", "extra", "library", "dependent", "dlsym", "own-stream"], 2)
    flags.append(draw.choice(["per-thread", "backward-thread", "dlsym"]))
    shape = f"--seed {model} --streams {draw.randint(1, 3)} --layers {draw.randint(3, 7)}"
    job = prepare(" --".join([f"{mode} {shape}", *flags]), tmp_path, budget=None)
    words = f"{job.words} --deviate all --deviation-percent 40 --deviation-seed"
    outcomes = assert_no_faults(
        Scenario(f"{words} {seed}", 12, ("--plan", job.plan), {"seed": seed}, host_pages)
        for seed in range(model, model + 4)
        for host_pages in ({}, PINNED)
    )
    assert any(swapped_bytes(outcome) > 0 for outcome in outcomes)


@pytest.mark.parametrize(("refused", "pins"), [(0, False), (2, False), (1, True)])
def test_the_kind_of_host_page_is_what_the_driver_offers(planned, refused, pins):
    job = planned(JOBS["two streams"])
    changing = scenarios(job, "changing", range(1, 4))
    for outcome in assert_no_faults(
        scenario.where(no_host_handles=refused) for scenario in changing
    ):
        assert (outcome.driver["calls"]["cuMemHostAlloc"] > 2) == pins  # two are the program's
        assert 0 < outcome.summary["host_bytes"] <= outcome.driver["peak_host_bytes"]


def test_a_job_too_big_for_the_device_is_recorded_planned_and_run(planned):
    job = planned(JOBS["two streams"])
    env = environment(job.words, device_bytes=job.footprint_bytes)
    assert "OUT_OF_MEMORY" in run(*program(job.words, 8), env=env, status=3).stderr
    budget = ("--budget", job.footprint_bytes)
    recorded = ebbtide("record", "-o", "run.db", *budget, "--", *program(job.words, 8), env=env)
    assert recorded.stdout == baseline(job.words, 8)
    ebbtide("plan", "run.db", *budget, "-o", "plan.db")
    scenario = Scenario(job.words, 8, ("--plan", Path("plan.db").resolve()))
    (outcome,) = assert_no_faults([scenario.where(device_bytes=job.footprint_bytes)])
    assert outcome.summary["steps_on_plan"] == 7


def assert_clear_or_safe(outcome):
    assert outcome.corruption is None, outcome.corruption
    if outcome.status:
        named = any(word in outcome.stderr for word in ("CUDA_ERROR_", "out of memory"))
        assert outcome.status in (3, 125) and named, outcome.described("an unclear error")


@pytest.mark.parametrize("env", [{}, PINNED], ids=["handles", "pinned"])
@pytest.mark.parametrize("limit", ["device_bytes", "pinned_bytes", "mappings"])
def test_a_device_or_host_that_runs_out(planned, limit, env):
    job = planned(JOBS["two streams"])
    (scenario,) = scenarios(job, "changing", [1], env)
    scenario = replace(scenario, options=(*scenario.options, "--budget", job.footprint_bytes))
    enough = job.peak_load_bytes // (PAGE // 4 if limit == "mappings" else 1)
    outcomes = run_scenarios(scenario.where(**{limit: enough * n // 12}) for n in range(1, 17))
    for outcome in outcomes:
        assert_clear_or_safe(outcome)
    assert outcomes[0].status != 0
    assert outcomes[-1].status == 0


def failures(scenario, most):
    """The scenario with calls made to fail: an even spread of `most` of each name, or with
    THOROUGH every one.

    The program uses the per-thread entry points, which keeps its stream calls apart from ours."""
    (outcome,) = assert_no_faults([scenario])
    for name, count in outcome.driver["calls"].items():
        if not name.endswith("_ptsz") and not name.startswith(("cuGetProc", "cuGetError")):
            most = max(most, count) if THOROUGH else most
            spread = sorted({1 + i * (count - 1) // (most - 1) for i in range(most)})
            yield from (scenario.where(fail=f"{name}:{n}") for n in spread)
            yield from (scenario.where(fail=f"{name}:{n}+") for n in spread[::5])


@pytest.mark.parametrize(
    ("words", "env", "most"),
    [
        ("framework --streams 2 --per-thread --layers 3", {}, 12),
        ("framework --streams 2 --per-thread --layers 3", PINNED, 10),
        ("plain --async --streams 2 --per-thread --layers 3 --dependent", {}, 10),
    ],
    ids=["framework", "pinned", "plain"],
)
def test_failing_each_driver_call(tmp_path, words, env, most):
    job = prepare(words, tmp_path, budget="90%")
    deviant = f"{words} --deviate late,streams,sizes,evaluation --deviation-seed 1"
    scenario = Scenario(deviant, 6, ("--plan", job.plan), env=env)
    whole = run_scenario(scenario)
    assert whole.summary["joins"] > 1 and swapped_bytes(whole) > 0
    outcomes = run_scenarios(failures(scenario, most))
    for outcome in outcomes:
        assert_clear_or_safe(outcome)
        assert outcome.status or outcome.driver["failed_calls"] > 0
    assert {0, 125} <= {outcome.status for outcome in outcomes}


def test_failing_driver_calls_while_recording():
    scenario = Scenario("plain --async --per-thread --layers 2", 3, (), verb="record")
    for outcome in run_scenarios(failures(scenario, 4)):
        assert_clear_or_safe(outcome)


@pytest.mark.parametrize(
    ("deviations", "steps"), [("", 10_000 if THOROUGH else 2_000), ("--deviate early,late", 2_000)]
)
def test_memory_use_stays_flat(tmp_path, deviations, steps):
    words = "framework --streams 2 --layers 2 --seed 2"
    job = prepare(words, tmp_path, budget="95%")
    counted = f"{words} {deviations} --counters {steps // 20}"
    outcome = run_scenario(Scenario(counted, steps, ("--plan", job.plan)), timeout=600)
    assert outcome.fault is None, outcome.fault
    samples = [json.loads(line) for line in outcome.stderr.splitlines() if line.startswith("{")]
    assert len(samples) == 20
    assert swapped_bytes(outcome) > steps * PAGE
    first, second = samples[:10], samples[10:]
    for name in ("device_bytes", "host_bytes", "events", "streams"):
        assert max(s[name] for s in second) <= max(s[name] for s in first), name
    if not deviations:
        assert outcome.summary["steps_on_plan"] == steps - 1
        for name in ("device_bytes", "host_bytes", "events", "mappings", "maps", "records"):
            assert len({sample[name] for sample in samples}) == 1, name


def test_a_plain_program_with_no_hidden_pointers_runs_once_validated(tmp_path):
    job = prepare(JOBS["plain async"], tmp_path, validate=False)
    scenario = Scenario(job.words, 6, ("--plan", job.plan))
    refused = run_scenario(scenario)
    assert refused.status != 0 and refused.stdout == "" and "--validate" in refused.stderr
    assert_no_faults([replace(scenario, options=("--validate", *scenario.options))])
    (outcome,) = assert_no_faults([scenario])
    assert swapped_bytes(outcome) > 0


def test_a_pointer_table_fails_validation(tmp_path):
    job = prepare(f"{JOBS['plain async']} --table", tmp_path, validate=False)
    scenario = Scenario(job.words, 6, ("--plan", job.plan))
    failed = run_scenario(replace(scenario, options=("--validate", *scenario.options)))
    assert failed.corruption is None, failed.corruption
    assert failed.status != 0
    assert "ILLEGAL_ADDRESS" in failed.summary["fault"]
    refused = run_scenario(scenario)
    assert refused.status != 0 and refused.stdout == "" and "--validate" in refused.stderr


@pytest.mark.parametrize("hidden", ["--table", "--bypass"])
def test_hidden_accesses_are_safe_without_planned_swaps(hidden):
    words = f"{JOBS['plain async']} {hidden}"
    ebbtide("record", "-o", "run.db", "--", *program(words, 8), env=environment(words))
    assert document("plan", "run.db", "-o", "plan.db", "--max-slowdown", "100%")["swaps"] == []
    half = document("info", "run.db")["peak_load_bytes"] // 2
    placed, paged = assert_no_faults(
        Scenario(words, 6, options)
        for options in (("--plan", Path("plan.db").resolve()), ("--budget", half))
    )
    assert placed.summary["steps_on_plan"] >= 4
    assert paged.summary["paged_bytes"] > 0


@pytest.mark.parametrize("planning", ["off", "wait", "saved"])
def test_a_launch_that_bypasses_a_framework_is_safe(planned, planning):
    job = planned(JOBS["two streams"])
    words = f"{job.words} --bypass"
    options = ("--budget", job.peak_load_bytes // 2, "--planning", planning)
    if planning == "saved":
        ebbtide("record", "-o", "run.db", "--", *program(words, 8), env=environment(words))
        ebbtide("plan", "run.db", "-o", "plan.db")
        words += " --deviate evaluation,extra --deviation-percent 50"
        options = ("--plan", Path("plan.db").resolve())
    for outcome in assert_no_faults(Scenario(words, 8, options, {"seed": s}) for s in range(3)):
        assert outcome.summary["paged_bytes"] or planning == "saved"
        assert not outcome.summary["paged_ahead_bytes"]


def test_copies_ahead_begin_once_there_is_a_plan_that_evicts(planned):
    job = planned(JOBS["two streams"])
    options = ("--budget", job.peak_load_bytes * 7 // 10, "--planning", "wait")
    words = f"{job.words} --deviate evaluation --deviation-percent 100"
    watched, evaluated = assert_no_faults(
        [Scenario(job.words, 3, options), Scenario(words, 3, ("--plan", job.plan))]
    )
    assert watched.summary["paged_bytes"] and not watched.summary["paged_ahead_bytes"]
    assert evaluated.summary["paged_ahead_bytes"]
