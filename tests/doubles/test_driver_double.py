"""The doubles of libcuda and libcupti catch what they claim to. The cases are in C, in
doubles/driver/cases."""

import json
import subprocess

import pytest

from support import require_cuda, run
from support.doubles import DOUBLES, VIOLATION, driver_env

CASES = DOUBLES / "cases"
require_cuda()

_LISTED = subprocess.check_output(CASES, env=driver_env(), text=True)
RULES = dict(line.split() for line in _LISTED.splitlines())
MISUSES = [name for name, rule in RULES.items() if rule != "-"]
NEED_SETTINGS = {"limited", "simulated_time", *(name for name in RULES if name.startswith("print"))}
PAGE = 2 << 20


def case(*words, status=0, env=None, **settings):
    env = {**driver_env(**settings), **(env or {})}
    return run(CASES, *words, status=status, env=env, timeout=60)


def test_every_rule_has_a_case():
    assert set(RULES.values()) == {
        "race",
        "overlap",
        "window",
        "pending",
        "callback",
        "deadlock",
        "-",
    }


@pytest.mark.parametrize("name", MISUSES)
def test_misuse_is_caught_under_every_schedule(name):
    for seed in range(6):
        assert case(name, seed=seed).stderr == ""
        (line,) = case(
            name, "misuse", status=VIOLATION, seed=seed, deadlock_ms=5
        ).stderr.splitlines()
        assert line.startswith(f"cuda double: {RULES[name]}: ")


@pytest.mark.parametrize("name", sorted(RULES.keys() - {*MISUSES, *NEED_SETTINGS}))
def test_it_answers_as_a_driver_would(name):
    assert case(name).stderr == ""


def test_capacities_are_finite():
    limits = {"device_bytes": 3 * PAGE, "pinned_bytes": PAGE, "mappings": 1, "no_host_handles": 2}
    assert case("limited", **limits).stderr == ""


def test_frees_can_wait():
    assert case("free_under_a_kernel", "misuse", free_waits=True).stderr == ""


def test_the_seed_chooses_among_legal_orders():
    orders = [case("print_the_order", seed=seed).stdout for seed in range(10)]
    assert all(sorted(order[:-1]) == sorted("ab" * 40) and order[-1] == "!" for order in orders)
    assert len(set(orders)) > 5
    assert case("print_the_order", seed=3).stdout == orders[3]


def test_a_copy_takes_its_latency_and_its_bytes_over_the_rate():
    done = case("simulated_time", link_bytes_per_s=1024, latency_ns=7_000_000)
    assert done.stdout == "1024007"


@pytest.mark.parametrize(
    ("settings", "upload_ms"),
    [({}, 4), ({"link_in_bytes_per_s": 500}, 8), ({"duplex_percent": 25}, 16)],
)
def test_a_small_read_waits_for_every_chunk_that_can_start_before_it(settings, upload_ms):
    slow = {"link_bytes_per_s": 1000, "latency_ns": 0, "kernel_ns": 100 * 10**9}
    behind, upload, ahead, *delays = map(
        int, case("print_the_queues", **slow, **settings).stdout.split()
    )
    assert (behind, upload, ahead) == (64_004, upload_ms, 4)
    assert delays == [1, 64_000]


def test_host_pages_can_take_as_long_as_on_an_h100():
    done = case("print_the_time_of_host_pages", mapping_times=1, kernel_ns=100 * 10**9)
    assert done.stdout.split() == ["79", "95"]


def test_a_context_can_take_memory():
    assert case("print_what_is_in_use", context_bytes=700 << 20).stdout == str(
        (700 << 20) + 2 * PAGE
    )


@pytest.mark.parametrize(
    ("settings", "changes"),
    [
        ({}, {}),
        ({"cupti_drop": 10}, {"kernels": 91, "joined": 90, "dropped": 10}),
        ({"cupti_zero": 10}, {"untimed": 10}),
    ],
)
def test_activity_records(settings, changes):
    nvtx = {"NVTX_INJECTION64_PATH": str(DOUBLES / "libcupti.so.13")}
    counts = json.loads(case("print_the_activity", env=nvtx, **settings).stdout)
    whole = {"kernels": 101, "joined": 100, "copies": 1, "sets": 1, "markers": 2}
    assert counts == {**whole, "untimed": 0, "dropped": 0, **changes}


def test_launches_can_be_null():
    assert "is 0, not 2" in case("read_after_write", status=1, null_launch=1, poison=0).stderr


@pytest.mark.parametrize("setting", [{"seed": "one"}, {"granularity": 5000}, {"fail": "cuNone:1"}])
def test_a_bad_setting_is_named(setting):
    (name,) = setting
    assert f"CUDA_DOUBLE_{name.upper()} must be" in case(status=2, **setting).stderr
