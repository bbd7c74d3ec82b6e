"""Real CPU training with irregular steps. `make bench ONLY=irregular` tries each case by itself."""

from dataclasses import replace

import pytest

from bench.irregular import ALL_EVENTS, ALL_WAYS, Outcome, try_case
from support import thorough


# Spawned loader workers import torch again, which is most of the long form's time.
@pytest.mark.parametrize("loader", ["fork", pytest.param("spawn", marks=thorough)])
def test_steps_that_vary_stay_on_plan(loader):
    plain, outcome = try_case(replace(ALL_WAYS, words=ALL_WAYS.words.replace("spawn", loader)))
    assert outcome.output == plain
    assert outcome.held and outcome.followed, outcome.summary


def test_only_the_irregular_steps_leave_the_plan():
    plain, outcome = try_case(ALL_EVENTS)
    assert outcome.output == plain and len(outcome.events) == 8
    assert outcome.held and outcome.followed, outcome.summary
    assert {9, 24}.isdisjoint(outcome.summary["off_plan_steps"])  # a short batch, and forks
    reasons = dict(
        zip(*(outcome.summary[f"off_plan_{x}"] for x in ("steps", "reasons")), strict=True)
    )
    assert "as for an evaluation" in reasons[3]
    assert all("a skipped optimizer step" in reasons[step] for step in (12, 15))


@pytest.mark.parametrize(
    ("events", "off_plan", "followed"),
    [
        ([4], [0, 4], True),
        ([4, 5], [0, 4, 5], False),
        ([4], [0, 4, 5], False),
        ([], [0, 4], True),
        ([], [0, 4, 9], False),
    ],
)
def test_the_verdict(events, off_plan, followed):
    output = "".join(f"event {step} skip\n" for step in events) + "step 0 loss 1\n" * 11
    summary = {"steps_on_plan": 11 - len(off_plan), "steps_off_plan": len(off_plan), "fault": None}
    assert Outcome(output, summary | {"off_plan_steps": off_plan}, 1).followed == followed
