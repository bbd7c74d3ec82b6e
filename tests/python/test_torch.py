"""Unmodified PyTorch scripts, which must compute exactly what they do without ebbtide."""

import sys

import pytest

from bench.resident import run_measured
from support import EBBTIDE, ROOT, document, ebbtide, run, summary, thorough

AWKWARD = [sys.executable, ROOT / "tests" / "scripts" / "cpu_edge_cases.py"]
RESNET = [sys.executable, ROOT / "examples" / "resnet50.py", "--model", "resnet18"]
RESNET += ["--batch", "32", "--pixels", "64", "--steps", "4"]
GPT2 = [sys.executable, ROOT / "examples" / "gpt2.py", "--layers", "4", "--width", "256"]
GPT2 += ["--vocabulary", "2000", "--batch", "4", "--steps", "4"]
HALF = ("--budget", "50%", "--time-limit", "2s")
RUN = ("run", "--plan", "plan.db", "--summary", "summary.json", "--force", "--")


def plan_for(command):
    """What the script prints when recorded, and the budget."""
    output = ebbtide("record", "-o", "run.db", "--", *command).stdout
    return output, document("plan", "run.db", *HALF, "-o", "plan.db")["budget_bytes"]


@pytest.mark.parametrize(
    "command", [RESNET, pytest.param(GPT2, marks=thorough)], ids=["resnet18", "gpt2"]
)
def test_half_the_memory_and_the_same_losses(command):
    plain = run_measured(command)
    recorded, budget = plan_for(command)
    planned = run_measured([EBBTIDE, *RUN, *command])
    assert plain.output == recorded == planned.output and plain.output.count("loss") == 4
    assert (summary()["steps_on_plan"], summary()["steps_off_plan"]) == (3, 1)
    assert summary()["off_plan_because"] is None
    assert 0.9 * summary()["peak_bytes"] <= planned.arena_bytes <= summary()["peak_bytes"] <= budget
    assert planned.peak_bytes < plain.peak_bytes  # by how much varies with malloc; see make bench


@pytest.fixture(scope="module")
def steady_plan(tmp_path_factory):
    path = tmp_path_factory.mktemp("steady")
    ebbtide("record", "-o", path / "run.db", "--", *AWKWARD, "steady")
    ebbtide("plan", path / "run.db", *HALF, "-o", path / "plan.db")
    return path / "plan.db"


@pytest.mark.parametrize(
    ("case", "least_on_plan"),
    [
        ("evaluate", 6),
        ("hidden", 7),
        pytest.param("short", 5, marks=thorough),
        pytest.param("workers", 0, marks=thorough),
        pytest.param("quiet", 7, marks=thorough),
    ],
)
def test_what_the_recording_never_showed(steady_plan, case, least_on_plan):
    planned = ebbtide(*RUN[:2], steady_plan, *RUN[3:], *AWKWARD, case)
    assert planned.stdout == run(*AWKWARD, case).stdout
    assert summary()["steps_on_plan"] >= least_on_plan, planned.stderr
    assert summary()["peak_bytes"] <= summary()["predicted_bytes"]


@thorough
def test_loader_workers_are_recorded_and_run_on_plan():
    recorded, _ = plan_for([*AWKWARD, "workers"])
    assert ebbtide(*RUN, *AWKWARD, "workers").stdout == recorded
    # Batches arrive in no fixed order, so the cycle found is a step or else the second epoch.
    assert summary()["steps_on_plan"] >= 3


def test_the_variable_alone_applies_a_plan(steady_plan):
    done = run(*AWKWARD, "steady", env={"EBBTIDE_PLAN": str(steady_plan)})
    assert "7 steps on plan, 1 off" in done.stderr


@thorough
def test_a_plan_for_another_model(steady_plan):
    done = ebbtide("run", "--plan", steady_plan, "--", *GPT2)
    assert done.stdout == run(*GPT2).stdout
    assert "another model" in done.stderr


def test_torchs_own_error_and_profiler_still_work():
    lines = ebbtide("run", "--budget", "64MiB", "--", *AWKWARD, "too-big").stdout.splitlines()
    assert lines[-3:-1] == ["out of memory", "4000"]


def test_a_script_that_raises_leaves_a_trace():
    script = "import torch; x = torch.ones(1000); x @ torch.ones(3)"
    ebbtide("record", "--", sys.executable, "-c", script, status=1)
    info = document("info", "ebbtide.db")
    assert info["ending"] == "exited with status 1" and info["peak_load_bytes"] >= 4012


def test_a_missing_compiler_is_named():
    env = {"CXX": "no-such-compiler", "EBBTIDE_CACHE_DIR": "cache"}
    done = ebbtide("record", "--", sys.executable, "-c", "import torch", env=env, status=125)
    assert "no C++ compiler 'no-such-compiler'" in done.stderr
