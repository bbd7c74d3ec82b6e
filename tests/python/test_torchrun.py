"""Real data-parallel training: two ranks under torchrun, with gloo on the loopback interface."""

import sys
from pathlib import Path

import pytest

from support import (
    BUILD,
    NO_REBUILDS,
    ROOT,
    THOROUGH,
    document,
    ebbtide,
    python_path,
    run,
    summary,
    thorough,
)
from support.torchrun import ENV, take_losses, torchrun

WAYS = ["ddp", "fsdp", pytest.param("manual", marks=thorough)]
SCRIPT = ROOT / "tests" / "scripts" / "ranks_train.py"
STEPS = 8


@pytest.mark.parametrize("way", WAYS)
def test_one_command_records_one_plans_and_one_runs(way):
    name = "run.%q{RANK}.db" if way == "ddp" else "run.db"
    ebbtide("record", "-o", name, "--", *torchrun(SCRIPT, way), env=ENV)
    plain = take_losses()  # since a recording moves nothing
    options = ("--budget", "60%", *NO_REBUILDS)
    planned = document("plan", *Path().glob("run*.db"), *options, "-o", "plan.db")
    assert planned["worst_rank"] == 1 and planned["swaps"]
    ebbtide(
        "run",
        "--plan",
        "plan.db",
        "--summary",
        "summary.json",
        "--",
        *torchrun(SCRIPT, way),
        env=ENV,
    )
    assert take_losses() == plain
    assert len(summary()["ranks"]) == 2
    for rank in summary()["ranks"]:
        # DDP rebuilds its buckets in the second step.
        assert rank["steps_on_plan"] == STEPS - (2 if way == "ddp" else 1)
        assert rank["peak_bytes"] <= planned["budget_bytes"]
    if THOROUGH:
        run(*torchrun(SCRIPT, way), env=ENV)
        assert take_losses() == plain
        budget = ("--budget", planned["budget_bytes"], "--planning", "wait")
        ebbtide(
            "run", *budget, "-f", "--summary", "summary.json", "--", *torchrun(SCRIPT, way), env=ENV
        )
        assert take_losses() == plain
        for rank in summary()["ranks"]:
            assert rank["steps_on_plan"] and rank["peak_bytes"] <= planned["budget_bytes"]


@thorough
@pytest.mark.parametrize(("way", "name"), [("ddp", "run.%r.db"), ("fsdp", "run.db")])
def test_a_killed_rank_leaves_every_trace_readable(way, name):
    ebbtide("record", "-o", name, "--", *torchrun(SCRIPT, way, "kill=1"), env=ENV, status=1)
    info = document("info", *Path().glob("run*.db"))
    assert [rank["steps"] for rank in info["job"]["ranks"]] == [5, 5]


def test_ranks_compile_the_adapter_at_once_where_there_are_no_locks():
    compiler = Path("compiler")
    compiler.write_text(
        '#!/bin/sh\n[ "$1" = -shared ] || exit 0\n'
        'while [ "$1" != -o ]; do shift; done\necho half >>"$2"; touch began.$$\n'
        'while [ $(ls began.* | wc -l) -lt 2 ]; do sleep 0.01; done; echo whole >>"$2"\n'
    )
    compiler.chmod(0o755)
    script = (
        "import os; from ebbtide_torch import build; child = os.fork()\n"
        "os.write(1, build.adapter().read_bytes()); child and os.wait()"
    )
    env = {
        "CXX": "./compiler",
        "EBBTIDE_CACHE_DIR": "cache",
        "PYTHONPATH": python_path(BUILD / "lib" / "ebbtide" / "python"),
        "LD_PRELOAD": str(BUILD / "tests" / "doubles" / "libnolocks.so"),
    }
    assert run(sys.executable, "-c", script, env=env, timeout=300).stdout == "half\nwhole\n" * 2
