"""A script that does something unforeseen while tensors are dropped computes what it does alone,
and is back on plan in the next step."""

import pytest

from support import document, ebbtide, run, summary, thorough
from support.surprises import PLANNING, SCRIPT, SURPRISES, check_reasons, schedule


@pytest.fixture(scope="module")
def plan(tmp_path_factory):
    path = tmp_path_factory.mktemp("surprises")
    ebbtide("record", "-o", path / "run.db", "--", *SCRIPT, *"----")
    assert document("plan", path / "run.db", *PLANNING, "-o", path / "plan.db")["drops"]
    return path / "plan.db"


@pytest.mark.parametrize(
    "early",
    [
        "numpy write_in_place raise_in_backward write_numpy backward_twice autocast",
        pytest.param("tolist save write_data dlpack write_pointer threads", marks=thorough),
        pytest.param("pointer evaluate store_pointer write_stored_pointer seed", marks=thorough),
        pytest.param("raise_before_backward evaluate dtype threads", marks=thorough),
    ],
)
def test_surprises_while_rebuilds_are_checked_and_afterwards(plan, early):
    words = schedule(early.split(), SURPRISES)
    planned = ebbtide("run", "--plan", plan, "--summary", "summary.json", "--", *SCRIPT, *words)
    assert planned.stdout.splitlines() == run(*SCRIPT, *words).stdout.splitlines()
    assert "nan" not in planned.stdout and "warning" not in planned.stderr
    check_reasons(words, summary())
