"""The host pages for a GPU's copies are allocated ahead, by a background thread."""

import json
from pathlib import Path

import pytest

from support import document, ebbtide, require_cuda, summary
from support.edge_cases import BLOCK, EDGE_CASES, ENV, PINNED

require_cuda()

PAGE = BLOCK // 16
HOST_PAGES = pytest.mark.parametrize("host_pages", [{}, PINNED], ids=["handles", "pinned"])


@pytest.fixture(scope="module")
def plan(tmp_path_factory):
    directory = tmp_path_factory.mktemp("plan")
    ebbtide("record", "-o", directory / "run.db", "--", EDGE_CASES, "preallocated-pages", env=ENV)
    goal = ("--budget", int(2.5 * BLOCK), "--host-budget", 6 * BLOCK)
    made = document("plan", directory / "run.db", *goal, "-o", directory / "plan.db")
    return directory / "plan.db", made["host_bytes"]


def play(name, *options, **env):
    """Returns the double's counters."""
    env = ENV | env | {"CUDA_DOUBLE_REPORT": "driver.json"}
    ebbtide("run", *options, "--summary", "summary.json", "--", EDGE_CASES, name, env=env)
    return json.loads(Path("driver.json").read_text())


@HOST_PAGES
def test_the_plans_pages_are_allocated_in_the_background(plan, host_pages):
    path, host_bytes = plan
    driver = play("preallocated-pages", "--plan", path, **host_pages)
    assert summary()["steps_on_plan"] == 3
    assert driver["peak_host_bytes"] == summary()["host_bytes"] == host_bytes >= 4 * BLOCK
    assert driver["launchers_host_bytes"] == (
        0 if host_pages else PAGE
    )  # the test of mappable pages
    assert driver["calls"].get("cuMemHostAlloc", 0) == (1 if host_pages else 0)


@HOST_PAGES
@pytest.mark.parametrize("surprise", ["capture", "fork", "failure", "reset", "exit"])
def test_events_during_background_allocation(plan, host_pages, surprise):
    driver = play("preallocated-pages", "--plan", plan[0], SURPRISE=surprise, **host_pages)
    assert driver["failed_calls"] == (surprise == "failure")
    assert driver["peak_host_bytes"] <= plan[1]
    if surprise not in ("reset", "exit"):
        assert summary()["steps_on_plan"] == 3


def test_a_gpu_that_is_barely_used_gets_none(plan):
    assert play("barely-used", "--plan", plan[0])["peak_host_bytes"] == PAGE


@HOST_PAGES
def test_a_long_block_goes_as_one_copy_for_each_piece(host_pages):
    driver = play("long-blocks", "--budget", 40 * BLOCK, EBBTIDE_PLANNING="off", **host_pages)
    assert summary()["paged_bytes"] == 40 * BLOCK
    assert driver["calls"]["cuMemcpyAsync"] == 8 + (0 if host_pages else 2)  # two test the mapping
