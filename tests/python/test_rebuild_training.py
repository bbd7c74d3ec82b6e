"""Real training runs on plan with rebuilds, and computes exactly what it does without ebbtide."""

import sys
from pathlib import Path

import pytest

from bench.rebuild_identity import CASES, try_models, words_of
from support import ROOT, THOROUGH, document, ebbtide, run, summary, thorough
from support.torchrun import ENV, take_losses, torchrun

WAYS = ROOT / "tests" / "scripts" / "rebuild_ways.py"
STEPS = 8
ALONE = ("--budget", "60%", "--swap", "none", "--recompute", "search", "--time-limit", "2s")
RUN = ("run", "--plan", "plan.db", "--summary", "summary.json", "--")


def ways(words):
    return [sys.executable, WAYS, "--steps", STEPS, "--do", *words.split()]


def train(command, planning=ALONE):
    """Returns the plan. The recording stands for a plain run, since it moves nothing."""
    recorded = ebbtide("record", "-o", "run.db", "--", *command).stdout
    plan = document("plan", "run.db", *planning, "-o", "plan.db")
    planned = ebbtide(*RUN, *command)
    assert planned.stdout == recorded and "nan" not in recorded
    assert not THOROUGH or run(*command).stdout == recorded
    assert summary()["off_plan_steps"] == [0], planned.stderr
    assert summary()["recomputed_bytes"] and summary()["peak_bytes"] <= plan["budget_bytes"]
    return plan


@pytest.mark.parametrize(
    "words",
    [
        "resnet50:bf16 vit llama:bf16 gpt2 lora:bf16 --narrow --batch 8",
        *(pytest.param(" ".join(words_of(case)), marks=thorough) for case in CASES),
    ],
)
def test_well_known_models_in_60_percent_of_the_memory(words):
    outcome = try_models(words.split(), Path(), "--time-limit", "2s")
    assert not outcome.faults()


@pytest.mark.parametrize(
    "words",
    [
        "accumulate checkpoint reentrant",
        pytest.param("lengths autocast", marks=pytest.mark.oldest),
        "compile --backend aot_eager",
        pytest.param("compile", marks=thorough),
        pytest.param("accumulate lengths checkpoint autocast", marks=thorough),
    ],
)
def test_ways_of_training(words):
    train(ways(words))


def test_swaps_and_rebuilds_together():
    """The history cannot be rebuilt and is too large to keep, and too little may be swapped."""
    planning = ("--budget", "45%", "--host-budget", "26MiB", "--time-limit", "2s")
    assert train(ways("history"), planning)["swaps"]
    assert summary()["moved_bytes"] > summary()["paged_bytes"]


@pytest.mark.parametrize("swap", [["--swap", "none", "--recompute", "search"], []])
@pytest.mark.oldest
def test_a_bare_budget(swap):
    """Left to itself, the planner may find the disk fast enough to rebuild nothing."""
    options = ("--budget", "20MiB", *swap, "--planning", "wait", "--summary", "summary.json")
    assert ebbtide("run", *options, "--", *ways("")).stdout == run(*ways("")).stdout
    assert (summary()["off_plan_steps"], summary()["plans_made"]) == ([0, 1, 2], 1)
    assert summary()["peak_bytes"] <= 20 << 20 and (summary()["recomputed_bytes"] or not swap)


@pytest.mark.parametrize("way", ["ddp", pytest.param("fsdp", marks=pytest.mark.oldest)])
def test_two_ranks(way):
    words = ways(way)[1:]
    ebbtide("record", "-o", "run.db", "--", *torchrun(*words), env=ENV)
    plain = take_losses()
    budget_bytes = document("plan", "run.db", *ALONE, "-o", "plan.db")["budget_bytes"]
    ebbtide(*RUN, *torchrun(*words), env=ENV)
    assert take_losses() == plain and len(summary()["ranks"]) == 2
    for rank in summary()["ranks"]:
        # DDP rebuilds its buckets in the second step.
        assert rank["steps_on_plan"] == STEPS - (2 if way == "ddp" else 1)
        assert rank["recomputed_bytes"] and rank["peak_bytes"] <= budget_bytes
