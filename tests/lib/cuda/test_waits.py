"""Every wait in the CUDA backend is needed: without any one of them, some scenario goes wrong."""

import random
import re
from functools import partial

import pytest

from support import (
    EBBTIDE,
    blocked_streams,
    edge_cases,
    gpu_rebuilds,
    overlapped_moves,
    require_cuda,
)
from support.changed_library import CUDA, SOURCES, build
from support.conformance import JOBS, prepare, run_scenario, scenarios

require_cuda()

WAIT = re.compile(
    r"(?<!void )\b(wait_for_\w+|\w*finish_\w+|ebb_busy_pages_wait|ebb_sync_(try_)?drain"
    r"|synchronize|\w+_wait_for_\w+|launch_serialized)\([^;]*?\)(?=;|\s+:|\)\n)"
    r"|EBB_CU\((cuStreamWaitEvent|cu(Ctx|Event|Stream)Synchronize)[^)]*\)"
)


def mutations():
    """The waits are found by their text, so that a new one cannot be left out."""
    for path in filter(lambda path: CUDA in path.parents, SOURCES):
        file, source = str(path.relative_to(CUDA)), path.read_text()
        if file in ("memory/pcie_bandwidth.c", "lifecycle/autoplan_hooks.c"):  # they only time work
            continue
        for found in WAIT.finditer(source):
            line = source.count("\n", 0, found.start()) + 1
            if file == "lifecycle/startup.c" and "EBB_CU" in found[0]:  # at exit, to detect a fault
                continue
            nothing = {
                "EBB_CU": "true",
                "ebb_sync_try_drain": "true",
                "launch_serialized": "ebb_forward(hook, a)",
            }.get(found[0].partition("(")[0], "0")
            changed = source[: found.start()] + nothing + source[found.end() :]
            yield pytest.param(file, changed, id=f"{file}:{line}")


@pytest.fixture(scope="module")
def trials(tmp_path_factory):
    """Functions that take a command, and say what went wrong under it."""
    job = prepare(JOBS["dependent"], tmp_path_factory.mktemp("job"))
    many = [next(scenarios(job, kind, [0])) for kind in ("on plan", "changing", "off plan")]
    counts = run_scenario(many[0]).driver["calls"]
    for call in ("cuStreamWaitEvent", "cuEventRecord"):  # most of the later calls are on plan
        later = range(counts[call] // 2, counts[call])
        chosen = random.Random(0).sample(later, min(len(later), 40))
        many += [many[0].where(fail=f"{call}:{n}") for n in chosen]
    played = [lambda command, s=scenario: run_scenario(s, command).corruption for scenario in many]
    cases = edge_cases.cases(tmp_path_factory.mktemp("edge_cases"))
    held = blocked_streams.needing_waits(tmp_path_factory.mktemp("blocked"))
    plans = gpu_rebuilds.plans(tmp_path_factory.mktemp("rebuilds"))
    rebuilding = [partial(case.fault, plans) for case in gpu_rebuilds.NEEDING_WAITS]
    single = [case.fault for case in [*overlapped_moves.needing_waits(), *cases.values(), *held]]
    return played[:3] + single + rebuilding + played[3:]


def test_such_a_tree_works_with_nothing_removed(trials):
    command = build("streams/host_wait.c", (CUDA / "streams" / "host_wait.c").read_text())
    assert [trial(command) for trial in trials[:3]] == [None] * 3


@pytest.mark.parametrize(("file", "source"), list(mutations()))
def test_a_wait_cannot_be_removed(file, source, trials):
    """Some trials hold a thread for a fixed time, and prove nothing if another is held for longer
    by the machine's load. One failure is proof enough, so each has several chances."""
    command = build(file, source)
    needing = next((trial for trial in trials * 3 if trial(command)), None)
    assert needing, "no scenario needs this wait"
    assert needing(EBBTIDE) is None
