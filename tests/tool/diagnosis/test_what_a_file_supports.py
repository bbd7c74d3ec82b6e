"""Causes and advice for snapshots with private pools, several streams, or little history."""

import random

import pytest

from support import document, ebbtide
from support.profiler_traces import memory, write
from support.snapshots import MIB, Device, dump, stack

GIB = 1 << 30


def setting(report):
    assert not report["advice"] or report["advice"]["setting"] or not report["advice"]["enough"]
    return report["advice"] and report["advice"]["setting"]


def words(report):
    return " ".join(report["verdict"])


def with_pool(pool, stream, sizes):
    gpu = Device()
    gpu.alloc(300 * MIB, stack(1, "__init__"))
    gpu.free(*[gpu.alloc(size * MIB, stack(5, "capture"), stream, pool) for size in sizes])
    for _ in range(3):
        gpu.train(20 * MIB, [40 * MIB] * 2)
    return gpu


@pytest.mark.parametrize(
    ("pool", "stream", "sizes", "owner"),
    [((3, 0), 9, [160] * 5, "(3, 0) of a CUDA graph"), ((0, 2), 0, [800], "(0, 2) of a MemPool")],
)
def test_a_private_pool_is_named_and_no_setting_frees_it_wherever_the_history_begins(
    pool, stream, sizes, owner
):
    gpu = with_pool(pool, stream, sizes)
    gpu.fail(500 * MIB, 100 * MIB)
    for last in range(len(gpu.events), 0, -5):
        report = document("report", dump(gpu, last=last))
        assert report["diagnosis"]["cause"] == "private_pool" and not setting(report), last
        assert f"800.0 MiB was free in the private pool {owner}" in report["verdict"][0]
        assert "one piece" not in words(report) and "empty_cache" in report["remedies"][0]
        assert report["tables"]["failure"][0]["largest_free_bytes"] == 40 * MIB
    ebbtide("import", "in.pickle", "-o", "stored.db")
    assert document("report", "stored.db")["verdict"] == report["verdict"]


def test_a_private_pool_counts_against_a_budget_and_explains_a_large_cache():
    gpu = with_pool((1, 0), 9, [200] * 4)
    report = document("report", dump(gpu, last=20), "--budget", "1GiB")
    assert not report["advice"]["enough"]
    assert all(row["least_bytes"] > 1100 * MIB for row in report["tables"]["settings"])
    assert "800.0 MiB is free in the private pool (1, 0)" in words(report)


def test_a_request_during_a_capture_cannot_use_the_default_pool():
    gpu = Device()
    gpu.free(gpu.alloc(900 * MIB, stack(3)))
    gpu.alloc(100 * MIB, stack(5), 7, (1, 0))
    gpu.fail(400 * MIB, 10 * MIB, stream=7)
    report = document("report", dump(gpu))
    assert "900.0 MiB was free in the default pool" in report["verdict"][0] and not setting(report)


def test_another_streams_block_is_not_the_largest_free_one():
    gpu = Device()
    gpu.free(gpu.alloc(900 * MIB, stack(3), stream=5), gpu.alloc(60 * MIB, stack(4)))
    gpu.alloc(20 * MIB, stack(6), stream=5)
    gpu.alloc(30 * MIB, stack(7))
    gpu.fail(400 * MIB, 50 * MIB)
    report = document("report", dump(gpu))
    assert report["diagnosis"]["cause"] == "streams"
    assert "880.0 MiB was cached for other streams" in words(report)
    assert "the largest free block that it could use was 30.00 MiB" in words(report)
    assert setting(report)  # the side stream's segment can be given back


def test_a_small_request_cannot_use_a_large_blocks_segment():
    gpu = Device()
    gpu.free(gpu.alloc(100 * MIB, stack(3)))
    gpu.alloc(20 * MIB, stack(4))
    gpu.fail(4096, MIB)
    info = document("info", dump(gpu))
    assert info["tables"]["failure"][0]["largest_free_bytes"] == 0
    assert "cached for blocks over 1 MiB" in words(info) and "one piece" not in words(info)


def trained(seed, leak_bytes):
    """Returns the device and the number of events in a step."""
    rng, gpu = random.Random(seed), Device()
    weight, activations = 2 * rng.randint(10, 40) * MIB, [2 * rng.randint(10, 30) * MIB] * 30
    for _ in range(20):  # from the line that leaks, but in set-up
        gpu.alloc(leak_bytes or 12 * MIB, stack(20, "log") + stack(2, "__init__"))
    for _ in range(60):
        before = len(gpu.events)
        gpu.train(
            weight, activations, leak_bytes and (lambda: gpu.alloc(leak_bytes, stack(20, "log")))
        )
    length = len(gpu.events) - before
    for size in activations:
        gpu.alloc(size, stack(10))
    gpu.fail(100 * MIB, 2 * MIB)
    return gpu, length


@pytest.mark.parametrize("seed", range(3))
def test_a_leak_is_found_whole_however_much_of_the_history_is_cut(seed):
    leak_bytes = (12 + 2 * seed) * MIB
    gpu, length = trained(seed, leak_bytes)
    for last in (None, *(int(steps * length) + 31 for steps in (9.5, 3.1, 2.3, 1.8, 1))):
        report = document("report", dump(gpu, last=last))
        assert report["diagnosis"]["cause"] == "leak" and not setting(report), last
        assert report["diagnosis"]["growth_bytes"] == leak_bytes
        (leak,) = report["tables"]["leaks"]
        assert leak["site"] == "train.py:20 (log)" and 58 <= leak["bytes"] / leak_bytes <= 60


def test_a_leak_from_before_stacks_were_recorded_is_known_by_its_size():
    gpu = Device()
    gpu.alloc(500 * MIB, [])
    for step in range(80):
        frames = stack(20, "log") * (step >= 75)
        gpu.train(20 * MIB, [100 * MIB], lambda frames=frames: gpu.alloc(14 * MIB, frames))
    gpu.fail(110 * MIB, 2 * MIB)
    report = document("report", dump(gpu, last=40))
    assert report["diagnosis"]["cause"] == "leak" and not setting(report)
    assert sum(row["blocks"] for row in report["tables"]["leaks"]) == 79
    assert "train.py:20 (log)" in words(report)


@pytest.mark.parametrize("seed", range(3))
def test_no_cut_makes_a_leak_of_weights_or_activations(seed):
    gpu, length = trained(seed, 0)
    for last in range(1, 4 * length, 17):
        assert document("info", dump(gpu, last=last))["diagnosis"]["cause"] != "leak", last


@pytest.mark.parametrize(("hole", "enough"), [(12, False), (400, True)])
def test_expandable_segments_are_credited_only_with_old_holes_that_they_can_unmap(hole, enough):
    gpu = Device()
    temporaries = []
    for _ in range(1600 // hole):
        gpu.free(gpu.alloc((hole + 4) * MIB, stack(3)))
        temporaries.append(gpu.alloc(hole * MIB, stack(4)))
        gpu.alloc(4 * MIB, stack(5))
    gpu.free(*temporaries)
    gpu.free(gpu.alloc(2 * MIB, stack(6)))
    gpu.fail(1000 * MIB, 10 * MIB)
    whole, cut = (document("report", dump(gpu, last=last)) for last in (None, 3))
    expandable = [report["tables"]["settings"][1] for report in (whole, cut)]
    assert all(row["setting"] == "expandable_segments:True" for row in expandable)
    assert [row["fits"] == "yes" for row in expandable] == [enough] * 2
    assert bool(setting(cut)) == enough


@pytest.mark.parametrize("last", [0, 2])
def test_a_moment_or_a_few_events_support_no_setting(last):
    gpu = Device()
    gpu.free(*[gpu.alloc(100 * MIB, stack(3)) for _ in range(4)])
    for _ in range(4):
        gpu.alloc(60 * MIB, stack(4))
    gpu.free(gpu.alloc(2 * MIB, stack(5)))
    for budget in ((), ("--budget", "300MiB")):
        report = document("report", dump(gpu, last=last), *budget)
        assert report["advice"] is None and "settings" not in report["tables"]
        assert "history" in report["remedies"][0] and "Fits" not in words(report)
        assert report["next"].startswith("torch.cuda.memory._record_memory_history()") == (not last)


def test_a_loop_over_one_temporary_is_not_steps():
    gpu = Device()
    for _ in range(20):
        gpu.free(gpu.alloc(30 * MIB, stack(3, "main")))
    assert document("info", dump(gpu))["steps"] == 0


def failed_profile(request, live, reserved):
    events = [memory(1, MIB, 1, live, reserved)]
    events += [memory(2, request, total=live, reserved=reserved, name="[OutOfMemory]")]
    card = {"id": 0, "name": "Made-up GPU", "totalGlobalMem": 40 * GIB}
    return document("report", write("p.json", {"deviceProperties": [card], "traceEvents": events}))


@pytest.mark.parametrize(
    ("request_gib", "live_gib", "reserved_gib", "cause", "said"),
    [
        (300, 1, 2, "request", "300.0 GiB exceeds the GPU's whole 40.00 GiB"),
        (30, 15, 16, "live", "it needed 45.00 GiB, and had room for 40.00 GiB"),
        (4, 1, 2, "outside", "kept at least 34.00 GiB from PyTorch"),
        (4, 20, 39, "fragmentation", "or for another stream or pool"),
    ],
)
def test_a_profile_gives_the_cards_size_but_not_what_was_free(
    request_gib, live_gib, reserved_gib, cause, said
):
    report = failed_profile(request_gib * GIB, live_gib * GIB, reserved_gib * GIB)
    assert report["diagnosis"]["cause"] == cause and said in report["verdict"][0]
    assert not setting(report) and (report["next"] is None) == (cause == "request")


def test_a_snapshots_request_beyond_all_memory_names_its_line():
    gpu = Device()
    gpu.alloc(GIB, stack(3))
    gpu.fail(200 * GIB, 78 * GIB)
    report = document("report", dump(gpu))
    assert "200.0 GiB exceeds all the 79.00 GiB" in report["verdict"][0]
    assert "train.py:99" in report["remedies"][0] and report["next"] is None
