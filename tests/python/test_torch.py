"""Unmodified PyTorch scripts, which must compute exactly what they do without ebbtide."""

import sys

import pytest

from bench.resident_memory import run_measured
from support import EBBTIDE, NO_REBUILDS, ROOT, document, ebbtide, run, summary, thorough

EDGE_CASES = [sys.executable, ROOT / "tests" / "scripts" / "cpu_edge_cases.py"]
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
def test_half_the_memory_and_the_same_losses(command, monkeypatch):
    # Otherwise glibc raises this threshold as it goes, and the plain run keeps freed tensors in its
    # heap: an unpredictable amount, which would count as a saving.
    monkeypatch.setenv("MALLOC_MMAP_THRESHOLD_", str(128 << 10))
    plain = run_measured(command)
    recorded, budget = plan_for(command)
    planned = run_measured([EBBTIDE, *RUN, *command])
    assert plain.output == recorded == planned.output and plain.output.count("loss") == 4
    assert (summary()["steps_on_plan"], summary()["steps_off_plan"]) == (3, 1)
    assert summary()["off_plan_because"] is None
    assert 0.9 * summary()["peak_bytes"] <= planned.arena_bytes <= summary()["peak_bytes"] <= budget
    # The budget is half the peak load, so it is also what should be saved. Mapped files are left
    # out because torch's libraries read in over 100 MiB of themselves at exit.
    assert plain.data_bytes - planned.data_bytes >= 0.75 * budget


@pytest.fixture(scope="module")
def steady_plan(tmp_path_factory):
    path = tmp_path_factory.mktemp("steady")
    ebbtide("record", "-o", path / "run.db", "--", *EDGE_CASES, "steady")
    ebbtide("plan", path / "run.db", *HALF, *NO_REBUILDS, "-o", path / "plan.db")
    return path / "plan.db"


@pytest.mark.parametrize(
    ("case", "off_plan"),
    [
        ("evaluate", [0, 4]),
        ("hidden", [0]),
        pytest.param("short", [0], marks=thorough),
        pytest.param("quiet", [0], marks=thorough),
    ],
)
@pytest.mark.oldest
def test_what_the_recording_never_showed(steady_plan, case, off_plan):
    planned = ebbtide(*RUN[:2], steady_plan, *RUN[3:], *EDGE_CASES, case)
    assert planned.stdout == run(*EDGE_CASES, case).stdout
    assert summary()["off_plan_steps"] == off_plan, planned.stderr
    assert summary()["steps_on_plan"] == 8 - len(off_plan)
    assert summary()["peak_bytes"] <= summary()["predicted_bytes"]


@thorough
def test_a_plan_recorded_without_loader_workers_pages_safely_and_warns(steady_plan):
    """Workers collate the batches, so every step lacks the op that reads the data set."""
    planned = ebbtide(*RUN[:2], steady_plan, *RUN[3:], *EDGE_CASES, "workers")
    assert planned.stdout == run(*EDGE_CASES, "workers").stdout
    assert (summary()["steps_on_plan"], summary()["steps_off_plan"]) == (0, 8)
    assert "warning: no step ran on plan" in planned.stderr
    assert summary()["paged_bytes"] and summary()["peak_bytes"] <= summary()["predicted_bytes"]


def test_loader_workers_run_on_plan_in_whatever_order_batches_arrive():
    recorded, _ = plan_for([*EDGE_CASES, "slow-worker"])
    assert ebbtide(*RUN, *EDGE_CASES, "workers").stdout == recorded
    assert (summary()["steps_on_plan"], summary()["off_plan_steps"]) == (7, [0])


def test_the_variable_alone_applies_a_plan(steady_plan):
    done = run(*EDGE_CASES, "steady", env={"EBBTIDE_PLAN": str(steady_plan)})
    assert "7 steps on plan, 1 off" in done.stderr


@thorough
def test_a_plan_for_another_model(steady_plan):
    done = ebbtide("run", "--plan", steady_plan, "--", *GPT2)
    assert done.stdout == run(*GPT2).stdout
    assert "another model" in done.stderr


def test_torchs_own_error_and_profiler_still_work():
    env = {"PYTHONFAULTHANDLER": "1"}  # so that a crash shows where it happened
    done = ebbtide("run", "--budget", "64MiB", "--", *EDGE_CASES, "too-big", env=env)
    assert done.stdout.splitlines()[-3:-1] == ["out of memory", "4000"]


def test_a_script_that_raises_leaves_a_trace():
    script = "import torch; x = torch.ones(1000); x @ torch.ones(3)"
    ebbtide("record", "--", sys.executable, "-c", script, status=1)
    info = document("info", "ebbtide.db")
    assert info["ending"] == "exited with status 1" and info["peak_load_bytes"] >= 4012


def test_a_missing_compiler_is_named():
    env = {"CXX": "no-such-compiler", "EBBTIDE_CACHE_DIR": "cache"}
    done = ebbtide("record", "--", sys.executable, "-c", "import torch", env=env, status=125)
    assert "no C++ compiler 'no-such-compiler'" in done.stderr
