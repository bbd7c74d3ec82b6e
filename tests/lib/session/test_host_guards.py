"""Removes each guard against unseen accesses in turn, and requires a test of those to fail."""

import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from support import BUILD, ROOT, run, thorough

LIB = ROOT / "src" / "lib"
TESTS = Path(__file__).with_name("test_unseen_accesses.py")
HANG_S = 60

# By file: the text, what takes its place, and the tests that notice.
GUARDS = {
    "host/fault_handler.c": [
        ("if (serve && serve(address))", "if (false)", "read-rebuilds"),
        ("action.sa_sigaction(SIGSEGV, info, context);", "abort();", "own_faults"),
    ],
    "host/mapping.c": [
        ("is_read_only(host, begin + done) ?", "false ?", "write_source-both"),
    ],
    "host/protection.c": [
        ("on ? PROT_READ :", "false ? PROT_READ :", "write_source or write_before_drop"),
        ("ebb_host_relocate(host, pages_of(host, block));", "", "read_in_replay"),
    ],
    "recompute/guard.c": [
        ("block && ebb_recompute_was_written(rc, block)", "false", "write_edges_between_ops"),
        ("ebb_blame_writers(rc, block, why->dropped);", ";", "are_banned and read"),
        ("ebb_blame_readers(rc, block, why->source);", ";", "are_banned and write_source"),
    ],
    "recompute/planned.c": [
        ("ebb_recompute_protect(rc, block, 0);", "", "read_in_replay"),
        ("ebb_blame_for_refusal(rc, due, mismatch);", ";", "are_banned"),
        ("ebb_clear_blame(rc);", "", "ban_nothing"),
    ],
    "recompute/replay.c": [
        ("rc->hooks->undo_writes(rc, extent, copy);", "", "write_edges-rebuilds"),
        ("|| !copy_written_sources(rc))", "|| true)", "write_edge_in_replay"),
        ("copy_small_sources(rc);", ";", "write_edge_in_update"),
        ("block->readers || block->unreplayed;", "false;", "write_dropped"),
    ],
    "recompute/state.c": [
        ("(block->readers || block->kept) &&", "false &&", "write_edges_and_free"),
    ],
    "session/host_fork.c": [
        ("while (!ebb_replaying &&", "while (false &&", "fork-rebuilds"),
        ("pthread_atfork(before_other_handlers, NULL, NULL);", "", "fork-rebuilds"),
    ],
    "session/host_pins.c": [
        ("+ 1 : 0});\n    guard_loan(s, address);", "+ 1 : 0});", "lend"),
        ("return find_loan(s, block, &loan) ||", "return", "lend_early"),
        (
            "pinned_until_freed, block.offset_bytes) != EBB_NONE",
            "pinned_until_freed, 1) == 0",
            "pin",
        ),
        ("guard_loan(s, address);\n    ebb_io_pins", "ebb_io_pins", "pin"),
    ],
    "session/host_recompute.c": [
        ("|| ebb_syscall_uses(block, EBB_WRITE)", "", "long_read_call"),
        ("!ebb_syscall_uses(block, EBB_READ)", "true", "long_write_call"),
        ("s->defers_signals = true;", ";", "in_handler"),
        ("!(s->wraps_syscalls && s->wraps_signals)", "false", "without_the_wrappers"),
        (".banned = banned,", "", "are_banned"),
    ],
    "session/signal_wrappers.c": [
        ("return ebb_fault_handler_sigaction(real,", "return real(number,", "own_faults"),
        ("&& ebb_wrap_mask_functions()", "", "sigsegv_blocked"),
    ],
    "session/syscall_pins.c": [
        ("ebb_host_guard_buffers(s, pins->buffers, pins->count, pins->mode);", "", "_call"),
        ("*nearest = cover(*nearest, buffer);", "", "v_call"),
    ],
}
CASES = [(file, *guard) for file, guards in GUARDS.items() for guard in guards]


def build(file, source):
    """A build with this in place of one source file of the library."""
    for part in ("bin", "lib", "tests/programs", "tests/doubles"):
        shutil.copytree(BUILD / part, Path("build", part), symlinks=True)
    Path("changed.c").write_text(source)
    library, path = BUILD / "lib" / "libebbtide.so", (LIB / file).relative_to(ROOT)
    link = run("make", "-nW", path, f"BUILD={BUILD}", library, cwd=ROOT).stdout.splitlines()[-1]
    link = link.replace(str(BUILD / "obj" / path.with_suffix(".o")), "changed.c")
    link = link.replace(f"-o {library}", "-o build/lib/libebbtide.so")
    run("sh", "-c", f'{link} -w -fPIC -D_GNU_SOURCE -I"$0/src" -I"$0/include"', ROOT)
    return Path("build").absolute()


def fail_or_hang(tests, build_path):
    command = [sys.executable, "-m", "pytest", "-x", TESTS, "-k", tests, "--basetemp", "inner"]
    env = {**os.environ, "BUILD": str(build_path)}
    with subprocess.Popen(
        command, env=env, stdout=subprocess.PIPE, text=True, start_new_session=True
    ) as inner:
        try:
            return " 1 failed" in inner.communicate(timeout=HANG_S)[0]
        except subprocess.TimeoutExpired:
            os.killpg(inner.pid, signal.SIGKILL)
            return True


def test_each_guard_is_still_in_the_source():
    for file, text, *_ in CASES:
        assert (LIB / file).read_text().count(text) == 1, (file, text)


@thorough
def test_an_unchanged_library_passes():
    file = CASES[0][0]
    assert not fail_or_hang("read-rebuilds", build(file, (LIB / file).read_text()))


@thorough
@pytest.mark.parametrize(("file", "text", "replacement", "tests"), CASES)
def test_a_guard_cannot_be_removed(file, text, replacement, tests):
    source = (LIB / file).read_text().replace(text, replacement)
    assert fail_or_hang(tests, build(file, source))
