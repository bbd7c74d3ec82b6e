"""Collectives, whose buffers must not move while they are in flight."""

import sys

import pytest

from support import (
    BUILD,
    EBBTIDE,
    NO_REBUILDS,
    ROOT,
    THOROUGH,
    document,
    ebbtide,
    query,
    refused,
    require_cuda,
    summary,
)
from support.cudart import cudart_env
from support.doubles import DOUBLES, driver_env
from support.edge_cases import BLOCK, EDGE_CASES, ENV, PINNED

require_cuda()

COLLECTIVE = ("--", EDGE_CASES, "collective")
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
        for host_pages in ({}, PINNED):
            ran = run_plan(**ENV, **host_pages, COLLECTIVE=call, SURPRISE="1")
            assert (ran["steps_on_plan"], ran["joins"]) == (4, 2)


@pytest.mark.parametrize("way", ["fsdp", *["ddp", "fsdp2"] * THOROUGH])
def test_torch_trains_over_nccl_on_plan(way):
    env = cudart_env() | {"NCCL_DOUBLE_UNWRITTEN_FLOATS": "1"}
    env["LD_PRELOAD"] += f":{DOUBLES / 'libnccl-double.so'}"
    command = ("--", sys.executable, ROOT / "tests" / "scripts" / "cuda_ranks.py", way)
    ebbtide("record", "-o", "run.db", *command, env=env)
    ops = {name for (name,) in query("run.db", "SELECT name FROM ops")}
    assert way != "fsdp" or "aten::record_stream" in ops
    planned = document("plan", "run.db", "--budget", "90%", *NO_REBUILDS, "-o", "plan.db")
    held = {str(block) for (block,) in query("run.db", "SELECT block FROM holds")}
    assert planned["swaps"] and not held & {swap["block"] for swap in planned["swaps"]}
    done = ebbtide("run", "--plan", "plan.db", "--summary", "summary.json", *command, env=env)
    assert done.stdout == "4\n" * 6
    assert summary()["steps_on_plan"] == (4 if way == "ddp" else 5)
    assert summary()["peak_bytes"] <= planned["budget_bytes"]


def test_each_plan_of_a_file_is_validated_by_a_rank_that_follows_it():
    program = BUILD / "tests" / "programs" / "cuda" / "forward_backward"
    ranks = [driver_env() | {"RANK": rank, "WORLD_SIZE": "2"} for rank in "01"]
    for env in ranks:
        ebbtide("record", "--", program, env=env)
    query("ebbtide.1.db", "UPDATE names SET text = text || ' too'")
    options = ("--swap-scanned", "--budget", "75%", "--swap", "doa", "--link-ranks", "1")
    ebbtide("plan", "ebbtide.0.db", "ebbtide.1.db", *options, "-o", "plan.db")
    validating = ("run", "--validate", "--plan", "plan.db", "--")
    assert "1 of the 2 plans" in ebbtide(*validating, program, env=ranks[0]).stderr
    ebbtide("run", "--plan", "plan.db", "--", program, env=ranks[0])
    line = refused("run", "--plan", "plan.db", "--", program, env=ranks[1], status=125)
    assert "run --validate" in line

    ebbtide("plan", "ebbtide.0.db", *options, "-f", "-o", "plan.db")
    another_task = ("sh", "-c", '"$0" && exec "$@" "$0"', program, EBBTIDE, *validating)
    assert ebbtide(*validating, *another_task, env=ranks[1]).stderr.count("is validated") == 2
