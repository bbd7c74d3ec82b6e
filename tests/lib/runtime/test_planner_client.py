"""How the library loads the plan in EBBTIDE_PLAN, and what it says when it cannot."""

import os
import shutil
from pathlib import Path

import pytest

from support import EBBTIDE, LIBRARY, MLP, ebbtide, refused, run


def make_plan():
    ebbtide("record", "-o", "run.db", "--", MLP)
    ebbtide("plan", "run.db", "--budget", "75%", "-o", "plan.db")


def install(helper):
    """The environment for a copy of the library whose command is this shell script, if any."""
    for directory in ("bin", "lib"):
        os.mkdir(directory)
    shutil.copy(LIBRARY, "lib")
    if helper:
        Path("bin/ebbtide").write_text(f"#!/bin/sh\n{helper}\n")
        os.chmod("bin/ebbtide", 0o755)
    return {"LD_PRELOAD": os.path.abspath("lib/libebbtide.so"), "EBBTIDE_PLAN": "plan.db"}


def test_a_bad_plan_gets_the_same_error_as_from_the_command():
    make_plan()
    Path("cut.db").write_bytes(Path("plan.db").read_bytes()[:5000])
    for path in ("absent.db", "absent\033[0m", "run.db", "cut.db", "."):
        expected = refused("run", "--plan", path, "--", MLP, status=125)
        assert run(MLP, env={"EBBTIDE_PLAN": path}, status=125).stderr == expected + "\n"


@pytest.mark.parametrize(
    ("helper", "because"),
    [
        (None, "cannot run"),
        ("exit 0", "no answer; is it from another build?"),
        ("kill -9 $$", "killed by signal 9"),
        ("echo 'libz.so.1: cannot open' >&2", "failed: libz.so.1: cannot open"),
        (r"printf 'x\nebbtide: warning\nebbtide: out of memory\n' >&2", "failed: out of memory"),
    ],
)
def test_a_helper_that_fails_stops_the_program_and_says_why(helper, because):
    done = run(MLP, env=install(helper), status=125)
    (line,) = done.stderr.splitlines()
    assert line.startswith("ebbtide: cannot load plan.db: ") and because in line
    assert done.stdout == ""


def test_a_reply_that_is_cut_short_is_never_executed():
    make_plan()
    env = install(f'"{EBBTIDE}" "$@"; truncate -s -1 /proc/self/fd/1')
    assert "reply is incomplete" in run(MLP, env=env, status=125).stderr


def test_a_plan_may_be_an_inherited_descriptor():
    make_plan()
    with open("plan.db", "rb") as plan:
        env = {"EBBTIDE_PLAN": f"/dev/fd/{plan.fileno()}"}
        done = run(MLP, env=env, pass_fds=[plan.fileno()])
    assert "steps on plan, 1 off" in done.stderr
