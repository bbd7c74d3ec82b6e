"""Ordinary code does not break a budget on the CPU."""

import subprocess
from pathlib import Path

import pytest

from support import BUILD, EBBTIDE, ebbtide, run, summary

PROGRAM = BUILD / "tests" / "programs" / "budget_limits"
MIB = 1 << 20
RUN = ("run", "--budget", MIB, "--summary", "summary.json")


@pytest.mark.parametrize("how", ["swapped", "used"])
def test_gaps_between_small_blocks_take_no_mappings(how):
    done = ebbtide(*RUN, "--planning", "off", "--", PROGRAM, "many_small", how)
    assert int(done.stdout) < 200  # two for each of 64 frames; there are 1000 gaps


def test_running_out_of_mappings_is_named():
    if int(Path("/proc/sys/vm/max_map_count").read_text()) > 1 << 21:
        pytest.skip("vm.max_map_count is too high to reach")
    words = [EBBTIDE, *RUN, "--planning", "off", "--", PROGRAM, "no_mappings_left"]
    done = subprocess.run(list(map(str, words)), capture_output=True, text=True)
    assert "vm.max_map_count" in done.stderr.splitlines()[0]
    assert "swap directory" not in done.stderr and "--budget" not in done.stderr


@pytest.mark.parametrize("how", ["swapped", "used"])
def test_freed_swap_space_goes_back_to_the_disk(how):
    Path("swap").mkdir()
    env = {"EBBTIDE_SWAP_DIR": str(Path("swap").resolve())}
    done = ebbtide(*RUN, "--planning", "off", "--", PROGRAM, "free_swapped", how, env=env)
    full, freed = map(int, done.stdout.split())
    assert full >= 15 * MIB
    assert freed <= 3.5 * MIB  # the blocks that are kept, and at most the budget


def test_small_gaps_in_the_swap_file_go_back_together():
    Path("swap").mkdir()
    env = {"EBBTIDE_SWAP_DIR": str(Path("swap").resolve())}
    done = ebbtide(*RUN, "--planning", "off", "--", PROGRAM, "free_small", env=env)
    full, with_gaps, freed = map(int, done.stdout.split())
    assert min(full, with_gaps) >= 14 * MIB
    assert freed <= 1.25 * MIB


def test_ops_that_fit_one_at_a_time_succeed_together():
    ebbtide(*RUN, "--", PROGRAM, "overlapping_ops", timeout=300)
    assert summary()["peak_bytes"] <= MIB


@pytest.mark.parametrize("planning", ["off", "wait"])
@pytest.mark.parametrize(
    "script",
    ["sn", "sw", "esn", "sesn", "sesw", "sesdsn", "sesdn", "esdsesn", "sesdsesdsw", "esvn"],
)
def test_a_segfault_ends_the_program_as_in_a_plain_run(script, planning):
    plain = run(PROGRAM, "segfault", script.replace("w", "n"), status=-11)
    words = ("--planning", planning, "--", PROGRAM, "segfault", script)
    assert ebbtide(*RUN, *words, status=139, timeout=300).stdout == plain.stdout
