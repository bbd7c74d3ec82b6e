"""Jobs of several ranks, with a quick C program for each and the launchers' variables."""

import json
import os
import pickle
import random
import shlex
import socket
import subprocess
from pathlib import Path

import pytest

from support import BUILD, EBBTIDE, document, ebbtide, query, refused, run, summary

STAGE = BUILD / "tests" / "programs" / "one_rank"
NO_LOCKS = BUILD / "tests" / "doubles" / "libnolocks.so"
HOST = socket.gethostname()
KIB = 1 << 10
QUICK = ("--link", "4GB/s", "--time-limit", "1s")


def torchrun(rank, count):
    return dict(RANK=rank, LOCAL_RANK=rank, WORLD_SIZE=count, LOCAL_WORLD_SIZE=count)


def srun(rank, count):
    """Two tasks on each node."""
    nodes = dict(SLURM_STEP_TASKS_PER_NODE=f"2(x{count // 2})", SLURM_NODEID=rank // 2)
    return dict(SLURM_PROCID=rank, SLURM_LOCALID=rank % 2, SLURM_STEP_NUM_TASKS=count, **nodes)


def words_of(variables):
    return [f"{name}={value}" for name, value in variables.items()]


def job(*stages, launcher=torchrun):
    """A command that runs the stages side by side, and fails if one does."""
    lines = [
        shlex.join(["env", *words_of(launcher(rank, len(stages))), str(STAGE), *stage.split()])
        + f" & p{rank}=$!"
        for rank, stage in enumerate(stages)
    ]
    waits = [f"wait $p{rank} || s=$?" for rank in range(len(stages))]
    return ("--", "sh", "-c", "\n".join([*lines, *waits, "exit ${s:-0}"]))


def tasks(count, *words):
    """As srun starts them: a command for each rank. Returns their statuses and their output."""
    started = [
        subprocess.Popen(
            ["env", *words_of(srun(rank, count)), EBBTIDE, *words],
            stderr=subprocess.PIPE,
            text=True,
        )
        for rank in range(count)
    ]
    said = "".join(task.communicate()[1] for task in started)
    return sorted(task.returncode for task in started), said


def files():
    return sorted(os.listdir())


def ranks_in(path):
    return [rank for (rank,) in query(path, "SELECT rank FROM ranks ORDER BY 1")]


def column(planned, key):
    return [row[key] for row in planned["job"]["ranks"]]


def run_plan(command, *options):
    ebbtide("run", "--plan", "plan.db", "-f", "--summary", "summary.json", *options, *command)
    return summary()


def on_plan(ran):
    return {row["rank"]: row["steps_on_plan"] for row in ran["ranks"]}


def test_each_process_expands_the_name():
    name = "run 5%-%%-%h-%q{RANK}-%r-%p.db"
    done = ebbtide("record", "-o", name, *job("8", "8 512"))
    for rank, path in enumerate(files()):
        ((pid,),) = query(path, "SELECT pid FROM timelines")
        assert path == f"run 5%-%-{HOST}-{rank}-{rank}-{pid}.db"
        assert query(path, "SELECT * FROM ranks") == [(0, HOST, rank, rank, 2, 2)]
    suggested = shlex.split(done.stderr.splitlines()[-1])[3:]
    assert document(*suggested, *QUICK)["worst_rank"] == 1


def test_processes_that_make_one_name_share_the_file():
    Path(HOST).mkdir()
    ebbtide("record", "-o", "%h/run.%q{SLURM_NODEID}.db", *job(*"8888", launcher=srun))
    assert files() == [HOST]
    assert {path.name: ranks_in(path) for path in Path(HOST).iterdir()} == {
        "run.0.db": [0, 1],
        "run.1.db": [2, 3],
    }


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("run.%z.db", "%z is not a placeholder"),
        ("run.%q{RANK.db", "%q is not a placeholder"),
        ("run.%q{}.db", "%q is not a placeholder"),
        ("run.%q{NOT_SET_ANYWHERE}.db", "NOT_SET_ANYWHERE is not set"),
        ("%p/run.db", "No such file or directory"),
        ("old.%r.db", "old.0.db exists; add --force"),
    ],
)
def test_an_unusable_name_stops_the_program_before_it_trains(name, words):
    Path("old.0.db").write_text("precious")
    moving = ["sh", "-c", 'cd / && "$0" && echo trained', STAGE]
    assert words in refused("record", "-o", name, "--", *moving, status=125)
    assert Path("old.0.db").read_text() == "precious"


def test_a_file_that_appears_meanwhile_is_kept_and_so_is_the_recording():
    for name in ("run.%r.db", "run.0.db"):
        taken = ["sh", "-c", '"$0" && echo precious >run.0.db', STAGE]
        assert "the recording is kept" in ebbtide("record", "-o", name, "--", *taken).stderr
        assert Path("run.0.db").read_text() == "precious\n"
        (spool,) = Path().glob("*.spool")
        assert document("info", spool)["steps"] == 5
        run("rm", "-r", spool, "run.0.db")
    ebbtide("record", "-o", "run.0.db", "--", STAGE)
    ebbtide("record", "-f", "-o", "run.%r.db", "--", STAGE, "8", "256", "3")
    assert document("info", "run.0.db")["steps"] == 3


def test_tasks_that_each_have_a_command():
    assert tasks(2, "record", "--", STAGE)[0] == [0, 0]
    assert files() == ["ebbtide.0.db", "ebbtide.1.db"]
    statuses, said = tasks(4, "record", "--ranks", "2", "-o", "one.db", "--", STAGE)
    assert statuses == [0] * 4 and "warning" not in said and ranks_in("one.db") == [2]
    ebbtide("plan", "ebbtide.0.db", "ebbtide.1.db", "--budget", "70%", "-o", "plan.db", *QUICK)
    options = ("--plan", "plan.db", "--summary", "summary.json", "--ranks", "3")
    statuses, said = tasks(4, "run", *options, "--", STAGE)
    assert statuses == [0] * 4 and "warning" not in said and on_plan(summary()) == {3: 4}
    assert len(files()) == 5


def test_import_reads_only_the_chosen_ranks_of_a_spool():
    keep = ("sh", "-c", '"$@" && cp -r "$EBBTIDE_SPOOL" kept.spool', "sh")
    ebbtide("record", "--", *keep, *job("8", "8 512")[1:])
    ebbtide("import", "kept.spool", "-o", "all.db")
    ebbtide("import", "kept.spool", "--ranks", "0", "-o", "first.db")
    assert ranks_in("all.db") == [0, 1] and ranks_in("first.db") == [0]


def test_a_task_never_discards_the_spool_of_another():
    Path("run.db.spool").mkdir()
    among = {name: str(value) for name, value in srun(1, 2).items()}
    assert "%r" in refused("record", "-f", "-o", "run.db", "--", STAGE, env=among, status=125)


@pytest.mark.parametrize(
    ("variables", "expected"),
    [
        ("SLURM_PROCID=0 SLURM_LOCALID=0 SLURM_NTASKS=8", (0, 0, None, None)),
        (
            "SLURM_PROCID=9 SLURM_LOCALID=1 SLURM_STEP_NUM_TASKS=11 SLURM_NODEID=2"
            " SLURM_STEP_TASKS_PER_NODE=4(x2),3",
            (9, 1, 11, 3),
        ),
        (
            "SLURM_PROCID=1 SLURM_STEP_NUM_TASKS=2 SLURM_STEP_TASKS_PER_NODE=1(x2)"
            " RANK=6 LOCAL_RANK=2 WORLD_SIZE=8 LOCAL_WORLD_SIZE=4",
            (6, 2, 8, 4),
        ),
        ("OMPI_COMM_WORLD_RANK=3 OMPI_COMM_WORLD_SIZE=4", (3, 0, 4, None)),
        ("RANK=-1 LOCAL_RANK=-1", (None, None, None, None)),
    ],
)
def test_the_launchers_variables(variables, expected):
    ebbtide("record", "--", "env", *variables.split(), STAGE, "1", "4", "1")
    assert query("ebbtide.db", "SELECT rank, local_rank, ranks, local_ranks FROM ranks") == [
        expected
    ]


@pytest.mark.parametrize(
    ("listed", "expected"), [("0,2-3", [0, 2, 3]), ("local:1", [1, 3]), ("all", [0, 1, 2, 3])]
)
def test_ranks_are_filtered(listed, expected):
    command = job(*"8888", launcher=srun)
    ebbtide("record", "--ranks", listed, "-o", "some.db", *command)
    assert ranks_in("some.db") == expected
    ebbtide("record", "-o", "all.db", *command)
    planned = document("plan", "all.db", "--ranks", listed, "-o", "plan.db", *QUICK)
    assert column(planned, "rank") == expected
    assert list(on_plan(run_plan(command, "--ranks", listed))) == expected


def test_a_list_that_is_wrong_or_matches_nothing():
    for listed in ("", "1,", "3-1", "x", "-1", "local:", "99999999999999999999"):
        assert "not a list of ranks" in refused("record", "--ranks", listed, STAGE, status=125)
        assert "not a list of ranks" in refused("info", "run.db", "--ranks", listed)
    assert "EBBTIDE_RANKS" in run(STAGE, env={"EBBTIDE_RANKS": "x"}, status=125).stderr
    assert "no rank among 5" in ebbtide("record", "--ranks", "5", *job("8", "8")).stderr
    ebbtide("record", "-f", *job("8", "8"))
    for command in ("info", "plan", "export"):
        assert "no rank among 5" in refused(command, "ebbtide.db", "--ranks", "5")


def test_one_file_serves_ranks_that_do_different_work():
    command = job("8 256", "12 256", "8 320", "12 256", "5 512")
    ebbtide("record", "-o", "run.%r.db", *command)
    planned = document("plan", *reversed(files()), "--budget", "60%", "-o", "plan.db", *QUICK)
    assert planned["worst_rank"] == 1
    assert planned["peak_load_bytes"] == 12 * 256 * KIB + 40000
    assert column(planned, "plan_of_rank") == [2, 1, 2, 1, 4]
    ran = run_plan(command)
    assert on_plan(ran) == dict.fromkeys(range(5), 4)
    assert [row["predicted_bytes"] for row in ran["ranks"]] == column(planned, "footprint_bytes")
    assert max(row["peak_bytes"] for row in ran["ranks"]) <= planned["budget_bytes"]

    ran = run_plan(job("8 256", "12 256", "8 320", "12 256", "5 512", "12 256", "7 256"))
    assert on_plan(ran)[5] == 4 and on_plan(ran)[6] == 0  # neither was recorded
    assert (ran["worst_rank"], ran["steps_on_plan"]) == (6, 0)


@pytest.mark.parametrize("seed", range(4))
def test_every_rank_of_any_job_runs_on_plan_within_the_budget(seed):
    draw = random.Random(seed)
    stages = [f"{draw.choice([6, 7, 9])} {draw.choice([256, 320, 384])} 4" for _ in range(6)]
    ebbtide("record", *job(*stages))
    planned = document("plan", "ebbtide.db", "--budget", "65%", "-o", "plan.db", *QUICK)
    loads = [int(stage.split()[0]) * int(stage.split()[1]) for stage in stages]
    assert planned["worst_rank"] == loads.index(max(loads))
    assert len(set(column(planned, "plan_of_rank"))) == len({stage[0] for stage in stages})
    ran = run_plan(job(*stages), "--budget", planned["budget_bytes"])
    assert on_plan(ran) == dict.fromkeys(range(6), 3)


def test_the_worst_rank_is_the_one_that_cannot_fit():
    ebbtide("record", *job("16 256", "3 1024", "4 768"))
    assert "rank 0, the worst of 3" in ebbtide("info", "ebbtide.db").stdout
    line = refused("plan", "ebbtide.db", "--budget", "1MiB", "-o", "plan.db", *QUICK, status=1)
    assert "rank 1" in line
    report = document("report", "ebbtide.db", "--budget", "1MiB", *QUICK, status=1)
    assert report["worst_rank"] == 1 and report["tables"]["ranks"] == report["job"]["ranks"]
    lowest = line.split("budget is ")[1].split()[0]
    assert all(
        column(document("plan", "ebbtide.db", "--budget", lowest, *QUICK), "footprint_bytes")
    )


def test_local_ranks_share_the_link_and_the_host():
    ebbtide("record", "-o", "four.db", *job(*["12"] * 4))
    ebbtide("record", "-o", "seen.db", "--ranks", "0", *job(*["12"] * 4))
    options = ("--budget", "50%", "--link", "4MB/s", "--time-limit", "1s")
    own = document("plan", "four.db", "--link-ranks", "1", *options)
    assert own["link"]["in_bytes_per_s"] == 4e6
    for path in ("four.db", "seen.db"):
        shared = document("plan", path, *options)
        assert shared["link"]["in_bytes_per_s"] == shared["link"]["out_bytes_per_s"] == 1e6
        assert shared["job"]["host_bytes"] == 4 * shared["host_bytes"] > 0
        assert shared["stall_ns"] > 2 * own["stall_ns"]
        room = shared["job"]["host_bytes"]
        ebbtide("plan", path, "--host-budget", room, *options)
        ebbtide("plan", path, "--host-budget", room // 2, *options, status=1)
    query("four.db", "UPDATE ranks SET local_ranks = 2")
    assert document("plan", "four.db", *options)["job"]["link_ranks"] == 2
    query("four.db", "UPDATE ranks SET host = rank / 2, local_ranks = NULL")
    assert document("plan", "four.db", *options)["job"]["link_ranks"] == 2


def test_two_jobs_are_compared_and_never_mixed():
    ebbtide("record", "-o", "a.db", *job("8", "9"))
    ebbtide("record", "-o", "b.%r.db", *job("6", "5"))
    info = document("info", "a.db", "b.0.db")
    assert info["before"]["peak_load_bytes"] - info["peak_load_bytes"] == 3 * 256 * KIB
    assert document("info", "b.1.db", "b.0.db")["worst_rank"] == 0
    assert "one INPUT" in refused("plan", "a.db", "b.0.db")
    assert "both hold rank 0" in refused("plan", "a.db", "b.0.db", "b.1.db")


def test_snapshots_are_ranks_too():
    for name, sizes in {"a": [4], "b": [2, 6], "c": [2]}.items():
        events = [
            dict(action="alloc", addr=(i + 1) << 30, size=size << 20, stream=0)
            for i, size in enumerate(sizes)
        ]
        Path(name).write_bytes(pickle.dumps(dict(segments=[], device_traces=[events])))
    assert "for b, the worst of 3 ranks" in ebbtide("report", *"abc").stdout
    assert document("info", *"ba", "--ranks", "all")["job"]["worst"] == "b"
    assert document("info", *"ba")["job"] is None
    ebbtide("record", "--", STAGE)
    assert "different kinds" in refused("info", *"ab", "ebbtide.db")


def test_processes_that_no_launcher_numbered():
    command = job("8 256 40", "8 320 40", launcher=lambda *_: {})
    os.mkfifo("fifo")
    ebbtide("record", *command, env={"MEET": "fifo"})  # so that they train at the same time
    planned = document("plan", "ebbtide.db", "--budget", "70%", "-o", "plan.db", *QUICK)
    assert planned["job"]["worst"].startswith("process ") and planned["job"]["local_ranks"] == 2
    assert planned["worst_rank"] is None and planned["peak_load_bytes"] > 8 * 320 * KIB
    ebbtide("run", "--plan", "plan.db", "--summary", "%p.json", *command)
    ran = [json.loads(path.read_text()) for path in Path().glob("*.json")]
    assert [each["steps_on_plan"] for each in ran] == [39, 39]


def test_a_summary_for_each_name():
    command = job("8 256 3", "8 256 4")
    budget = ("--budget", "1MiB", "--planning", "off")
    ebbtide("run", *budget, "--summary", "%h.%q{RANK}.json", *command)
    for rank in (0, 1):
        ran = json.loads(Path(f"{HOST}.{rank}.json").read_text())
        assert (ran["steps_off_plan"], ran["worst_rank"], ran["processes"]) == (3 + rank, rank, 1)
    assert "%x is not a placeholder" in refused(
        "run", *budget, "--summary", "%x", *command, status=125
    )
    assert "NOT_SET is not" in ebbtide("run", *budget, "--summary", "%q{NOT_SET}", *command).stderr
    assert len(files()) == 2


@pytest.mark.parametrize("name", ["run.db", "run.%r.db"])
def test_a_killed_rank_leaves_every_trace_readable(name):
    ebbtide("record", "-o", name, *job("8", "8 256 4 9", "8 128 1 9"), status=137)
    planned = document("plan", *files(), "--budget", "70%", "-o", "plan.db", *QUICK)
    assert column(planned, "steps")[:2] == [5, 3]
    assert on_plan(run_plan(job("8", "8", "8"))) == dict.fromkeys(range(3), 4)


def test_a_file_system_without_locks():
    env = {"LD_PRELOAD": str(NO_LOCKS)}
    assert "No locks" in run("flock", "lock", "true", env=env, status=71).stderr
    ebbtide("record", "-o", "run.%r.db", *job("8", "9"), env=env)
    ebbtide("plan", "run.0.db", "run.1.db", "--budget", "70%", "-o", "plan.db", *QUICK, env=env)
    ebbtide("run", "--plan", "plan.db", "--summary", "summary.json", *job("8", "9"), env=env)
    assert on_plan(summary()) == {0: 4, 1: 4}


def test_a_buffer_in_flight_is_not_paged():
    budget = ("--budget", "1280KiB", "--planning", "off", "--summary", "summary.json")
    ebbtide("run", *budget, "--", STAGE, "8", "256", "3", "0", "1")
    assert summary()["paged_bytes"] and summary()["peak_bytes"] <= 1280 * KIB


def test_a_buffer_is_planned_for_its_longest_flight():
    command = ("--", STAGE, "8", "256", "12", "0", "4")
    ebbtide("record", *command)
    planned = document("plan", "ebbtide.db", "--budget", "60%", "-o", "plan.db", *QUICK)
    assert run_plan(command, "--budget", planned["footprint_bytes"])["steps_on_plan"] == 11


@pytest.mark.parametrize(
    ("path", "damage"),
    [
        ("plan.db", "UPDATE ranks SET part = 80"),
        ("plan.db", "UPDATE ranks SET rank = -rank"),
        ("plan.db", "DELETE FROM parts WHERE id > 0"),
        ("plan.db", "UPDATE part8_extents SET offset_bytes = 0"),
        ("ebbtide.db", "UPDATE ranks SET local_ranks = 'many'"),
    ],
)
def test_a_damaged_file_is_refused(path, damage):
    ebbtide("record", *job("8", "9"))
    ebbtide("plan", "ebbtide.db", "--budget", "120%", "-o", "plan.db", *QUICK)
    query(path, damage)
    if path == "plan.db":
        assert "damaged" in refused("run", "--plan", path, STAGE, status=125)
    else:
        assert "damaged" in refused("plan", path)
