"""`run --min-on-plan` fails a job that succeeded with too few steps on plan."""

import pytest

from support import BUILD, ebbtide, summary

STEPS = (BUILD / "tests" / "programs" / "budget_limits", "steps")
STRAYS = "sssssxsssss"  # after the first, nine of ten steps are on plan


@pytest.fixture(scope="module")
def plan(tmp_path_factory):
    path = tmp_path_factory.mktemp("plan")
    ebbtide("record", "-o", path / "run.db", "--", *STEPS, "sssss")
    ebbtide("plan", path / "run.db", "--budget", "70%", "-o", path / "plan.db")
    return ("--plan", path / "plan.db")


def last_line(share, *words, **options):
    lines = ebbtide("run", "--min-on-plan", share, *words, **options).stderr.splitlines()
    return lines[-1] if lines else ""


def test_the_share_leaves_out_warm_up(plan):
    last_line("100%", *plan, "--", *STEPS, "ssss")
    last_line("90%", *plan, "--", *STEPS, STRAYS)
    line = last_line("91%", *plan, "--quiet", "--", *STEPS, STRAYS, status=3)
    assert line.endswith("9 of 10 steps ran on plan, not counting 1 of warm-up")


def test_the_steps_that_are_watched_under_a_budget_are_warm_up():
    words = ("--budget", "1536KiB", "--summary", "summary.json", "--force", "--planning")
    last_line("100%", *words, "wait", "--", *STEPS, "s" * 20)
    assert summary()["warm_up_steps"] == summary()["steps_off_plan"] > 1
    assert "0 of 20" in last_line("1%", *words, "off", "--", *STEPS, "s" * 20, status=3)


def test_a_run_with_no_step_after_warm_up_fails(plan):
    assert "during warm-up" in last_line("1%", *plan, "--", *STEPS, "s", status=3)
    assert "no step" in last_line("1%", *plan, "--", "true", status=3)


def test_the_programs_own_failure_comes_first(plan):
    last_line("100%", *plan, "--", "sh", "-c", "exit 7", status=7)


def test_every_rank_must_meet_it(plan):
    start = f"WORLD_SIZE=2 RANK=%d LOCAL_RANK=%d {STEPS[0]} steps %s"
    job = ("--", "sh", "-c", f"{start % (0, 0, 's' * 99)} && {start % (1, 1, STRAYS)}")
    assert "on rank 1, 9 of 10" in last_line("95%", *plan, *job, status=3)
    last_line("95%", *plan, "--ranks", "0", *job)
    excluded = {"WORLD_SIZE": "2", "RANK": "1", "LOCAL_RANK": "1"}
    last_line("95%", *plan, "--ranks", "0", "--", *STEPS, STRAYS, env=excluded)


@pytest.mark.parametrize("share", ["90", "101%", "-1%", "most"])
def test_a_bad_share_is_refused(plan, share):
    done = ebbtide("run", "--min-on-plan", share, *plan, "--", "true", status=125)
    assert "--min-on-plan" in done.stderr
