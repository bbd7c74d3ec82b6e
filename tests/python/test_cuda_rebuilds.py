"""The scripts that rebuild on the CPU do so under torch's CUDA wheel too, on the doubles.

Kernels compute nothing there, so most tests have large downloads give zeros, which makes a rebuilt
block equal to its original. They show that the plan is followed and that the double finds no
unordered use. The last test rebuilds real bytes, with operators that are only copies.
"""

import sys

import pytest

from bench.rebuild_identity import CASES, SCRIPT
from support import ROOT, document, ebbtide, require_cuda, summary, thorough
from support.cudart import cudart_env
from support.doubles import DOUBLES
from support.surprises import GPU_SURPRISES, PLANNING, check_reasons, schedule
from support.surprises import SCRIPT as SURPRISING

require_cuda()

SCRIPTS = ROOT / "tests" / "scripts"
STEPS = 6
ALONE = ("--budget", "60%", "--swap", "none", "--recompute", "search", "--time-limit", "2s")
RUN = ("run", "--plan", "plan.db", "--summary", "summary.json", "--")


def blank_env():
    env = cudart_env(blank_downloads=4096, poison=0, granularity=65536)
    env["LD_PRELOAD"] += f":{DOUBLES / 'libnccl-double.so'}"
    path = f"{ROOT}:{ROOT / 'examples'}"
    small_workspaces = {"CUBLAS_WORKSPACE_CONFIG": ":16:8", "CUBLASLT_WORKSPACE_SIZE": "64"}
    return env | small_workspaces | {"NCCL_DOUBLE_UNWRITTEN_FLOATS": "1", "PYTHONPATH": path}


def ways(words):
    options = ("--device", "cuda", "--steps", STEPS, "--alone")
    return [sys.executable, SCRIPTS / "rebuild_ways.py", *options, "--do", *words.split()]


def train(command, env, off_plan=(0,)):
    ebbtide("record", "-o", "run.db", "--", *command, env=env)
    plan = document("plan", "run.db", *ALONE, "-o", "plan.db")
    planned = ebbtide(*RUN, *command, env=env)
    assert summary()["off_plan_steps"] == list(off_plan), planned.stderr
    assert summary()["recomputed_bytes"] and summary()["peak_bytes"] <= plan["budget_bytes"]


@pytest.mark.parametrize(
    "words",
    [
        "resnet50:bf16 vit llama:bf16 gpt2 lora:bf16",
        *(pytest.param(case, marks=thorough) for case in CASES),
    ],
)
def test_well_known_models_in_60_percent_of_the_memory(words):
    options = ("--narrow", "--device", "cuda", "--steps", 5)
    train([*SCRIPT, *words.split(), *options], blank_env())


@pytest.mark.parametrize(
    "words", ["checkpoint reentrant autocast", pytest.param("accumulate lengths", marks=thorough)]
)
def test_ways_of_training(words):
    train(ways(words), blank_env())


@pytest.mark.parametrize("way", ["ddp", "fsdp"])
def test_a_rank_of_two(way):
    """DDP rebuilds its buckets in the second step."""
    train(ways(way), blank_env(), off_plan=(0, 1) if way == "ddp" else (0,))


def test_a_bare_budget():
    options = ("--budget", "24MiB", *ALONE[2:6], "--planning", "wait", "--summary", "summary.json")
    ebbtide("run", *options, "--", *ways(""), env=blank_env())
    assert (summary()["off_plan_steps"], summary()["plans_made"]) == ([0, 1, 2], 1)
    assert summary()["recomputed_bytes"] and summary()["peak_bytes"] <= 24 << 20


def test_surprises_while_rebuilds_are_checked_and_afterwards():
    script, env = [*SURPRISING, "--device", "cuda"], blank_env()
    ebbtide("record", "-o", "run.db", "--", *script, *"----", env=env)
    assert document("plan", "run.db", *PLANNING, "-o", "plan.db")["drops"]
    early = ["numpy", "write_in_place", "raise_in_backward", "write_pointer", "backward_twice"]
    words = schedule(early, GPU_SURPRISES)
    ebbtide(*RUN, *script, *words, env=env)
    check_reasons(words, summary(), GPU_SURPRISES)


@pytest.mark.oldest
def test_rebuilt_copies_have_the_right_bytes():
    script = [sys.executable, SCRIPTS / "cuda_rebuilt_copies.py"]
    env = cudart_env(granularity=65536)
    ebbtide("record", "-o", "run.db", "--", *script, *"----", env=env)
    assert document("plan", "run.db", *ALONE, "-o", "plan.db")["drops"]
    surprises = ("read", "write", "read_on_a_stream", "write_by_pointer")
    words = ["-"] * 4 + [word for name in surprises for word in (name, "-")]
    assert ebbtide(*RUN, *script, *words, env=env).stdout == "8\n" * len(words)
    assert summary()["off_plan_steps"] == [0, 4, 6, 8, 10] and not summary()["banned_ops"]
