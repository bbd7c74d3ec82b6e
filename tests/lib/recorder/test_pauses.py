"""What a pause leaves in a trace, and what is made of it."""

import itertools
import json
import random
import sys
import time
from pathlib import Path

import pytest

from support import (
    BUILD,
    ROOT,
    document,
    ebbtide,
    query,
    refused,
    require_cuda,
    run,
    summary,
    thorough,
)
from support.doubles import driver_env
from support.recorded_jobs import PROGRAM, SCRIPT

ON_GPU = BUILD / "tests" / "programs" / "cuda" / "forward_backward"
RUN = ("run", "-f", "--plan", "plan.db", "--summary", "summary.json", "--")


def record(lines, *options, ways=(), output="run.db"):
    words = ("record", "-f", "-o", output, *options, "--", *SCRIPT, *ways)
    return ebbtide(*words, input="\n".join(lines))


def cycle_of(trace):
    """All that the runtime is told of the step."""
    ebbtide("plan", trace, "--swap", "none", "--place", "smartpool", "-f", "-o", "cycle.db")
    return [
        query("cycle.db", sql)
        for sql in (
            "SELECT kind, ticks, turns FROM cycle",
            "SELECT marks_before % (SELECT count(*) FROM cycle_marks) FROM cycle",
            "SELECT size_bytes, birth_tick, death_tick, life, ordinal, shared FROM cycle_blocks",
            "SELECT name, span_tick, begin_tick, end_tick FROM cycle_ops",
            "SELECT block, op FROM cycle_uses",
        )
    ]


def blocks_at_the_end(trace):
    return query(trace, "SELECT size_bytes FROM lives WHERE died_ns IS NULL ORDER BY block")


def blocks_ever(trace):
    made = (
        "SELECT size_bytes, 1 AS count FROM blocks UNION ALL SELECT size_bytes, count FROM unseen"
    )
    return query(trace, f"SELECT size_bytes, sum(count) FROM ({made}) GROUP BY 1")


@pytest.mark.parametrize("ways", [(), ("twice",)], ids=["one mark", "two marks"])
def test_pauses_anywhere_leave_the_same_plan(ways):
    record(["steps(40)"], ways=ways, output="whole.db")
    wanted = cycle_of("whole.db")
    for seed in range(4):
        draw = random.Random(seed)
        lines = []
        for _ in range(2):
            lines += [f"ticks({draw.choice([0, draw.randrange(40)])})", "control.pause()"]
            lines += [f"ticks({draw.randrange(150)})", "control.resume()"]
            lines += [f"steps({draw.randrange(5, 7)})"]
        lines += ["steps(40 - control.status()[0]['steps'] // len(sys.argv))"]
        record(lines, ways=ways)
        assert blocks_at_the_end("run.db") == blocks_at_the_end("whole.db"), seed
        assert blocks_ever("run.db") == blocks_ever("whole.db"), seed
        assert cycle_of("run.db") == wanted, seed


def test_many_similar_pauses_are_not_mistaken_for_the_step():
    record(["steps(4)"], output="whole.db")
    hole = "ticks(7), control.pause(), __import__('time').sleep(0.02), steps(1), control.resume()"
    record(["steps(4)", *[f"{hole}, steps(1)"] * 9])
    assert cycle_of("run.db") == cycle_of("whole.db")
    info = document("info", "run.db")
    assert (len(info["pauses"]), info["paused_steps"], info["steps"]) == (9, 9, 13)
    assert info["diagnosis"]["growth_bytes"] == 0
    times = [step["time_ns"] for step in info["tables"]["steps"]]
    assert times[4:] == [None] * 9 and info["step_ns"] == sorted(times[1:4])[1]


@pytest.mark.parametrize("ways", [(), ("unmarked",)], ids=["marked", "unmarked"])
def test_a_plan_from_a_paused_start_runs(ways):
    record(["steps(5), ticks(11), control.resume(), steps(5)"], "--paused", ways=ways)
    assert query("run.db", "SELECT count(*) FROM ops WHERE name = 'init'") == [(0,)]
    ebbtide("plan", "run.db", "--budget", "80%", "--swap", "doa", "-o", "plan.db")
    ebbtide(*RUN, *SCRIPT, *ways, input="steps(10)")
    assert summary()["steps_on_plan"] >= 8 and summary()["moved_bytes"]


def test_info_import_and_export_show_a_pause():
    record(["steps(20)"], "--skip", 10, "--steps", 3)
    assert query("run.db", "SELECT count(*) FROM ops WHERE name = 'loss'") == [(3,)]
    assert "Note: recording was paused once" in ebbtide("info", "run.db").stdout
    (pause,) = document("info", "run.db")["pauses"]
    assert pause["steps"] == 9 and pause["end_ns"] > pause["begin_ns"]
    ebbtide("import", "run.db", "-o", "copy.db")
    for table in ("pauses", "unseen"):
        assert query("copy.db", f"SELECT * FROM {table}") == query(
            "run.db", f"SELECT * FROM {table}"
        )
    events = json.loads(ebbtide("export", "run.db", "--format", "chrome").stdout)["traceEvents"]
    names = [event["name"] for event in events if event.get("cat") in ("step", "pause")]
    assert sorted(names) == ["Paused", "Step 11", "Step 12", "Step 13"]
    assert "paused" in ebbtide("export", "run.db", "--format", "csv").stderr
    query("copy.db", "UPDATE pauses SET begin_event = end_event + 1")
    assert "pauses are out of order" in refused("info", "copy.db")


def test_without_a_whole_step_there_is_no_plan():
    record(["ticks(20), control.pause(), steps(2), ticks(5), control.resume(), steps(1)"] * 3)
    assert any("no whole step" in note for note in document("info", "run.db")["notes"])
    assert "no whole step" in refused("plan", "run.db", "--budget", "90%")
    assert "paused throughout" in record(["steps(3)"], "--paused").stderr


def test_the_spool_does_not_grow_in_a_pause(start):
    job = start()
    before = job("steps(2), control.pause(), control.status()[0]['records']")[2]
    assert job("steps(300), control.status()[0]['records']")[1] == before
    assert job("control.resume(), control.status()[0]['records']")[1] < before + 10


@pytest.mark.parametrize("way", ["threads", "forks"])
def test_every_block_is_accounted_for_while_threads_race(way):
    made, live_bytes = map(int, ebbtide("record", "--", PROGRAM, way, timeout=120).stdout.split())
    assert sum(count for _, count in blocks_ever("ebbtide.db")) == made
    assert sum(size for (size,) in blocks_at_the_end("ebbtide.db")) == live_bytes
    assert query("ebbtide.db", "SELECT count(*) FROM timelines") == [(1,)]
    ends = query("ebbtide.db", "SELECT thread, kind FROM events WHERE kind > 3 ORDER BY 1, id")
    for _, own in itertools.groupby(ends, lambda row: row[0]):
        kinds = [kind for _, kind in own]
        assert kinds == [4, 5] * (len(kinds) // 2)
    assert len(document("info", "ebbtide.db")["pauses"]) == 50
    whole, part = (query(name, "SELECT * FROM events") for name in ("ebbtide.db", "dump.db"))
    assert part and whole[: len(part)] == part


def test_threads_that_train_side_by_side():
    hogwild = PROGRAM.with_name("hogwild")
    ebbtide("record", "-o", "run.db", "--skip", 12, "--", hogwild)
    plan = document("plan", "run.db", "--budget", "7500KiB", "-o", "plan.db")
    assert ebbtide(*RUN, hogwild).stdout == run(hogwild).stdout
    assert plan["threads"] == 4 and summary()["steps_on_plan"] >= 40


@pytest.mark.parametrize("seed", range(2))
def test_on_a_gpu(launch, seed):
    """Seven steps of 18 kernels. The double may run a kernel long after its launch."""
    require_cuda()
    ways = (ON_GPU, "marks", "framework", "nvtx", "graph")
    env = driver_env(seed=seed)
    job = launch("-o", "run.db", "--skip", 1, "--", *ways, "waits", env=env)
    job.read()
    for step in range(6):
        if step == 3:
            ebbtide("ctl", "all", "pause")
        if step == 4:
            ebbtide("ctl", "all", "resume")
            ebbtide("ctl", "all", "dump", "dump.db")
            stats = document("ctl", "all", "stats")["recorders"][0]["stats"]
        job.tell("")
    assert job.finish() == run(*ways, env=env).stdout
    assert [(row["name"], row["count"]) for row in stats["kernels"]] == [("_Z5layerPmS_", 36)]
    assert stats["gpu"]["live_bytes"] == 80 << 20 and not stats["gpu"]["allocations"]["count"]
    dump, info = document("info", "dump.db"), document("info", "run.db")
    assert (dump["kernels"], dump["gpu"]["gaps"]) == (36, [])
    assert (info["kernels"], info["gpu"]["gaps"], info["paused_steps"]) == (5 * 18, [], 1)
    assert info["gpu"]["ranges"][0]["count"] == 5
    assert {site["name"] for site in info["gpu"]["peak_sites"]} == {"model.c:1", "data.c:1"}
    assert query("run.db", "SELECT block FROM holds WHERE reason = 'graph'") == [(0,), (1,)]
    ebbtide("plan", "run.db", "--budget", "90%", "--swap", "doa", "-o", "plan.db")
    assert ebbtide(*RUN, *ways, env=env).stdout == run(*ways, env=env).stdout
    assert summary()["steps_on_plan"] >= 5


def wait_for(job, *names):
    while not all(Path(name).exists() for name in names):
        assert job.process.poll() is None
        time.sleep(0.02)


@pytest.mark.parametrize("way", ["ddp", "fsdp"])
@thorough
def test_two_ranks_are_paused_resumed_and_dumped(launch, way):
    """The ranks wait after steps 3, 6 and 11, of 13."""
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--standalone", "--local-addr"]
    torchrun += ["127.0.0.1", "--nproc-per-node=2", ROOT / "tests" / "scripts" / "ranks_train.py"]
    torchrun += [way, "steps=13"]
    env = {"GLOO_SOCKET_IFNAME": "lo", "OMP_NUM_THREADS": "1"}
    job = launch("-o", "run.%q{RANK}.db", "--", *torchrun, "wait=3,6,11", env=env)
    for step, words in ((3, "pause"), (6, "resume"), (11, "dump dump.%r.db")):
        wait_for(job, f"waiting-{step}-0", f"waiting-{step}-1")
        found = document("ctl", "all", *words.split())["recorders"]
        assert [(each["rank"], each["steps"]) for each in found] == [
            (None, 0),
            (0, step),
            (1, step),
        ]
        Path(f"go-{step}").touch()
    job.finish()
    losses = [Path(f"losses-{rank}").read_text() for rank in range(2)]
    for name, rank in itertools.product(("dump", "run"), range(2)):
        info = document("info", f"{name}.{rank}.db")
        assert (info["steps"], info["paused_steps"]) == (8 if name == "dump" else 10, 3)
        assert info["leaked_bytes"] == 0
    ebbtide("plan", "dump.1.db", "--budget", "60%", "--time-limit", "2s", "-o", "plan.db")
    ebbtide(*RUN, *torchrun, env=env)
    assert losses == [Path(f"losses-{rank}").read_text() for rank in range(2)]
    assert summary()["steps_on_plan"] >= 10
