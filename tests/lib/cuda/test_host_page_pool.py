"""The host pages for a GPU's copies are made ahead, by a thread that disturbs nothing."""

import json
from pathlib import Path

import pytest

from support import document, ebbtide, require_cuda, summary
from support.edge_cases import BLOCK, EDGE_CASES, ENV, PINNED

require_cuda()

PAGE = BLOCK // 16
TIERS = pytest.mark.parametrize("tier", [{}, PINNED], ids=["handles", "pinned"])


@pytest.fixture(scope="module")
def plan(tmp_path_factory):
    directory = tmp_path_factory.mktemp("plan")
    ebbtide("record", "-o", directory / "run.db", "--", EDGE_CASES, "pages-ahead", env=ENV)
    goal = ("--budget", int(2.5 * BLOCK), "--host-budget", 6 * BLOCK)
    made = document("plan", directory / "run.db", *goal, "-o", directory / "plan.db")
    return directory / "plan.db", made["host_bytes"]


def play(name, *options, **env):
    """Returns the double's counters."""
    env = ENV | env | {"CUDA_DOUBLE_REPORT": "driver.json"}
    ebbtide("run", *options, "--summary", "summary.json", "--", EDGE_CASES, name, env=env)
    return json.loads(Path("driver.json").read_text())


@TIERS
def test_they_are_the_plans_and_the_training_thread_makes_none(plan, tier):
    path, host_bytes = plan
    driver = play("pages-ahead", "--plan", path, **tier)
    assert summary()["steps_on_plan"] == 3
    assert driver["peak_host_bytes"] == summary()["host_bytes"] == host_bytes >= 4 * BLOCK
    assert driver["launchers_host_bytes"] == (0 if tier else PAGE)  # a trial of the driver
    assert driver["calls"].get("cuMemHostAlloc", 0) == (1 if tier else 0)


@TIERS
@pytest.mark.parametrize("surprise", ["capture", "fork", "failure", "reset", "exit"])
def test_what_happens_meanwhile(plan, tier, surprise):
    driver = play("pages-ahead", "--plan", plan[0], SURPRISE=surprise, **tier)
    assert driver["failed_calls"] == (surprise == "failure")
    assert driver["peak_host_bytes"] <= plan[1]
    if surprise not in ("reset", "exit"):
        assert summary()["steps_on_plan"] == 3


def test_a_gpu_that_is_barely_used_gets_none(plan):
    assert play("barely-used", "--plan", plan[0])["peak_host_bytes"] == PAGE


@TIERS
def test_a_long_block_goes_as_one_copy(tier):
    driver = play("long-blocks", "--budget", 40 * BLOCK, EBBTIDE_PLANNING="off", **tier)
    assert summary()["paged_bytes"] == 40 * BLOCK
    assert driver["calls"]["cuMemcpyAsync"] == (1 if tier else 3)  # two are the trial
