"""The step that a plan predicts, and the one that a run reports. A GPU's times are the double's."""

import re

import pytest

from support import BUILD, MLP, document, ebbtide, query, require_cuda, summary
from support.doubles import driver_env

RECORDED = (BUILD / "tests" / "programs" / "cuda" / "forward_backward", "marks", "framework")


def test_paging_changes_neither_the_planned_step_nor_the_programs_copies():
    require_cuda()
    env = driver_env(granularity=1 << 18)
    planned = {}
    for name, options in (("plain", ()), ("paged", ("--budget", "60MiB"))):
        ebbtide("record", "-o", f"{name}.db", *options, "--", *RECORDED, env=env)
        planned[name] = document("plan", f"{name}.db", "--budget", "64MiB", "-o", f"{name}.plan")
        copiers = "SELECT name FROM cycle_ops WHERE read_bytes OR uploaded_bytes"
        assert query(f"{name}.plan", copiers) == []
    assert document("info", "paged.db")["paging_ns"] > 0
    plain, paged = (plan["step_ns"] - plan["stall_ns"] for plan in planned.values())
    assert paged == pytest.approx(plain, rel=1e-4)

    options = ("--budget", "64MiB", "--planning", "wait", "--summary", "summary.json")
    ebbtide("run", *options, "--", *RECORDED, env=env)
    assert summary()["predicted_step_ns"] == pytest.approx(planned["plain"]["step_ns"], rel=0.01)


def test_a_run_ends_with_its_median_step_and_its_first_step():
    ebbtide("record", "--", MLP)
    ebbtide("plan", "ebbtide.db", "--budget", "50%", "-o", "plan.db")
    stderr = ebbtide("run", "--plan", "plan.db", "--summary", "summary.json", "--", MLP).stderr
    assert re.search(r"the median step on plan took .* \(predicted .*\), of which", stderr)
    assert re.search(r"the first step on plan took .*, and switching to the plan took \d", stderr)
    run = summary()
    later_ns = (run["step_ns"] + 1) * run["steps_on_plan"] - run["first_step_ns"]
    assert 0 < run["median_stall_ns"] < run["median_step_ns"] <= later_ns
    assert run["first_step_ns"] > 0 and run["joining_ns"] > 0
