"""The model of PyTorch's caching allocator beside the real libc10_cuda, on the doubles."""

import json
import pickle
import random
import sys
from importlib.metadata import version
from itertools import pairwise

import pytest

from support import ROOT, ebbtide, require_cuda, run
from support.allocator_model import MIB, MODELS, advice, footprint, replayed
from support.cudart import cudart_env

require_cuda()

DEVICE = 2048 * MIB
CALLS = 2500
TIES_BY_AGE = tuple(map(int, version("torch").split(".")[:2])) > (2, 11)
SETTINGS = {
    "default": "",
    "split": "max_split_size_mb:24",
    "slack": "max_split_size_mb:32,max_non_split_rounding_mb:64",
    "divisions": "roundup_power2_divisions:4",
    "list": "roundup_power2_divisions:[2:8, 16:1,32:2,>:16]",
    "segment": "large_segment_size_mb:32,max_split_size_mb:48,max_non_split_rounding_mb:32",
    "fraction": "per_process_memory_fraction:0.375",
    "garbage": "per_process_memory_fraction:0.375,garbage_collection_threshold:0.6",
    "expandable": "expandable_segments:True",
    "expandable-tuned": "expandable_segments:True,max_split_size_mb:40,roundup_power2_divisions:8",
    "expandable-fraction": "expandable_segments:True,per_process_memory_fraction:0.375",
}
CAPACITIES = {name: DEVICE if "fraction" in text else 768 * MIB for name, text in SETTINGS.items()}
ALLOWED = 768 * MIB  # by the fraction


def on_torch(directory, jobs):
    (directory / "jobs.json").write_text(json.dumps(jobs))
    script = ROOT / "tests" / "scripts" / "cuda_allocator_calls.py"
    run(sys.executable, script, "jobs.json", env=cudart_env(device_bytes=DEVICE), cwd=directory)
    return {name: json.loads((directory / f"{name}.json").read_text()) for name in jobs}


def random_size(rng):
    """Of any magnitude, and often on or beside a size at which the rules change."""
    if rng.random() < 0.4:
        return rng.choice([1, 2, 4, 10, 19, 20, 24, 32, 44, 64]) * MIB + rng.choice([-512, 0, 0, 1])
    return int(2 ** rng.uniform(rng.choice([0, 18]), 27))


def random_calls(seed, max_live_bytes, recorded_from=0):
    rng, live, calls = random.Random(seed), {}, []
    for block in range(CALLS):
        calls += [["record"]] * (block == recorded_from)
        if rng.random() < 0.004:
            calls.append(["empty"])
        elif rng.random() < sum(live.values()) / max_live_bytes - 0.2:
            calls.append(["free", gone := rng.choice(list(live))])
            del live[gone]
        else:
            live[block] = random_size(rng)
            pool = rng.choice([1, 2]) if live[block] < 8 * MIB and rng.random() < 0.1 else 0
            calls.append(
                ["alloc", block, live[block], rng.choice([0, 0, 0, 1, 2]) * (not pool), pool]
            )
    return calls


def pinned_calls():
    """Small long-lived blocks are split from freed large ones, so those cannot be released."""
    calls = [["record"]]
    for block in range(0, 12, 2):
        calls += [["alloc", block, (100 + 10 * block) * MIB, 0, 0], ["free", block]]
        calls += [["alloc", 100 + block, 60 * MIB + block * 5 * MIB, 0, 0]] * (block < 6)
    return calls


@pytest.fixture(scope="module")
def torch_runs(tmp_path_factory):
    """Each setting with too little memory, and with plenty and a history that begins late."""
    directory, jobs = tmp_path_factory.mktemp("torch_runs"), {}
    for name, text in SETTINGS.items():
        jobs[name] = {
            "settings": text,
            "room": CAPACITIES[name],
            "calls": random_calls(name, 900 * MIB),
        }
        jobs[f"{name}-late"] = {"settings": text, "calls": random_calls(name, 400 * MIB, 900)}
    jobs["pinned"] = {"settings": "", "room": 500 * MIB, "calls": pinned_calls()}
    return directory, jobs, on_torch(directory, jobs)


def next_segments(job, snapshot):
    """By block, the address of the next memory that the driver gave to its pool."""
    given, address = [], 0
    for entry in snapshot["device_traces"][0]:
        if entry["action"] in ("segment_alloc", "segment_map"):
            address = entry["addr"]
        elif entry["action"] in ("alloc", "oom"):
            given.append(address)
            address = 0
    found, by_pool = {}, {}
    for _, block, size, *owner in reversed([call for call in job["calls"] if call[0] == "alloc"]):
        pool = (*owner, size > MIB)
        found[block] = by_pool[pool] = given.pop() or by_pool.get(pool, 0)
    return found


def modelled(job, snapshot):
    segments, lines = next_segments(job, snapshot), []
    for verb, *operands in job["calls"]:
        operands += [segments[operands[0]]] if verb == "alloc" else []
        lines.append(" ".join(map(str, [verb[0], *operands])) + "\n")
    allowed = ALLOWED * ("fraction" in job["settings"])
    options = job["settings"], job["room"], allowed, DEVICE, int(TIES_BY_AGE)
    answers = run(MODELS, "calls", *options, input="".join(lines)).stdout
    return [list(map(int, line.split())) for line in answers.splitlines()]


@pytest.mark.parametrize("name", SETTINGS)
def test_every_call_gives_the_same_address_and_counts(torch_runs, name):
    directory, jobs, states = torch_runs
    calls, real = jobs[name]["calls"], states[name]
    model = modelled(jobs[name], pickle.loads((directory / f"{name}.pickle").read_bytes()))
    for index, (call, expected, found) in enumerate(zip(calls, real, model, strict=True)):
        assert found == expected, (index, call)
    failed = [
        call for call, state in zip(calls, real, strict=True) if call[0] == "alloc" and not state[0]
    ]
    assert 5 < len(failed) < CALLS / 4


# A file tells neither the length of an expandable segment nor which unmapping a request forced, and
# with max_split_size_mb both can change which block is taken.
EXACT = [name for name in SETTINGS if name != "expandable-tuned"]


@pytest.mark.parametrize("name", [*EXACT, *(f"{name}-late" for name in EXACT)])
def test_a_snapshot_is_replayed_under_its_own_settings(torch_runs, name):
    directory, jobs, states = torch_runs
    path, calls = directory / f"{name}.pickle", jobs[name]["calls"]
    first = calls.index(["record"])
    place = "torch-expandable" if "expandable" in name else "torch"
    peak = max(reserved for _, _, reserved in states[name][first:])
    assert footprint(path, place) == peak
    blocks = replayed(path)
    assert [block.modelled for block in blocks] == [block.recorded for block in blocks]
    assert [block.held for block in blocks] == [
        state[1] - before[1] for before, state in pairwise(states[name][first:]) if state[0]
    ]


def finishes(calls, states):
    return all(state[0] for call, state in zip(calls, states, strict=True) if call[0] == "alloc")


def test_the_advice_holds_on_the_real_allocator(torch_runs, tmp_path):
    directory, jobs, states = torch_runs
    job = jobs["pinned"]
    assert not finishes(job["calls"], states["pinned"])
    given = advice(directory / "pinned.pickle")
    assert given["limit"] == job["room"] and given["best"]["clear"]
    texts = {str(index): setting["text"] for index, setting in enumerate(given["settings"])}
    rerun = on_torch(tmp_path, {name: {**job, "settings": text} for name, text in texts.items()})
    outcomes = [finishes(job["calls"], rerun[name]) for name in texts]
    assert [bool(setting["fits"]) for setting in given["settings"]] == outcomes
    assert outcomes.count(True) > 1 < outcomes.count(False)
    shown = ebbtide("report", directory / "pinned.pickle").stdout
    assert given["best"]["text"] in shown
