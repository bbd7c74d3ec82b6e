"""The library keeps SIGSEGV deliverable, and a program that blocks it cannot tell."""

import signal

import pytest

from support import BUILD, ebbtide, run

PROGRAM = BUILD / "tests" / "programs" / "signal_masks"
RUN = ("run", "--budget", "1MiB", "--", PROGRAM)


@pytest.mark.parametrize(
    "case", ["random_changes", "jump_out", "jump_out blocked", "wait_for_sent"]
)
def test_masks_behave_as_in_a_plain_run(case):
    plain = run(PROGRAM, *case.split()).stdout
    assert plain and ebbtide(*RUN, *case.split()).stdout == plain


@pytest.mark.parametrize(
    "case",
    [
        *(f"crash {how}" for how in ("pthread_sigmask", "sa_mask", "sigsuspend", "syscall")),
        *(f"crash_past_handler {how}" for how in ("sigprocmask", "inherited", "attributes")),
        "crash_in_handler",
    ],
)
def test_a_real_fault_ends_the_process(case):
    plain = run(PROGRAM, *case.split(), status=-signal.SIGSEGV).stdout
    assert ebbtide(*RUN, *case.split(), status=128 + signal.SIGSEGV).stdout == plain
