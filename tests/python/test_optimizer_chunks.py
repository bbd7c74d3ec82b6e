"""Optimizer steps over lists are split into chunks, with the same bits, so that they fit."""

import json
import re
import socket
import sys
from bisect import bisect
from collections import Counter, defaultdict

import pytest

from support import (
    BUILD,
    ROOT,
    THOROUGH,
    document,
    ebbtide,
    python_path,
    query,
    require_cuda,
    run,
    summary,
    thorough,
)
from support.cudart import cudart_env

SCRIPTS = ROOT / "tests" / "scripts"
CASES = [sys.executable, SCRIPTS / "optimizer_cases.py"]
CALLERS = [sys.executable, SCRIPTS / "optimizer_callers.py"]
TRAIN = [sys.executable, SCRIPTS / "large_weights.py"]
SEEDS = range(4 if THOROUGH else 1)
WHOLE = {"EBBTIDE_SPLIT_OPTIMIZER": "0"}
SUMMARY = ("--summary", "summary.json", "--force")
STEPS, STEPS_IN_A_CASE = 6, 3
ONCE_A_CHUNK = "multi_tensor_apply|lpnorm_cleanup|FillFunctor"
ON_GPU = "timeline = (SELECT timeline FROM gpus)"


def record(command, path="run.db", **options):
    return ebbtide("record", "--force", "-o", path, "--", *command, **options).stdout


def plan(budget, recording="run.db", path="plan.db"):
    return document("plan", recording, "--budget", budget, "--time-limit", "1s", "-o", path)


def budget_for(output):
    """45% of the weights, gradients and state."""
    return int(output.split()[0]) * 45 // 100


def assert_split_as_named(cases):
    assert len(cases) > 50
    for name, case in cases.items():
        assert (
            (case["extra_calls"] >= 2) if name.startswith("split") else not case["extra_calls"]
        ), name


def assert_on_plan(budget, steps=STEPS - 1):
    assert summary()["steps_on_plan"] >= steps and summary()["off_plan_because"] is None
    assert summary()["peak_bytes"] <= budget and summary()["moved_bytes"]


@pytest.mark.parametrize("seed", SEEDS)
def test_every_optimizer_computes_the_same_bits(seed):
    plain = json.loads(run(*CASES, "cpu", seed).stdout)
    ours = json.loads(record([*CASES, "cpu", seed]))
    assert [name for name in plain if ours[name]["digest"] != plain[name]["digest"]] == []
    assert_split_as_named(ours)


def kernels_by_step(recording):
    """How many times each step launched each kernel. One for lists counts once."""
    marks = f"SELECT time_ns FROM events WHERE {ON_GPU} AND kind = 6 ORDER BY id"
    ends_ns = [time_ns for (time_ns,) in query(recording, marks)]
    began_ns = dict(query(recording, f"SELECT op, begin_ns FROM ops WHERE {ON_GPU}"))
    launches = defaultdict(Counter)
    for name, op in query(recording, "SELECT name, op FROM kernels"):
        if "maximum_kernel" in name:
            continue  # it joins the chunks' overflow flags
        counts = launches[bisect(ends_ns, began_ns[op])]
        counts[name] = 1 if re.search(ONCE_A_CHUNK, name) else counts[name] + 1
    return launches


@pytest.mark.parametrize("seed", SEEDS)
def test_a_gpu_runs_the_same_kernels(seed):
    """The doubles compute nothing, but torch chooses its fast or slow path as on a GPU."""
    require_cuda()
    whole = json.loads(record([*CASES, "cuda", seed], "whole.db", env=cudart_env() | WHOLE))
    assert not any(case["extra_calls"] for case in whole.values())
    assert_split_as_named(json.loads(record([*CASES, "cuda", seed], env=cudart_env())))
    ours, stock = kernels_by_step("run.db"), kernels_by_step("whole.db")
    assert len(stock) >= STEPS_IN_A_CASE * len(whole)
    assert [step for step in stock | ours if ours[step] != stock[step]] == []


def test_compiled_scripted_and_distributed_optimizers_are_as_they_were():
    command = [*CALLERS, "compiled", "scripted", "dtensor"]
    env = {"GLOO_SOCKET_IFNAME": "lo"}
    assert record(command, env=env) == run(*command, env=env).stdout


def test_a_captured_step_stays_whole():
    require_cuda()
    assert json.loads(record([*CALLERS, "captured"], env=cudart_env())) == [[4, 1]]


@pytest.mark.parametrize("words", [["foreach"], ["fused", "scaler"]], ids=" ".join)
def test_training_in_45_percent(words):
    command = [*TRAIN, "cpu", *words]
    plain = run(*command).stdout
    budget = budget_for(plain)
    assert record(command) == plain
    plan(budget)
    ((widest_bytes,),) = query("plan.db", "SELECT widest_op_bytes FROM cycle")
    assert widest_bytes < budget / 4  # so not even clipping or unscaling uses all the gradients
    assert ebbtide("run", "--plan", "plan.db", *SUMMARY, "--", *command).stdout == plain
    assert_on_plan(budget)


@pytest.mark.parametrize("way", ["default", "fused"])
def test_training_in_45_percent_of_a_gpu(way):
    """cuBLAS's usual workspaces are as large as this model's weights."""
    require_cuda()
    command, env = [*TRAIN, "cuda", way], cudart_env() | {"CUBLAS_WORKSPACE_CONFIG": ":16:8"}
    recorded = record(command, env=env)
    plan(budget_for(recorded))
    done = ebbtide("run", "--plan", "plan.db", *SUMMARY, "--", *command, env=env)
    assert done.stdout == recorded
    assert_on_plan(budget_for(recorded))
    sites = (
        f"SELECT text FROM blocks JOIN names USING (timeline) WHERE {ON_GPU} AND names.id = site"
    )
    assert {text.partition(":")[0] for (text,) in query("run.db", sites)} == {"large_weights.py"}


FUSED = [*TRAIN, "cpu", "fused"]


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    """The output, and a directory with a plan of split steps and one of whole steps."""
    path = tmp_path_factory.mktemp("saved")
    output = record(FUSED, path / "whole.db", env=WHOLE)
    assert record(FUSED, path / "split.db") == output
    plan(budget_for(output), path / "split.db", path / "split.plan")
    plan("110%", path / "whole.db", path / "whole.plan")
    return output, path


def test_whole_steps_would_not_fit(saved):
    output, path = saved
    words = ("--budget", budget_for(output), "--time-limit", "1s")
    assert "nothing fits" in ebbtide("plan", path / "whole.db", *words, status=1).stderr


@pytest.mark.parametrize("steps", ["split", "whole"])
@pytest.mark.parametrize("way", ["variable", "enable"])
def test_steps_are_split_if_the_plans_were(saved, steps, way):
    """Plans of earlier releases have whole steps."""
    output, path = saved[0], saved[1] / f"{steps}.plan"
    env = {"PYTHONPATH": python_path(BUILD / "lib" / "ebbtide" / "python")}
    if way == "enable":
        done = run(*FUSED, f"plan={path}", env=env)
    else:
        done = run(*FUSED, env=env | {"EBBTIDE_PLAN": str(path)})
    assert done.stdout == output and f"{STEPS - 1} steps on plan, 1 off" in done.stderr


def test_a_budget_alone_splits_them(saved):
    output, budget = saved[0], budget_for(saved[0])
    done = ebbtide("run", "--budget", budget, "--planning", "wait", *SUMMARY, "--", *FUSED)
    assert done.stdout == output
    assert_on_plan(budget, steps=3)


@thorough
def test_each_rank_splits_them():
    with socket.create_server(("127.0.0.1", 0)) as server:
        address = ("--master-addr", "127.0.0.1", "--master-port", server.getsockname()[1])
    command = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node", 2, *address]
    command += [*FUSED[1:], "ddp"]
    env = {"GLOO_SOCKET_IFNAME": "lo", "OMP_NUM_THREADS": "1"}
    plain = sorted(run(*command, env=env).stdout.splitlines())
    record(command, env=env)
    budget = plan("70%")["budget_bytes"]
    done = ebbtide("run", "--plan", "plan.db", *SUMMARY, "--", *command, env=env)
    assert sorted(done.stdout.splitlines()) == plain and len(summary()["ranks"]) == 2
    for rank in summary()["ranks"]:
        assert rank["steps_on_plan"] >= STEPS - 2 and rank["peak_bytes"] <= budget


def test_a_norm_of_parameters_and_plain_tensors_takes_the_same_path():
    script = """if True:
        import torch
        norm = torch._foreach_norm
        torch._foreach_norm = lambda tensors, *rest: print(len(tensors)) or norm(tensors, *rest)
        tensors = [torch.ones(512, 512) for _ in range(8)]
        torch.nn.utils.get_total_norm([torch.nn.Parameter(tensors[0]), *tensors[1:]])
        print("plain")
        torch.nn.utils.get_total_norm(tensors)"""
    assert record([sys.executable, "-c", script]).split() == ["plain", *"11111111"]


def test_other_callers_of_clippings_grouping_get_whole_lists():
    script = """if True:
        import torch
        from torch.nn.utils.clip_grad import _group_tensors_by_device_and_dtype as group
        tensors = [torch.ones(512, 512) for _ in range(8)]
        print([indices for _, indices in group([tensors, tensors], with_indices=True).values()])"""
    assert record([sys.executable, "-c", script]) == f"{[list(range(8))]}\n"


def test_a_split_recording_does_not_promise_that_plain_pytorch_fits():
    require_cuda()
    reports = {}
    for name, settings in (("whole", WHOLE), ("split", {})):
        record([*TRAIN, "cuda", "default"], env=cudart_env() | settings)
        reports[name] = ebbtide("report", "run.db", "--budget", "2GiB", "--time-limit", "1s").stdout
    assert [name for name, text in reports.items() if "as it is" in text] == ["whole"]
    assert [name for name, text in reports.items() if "SPLIT_OPTIMIZER=0" in text] == ["split"]


def test_attaching_does_not_import_dynamo():
    script = "import sys, torch; print('torch._dynamo' in sys.modules)"
    assert record([sys.executable, "-c", script]) == "False\n"
