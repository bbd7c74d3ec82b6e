"""What the program, the closing lines and a recording say when an op exceeds the budget."""

import random
import re
from pathlib import Path

import pytest

from support import BUILD, THOROUGH, document, ebbtide, refused, run, summary

PROGRAM = BUILD / "tests" / "programs" / "budget_limits"
MIB = 1 << 20
BUDGET = ("--budget", "1MiB")
SENTENCE = "widen needs at least 1.25 MiB at once (512.0 KiB of it for a new block)"


def suggested(text):
    return re.search(r"--budget (\d+MiB)", text)[1]


@pytest.mark.parametrize("options", [(), ("--quiet",), ("--planning", "wait")])
def test_the_error_and_the_last_line_name_the_op_and_a_budget_that_does(options):
    job = ("--", PROGRAM, "large_op", 12)
    done = ebbtide("run", *BUDGET, *options, "--summary", "summary.json", *job, status=1)
    assert done.stdout.startswith(SENTENCE)
    last = done.stderr.splitlines()[-1]
    assert last == f"ebbtide: out of memory after 12 steps: {done.stdout.strip()}"
    failure = summary()["out_of_memory"]
    assert (failure["op"], failure["step"], failure["need_bytes"]) == ("widen", 12, 1.25 * MIB)
    ebbtide("run", "--budget", suggested(last), "--summary", "summary.json", "--force", *job)
    assert summary()["out_of_memory"] is None


def works(op, budget_kib):
    """The variables take the place of `ebbtide run`, since there are many runs."""
    env = {"EBBTIDE_BUDGET": f"{budget_kib}KiB", "EBBTIDE_PLANNING": "off"}
    return run(PROGRAM, "one_op", op, env=env).stdout == "works\n"


@pytest.mark.parametrize(
    ("op", "least_kib"),
    [
        ("m1024a256", 256),
        ("i128m1024a256a128", 512),
        ("i1024i1024a256", 1024),
        ("i1024a256", 1280),
        ("i512i512a512", 1536),
        ("i640i640a256a512", 2048),  # the inputs make way for the first allocation only
    ],
)
def test_the_budgets_that_fit_an_op(op, least_kib):
    budgets_kib = range(256, 2305, 128)
    assert [b for b in budgets_kib if works(op, b)] == [b for b in budgets_kib if b >= least_kib]


@pytest.mark.parametrize("seed", range(40 if THOROUGH else 6))
def test_a_larger_budget_never_fails_where_a_smaller_one_works(seed):
    draw = random.Random(seed)
    kinds = draw.choices("im", k=draw.randint(1, 3)) + ["a"] * draw.randint(1, 2)
    op = "".join(f"{kind}{draw.randint(30, 300 if kind == 'a' else 600)}" for kind in kinds)
    outcomes = [works(op, budget_kib) for budget_kib in (*range(64, 1400, 80), 2600)]
    assert outcomes == sorted(outcomes) and outcomes[-1], op


def test_a_first_allocation_that_fails_is_reported():
    done = ebbtide("run", *BUDGET, "--", PROGRAM, "large_block", status=1)
    assert "nothing was applied" not in done.stderr
    assert "outside any op needs at least 2.00 MiB" in done.stderr.splitlines()[-1]


@pytest.mark.parametrize("steps", [0, 5])
def test_a_recording_that_ends_there_says_so_and_is_not_planned(steps):
    job = ("--", PROGRAM, "large_op", steps)
    last = ebbtide("record", *BUDGET, "-o", "run.db", *job, status=1).stderr.splitlines()[-1]
    assert SENTENCE in last
    ebbtide("import", "run.db", "-o", "copy.db")
    for words in [("info", "run.db"), ("report", "run.db"), ("report", "copy.db", *BUDGET)]:
        found = document(*words)
        expected = {"out_of_memory": True, "fatal": True, "cause": "limit", "failed_op": "widen"}
        expected |= {"need_bytes": 1.25 * MIB, "room_bytes": MIB}
        assert {key: found["diagnosis"][key] for key in expected} == expected
        assert SENTENCE in found["verdict"][0] and not found.get("results")
        assert not re.search("worth it|lowest possible|Fits", ebbtide(*words).stdout)
    assert document("info", "run.db")["steps"] == steps
    assert suggested(ebbtide("report", "run.db").stdout.splitlines()[-1]) == suggested(last)
    ebbtide("report", "run.db", "-o", "report.html")
    assert "widen needs at least" in Path("report.html").read_text()
    assert SENTENCE in refused("plan", "run.db", *BUDGET, "-o", "plan.db")


def test_a_program_that_goes_on_is_still_planned():
    job = ("--", PROGRAM, "large_op", "3,caught")
    assert "went on" in ebbtide("run", *BUDGET, *job).stderr.splitlines()[-1]
    assert "next:" in ebbtide("record", *BUDGET, "-o", "run.db", *job).stderr.splitlines()[-1]
    found = document("report", "run.db", "--budget", "100MiB")
    assert found["diagnosis"]["out_of_memory"] and not found["diagnosis"]["fatal"]
    assert found["results"] and any(SENTENCE in note for note in found["notes"])
