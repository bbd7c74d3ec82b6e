"""A budget and no plan under real PyTorch, from the command and from ebbtide.enable()."""

import sys
from pathlib import Path

import pytest

from support import BUILD, LIBRARY, ROOT, ebbtide, python_path, require_cuda, run, summary
from support.cudart import cudart_env

ENABLED = [sys.executable, ROOT / "tests" / "scripts" / "enable_api.py"]
TRAINER = [sys.executable, ROOT / "examples" / "trainer.py", "--width", "128", "--layers", "2"]
TRAINER += [
    "--batch",
    "4",
    "--tokens",
    "64",
    "--vocabulary",
    "500",
    "--steps",
    "12",
    "--every",
    "6",
]
ENV = {
    "PYTHONPATH": python_path(BUILD / "lib" / "ebbtide" / "python"),
    "EBBTIDE_PLANNING": "wait",
    "OMP_NUM_THREADS": "1",
}
ON_CPU, ON_GPU = ("cpu", str(5 << 20)), ("cuda", "168MiB")


def test_a_trainers_checkpoints_are_byte_identical():
    run(*TRAINER, "--output", "plain", env=ENV)
    options = ("--budget", "10MiB", "--summary", "summary.json")
    ebbtide("run", *options, "--", *TRAINER, "--output", "ours", env=ENV)
    for name in ("model.safetensors", "optimizer.pt"):
        for checkpoint in ("checkpoint-6", "checkpoint-12"):
            plain, ours = (Path(way, checkpoint, name).read_bytes() for way in ("plain", "ours"))
            assert plain == ours
    s = summary()
    assert s["off_plan_steps"] == [0, 1, 2, 6], s  # three are recorded, and 6 has the evaluation
    assert (s["plans_made"], s["steps_on_plan"]) == (1, 8)
    assert s["peak_bytes"] <= 10 << 20
    assert s["moved_bytes"] + s["recomputed_bytes"] > s["paged_bytes"] > 0


@pytest.fixture(scope="module")
def recorded(tmp_path_factory):
    """The script calls enable(), which must leave the recording alone."""
    path = tmp_path_factory.mktemp("enabled")
    done = ebbtide("record", "-o", path / "run.db", "--", *ENABLED, "budget", *ON_CPU, env=ENV)
    assert done.stdout.split()[1] == "False" and "enable() is ignored" in done.stderr
    ebbtide("plan", path / "run.db", "--budget", ON_CPU[1], "-o", path / "plan.db")
    return path, done.stdout.split()[-1]


@pytest.mark.parametrize("case", ["first", "forked"])
def test_a_budget_from_python(recorded, case):
    done = run(*ENABLED, case, *ON_CPU, env=ENV)
    assert done.stdout.split() == ["began", "True", recorded[1]]
    assert "3 steps on plan, 3 off" in done.stderr and "made 1 plan" in done.stderr


def test_a_plan_from_python_after_every_kind_of_refusal(recorded):
    done = run(*ENABLED, "refusals", *ON_CPU, env=ENV, cwd=recorded[0])
    expected = [
        *("began", "False", "'lots' is not a size", "'50%' is not a size", "'0' is not a size"),
        *("budget is 1.5", "LD_PRELOAD", "absent.db", "the lowest possible budget"),
        *("too late: 4.0 MiB of tensors exist", "True", "True", "on already", recorded[1]),
    ]
    for line, part in zip(done.stdout.splitlines(), expected, strict=True):
        assert part in line
    assert "5 steps on plan, 1 off" in done.stderr


@pytest.mark.parametrize(("case", "beginnings"), [("first", 2), ("budget", 1)])
def test_a_gpu_by_starting_again_or_preloaded(case, beginnings):
    require_cuda()
    env = {**cudart_env(), **ENV, "EBBTIDE_RECOMPUTE": "none"}
    env["LD_PRELOAD"] = f"{LIBRARY}:" * (case == "budget") + env["LD_PRELOAD"]
    done = run(*ENABLED, case, *ON_GPU, env=env)
    assert done.stdout.split() == ["began"] * beginnings + ["True", "trained"]
    assert "3 steps on plan, 3 off" in done.stderr and "in use on the GPU" in done.stderr
    assert "0 B swapped" not in done.stderr


def test_a_gpu_that_cannot_be_held_to_the_budget():
    require_cuda()
    env = {**cudart_env(), **ENV}
    assert "pass restart=True" in run(*ENABLED, "budget", *ON_GPU, env=env, status=1).stderr
    assert "too late: torch has initialised CUDA" in run(*ENABLED, "late", *ON_GPU, env=env).stdout
