"""Budgets and plans for the cases of programs/edge_cases/blocked_streams.c."""

from support import document, ebbtide
from support.edge_cases import BLOCK, EDGE_CASES, ENV, PINNED, Case

BLOCKERS = ("value", "receive", "grouped receive", "kernel")
BUDGETS = {  # in blocks
    "used-before": 2,
    "freed-behind": 3,
    "through-an-event": 2,
    "blocking-streams": 2,
    "first-used-in-a-capture": 2,
    "merely-slow": 2,
    "budget-held": 1,
    "reader-waits": 2,
    "plain-receive": 2,
    "early-receive": 3,
    "held-at-random": 4,
    "held-peer": 1,
    "stalled-op": 1,
    "held-from-the-start": 1,
    "unexpected-stream": 1,
    "reached-later": 2,
    "events-meanwhile": 1,
}
PLANNED = {
    "early-receive": 3.5,
    "held-on-plan": 2.5,
    "captured-while-arriving": 1.5,
    "hidden-while-arriving": 1.5,
    "used-while-leaving": 1.5,
    "long-after-a-blocker": 4,
    "between-collectives": 4,
}
FITTING = ("long-after-a-blocker", "between-collectives")  # their plans only place blocks


def paged(name, blocker="value", pinned=False, seed=1):
    env = {"BLOCKER": blocker, "CUDA_DOUBLE_SEED": str(seed), "EBBTIDE_PLANNING": "off"}
    return Case(name, ("--budget", BUDGETS[name] * BLOCK), env | (PINNED if pinned else {}))


def plan(name, blocker, directory):
    recording, made = directory / f"{name} {blocker}.db", directory / f"{name} {blocker}.plan"
    ebbtide("record", "-o", recording, "--", EDGE_CASES, name, env=ENV | {"BLOCKER": blocker})
    swaps = document("plan", recording, "--budget", int(PLANNED[name] * BLOCK), "-o", made)["swaps"]
    assert swaps or name in FITTING
    return made


def on_plan(name, made, blocker="value", surprise=""):
    options = ("--plan", made, "--summary", "summary.json", "--force")
    return Case(name, options, {"BLOCKER": blocker, "SURPRISE": surprise})


def capturing(directory):
    name = "captured-while-arriving"
    return on_plan(name, plan(name, "value", directory), surprise="capture")


def hiding(directory):
    name = "hidden-while-arriving"
    return on_plan(name, plan(name, "value", directory), surprise="escaped")


def needing_waits(directory):
    """The cases that fail without the waits that ebbtide adds only for a blocked stream."""
    made = plan("held-on-plan", "value", directory)
    planned = [on_plan("held-on-plan", made, surprise=arrival) for arrival in ("before", "after")]
    return [
        *planned,
        capturing(directory),
        hiding(directory),
        *map(paged, ["unexpected-stream", "used-before", "merely-slow", "held-peer"]),
        paged("stalled-op", pinned=True),
    ]
