"""Removes each of recomputation's guards in turn, and requires its unit tests to fail."""

import os
import signal
import subprocess
from pathlib import Path

import pytest

from support import BUILD, ROOT, run, thorough

FOLDER = ROOT / "src" / "lib" / "recompute"

# The file, the text, and what takes its place.
GUARDS = {
    "a used block is rebuilt": ("guard.c", "!ebb_is_complete(block) ||", "false ||"),
    "a written source is waited for": ("guard.c", "(block->readers || block->in_use)", "false"),
    "dependants are rebuilt first": ("guard.c", "ebb_rebuild_all(rc, why->source);", ""),
    "a write makes a new version": ("guard.c", "block->version++;", ""),
    "a write voids the recipe": ("guard.c", "block->described = false;", ""),
    "a freed source is kept": ("guard.c", "(block->readers && !(on_plan", "(false && !(on_plan"),
    "a block in use is kept": ("guard.c", "block->kept || block->in_use", "block->kept"),
    "an update needs a recipe before it": ("capture.c", "&& !use->described", "&& false"),
    "an exposed block is no operand": ("capture.c", "rc->hooks->is_exposed(rc, use->extent)", "0"),
    "a banned op is not captured": ("capture.c", "!ebb_is_banned(rc, op->name_hash)", "true"),
    "only a rebuildable block is dropped": (
        "planned.c",
        "!ebb_lineage_can_rebuild(&rc->lineage, block))",
        "false)",
    ),
    "an open op's block is not dropped": ("planned.c", "slot->pinned ||", ""),
    "a needed source is not released": ("planned.c", "if (!block->readers ||", "if (true ||"),
    "a replay needs its sources": (
        "planned.c",
        "!ebb_lineage_can_replay(&rc->lineage, (uint32_t)instr->value)",
        "false",
    ),
    "a step's end rebuilds all": ("guard.c", "ebb_rebuild_all(rc, reason);", ""),
    "a rebuild is checked": ("replay.c", "if (block->original)", "if (false)"),
    "a failed replay is noticed": ("replay.c", "handle_failure(rc, number);", ";"),
}


def build(file, source):
    """The unit tests, with this in place of one source file."""
    Path("changed.c").write_text(source)
    listed = run(
        "make",
        "-nW",
        FOLDER.relative_to(ROOT) / file,
        f"BUILD={BUILD}",
        BUILD / "tests/unit",
        cwd=ROOT,
    )
    link = listed.stdout.splitlines()[-1]
    own = str(BUILD / "obj" / (FOLDER / file).relative_to(ROOT).with_suffix(".o"))
    link = link.replace(own, "changed.c").replace(f"-o {BUILD}/tests/unit", "-o unit")
    run("sh", "-c", f'{link} -w -D_GNU_SOURCE -I"$0/src" -I"$0/include"', ROOT)


def first_failure():
    env = {k: v for k, v in os.environ.items() if k != "THOROUGH"}
    env |= {"CK_RUN_CASE": "recompute", "CK_TAP_LOG_FILE_NAME": "-"}
    with subprocess.Popen(
        ["./unit"], env=env, stdout=subprocess.PIPE, text=True, start_new_session=True
    ) as tests:
        failure = next((line for line in tests.stdout if line.startswith("not ok")), None)
        if failure:
            os.killpg(tests.pid, signal.SIGKILL)
    return failure


@pytest.mark.parametrize("guard", GUARDS)
def test_each_guard_is_still_in_the_source(guard):
    file, text, _ = GUARDS[guard]
    assert (FOLDER / file).read_text().count(text) == 1


@thorough
@pytest.mark.parametrize("guard", GUARDS)
def test_a_guard_cannot_be_removed(guard):
    file, text, replacement = GUARDS[guard]
    build(file, (FOLDER / file).read_text().replace(text, replacement))
    assert first_failure()
