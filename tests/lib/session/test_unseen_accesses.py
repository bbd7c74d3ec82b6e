"""Under plans that drop blocks, a program uses its blocks outside ops and gets a plain run's
results."""

import re
import signal
from functools import cache

import pytest

from support import BUILD, ebbtide, run, summary
from support.fault_injection import FAULT_LIBRARY

PROGRAM = BUILD / "tests" / "programs" / "unseen_accesses"
STEPS = 7
STRAY_STEP = 4  # after those whose rebuilds are checked, which would mend a wrong one
ONLY_REBUILDS = ("--swap", "none", "--recompute", "search")
PLANS = {
    "rebuilds": ("--budget", "90%", *ONLY_REBUILDS),
    # Dropping every activation is not enough, and the link makes any swap worse than any replay.
    "both": ("--budget", "55%", "--link", "100KB/s,10us"),
}

USED_DROPPED = "the program used a block that the plan had dropped"
WROTE_SOURCE = "the program wrote to a block that a rebuild needed"
LENT = "a block that was dropped, or that a rebuild needed, was given to other code"
NOT_CAPTURED = "an op that the plan replays had no recipe, or its inputs had changed"
ANY = "any reason, or none"

# Why each route leaves a plan without swaps, or None if it stays on it.
ROUTES = {
    "read": USED_DROPPED,
    "write_source": WROTE_SOURCE,
    "write_dropped": ANY,
    "write_before_drop": NOT_CAPTURED,
    "write_edges": ANY,
    "write_edges_between_ops": ANY,
    "write_edges_and_free": None,
    "write_call": USED_DROPPED,
    "fwrite_call": USED_DROPPED,
    "send_call": USED_DROPPED,
    "writev_call": USED_DROPPED,
    "read_call": WROTE_SOURCE,
    "readv_call": WROTE_SOURCE,
    "long_write_call": "a block that the plan drops was in use by other code",
    "long_read_call": NOT_CAPTURED,
    "lend_dropped": LENT,
    "lend_source": LENT,
    "lend_to_device": LENT,
    "lend_early": NOT_CAPTURED,
    "pin_dropped": LENT,
    "lend_neighbor": None,
    "escape": None,
    "fork": "the program forked while a block was dropped",
    "write_call_in_handler": ANY,
    "read_in_handler": ANY,
    "own_faults": USED_DROPPED,
    "read_in_own_handler": USED_DROPPED,
}
THREADED_ROUTES = {
    "read_in_threads": USED_DROPPED,
    "read_at_any_time": ANY,
    "write_in_threads": WROTE_SOURCE,
    "write_edge_in_replay": None,
    "write_edge_in_update": None,
    "read_in_replay": ANY,
}


@pytest.fixture(scope="module")
def plans(tmp_path_factory):
    place = tmp_path_factory.mktemp("plans")
    ebbtide("record", "-o", place / "trace.db", "--", PROGRAM, 5)
    for name, options in PLANS.items():
        ebbtide("plan", place / "trace.db", *options, "-o", place / f"{name}.db")
    return {name: place / f"{name}.db" for name in PLANS}


@cache
def plain(*arguments):
    return run(PROGRAM, *arguments).stdout


def run_same(options, *arguments, **settings):
    """Returns the summary and the messages of a run that has given a plain run's results."""
    done = ebbtide(
        "run", *options, "--summary", "summary.json", "--", PROGRAM, *arguments, **settings
    )
    assert done.stdout == plain(*arguments)
    return summary(), done.stderr


def check_route(plans, plan, route, reason, **settings):
    s, _ = run_same(("--plan", plans[plan]), STEPS, route, STRAY_STEP, STRAY_STEP, **settings)
    assert s["recomputed_bytes"] and not s["banned_ops"]
    assert set(s["off_plan_steps"]) <= {0, STRAY_STEP}
    if plan == "both":
        assert s["moved_bytes"] > s["paged_bytes"]
    elif reason != ANY:
        assert s["off_plan_because"] == reason
        assert (STRAY_STEP in s["off_plan_steps"]) == bool(reason)


@pytest.mark.parametrize("plan", PLANS)
@pytest.mark.parametrize("route", ROUTES)
def test_an_unseen_access(plans, plan, route):
    check_route(plans, plan, route, ROUTES[route])


@pytest.mark.threads
@pytest.mark.parametrize("plan", PLANS)
@pytest.mark.parametrize("route", THREADED_ROUTES)
def test_an_unseen_access_by_another_thread(plans, plan, route):
    check_route(plans, plan, route, THREADED_ROUTES[route])


@pytest.mark.parametrize(
    "how",
    [
        *("pthread_sigmask", "sigprocmask", "syscall", "sigblock", "sighold", "swapcontext"),
        *("inherited", "attributes", "sa_mask", "sigsuspend", "ppoll", "pselect", "epoll_pwait"),
        "timer",
    ],
)
def test_a_read_with_sigsegv_blocked(plans, how):
    check_route(plans, "rebuilds", "read", USED_DROPPED, env={"BLOCKED_BY": how})


def test_a_write_with_sigsegv_blocked(plans):
    env = {"BLOCKED_BY": "pthread_sigmask"}
    check_route(plans, "rebuilds", "write_in_threads", WROTE_SOURCE, env=env)


def test_a_process_that_starts_with_sigsegv_blocked(plans):
    before = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGSEGV})
    try:
        check_route(plans, "rebuilds", "read", USED_DROPPED, env={"BLOCKED_BY": "parent_process"})
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


@pytest.mark.parametrize("how", ["early_thread", "early_handler"])
def test_sigsegv_was_blocked_before_ebbtide_was_enabled(plans, how):
    arguments = (STEPS, "read", STRAY_STEP, STRAY_STEP)
    env = {"BLOCKED_BY": how, "ENABLE_PLAN": str(plans["rebuilds"])}
    done = run(PROGRAM, *arguments, env=env)
    assert done.stdout == plain(*arguments) and USED_DROPPED in done.stderr


def test_a_source_that_is_pinned_until_freed_is_never_protected(plans):
    s, _ = run_same(("--plan", plans["rebuilds"]), 6, "pin_early", STRAY_STEP, 5)
    assert (s["off_plan_steps"], s["off_plan_because"]) == ([0, STRAY_STEP, 5], NOT_CAPTURED)


def test_a_replay_exceeds_the_budget_rather_than_fail(plans):
    options = ("--plan", plans["rebuilds"], "--budget", "4.2MiB")
    _, messages = run_same(options, STEPS, "allocate_in_replay", STRAY_STEP, STRAY_STEP)
    assert "to rebuild a dropped block" in messages


def test_the_example_with_recipes_needs_no_swaps():
    example = BUILD / "examples" / "recipes"
    options = ("--budget", "15MiB", *ONLY_REBUILDS, "--planning", "wait")
    done = ebbtide("run", *options, "--summary", "summary.json", "--", example)
    assert done.stdout == run(example).stdout
    assert summary()["steps_on_plan"] == 7 and summary()["recomputed_bytes"]


def test_a_later_handler_gets_only_the_programs_own_fault(plans):
    arguments = (STEPS, "crash", STRAY_STEP, STRAY_STEP)
    done = ebbtide(
        "run", "--plan", plans["rebuilds"], "--", PROGRAM, *arguments, status=128 + signal.SIGSEGV
    )
    assert done.stdout == "read\ncrashed\n"


BANS = {
    "nondeterministic": "a rebuilt block differed from its original",
    "failing": "a replay failed",
    "read": USED_DROPPED,
    "write_source": WROTE_SOURCE,
    "write_before_drop": NOT_CAPTURED,
}


@pytest.mark.parametrize("saved", [True, False])
@pytest.mark.parametrize("route", BANS)
def test_ops_are_banned_and_the_run_ends_on_a_new_plan(plans, route, saved):
    steps = 18
    options = ("--plan", plans["both"]) if saved else ("--budget", "4.2MiB", *ONLY_REBUILDS)
    s, messages = run_same((*options, "--planning", "wait"), steps, route, 0, steps)
    assert s["banned_ops"] and s["banned_because"] == BANS[route]
    assert f"of op, because {BANS[route]}\n" in messages
    named = re.findall(r"warning: (.+) is no longer replayed, because", messages)
    assert len(set(named)) == len(named) == s["banned_ops"] and set(named) <= {"linear", "scale"}
    if saved:
        assert s["plans_made"] and not s["no_plan_because"]
        assert steps - 1 not in s["off_plan_steps"]
        assert s["peak_bytes"] <= 0.55 * 4.6 * 2**20
    else:  # there is nothing left to drop, and --swap none still holds
        assert s["moved_bytes"] == s["paged_bytes"]
        assert "there was no new plan because" in messages


@pytest.mark.parametrize("route", ["one_differs", "one_fails"])
def test_a_bare_budget_plans_again_with_the_other_ops(route):
    options = ("--budget", "4.4MiB", *ONLY_REBUILDS, "--planning", "wait")
    s, _ = run_same(options, 11, route, 0, 11)
    assert s["banned_ops"] and s["plans_made"] == 2
    assert s["off_plan_steps"] == list(range(6))  # two recordings, and the step between them


def test_a_saved_plan_without_swaps_gives_way_to_swaps_if_nothing_else_fits(plans):
    s, _ = run_same(("--plan", plans["rebuilds"], "--planning", "wait"), 9, "failing", 0, 9)
    assert s["banned_ops"] and s["plans_made"] == 1
    assert s["moved_bytes"] > s["paged_bytes"] and 8 not in s["off_plan_steps"]


def test_a_ban_makes_no_plan_if_planning_is_off(plans):
    options = ("--plan", plans["both"], "--planning", "off")
    s, messages = run_same(options, STEPS, "nondeterministic", 0, STEPS)
    assert s["banned_ops"] and not s["plans_made"]
    assert "there was no new plan because planning during the run was off" in messages


def test_ops_that_cannot_be_captured_are_banned(plans):
    s, _ = run_same(("--plan", plans["rebuilds"], "--planning", "off"), 5, "lend_early", 0, 5)
    assert s["banned_because"] == NOT_CAPTURED


def test_steps_that_stray_now_and_then_ban_nothing(plans):
    s, _ = run_same(("--plan", plans["rebuilds"]), 8, "read_in_every_other_step", 1, 8)
    assert (s["off_plan_steps"], s["banned_ops"]) == ([0, 1, 3, 5, 7], 0)


def test_nothing_is_dropped_without_the_wrappers(plans):
    options, env = ("--plan", plans["rebuilds"]), {"SEALED_TABLES": "1"}
    s, messages = run_same(options, 3, "write_call", 0, 3, env=env)
    assert "cannot intercept the program's system calls" in messages
    assert not s["recomputed_bytes"]


def test_two_steps_that_stray_ban_nothing(plans):
    s, _ = run_same(("--plan", plans["rebuilds"]), STEPS, "read", 3, 4)
    assert (s["off_plan_steps"], s["banned_ops"]) == ([0, 3, 4], 0)


@pytest.mark.parametrize("room_bytes", [0, 100 << 10, 600 << 10])
def test_a_full_disk_loses_nothing_while_an_original_is_saved(plans, tmp_path, room_bytes):
    """The budget is so large that nothing else is written."""
    (tmp_path / "swap").mkdir()
    (tmp_path / "counts").write_bytes(bytes(16))
    env = {
        "LD_PRELOAD": str(FAULT_LIBRARY),
        "EBBTIDE_SWAP_DIR": str(tmp_path / "swap"),
        "FAULT": "full",
        "FAULT_IN": str(tmp_path / "swap"),
        "FAULT_AT": str(room_bytes),
        "FAULT_COUNTS": str(tmp_path / "counts"),
    }
    s, messages = run_same(("--plan", plans["rebuilds"], "--budget", "16MiB"), 3, env=env)
    assert s["off_plan_because"] == "a block could not be copied to check its rebuild"
    assert "No space left on device" in messages
