"""Collectives, whose buffers must stay put while they are in flight."""

import pytest

from corners.cases import BLOCK, CORNERS, ENV, PINNED
from support import document, ebbtide, query, require_cuda, summary

require_cuda()

COLLECTIVE = ("--", CORNERS, "collective")
CALLS = "AllReduce Reduce Broadcast AllGather AlltoAll Gather ReduceScatter Scatter Send dlsym"


def plan_for(call, budget):
    """The blocks that it swaps, of which the first four are the weights."""
    ebbtide("record", "-o", "run.db", *COLLECTIVE, env=ENV | {"COLLECTIVE": call})
    plan = document("plan", "run.db", "--budget", int(budget * BLOCK), "-o", "plan.db")
    return {int(swap["block"].split("#")[0]) for swap in plan["swaps"]}


def run_plan(**env):
    ebbtide("run", "--plan", "plan.db", "-f", "--summary", "summary.json", *COLLECTIVE, env=env)
    return summary()


@pytest.mark.parametrize("call", CALLS.split())
def test_a_collective_is_an_op_whose_buffers_are_not_swapped(call):
    swapped = plan_for(call, 3.5)
    assert swapped and swapped <= {0, 1, 2, 3}
    name = {"dlsym": "AllReduce"}.get(call, call)
    assert query("run.db", f"SELECT count(*) >= 6 FROM ops WHERE name = 'nccl{name}'") == [(1,)]
    assert query("run.db", "SELECT count(*) FROM holds WHERE reason = 'exported'") == [(12,)]
    assert run_plan(**ENV, COLLECTIVE=call)["steps_on_plan"] == 5


def test_a_collective_that_the_plan_did_not_foresee():
    assert plan_for("none", 3.5) - {0, 1, 2, 3}
    for call in CALLS.split():
        for tier in ({}, PINNED):
            ran = run_plan(**ENV, **tier, COLLECTIVE=call, SURPRISE="1")
            assert (ran["steps_on_plan"], ran["joins"]) == (4, 2)
