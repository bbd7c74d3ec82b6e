"""A budget and no plan: recording, planning and applying in one run, on host memory."""

import os
import random
import shutil
from pathlib import Path

import pytest

from support import BUILD, LIBRARY, MLP, ebbtide, refused, run, summary

SEQUENCE = BUILD / "tests" / "programs" / "step_sequence"
BUDGET = 4 << 20  # of a peak load of about 5.2 MiB
ROOMY = 8 << 20
WAIT = ("--planning", "wait")


def within(budget, words, *options, **more):
    given = ("--budget", budget, "--summary", "summary.json", "--force", *options)
    done = ebbtide("run", *given, "--", SEQUENCE, *words.split(), timeout=120, **more)
    assert summary()["peak_bytes"] <= budget
    return done


def swapped_bytes():
    return summary()["moved_bytes"] - summary()["paged_bytes"]


def test_three_steps_are_recorded_and_the_rest_are_on_plan():
    done = ebbtide("run", "--budget", "3MiB", *WAIT, "--summary", "summary.json", "--", MLP)
    assert done.stdout == run(MLP).stdout
    s = summary()
    assert (s["plans_made"], s["off_plan_steps"], s["steps_on_plan"]) == (1, [0, 1, 2], 3)
    assert s["predicted_bytes"] <= 3 << 20 and s["predicted_step_ns"] > 0 < s["planning_ns"]
    assert s["no_plan_because"] is None and swapped_bytes() > 0
    assert "made 1 plan as it ran" in done.stderr and "warning" not in done.stderr
    assert list(Path().iterdir()) == [Path("summary.json")]


def test_the_program_goes_on_while_the_planner_works():
    meanwhile = int(within(BUDGET, "a3 u a30").stdout)
    assert meanwhile > 0 and summary()["plans_made"] == 1
    assert summary()["steps_off_plan"] >= 3 + meanwhile - 1 and summary()["steps_on_plan"] > 0


def test_blocks_made_before_the_plan_are_swapped_by_it_and_not_paged():
    within(BUDGET, "a5", *WAIT)
    paged_bytes = summary()["paged_bytes"]
    within(BUDGET, "a25", *WAIT)
    assert summary()["steps_on_plan"] == 22 and swapped_bytes() > 22 << 20
    assert summary()["paged_bytes"] < paged_bytes + (2 << 20)


@pytest.mark.parametrize(
    ("words", "plans", "least_on_plan"),
    [
        ("a8 b20", 2, 5 + 12),
        ("a8 b4 a8 b4 a8", 1, 5 + 8 + 8),
        ("a8 b8 a8 b8", 2, 5 + 8),  # the miss limit grows
        ("unmarked a20", 1, 13),
        ("unmarked a20 b40", 2, 35),
        ("unmarked a10 marked a10", 1, 7),
        ("thrice a20", 1, 40),
        ("v30", 1, 20),
        ("a2 fork a3 fork a5", 1, 7),
        ("ignore a6", 1, 3),
    ],
)
def test_it_plans_again_only_for_a_lasting_change(words, plans, least_on_plan):
    done = within(ROOMY, words, *WAIT)
    assert summary()["plans_made"] == plans, done.stderr
    assert summary()["steps_on_plan"] >= least_on_plan, done.stderr


def test_a_plan_that_often_misses_is_made_again_from_more_steps():
    within(ROOMY, "a4 b1 " * 40, *WAIT)
    s = summary()
    assert s["plans_made"] in (2, 3) and s["steps_on_plan"] > 80


@pytest.mark.parametrize("seed", range(4))
def test_no_sequence_of_steps_reads_a_wrong_byte(seed):
    draw = random.Random(seed)
    words = [
        draw.choice(["marked", "unmarked", "thrice", "fork"])
        if draw.random() < 0.25
        else f"{draw.choice('abcv')}{draw.choice([1, 2, 7, 12])}"
        for _ in range(10)
    ]
    within(draw.randrange(BUDGET, 6 << 20), " ".join(words), *WAIT * (seed % 2))


def test_where_no_plan_fits_it_says_so_once_and_pages():
    done = within(700 << 10, "a4", *WAIT, "--quiet")
    (warning,) = done.stderr.splitlines()
    assert "paged on demand: nothing fits in 700.0 KiB; the lowest possible" in warning
    assert summary()["no_plan_because"] in warning
    assert (summary()["plans_made"], summary()["predicted_bytes"]) == (0, None)


@pytest.mark.parametrize(
    ("budget", "words", "because"),
    [(BUDGET, "a2", "before its steps were seen to repeat"), (1 << 30, "unmarked a9", "little")],
)
def test_the_summary_says_why_there_was_no_plan(budget, words, because):
    assert because in within(budget, words, *WAIT).stderr
    assert because in summary()["no_plan_because"]


def test_planning_can_be_off_and_is_off_in_a_recording():
    within(BUDGET, "a8", "--planning", "off")
    assert (summary()["plans_made"], summary()["steps_off_plan"]) == (0, 8)
    env = {"EBBTIDE_PLANNING": "wait"}
    done = ebbtide("record", "--budget", BUDGET, "--", SEQUENCE, "a8", env=env)
    assert "8 steps with no plan" in done.stderr


def test_the_variables_alone():
    env = {"EBBTIDE_BUDGET": str(ROOMY), "EBBTIDE_PLANNING": "wait"}
    assert "5 steps on plan, 3 off" in run(SEQUENCE, "a8", env=env).stderr
    done = run(SEQUENCE, "a8", env={**env, "EBBTIDE_PLANNING": "soon"}, status=125)
    assert "EBBTIDE_PLANNING: 'soon' is not background, wait or off" in done.stderr
    done = ebbtide("run", "--budget", ROOMY, "--planning", "soon", "--", SEQUENCE, status=125)
    assert "--planning: 'soon'" in done.stderr
    done = run(SEQUENCE, "a1", env={**env, "EBBTIDE_HOST_TIER": "pined"})
    assert "EBBTIDE_HOST_TIER is ignored: 'pined' is not pinned" in done.stderr
    assert "is for the library" in refused("plan-helper")


@pytest.mark.parametrize(
    ("command", "because"),
    [(None, "cannot run"), ("exit 0", "no answer"), ("kill -9 $$", "killed by signal 9")],
)
def test_a_planner_that_fails_costs_only_the_plan(command, because):
    for directory in ("bin", "lib"):
        os.mkdir(directory)
    shutil.copy(LIBRARY, "lib")
    if command:
        Path("bin/ebbtide").write_text(f"#!/bin/sh\n{command}\n")
        os.chmod("bin/ebbtide", 0o755)
    env = {"EBBTIDE_BUDGET": str(BUDGET), "EBBTIDE_PLANNING": "wait"}
    done = run(SEQUENCE, "a6", env={**env, "LD_PRELOAD": os.path.abspath("lib/libebbtide.so")})
    assert because in done.stderr and "6 steps with no plan" in done.stderr


def test_a_file_that_takes_our_descriptors_number_is_left_alone():
    within(ROOMY, "unmarked a1 close a400", *WAIT)
    assert Path("mine").read_text() == "mine"


def test_a_gradient_that_is_freed_first_thing_is_not_taken_for_another():
    """Some of these plans have a gradient swapped out as a step begins, and must identify it."""
    ebbtide("record", "--", SEQUENCE, "a3")
    for name in ("doa", "aoa", "wdoa"):
        ebbtide("plan", "ebbtide.db", "--budget", "30%", "--swap", name, "-f", "-o", "plan.db")
        assert "3 steps on plan" in ebbtide("run", "--plan", "plan.db", "--", SEQUENCE, "a4").stderr
