"""`make gpu-check` itself, on the doubles."""

import contextlib
import functools
import json
import os
import random
import re
import shutil
import signal
import subprocess
import sys
import tarfile
import threading
from pathlib import Path
from unittest.mock import Mock

import pytest

from bench.gpu import cases, driver, extra_checks, jobs, pack, queues, rebuilds
from bench.gpu.job import Job, Trained
from bench.gpu.part import Part
from bench.gpu.process import Child, Deadline, OutOfTime, Ran
from bench.gpu.scheduler import WHOLE_GPU, PrioritySemaphore, Scheduler, Stage, Turn
from bench.gpu.table import ON_A_DOUBLE, Row
from support import BUILD, ROOT, document, require_cuda, run, thorough
from support.cudart import cudart_env
from support.doubles import driver_env

PROBES = BUILD / "bench" / "gpu" / "probes"
WORKLOADS = ROOT / "bench" / "gpu" / "workloads"
require_cuda()


def invocation(*words, env=None):
    command = [sys.executable, "-m", "bench.gpu", "--no-build", "--home", Path("home").resolve()]
    return [*command, *words], {**driver_env(), "OUT": str(Path("out").resolve()), **(env or {})}


def gpu_check(*words, status=0, env=None):
    command, env = invocation(*words, env=env)
    return run(*command, status=status, env=env, cwd=ROOT)


def rows(part):
    table = json.loads(Path("out/results.json").read_text())
    return {row["item"]: row for row in table["rows"] if row["part"] == part}


def with_status(part, status):
    return {item for item, row in rows(part).items() if row["status"] == status}


def script(path, text):
    path = Path(path).resolve()
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#!/bin/sh\n{text}\n")
    path.chmod(0o755)
    return path


def stand_in_for_torch(text):
    """The environment in which importing torch runs this instead."""
    Path("modules").mkdir()
    Path("modules/torch.py").write_text(text)
    return {"PYTHONPATH": str(Path("modules").resolve())}


def build_with_probes(text):
    """The environment for a build whose probes are this script."""
    script("fake/bench/gpu/probes", text)
    for name in ("bin", "lib", "tests"):
        Path("fake", name).symlink_to(BUILD / name)
    return {"BUILD": str(Path("fake").resolve())}


def is_gone(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rsplit(")", 1)[1].split()[0] == "Z"
    except (FileNotFoundError, ProcessLookupError):
        return True


@pytest.mark.parametrize("oldest", [False, True])
def test_the_probes_run_on_the_double_and_claim_nothing(oldest):
    gpu_check("driver", env=driver_env(oldest=oldest))
    assert {row["status"] for row in rows("driver").values()} == {"skip"}
    assert all(r["reason"].startswith("on a double") for r in rows("driver").values())
    assert not any(row["figure"] for row in rows("driver").values())
    assert {item.split()[0] for item in rows("driver")} == {f"P{n}" for n in (*range(1, 10), 12)}
    assert Path("out/results.txt").read_text().splitlines()[1] == ON_A_DOUBLE
    logs = Path("home/work/driver")
    assert "pass\twrong words in 200 handovers by event\t0\t0" in (logs / "aliases.out").read_text()
    assert "\t100, 0, 100\t" in (logs / "pause.out").read_text()


def test_every_probe_of_the_program_is_run():
    usage = run(PROBES, status=2).stderr
    assert [line.strip() for line in usage.splitlines()[1:]] == list(driver.PROBES)


@pytest.mark.parametrize("module", ["ptx", "ptx-dependent"])
def test_the_kernels_assemble_for_hopper(module):
    triton = pytest.importorskip("triton")
    Path("kernels.ptx").write_text(run(PROBES, module).stdout)
    ptxas = Path(triton.__file__).parent / "backends" / "nvidia" / "bin" / "ptxas"
    said = run(ptxas, "-v", "-arch=sm_90", "kernels.ptx").stderr
    assert all(f"entry function '{name}'" in said for name in ("fill", "check", "bump", "shape"))


def test_the_kernels_of_the_cases_assemble():
    triton = pytest.importorskip("triton")
    ptxas = Path(triton.__file__).parent / "backends" / "nvidia" / "bin" / "ptxas"
    said = run(ptxas, "-v", "-arch=sm_90", WORKLOADS / "kernels.ptx").stderr
    assert all(f"entry function '{name}'" in said for name in ("add_by_table", "copy", "receive"))


def test_a_failing_or_crashing_item_stops_no_other():
    env = build_with_probes(f"""
        case $1 in
        resolve) printf 'fail\\tits own verdict\\t1\\t0\\n' ;;
        layouts) printf 'pass\\tbefore the crash\\t0\\t0\\n'; kill -SEGV $$ ;;
        tma) ;;
        *) exec {PROBES} "$@" ;;
        esac""")
    gpu_check("driver", status=1, env={**env, "CUDA_DOUBLE_FAIL": "cuMemHostAlloc:1"})
    table = rows("driver")
    assert with_status("driver", "fail") == {
        "P1 its own verdict",
        "P3 layouts",
        "P4 tma",
        "P6 aliases",
        "P9 copies",
    }
    assert "signal 11" in table["P3 layouts"]["reason"] and "P3 before the crash" in table
    assert "no result" in table["P4 tma"]["reason"]
    assert "cuMemHostAlloc gave CUDA_ERROR_OUT_OF_MEMORY" in table["P9 copies"]["reason"]
    assert "P12 records before, in and after a pause" in table


def test_a_hanging_part_is_ended_with_its_children_and_the_next_runs():
    env = build_with_probes("(trap '' TERM; exec sleep 600) & echo $! >child; wait")
    gpu_check("driver", "lifecycle", "--limit", 1, status=1, env=env | stand_in_for_torch("1 / 0"))
    assert "was stopped" in rows("driver")["P1 resolve"]["reason"]
    assert "ran out" in rows("driver")["P12 pause"]["reason"]
    assert is_gone(int(Path("home/work/driver/child").read_text()))
    assert "P12 torch.profiler" in rows("lifecycle")


def test_a_fault_in_the_check_itself_is_a_row(tmp_path):
    seen = []
    part = Part("part", tmp_path, 60, False, False, seen.append)
    for name in ("first", "second"):
        with part.item(name):
            part.run("broken", ["sh", "-c", "echo Error: why >&2; echo more >&2; exit 3"])
    with part.item("third"):
        part.read("absent.json")
    assert [(row.status, row.reason.split(": [")[0]) for row in seen] == [
        ("fail", "broken exited with status 3: Error: why"),
        ("skip", "it needs broken, which failed"),
        ("fail", "FileNotFoundError"),
    ]


def test_the_table_grows_over_parts_but_not_over_devices():
    another_part = functools.partial(
        gpu_check, "scanner", status=1, env=stand_in_for_torch("1 / 0")
    )
    gpu_check("driver", status=1, env=build_with_probes("exit 1"))
    shutil.rmtree("out")
    another_part()
    assert with_status("driver", "fail") and rows("scanner")
    gpu_check("driver")
    assert not with_status("driver", "fail") and rows("scanner")

    saved = json.loads(Path("home/results.json").read_text())
    saved["device"]["double"] = False
    Path("home/results.json").write_text(json.dumps(saved))
    another_part()
    assert not rows("driver")


def test_bad_requests_are_refused_before_anything_is_written():
    assert "'resnet' is not a part" in gpu_check("resnet", status=2).stderr
    assert "takes no PART" in gpu_check("driver", "--only", "llama", status=2).stderr
    assert "invalid choice" in gpu_check("--only", "driver", status=2).stderr
    assert "above 0" in gpu_check("--limit", "0", status=2).stderr
    assert "no GPU" in gpu_check(status=2, env=driver_env(devices=0)).stderr
    assert not list(Path().iterdir())


@thorough
def test_the_conformance_program_is_taken_through_ebbtide():
    gpu_check("conformance")
    assert with_status("conformance", "skip") == {"the GPU and the double"}
    assert {"plain: swapped", "a read through a pointer table"} < with_status("conformance", "pass")


def test_a_wrong_checksum_fails():
    script(
        "fake/tests/programs/conformance/conformance",
        '[ -z "$EBBTIDE_SPOOL" ] || salt=f; for i in $(seq 24); do echo step $i 0$salt; done',
    )
    Path("fake/bin").symlink_to(BUILD / "bin")
    gpu_check("conformance", status=1, env={"BUILD": str(Path("fake").resolve())})
    assert not with_status("conformance", "pass")
    assert "WRONG RESULT: step 1 0f" in rows("conformance")["plain: recorded"]["reason"]


# The scheduler. Its runs note what they do in one file, so the order there is the order in time.

FAKE_RUN = """
import os, sys, time
from bench.gpu.workloads.turn import wait_for_turn

def note(event):
    with open("events", "a") as file:
        file.write(f"{event} {sys.argv[1]}\\n")

def until(*events):
    while not set(events) <= set(open("events").read().splitlines()):
        time.sleep(0.01)

note("start")
exec(sys.argv[2])
wait_for_turn()
note("begin")
exec(sys.argv[3])
note("end")
"""


class Runs:
    def __init__(self, cores=range(16)):
        self.scheduler = Scheduler(Deadline(120), set(cores))
        self.part = Part("part", Path().resolve(), 120, False, False, print, self.scheduler)

    def run(self, name, turn, before="", during="", limit_s=60, launcher=()):
        command = [*launcher, sys.executable, "-c", FAKE_RUN, name, before, during]
        return lambda: self.part.attempt(name, command, {"PYTHONPATH": str(ROOT)}, limit_s, turn)

    def when(self, condition, then):
        return lambda: self.scheduler.deadline.wait(condition) and then()

    def after(self, event, then):
        return self.when(lambda: event in events(), then)


def events(kind=""):
    lines = Path("events").read_text().splitlines() if Path("events").exists() else []
    return [line for line in lines if line.startswith(kind)]


def test_runs_start_together_and_take_turns_by_importance():
    runs = Runs()
    turns = {
        "late": Turn(Stage.BASELINES, 0),
        "second": Turn(Stage.PLANS, 2),
        "first": Turn(Stage.PLANS, 1),
        "a": Turn(Stage.CASES, 0, shares=1),
        "b": Turn(Stage.CASES, 1, shares=1),
    }
    meeting = {"a": "until('begin b')", "b": "until('begin a')"}  # so they must share the GPU
    others = [runs.run(name, turn, during=meeting.get(name, "")) for name, turn in turns.items()]
    runs.part.side_by_side(
        runs.run("holder", Turn(Stage.LONGER), during="until('released')"),
        *(runs.after("begin holder", other) for other in others),
        runs.when(
            lambda: len(runs.scheduler.gpu.line) == len(turns),
            lambda: run("sh", "-c", "echo released >>events"),
        ),
    )
    assert {ran.status for ran in runs.part.ran.values()} == {0}
    before, after = events()[: events().index("end holder")], events()[-10:]
    assert {f"start {name}" for name in turns} < set(before)
    assert set(after[:4]) == {"begin a", "begin b", "end a", "end b"}
    assert after[4:] == [
        f"{e} {name}" for name in ("first", "second", "late") for e in ("begin", "end")
    ]


def test_a_run_that_crashes_or_hangs_stops_no_other():
    runs = Runs()
    hang = "open('hung', 'w').write(str(os.getpid())); note('hang'); time.sleep(600)"
    is_alone = "assert not os.path.exists('/proc/' + open('hung').read())"
    runs.part.side_by_side(
        runs.run("early", Turn(Stage.PLANS), before="1 / 0"),
        runs.run("crash", Turn(Stage.PLANS), during="os.kill(os.getpid(), 9)"),
        runs.run("hang", Turn(Stage.PLANS), during=hang, limit_s=2),
        runs.after("hang hang", runs.run("good", Turn(Stage.PLANS), during=is_alone)),
    )
    ran = runs.part.ran
    assert "ZeroDivisionError" in ran["early"].trouble() and "signal 9" in ran["crash"].trouble()
    assert "was stopped" in ran["hang"].trouble() and "most recent call" in ran["hang"].errors
    assert ran["good"].status == 0 and not runs.scheduler.deadline.missed


def test_a_turn_ends_with_the_script_though_its_launcher_goes_on():
    runs = Runs()
    launcher = ["sh", "-c", '"$@"; until grep -q "end next" events; do sleep 0.05; done', "sh"]
    runs.part.side_by_side(
        runs.run("launched", Turn(Stage.PLANS), launcher=launcher),
        runs.after("begin launched", runs.run("next", Turn(Stage.PLANS))),
    )
    assert [ran.status for ran in runs.part.ran.values()] == [0, 0]


def test_a_timed_run_has_cores_that_no_other_is_started_on(monkeypatch):
    assert Scheduler(Deadline(1), {0, 1}).spare_cores == {0, 1}
    runs, pinned = Runs(), []
    monkeypatch.setattr(os, "sched_setaffinity", lambda thread, cores: pinned.append(cores))
    runs.part.side_by_side(runs.run("timed", Turn(Stage.PLANS)))
    spare, timed = pinned
    assert (len(spare), len(timed)) == (10, 6) and not spare & timed


def test_the_deadline_ends_runs_that_are_starting_waiting_or_on_the_gpu():
    runs, seen = Runs(), []
    runs.part.on_row = seen.append
    stall = "note(f'pid {os.getpid()}'); time.sleep(600)"

    def item(name, **how):
        with runs.part.item(name):
            runs.run(name, Turn(Stage.PLANS), **how)()

    runs.part.side_by_side(
        lambda: item("starting", before=stall),
        lambda: item("running", during=stall),
        runs.after("begin running", lambda: item("waiting", before="note(f'pid {os.getpid()}')")),
        runs.when(
            lambda: len(events("pid")) == 3 and runs.scheduler.gpu.line,
            runs.scheduler.deadline.expire,
        ),
    )
    item("too late")
    assert [(row.status, row.reason) for row in seen] == [("skip", "the time ran out")] * 4
    assert runs.scheduler.deadline.missed and events("begin") == ["begin running"]
    assert all(is_gone(int(line.split()[1])) for line in events("pid"))


def test_a_run_that_loses_its_scheduler_does_not_use_the_gpu():
    words = [sys.executable, "-c", FAKE_RUN, "orphan", "", ""]
    child = Child("orphan", words, {"PYTHONPATH": str(ROOT)}, Path(), has_turn=True)
    assert Deadline(60).wait(child.is_ready)
    child.channel.close()
    assert child.process.wait(60) == 1 and events() == ["start orphan"]


@pytest.mark.parametrize("seed", range(5))
def test_shares_are_never_exceeded_or_lost(seed):
    draw, deadline = random.Random(seed), Deadline(60)
    gpu, holders, totals = PrioritySemaphore(WHOLE_GPU, deadline), [], []

    def use(turn):
        with contextlib.suppress(ZeroDivisionError), gpu.hold(turn, turn.shares):
            holders.append(turn.shares)
            totals.append(sum(holders))
            threading.Event().wait(0.001)
            holders.remove(turn.shares)
            assert 1 / turn.rank

    turns = [
        Turn(draw.choice(list(Stage)), draw.randrange(3), draw.choice([1, 1, 2, WHOLE_GPU]))
        for _ in range(40)
    ]
    Scheduler(deadline).side_by_side(functools.partial(use, turn) for turn in turns)
    assert len(totals) == 40 and max(totals) <= WHOLE_GPU == gpu.free
    deadline.expire()
    with pytest.raises(OutOfTime):
        use(turns[0])


# The default run.

HANG = "import os, time; open(f'{os.getpid()}.pid', 'w'); time.sleep(600)"


def hung_runs():
    return [int(path.stem) for path in Path("home/work").glob("*/*.pid")]


def test_the_default_run_ends_at_its_limit_with_its_results_written():
    gpu_check("--limit", 3, status=1, env=stand_in_for_torch(HANG))
    assert with_status("overall", "fail") == {"every run had its turn"}
    assert rows("llama")["the whole part"]["reason"] == "the time ran out"
    assert len(rows("cases")) == len(cases.CASES) and all(map(is_gone, hung_runs()))
    run("tar", "-tf", "out/logs.tar.gz")


def test_an_interrupted_run_ends_its_children_and_says_so():
    command, env = invocation(env=stand_in_for_torch(HANG))
    with subprocess.Popen(command, env=os.environ | env, cwd=ROOT) as process:
        assert Deadline(60).wait(lambda: len(hung_runs()) >= 2)
        process.send_signal(signal.SIGTERM)
        assert process.wait(60) == 1
    assert with_status("overall", "fail") == {"the check ran to its end"}
    assert all(map(is_gone, hung_runs()))


def test_a_failed_adapter_fails_once_and_a_job_too_large_for_the_gpu_is_skipped():
    env = stand_in_for_torch("raise MemoryError('CUDA out of memory')")
    gpu_check("--only", "table", "--only", "vit", status=1, env=env)
    assert with_status("build", "fail") == {"the PyTorch adapters compile"}
    assert "did not compile" in rows("cases")["table"]["reason"]
    assert "does not fit" in rows("vit")["the whole part"]["reason"]
    assert with_status("cases", "skip") and with_status("vit", "skip")


SHOWN_OF_A_JOB = {
    "recorded: whole",
    "swapped: the plan",
    "swapped: steps on plan",
    "swapped: footprint, predicted and measured",
}
SHOWN_OF_A_COMPARISON = {
    "rebuilt: the plan",
    "rebuilt: steps on plan",
    "rebuilt: footprint, predicted and measured",
}


def check_claims_of_a_double():
    """Nothing of values or times is passed, or given a figure."""
    assert Path("out/results.txt").read_text().splitlines()[1] == ON_A_DOUBLE
    for row in json.loads(Path("out/results.json").read_text())["rows"]:
        assert row["status"] in ("pass", "skip")
        assert not re.search(r"\d (s|ms|us|GB/s)\b", row["figure"])
        if re.search("results|slowdown|step, |memory", row["item"]) or row["part"] == "queues":
            assert (row["status"], row["figure"]) == ("skip", "")


def test_the_default_run_in_short():
    gpu_check("--only", "table", "--only", "resnet50", "--only", "queues", env=cudart_env())
    check_claims_of_a_double()
    assert with_status("resnet50", "pass") == SHOWN_OF_A_JOB | SHOWN_OF_A_COMPARISON
    assert with_status("cases", "pass") == {"table, planned: on plan", "table, budgeted: peak"}
    assert "in, 64 chunks on two streams" in rows("queues")
    for line in Path("home/work/queues/queues.out").read_text().splitlines():
        assert queues.describe(json.loads(line)).startswith("us: read ")

    names = {path.name for path in Path("out").iterdir()}
    assert names == {"results.txt", "results.json", "logs.tar.gz", "traces-1.tar"}
    run("tar", "-xf", "out/traces-1.tar")
    assert document("info", "traces/resnet50/resnet50.db.gz")["steps"] == 6
    assert Path("traces/resnet50/resnet50-swapped-plan.db.gz").exists()
    logs = run("tar", "-tf", "out/logs.tar.gz").stdout
    assert all(f"logs/resnet50/resnet50-{x}.json" in logs for x in ("checkpointed", "rebuilt"))


@thorough
def test_the_whole_default_run():
    gpu_check("--limit", 1800, env=cudart_env())
    check_claims_of_a_double()
    for name in set(jobs.JOBS) - {"compiled"}:
        assert with_status(name, "pass") >= SHOWN_OF_A_JOB
    assert all(with_status(name, "pass") >= SHOWN_OF_A_COMPARISON for name in jobs.COMPARED)
    assert len(with_status("rebuilds", "pass")) == len(rebuilds.PRECISIONS) * len(rebuilds.PLANS)
    assert "bare budget: steps on plan" in with_status("llama", "pass")
    tried = {item.split(",")[0] for item in with_status("cases", "pass") if "," in item}
    assert tried == {name for name, case in cases.CASES.items() if not case.double_lacks}


# The doubles compute nothing, so whether the scripts train, and repeatably, is seen on the CPU.
@pytest.mark.parametrize(
    "words",
    [
        *(f"jobs {name}" for name in jobs.JOBS if name != "compiled"),
        *(f"cases {name}" for name in ("scales", "foreach", "transforms", "lstm", "layouts")),
    ],
)
@thorough
def test_a_script_trains_the_same_each_time(words):
    file, name = words.split()
    env = {"PYTHONPATH": f"{ROOT}:{ROOT / 'examples'}"}

    def train(steps, *options):
        options = [name, "--tiny", "--steps", steps, "--measure", "run.json", *options]
        lines = run(sys.executable, WORKLOADS / f"{file}.py", *options, env=env).stdout.splitlines()
        losses = [float(line.split()[-1]) for line in lines]
        return losses, json.loads(Path("run.json").read_text())["weights"]

    losses, weights = train(2)
    assert all(0 < loss < 100 for loss in losses) and losses[0] != losses[1]
    assert train(2, *["--checkpoint"] * (file == "jobs")) == (losses, weights)
    assert train(1)[1] != weights


# The other parts start torch some 25 times, so they are for when they have changed.
@pytest.mark.parametrize("part", os.environ.get("GPU_CHECK_PARTS", "vit").split())
@thorough
def test_a_part_that_trains_passes_only_what_a_double_can_show(part):
    gpu_check(part, env=cudart_env())
    passed, skipped = with_status(part, "pass"), with_status(part, "skip")
    assert passed | skipped == set(rows(part))
    assert not any("results" in item or "slowdown" in item for item in passed)
    if part == "vit":
        assert passed == SHOWN_OF_A_JOB | SHOWN_OF_A_COMPARISON | {
            *(f"{kind}: steps on plan" for kind in ("validated", "placed")),
            "placed: footprint, predicted and measured",
        }


# The verdicts, from made-up runs on a GPU that meet every target by a little.


def judged(monkeypatch, check, name, **changes):
    runs = {
        "stock": {"step_ns": 1000, "bytes": 1000},
        "expandable": {"step_ns": 1000, "bytes": 950},
        "checkpointed": {"step_ns": 1300, "bytes": 500},
        "rebuilt": {"step_ns": 1199, "bytes": 500, "predicted_step_ns": 1100},
        "smallest": {"step_ns": 1500, "bytes": 500},
        "recorded": {"step_ns": 1049, "bytes": 1000},
        "placed": {"step_ns": 1004, "bytes": 909},
        "validated": {"step_ns": 5000, "bytes": 750},
        "swapped": {"step_ns": 1019, "bytes": 750},
        "planned": {"step_ns": 1019, "bytes": 750},
        "budgeted": {"step_ns": 2000, "bytes": 700 if name == "llama" else 400},
    }

    def train(job, how, *_, **__):
        usual = {"loss": "1.5", "predicted_step_ns": 1000, "steps_on_plan": 17, "fault": None}
        usual |= {"peak_bytes": runs[how]["bytes"], "moved_bytes": 2, "paged_bytes": 1}
        usual |= {"recomputed_bytes": 1, "banned_ops": 0, "banned_because": None}
        made = usual | runs[how] | changes.get(how, {})
        figures = {"step_ns": [9999] * 5 + [made["step_ns"]] * 5, "weights": "a"}
        figures |= {"reserved_bytes": made["bytes"] << 20, "device_bytes": 2000 << 20}
        summary = made | {"peak_bytes": made["peak_bytes"] << 20, "steps_off_plan": 3}
        summary |= {"predicted_bytes": runs[how]["bytes"] << 20, "off_plan_because": None}
        return Trained(how, [made["loss"]], figures, summary | {"no_plan_because": None})

    def plan(job, kind, *_):
        usual = {"swaps": [{}], "moved_bytes": 1, "placement_only_because": None}
        usual |= {"timed_out": False, "footprint_bytes": 100, "step_ns": 100}
        usual |= {"fits": True, "recomputed_bytes": 1, "replays": [{"name": "aten::mul"}]}
        return usual | changes.get(f"{kind}_plan", {})

    monkeypatch.setattr(Job, "train", train)
    monkeypatch.setattr(Job, "under", train)
    monkeypatch.setattr(Job, "plan", plan)
    monkeypatch.setattr(Job, "info", lambda job: {"steps": job.steps, "peak_load_bytes": 900 << 20})
    monkeypatch.setattr(Job, "recording", lambda _: Mock())
    monkeypatch.setattr(Part, "side_by_side", lambda _, *tasks: [task() for task in tasks])
    monkeypatch.setattr(Part, "attempt", lambda *_: Ran("plan", 0, "", "", 0))
    seen = []
    check(Part(name, Path(), 60, False, False, seen.append))
    return {row.item: row.status for row in seen}


def missed_by(change, monkeypatch, check, name):
    met, changed = judged(monkeypatch, check, name), judged(monkeypatch, check, name, **change)
    missed = {item for item in met if changed[item] != met[item]}
    assert set(met.values()) <= {"pass", "info"} and all(met[item] == "pass" for item in missed)
    return missed


@pytest.mark.parametrize(
    ("how", "change", "missed"),
    [
        ("recorded", {"step_ns": 1051}, {"recorded: slowdown"}),
        ("recorded", {"loss": "1.6"}, {"recorded: results as stock's"}),
        ("placed", {"step_ns": 1006}, {"placed: slowdown"}),
        ("placed", {"peak_bytes": 908}, {"placed: footprint, predicted and measured"}),
        (
            "placed",
            {"peak_bytes": 910},
            {"placed: footprint, predicted and measured", "placed: efficiency"},
        ),
        ("expandable", {"bytes": 908, "peak_bytes": 0}, {"placed: memory against expandable"}),
        ("expandable", {"loss": "1.6"}, {"expandable: results as stock's"}),
        ("validated", {"fault": "CUDA_ERROR_ILLEGAL_ADDRESS"}, {"validated: steps on plan"}),
        ("swapped_plan", {"swaps": []}, {"swapped: the plan"}),
        ("swapped", {"steps_on_plan": 16}, {"swapped: steps on plan"}),
        ("swapped", {"predicted_step_ns": 988}, {"swapped: step, predicted and measured"}),
        ("swapped", {"predicted_step_ns": 1050}, {"swapped: step, predicted and measured"}),
        ("swapped", {"step_ns": 1029}, {extra_checks.SAVING}),
        (
            "swapped",
            {"step_ns": 1031, "predicted_step_ns": 1031},
            {extra_checks.SAVING, "swapped: slowdown"},
        ),
        ("swapped", {"bytes": 751}, {extra_checks.SAVING}),
        ("swapped", {"bytes": 1000}, {extra_checks.SAVING, "swapped: memory saved"}),
        ("swapped", {"loss": "1.6"}, {"swapped: results as stock's", extra_checks.SAVING}),
        ("rebuilt", {"loss": "1.6"}, {"rebuilt: results as stock's"}),
        ("rebuilt", {"steps_on_plan": 16}, {"rebuilt: steps on plan"}),
        ("rebuilt", {"step_ns": 1201}, {"rebuilt: slowdown, and checkpointing's"}),
        ("rebuilt", {"bytes": 501}, {"rebuilt: memory, and checkpointing's"}),
        ("rebuilt", {"predicted_step_ns": 1078}, {"rebuilt: step, predicted and measured"}),
        ("budgeted", {"loss": "1.6"}, {"bare budget: results as stock's"}),
        ("budgeted", {"peak_bytes": 701}, {"bare budget: peak, budget"}),
        ("budgeted", {"steps_on_plan": 9}, {"bare budget: steps on plan"}),
    ],
)
def test_each_target_of_a_job_can_be_missed(monkeypatch, how, change, missed):
    assert missed_by({how: change}, monkeypatch, extra_checks.check, "llama") == missed


@pytest.mark.parametrize(
    ("name", "how", "change", "missed"),
    [
        ("table", "planned", {"loss": "1.6"}, "table, planned: results as alone"),
        ("table", "planned", {"steps_on_plan": 8}, "table, planned: on plan"),
        ("table", "planned", {"paged_bytes": 2}, "table, planned: on plan"),
        ("graph", "budgeted", {"loss": "1.6"}, "graph, budgeted: results as alone"),
        ("graph", "budgeted", {"peak_bytes": 401}, "graph, budgeted: peak"),
        ("foreach", "smallest_plan", {"step_ns": 101}, "foreach: the smallest plan"),
    ],
)
def test_each_target_of_a_case_can_be_missed(monkeypatch, name, how, change, missed):
    check = functools.partial(cases.check_case, name=name)
    assert missed_by({how: change}, monkeypatch, check, "cases") == {missed}


@pytest.mark.parametrize(
    ("change", "missed"),
    [
        ({"loss": "1.6"}, "results as stock's"),
        ({"steps_on_plan": 4}, "on plan"),
        ({"recomputed_bytes": 0}, "on plan"),
        ({"banned_ops": 1}, "on plan"),
    ],
)
def test_each_target_of_the_rebuilds_can_be_missed(monkeypatch, change, missed):
    found = missed_by({"smallest": change}, monkeypatch, rebuilds.check, "rebuilds")
    assert found == {f"{precision}, smallest: {missed}" for precision in rebuilds.PRECISIONS}


def test_one_model_that_saves_enough_suffices():
    def verdict(*statuses):
        pairs = zip(jobs.JOBS, statuses, strict=False)
        return extra_checks.verdict(
            [Row(name, extra_checks.SAVING, s, "figure") for name, s in pairs]
        ).status

    assert verdict("info", "pass") == "pass"
    assert verdict("info", "info") == "skip"
    assert verdict(*["info"] * len(jobs.JOBS)) == "fail"


def test_results_are_the_same_only_if_they_are_numbers_and_the_weights_agree():
    def trained(losses, weights="a"):
        return Trained("run", losses, {"weights": weights}, {})

    stock = trained(["1.5", "1.25"])
    assert not trained(["1.5", "1.25"]).difference(stock)
    assert "step 1" in trained(["1.5", "1.2500001"]).difference(stock)
    assert "weights" in trained(["1.5", "1.25"], "b").difference(stock)
    assert "nan" in trained(["nan"]).difference(trained(["nan"]))


def test_traces_are_packed_into_a_few_small_files(tmp_path, monkeypatch):
    monkeypatch.setattr(pack, "FILE_BYTES", 100)
    traces = [tmp_path / f"{i}.db.gz" for i in range(6)]
    for trace, size in zip(traces, (60, 101, 60, 60, 60, 40), strict=True):
        trace.write_bytes(random.Random(0).randbytes(size))
    assert pack.pack_traces(traces, tmp_path) == [traces[1], traces[4]]
    with tarfile.open("traces-1.tar") as archive:
        assert [Path(name).name for name in archive.getnames()] == ["0.db.gz", "5.db.gz"]
    assert not pack.pack_traces(traces[:1], tmp_path)
    assert [path.name for path in tmp_path.glob("*.tar")] == ["traces-1.tar"]


def sysroot_without(*prefixes):
    """This machine's headers and libraries, but for those whose names begin so."""
    root = Path("sysroot").resolve()
    libraries = Path("/usr/lib", run("cc", "-print-multiarch").stdout.strip())
    for directory in (Path("/usr/include"), libraries):
        copy = root / directory.relative_to("/")
        copy.mkdir(parents=True)
        for path in directory.iterdir():
            if not path.name.removeprefix("lib").startswith(prefixes):
                (copy / path.name).symlink_to(path)
    (root / "lib").symlink_to("usr/lib")
    (root / "lib64").symlink_to("/lib64")
    return root


@thorough
def test_the_bundle_builds_the_tree_on_a_bare_machine():
    tree = Path("tree").resolve()
    shutil.copytree(ROOT, tree, ignore=shutil.ignore_patterns(".*", "build", "__pycache__"))
    bundle = tree / "build" / "gpu-bundle"
    run("make", "-C", ROOT, "gpu-bundle", f"GPU_BUNDLE={bundle}", env={"MAKEFLAGS": ""})
    assert sum(path.stat().st_size for path in bundle.rglob("*")) < 32 << 20

    root = sysroot_without("sqlite3", "yajl", "csv", "zlib", "zconf", "z.", "check")
    tools = script("tools/apt-get", "echo Error: no network >&2; exit 1").parent
    script("tools/sudo", 'exec "$@"')
    env = {
        **driver_env(),
        "PATH": f"{tools}:{os.environ['PATH']}",
        "OUT": str(Path("out").resolve()),
        "CC": f"cc --sysroot={root}",
        "CFLAGS": "-O0",
        "CUDA_HOME": "/absent",
        "BUILD": "build",
        "MAKEFLAGS": "",
    }
    make = ["make", "-C", tree, "gpu-check", f"PYTHON={sys.executable}", "GPU_FLAGS=--limit 900"]
    run(*make, "PART=build", "GPU_BUNDLE=absent", status=2, env=env)
    assert "make gpu-bundle" in rows("build")["the tree builds"]["reason"]

    run(*make, "PART=driver", env=env)
    assert with_status("build", "pass") and rows("driver")
    needed = run("readelf", "-d", tree / "build" / "bin" / "ebbtide").stdout
    assert "libc.so" in needed and not any(x in needed for x in ("sqlite", "yajl", "csv", "libz"))
