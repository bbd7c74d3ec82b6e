"""Several GPUs in one process, on the doubles. programs/cuda/multi_gpu.c explains the words."""

import json
import sys
from functools import cache
from itertools import product
from operator import mul

import pytest

from support import (
    BUILD,
    NO_REBUILDS,
    ROOT,
    THOROUGH,
    document,
    ebbtide,
    query,
    refused,
    require_cuda,
    run,
    summary,
)
from support.cudart import cudart_env
from support.doubles import DOUBLES, driver_env

require_cuda()

GPUS = BUILD / "tests" / "programs" / "cuda" / "multi_gpu"
ENV = driver_env(devices=4, granularity=65536)
PAGE = 65536
BUDGET = 50 * PAGE  # of a peak load of 72, or of 62 on the uneven GPU
QUICK = ("--budget", BUDGET, "--time-limit", "2s")
DRIVERS = ["threads", "together", "apart", "coordinator"]
WAYS = ["copies", "uneven", "kernels", ""]
SUMMARY = ("--summary", "summary.json", "--force")


@cache
def checksums(words):
    return run(GPUS, *words.split(), env=ENV).stdout


def record(words, *options, **env):
    done = ebbtide("record", *options, "--", GPUS, *words.split(), env=ENV | env)
    assert done.stdout == checksums(words) and "warning" not in done.stderr


def run_program(words, *options, **env):
    done = ebbtide("run", *options, *SUMMARY, "--", GPUS, *words.split(), env=ENV | env)
    assert done.stdout == checksums(words)
    return done


def planned(*words):
    return document("plan", *words, *QUICK, "-f", "-o", "plan.db")


def column(found, key):
    return [row[key] for row in found["job"]["ranks"]]


def of_each(key):
    return [device[key] for device in summary()["devices"]]


def assert_on_plan(steps):
    """Except the first."""
    for on_plan, made in zip(of_each("steps_on_plan"), steps, strict=True):
        assert on_plan >= made - 1
    assert summary()["processes"] == 1


def as_rank(rank):
    return dict(RANK=str(rank), LOCAL_RANK=str(rank), WORLD_SIZE="2", LOCAL_WORLD_SIZE="2")


@pytest.mark.parametrize(
    ("driver", "way"), [*(product(DRIVERS, WAYS) if THOROUGH else zip(DRIVERS, WAYS, strict=True))]
)
def test_each_gpu_is_recorded_planned_and_run(driver, way):
    words, steps = f"{driver} {way}", [8, 8, 5] if driver == "threads" else [8, 8]
    record(words)
    plan = planned("ebbtide.db")
    assert column(plan, "device") == list(range(len(steps)))
    assert column(plan, "plan_of_device")[1] == (1 if way == "uneven" else 0)
    assert plan["swaps"] and plan["job"]["worst"] == "GPU 0"
    run_program(words, "--plan", "plan.db", *["--validate"] * (driver == "together"))
    assert_on_plan(steps)
    assert of_each("predicted_bytes") == column(plan, "footprint_bytes")
    assert max(of_each("peak_bytes")) <= BUDGET and min(of_each("moved_bytes")) > 0


@pytest.mark.parametrize(
    ("words", "on_plan"),
    [
        ("coordinator copies", [[37, 35], [34, 37]]),  # either thread's GPU may be recorded first
        ("together uneven", [[37, 35]]),
        ("apart kernels", [[37, 35]]),
    ],
)
def test_a_budget_alone_gives_each_gpu_a_plan_in_turn(words, on_plan):
    done = run_program(f"{words} long", "--budget", BUDGET, "--planning", "wait")
    assert "warning" not in done.stderr
    assert of_each("plans_made") == [1, 1] and of_each("steps_on_plan") in on_plan
    assert max(of_each("peak_bytes")) <= BUDGET


@pytest.mark.parametrize("planning", ["wait", "background"])
def test_recording_for_a_plan_begins_while_other_threads_are_in_the_driver(planning):
    for seed in range(40 if THOROUGH else 2):
        options = ("--budget", BUDGET, "--planning", planning)
        done = run_program("threads copies long", *options, CUDA_DOUBLE_SEED=str(seed))
        assert "interposer" not in done.stderr and max(of_each("peak_bytes")) <= BUDGET


def test_marks_by_a_thread_without_a_gpu_cost_only_the_first_step():
    record("together")
    planned("ebbtide.db")
    run_program("together interrupted", "--plan", "plan.db")
    assert_on_plan([8, 8])


def test_a_gpu_that_falls_idle_delays_no_other():
    run_program("apart idle long", "--budget", BUDGET, "--planning", "wait")
    assert of_each("plans_made") == [0, 1] and of_each("steps_on_plan") == [0, 33]
    record("apart idle")
    planned("ebbtide.db")
    assert "is validated" in run_program("apart idle", "--plan", "plan.db", "--validate").stderr


def test_a_gpu_that_gets_no_plan_is_named_and_paged():
    done = run_program("together plain", "--budget", BUDGET, "--planning", "wait")
    assert "no plan was made for GPU 0" in done.stderr and min(of_each("paged_bytes")) > 0
    assert max(of_each("peak_bytes")) <= BUDGET


def test_recording_within_a_budget():
    record("together uneven", "--budget", BUDGET)
    planned("ebbtide.db")
    run_program("together uneven", "--plan", "plan.db")
    assert of_each("steps_on_plan") == [7, 7]


def test_each_plan_is_validated_by_a_gpu_that_follows_it():
    record("apart plain uneven")
    planned("ebbtide.db", "--swap-scanned")
    validating = ("--plan", "plan.db", "--validate")
    assert "1 of the 2 plans" in run_program("apart plain uneven idle", *validating).stderr
    command = ("run", "--plan", "plan.db", "--", GPUS, "apart", "plain", "uneven")
    assert "run --validate" in refused(*command, env=ENV, status=125)
    run_program("apart plain uneven", *validating)
    run_program("apart plain uneven", "--plan", "plan.db")
    assert min(of_each("steps_on_plan")) >= 7


def test_a_report_names_the_worst_gpu_and_one_can_be_picked():
    record("together uneven")
    assert "for GPU 0, the worst of 2 GPUs" in ebbtide("info", "ebbtide.db").stdout
    report = document("report", "ebbtide.db", *QUICK, "--swap", "doa")
    assert column(report, "peak_load_bytes") == [72 * PAGE, 62 * PAGE]
    assert (report["worst_rank"], report["job"]["worst_device"]) == (None, 0)
    assert "GPU 1: " in refused("plan", "ebbtide.db", "--budget", 8 * PAGE, status=1)
    assert document("info", "ebbtide.db", "--device", "1")["peak_load_bytes"] == 62 * PAGE
    assert "this is GPU 0" in ebbtide("export", "ebbtide.db").stderr
    assert "only GPU 0 is copied" in ebbtide("import", "ebbtide.db", "-o", "one.db").stderr
    planned("ebbtide.db")
    timelines = [
        ebbtide("export", "plan.db", "--format", "chrome", *picked).stdout
        for picked in ((), ("--device", "0"), ("--device", "1"))
    ]
    assert timelines[0] == timelines[1] != timelines[2]


def test_one_gpus_plan_is_used_for_all():
    record("threads")
    planned("ebbtide.db", "--device", "1")
    run_program("threads", "--plan", "plan.db")
    assert_on_plan([8, 8, 5])


def test_gpus_share_the_link_and_the_host_as_ranks_do():
    record("together", "-o", "alone.db")
    for rank in (0, 1):
        record("together", **as_rank(rank))
    for inputs, count in {
        "alone.db": 2,
        "alone.db --device 1": 2,
        "ebbtide.1.db": 4,
        "ebbtide.0.db ebbtide.1.db": 4,
        "ebbtide.0.db ebbtide.1.db --device 1": 4,
    }.items():
        plan = planned(*inputs.split(), "--link", "4GB/s")
        assert plan["link"]["in_bytes_per_s"] == 4e9 / count
        assert plan["job"]["host_bytes"] == count * plan["host_bytes"] > 0
    assert planned("alone.db", "--link-ranks", "1")["job"]["link_ranks"] == 1


def test_ranks_with_several_gpus_each():
    record("together", **as_rank(0))
    record("together uneven", **as_rank(1))
    plan = planned("ebbtide.0.db", "ebbtide.1.db")
    assert plan["job"]["worst"] == "GPU 0 of rank 0"
    assert column(plan, "plan_of_rank") == column(plan, "plan_of_device") == [0, 0, 0, 1]
    for rank, words in enumerate(["together", "together uneven"]):
        run_program(words, "--plan", "plan.db", **as_rank(rank))
        assert of_each("steps_on_plan") == [7, 7]

    planned("ebbtide.1.db")
    run_program("together uneven", "--plan", "plan.db", **as_rank(0))  # which was not recorded
    assert of_each("steps_on_plan") == [7, 7]


def test_the_variable_alone_and_a_damaged_plan_assignment():
    record("together uneven")
    planned("ebbtide.db")
    env = ENV | {"EBBTIDE_PLAN": "plan.db", "LD_PRELOAD": str(BUILD / "lib" / "libebbtide.so")}
    done = run(GPUS, "together", "uneven", env=env)
    assert done.stdout == checksums("together uneven")
    assert all(f"GPU {device}: 7 steps on plan" in done.stderr for device in (0, 1))
    query("plan.db", "UPDATE ranks SET device = -device")
    assert "damaged" in refused("run", "--plan", "plan.db", GPUS, env=ENV, status=125)


def test_torch_with_a_thread_a_gpu_a_pipeline_and_data_parallel():
    env = cudart_env(devices=7, granularity=PAGE) | {
        "NCCL_DOUBLE_UNWRITTEN_FLOATS": "1",
        "CUBLAS_WORKSPACE_CONFIG": ":16:8",
        "CUBLASLT_WORKSPACE_SIZE": "64",
    }
    env["LD_PRELOAD"] += f":{DOUBLES / 'libnccl-double.so'}"
    command = ("--", sys.executable, ROOT / "tests" / "scripts" / "cuda_multi_gpu.py")
    steps, layers, budget = [9, 7, 9, 9, 9, 9], [4, 4, 4, 5, 4, 4], 60 * PAGE
    recorded = json.loads(ebbtide("record", *command, env=env).stdout)
    assert recorded["intact"] == [*map(mul, steps, layers), 0]
    plan = document("plan", "ebbtide.db", "--budget", budget, *NO_REBUILDS, "-o", "plan.db")
    assert plan["job"]["worst"] == "GPU 3" and min(column(plan, "peak_load_bytes")) > budget

    for options in (
        ("--plan", "plan.db"),
        ("--budget", budget, "--planning", "wait", *NO_REBUILDS),
    ):
        ran = json.loads(ebbtide("run", *options, *SUMMARY, *command, env=env).stdout)
        assert (ran["intact"], ran["requested"]) == (recorded["intact"], recorded["requested"])
        assert ran["reserved"] == [*of_each("peak_bytes"), 0] and max(ran["reserved"]) <= budget
        if "--plan" in options:
            assert_on_plan([*steps[:4], 8, 8])  # DataParallel's second step makes a workspace
        else:
            assert of_each("plans_made") == [1] * 6
            assert of_each("steps_on_plan") == [6, 4, 6, 4, 1, 4]  # they are recorded in turn
