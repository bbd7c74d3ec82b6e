"""Blocks that the kernel, a device or other code is using, which must not move meanwhile."""

import sys

import pytest

from support import (
    BUILD,
    LIBRARY,
    ROOT,
    THOROUGH,
    document,
    ebbtide,
    python_path,
    query,
    require_cuda,
    run,
    summary,
)
from support.doubles import DOUBLES, driver_env

READER, LENDER = (
    BUILD / "tests" / "programs" / name for name in ("syscall_reads", "background_io")
)
REGISTERED = BUILD / "tests" / "programs" / "cuda" / "host_register"
LOADER = (sys.executable, ROOT / "tests" / "scripts" / "reader_thread.py")
BUDGET = 1 << 20
PAGED = ("--budget", BUDGET, "--planning", "off")
CALLS = "read readv pread preadv checked dlsym syscall direct fread recv recvmsg process getrandom"
CALLS += " aio io_submit handler"


def ran(options, *command, env=None):
    words = ("run", *options, "-f", "--summary", "summary.json", "--", *command)
    done = ebbtide(*words, env=env, timeout=300)
    return summary() | {"stdout": done.stdout, "stderr": done.stderr}


def plan_for(*command, directory=".", budget=BUDGET * 3 // 2, env=None):
    trace, plan = f"{directory}/run.db", f"{directory}/plan.db"
    ebbtide("record", "-f", "-o", trace, "--", *command, env=env)
    assert document("plan", trace, "--budget", budget, "--swap", "doa", "-f", "-o", plan)["swaps"]
    return ("--plan", plan)


def held():
    return query("run.db", "SELECT count(*) FROM holds WHERE reason != 'escaped'")[0][0]


@pytest.fixture(scope="module")
def readers_plan(tmp_path_factory):
    return plan_for(READER, "pread", directory=tmp_path_factory.mktemp("reader"))


@pytest.mark.parametrize("call", CALLS.split())
def test_a_system_call_fills_a_block_during_training(call, readers_plan):
    paged = ran(PAGED, READER, call)
    assert paged["paged_bytes"] > 10 * BUDGET and paged["peak_bytes"] <= BUDGET
    assert ran(readers_plan, READER, call)["joins"]


@pytest.mark.threads
def test_calls_are_seen_when_a_program_enables_the_runtime_itself():
    for call in ("read", "recvmsg"):
        assert "paged" in run(READER, call, BUDGET, env={"EBBTIDE_PLANNING": "off"}).stderr


@pytest.mark.parametrize("ending", ["answered", "cancelled", "jumped"])
def test_a_waiting_call_keeps_its_block_in_place_until_it_ends(ending):
    assert ran(PAGED, READER, ending)["peak_bytes"] <= BUDGET


def test_pages_that_the_kernel_keeps_are_pinned_until_their_block_is_freed():
    assert ran(PAGED, READER, "spliced")["peak_bytes"] <= BUDGET


def test_pins_that_no_step_repeats_cost_no_swap_and_no_step():
    plan = plan_for(LENDER, "outside", budget=BUDGET)
    assert held() == 0
    assert ran(plan, LENDER, "outside")["steps_on_plan"] == 7


def test_a_pinned_dataset_may_be_larger_than_the_budget():
    budget = ("--budget", 2 * BUDGET)
    planned = ran((*plan_for(LENDER, "dataset", budget=2 * BUDGET), *budget), LENDER, "dataset")
    assert planned["steps_on_plan"] == 7
    assert ran((*budget, "--planning", "wait"), LENDER, "dataset")["steps_on_plan"] == 5


@pytest.mark.parametrize("how", ["batches", "buffer"])
def test_a_plan_keeps_what_each_step_pins(how):
    plan = plan_for(LENDER, how)
    assert held() and ran(plan, LENDER, how)["steps_on_plan"] >= 6


def test_pins_at_random_meet_swaps_and_copies_in_flight():
    plan = (*plan_for(LENDER, "none"), "--budget", BUDGET * 3 // 2)
    for seed in range(120 if THOROUGH else 6):
        for options in (plan, PAGED):
            done = ran(options, LENDER, "random", seed)
            assert done["peak_bytes"] <= options[options.index("--budget") + 1] or seed % 3 == 2


@pytest.mark.parametrize("how", ["resident", "away"])
def test_registered_memory_stays_on_its_pages_until_it_is_unregistered(how):
    require_cuda()
    done = ran(PAGED, REGISTERED, how, env=driver_env())
    assert done["stdout"] == "on disk\n" and done["peak_bytes"] <= BUDGET


def test_registered_memory_is_planned_for():
    require_cuda()
    plan = plan_for(REGISTERED, "resident", budget=2 * BUDGET, env=driver_env())
    assert held() == 1
    assert ran(plan, REGISTERED, "resident", env=driver_env())["steps_on_plan"] >= 7


def test_more_than_the_budget_may_be_registered_with_a_warning():
    require_cuda()
    assert "pinned for a device" in ran(PAGED, REGISTERED, "all", env=driver_env())["stderr"]


def test_host_blocks_are_no_longer_paged_once_a_gpu_has_the_budget():
    require_cuda()
    done = ran(PAGED, REGISTERED, "shared", env=driver_env(granularity=65536))
    assert done["stdout"] == "in memory\n" and "warning" not in done["stderr"]


def test_registration_is_seen_without_the_preload():
    require_cuda()
    script = ROOT / "tests" / "scripts" / "host_register.py"
    env = driver_env() | {"EBBTIDE_PLANNING": "off"}
    run(sys.executable, script, DOUBLES / "cudart" / "libcudart.so.13", LIBRARY, env=env)


def test_a_loader_thread_in_torch_without_the_preload():
    env = {"PYTHONPATH": python_path(BUILD / "lib" / "ebbtide" / "python")}
    assert "paged" in run(*LOADER, env=env, timeout=300).stderr


def test_numpy_arrays_are_pinned_where_a_compiled_function_makes_them():
    """Its own code is all that TorchDynamo may be given to compile."""
    script = """if True:
        import torch
        from torch._dynamo.utils import counters
        @torch.compile(backend="eager")
        def views(x):
            y = x.sin()
            torch._dynamo.graph_break()
            return y.numpy(), y[::2, 1:].T.numpy(), y[:0].numpy(), y.sum().numpy()
        print([[a.sum() for a in views(torch.ones(512, 256) * i)] for i in range(3)])
        print(counters["frames"])"""
    command = (sys.executable, "-c", script)
    assert ran(("--budget", "4MiB"), *command)["stdout"] == run(*command).stdout
