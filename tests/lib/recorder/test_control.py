"""Reaching running recorders, with `ctl` and from inside a program."""

import json
import os
import re
import shlex
import shutil
import signal
import socket
import stat
import subprocess
import sys
import time
from pathlib import Path

import pytest

from support import EBBTIDE, document, ebbtide, query, refused, run
from support.recorded_jobs import PROGRAM, SCRIPT

BLOCK = 1 << 20


def recorders(target, *words, **options):
    return document("ctl", target, *(words or ["status"]), **options)["recorders"]


def states(target="all"):
    return [found["state"] for found in recorders(target)]


def socket_of(pid):
    (path,) = (
        fd
        for fd in Path(f"/proc/{pid}/fd").iterdir()
        if re.search(r"/ebbtide[.0-9a-f]+ \(deleted", link_of(fd))
    )
    return path


def link_of(path):
    try:
        return os.readlink(path)
    except FileNotFoundError:
        return ""


def test_one_some_or_all(start):
    jobs = [start(f"r{rank}.db", RANK=str(rank)) for rank in range(3)]
    other_job = start("other.db", RANK="1", EBBTIDE_JOB=os.environ["EBBTIDE_JOB"] + "2")
    pids = [job.pid for job in jobs]
    os.symlink(".", "here")
    for target, wanted in {
        "all": pids,
        pids[1]: pids[1:2],
        f"pid:{pids[2]},{pids[0]},{pids[0]}": pids[::2],
        jobs[2].process.pid: pids[2:],
        "rank:1": pids[1:2],
        "rank:0,2": pids[::2],
        "rank:1-9": pids[1:],
        "r0.db,here/r1.db": pids[:2],
        "r2.db.spool": pids[2:],
        "other.db": [other_job.pid],
    }.items():
        assert [found["pid"] for found in recorders(target)] == wanted, target
    other = recorders("all", "status", "--job", os.environ["EBBTIDE_JOB"] + "2")
    assert [(found["rank"], found["recording"]) for found in other] == [
        (1, os.path.realpath("other.db"))
    ]
    assert "paused" in ebbtide("ctl", "rank:1-2", "pause").stdout
    assert states() == ["recording", "paused", "paused"] and states("other.db") == ["recording"]
    done = ebbtide("ctl", "rank:2,7", "resume", status=1)
    assert "has rank 7" in done.stderr and states() == ["recording", "paused", "recording"]
    assert "not a running" in refused("ctl", f"pid:{jobs[0].process.pid}", "pause", status=1)


def test_no_recorder_at_all():
    assert recorders("all") == []
    assert ebbtide("ctl", "all", "status").stdout == "No recorder is running.\n"
    assert "no recorder is running" in refused("ctl", "all", "dump", status=1)
    assert "writes gone.db" in refused("ctl", "gone.db", "stats", status=1)


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        *(([target, "pause"], "not a target") for target in ("", "al", "rank:", "rank:3-1", "0")),
        (["pid:99999999999", "pause"], "not a target"),
        (["all"], "give a TARGET"),
        (["all", "stop"], "not an action"),
        (["all", "pause", "now"], "unexpected argument 'now'"),
        (["all", "pause", "--reset"], "work only with stats"),
        (["all", "stats", "-o", "x"], "work only with dump"),
        (["all", "dump", "%z.db"], "%z is not a placeholder"),
        (["all", "set"], "give what to set"),
        (["all", "set", "step=3"], "not a setting"),
        *((["all", "set", f"steps={n}"], "not a number") for n in ("", "0", "1x", "9" * 20, "-1")),
        (["all", "status", "--timeout", "soon"], "--timeout"),
    ],
)
def test_bad_usage_is_named(words, cause):
    assert cause in ebbtide("ctl", *words, status=2).stderr


def test_steps_are_set_in_advance(start):
    job = start()
    job("steps(2)")
    assert (
        "comes too late" in ebbtide("ctl", "all", "set", "steps=9", "pause-at=2", status=1).stderr
    )
    assert recorders("all")[0]["step_limit"] is None
    (found,) = recorders("all", "set", "pause-at=+1", "resume-at=8", "steps=5")
    assert (found["pause_at"], found["resume_at"], found["step_limit"]) == (3, 8, 5)
    assert recorders("all", "set", "steps=none")[0]["step_limit"] is None
    ebbtide("ctl", "all", "set", "steps=+4")
    seen = [job("steps(1) or control.status()[0]['state']")[0] for _ in range(10)]
    assert "".join(seen) == "ppppprrrff"
    assert "stopped permanently" in ebbtide("ctl", "all", "resume", status=1).stderr
    assert job("control.resume(), control.resume('all'), control.configure(steps=99)") == [0, 0, 0]
    (found,) = recorders("all", "pause")
    assert (found["steps"], found["recorded_steps"], found["pauses"]) == (12, 6, 1)
    job.finish()
    assert query("run.db", "SELECT count(*) FROM ops WHERE name = 'loss'") == [(6,)]


def test_a_dump_is_the_recording_so_far(start):
    job = start()
    assert "recorded" in refused("ctl", "all", "dump", status=1)
    job("steps(4), ticks(5)")
    assert "run.dump-1.db" in ebbtide("ctl", "all", "dump").stdout
    info = document("info", "run.dump-1.db")
    assert (info["steps"], info["pid"]) == (4, job.pid) and "still running" in info["ending"]
    assert document("plan", "run.dump-1.db", "--swap", "none")["link"]["origin"] == "measured"
    job("steps(2), control.pause(), steps(1)")
    (dump,) = document("ctl", "all", "dump")["dumps"]
    assert dump["file"] == os.path.realpath("run.dump-2.db") and dump["pids"] == [job.pid]
    assert document("info", dump["file"])["pauses"][0]["end_ns"] is None
    assert "--force" in refused("ctl", "all", "dump", "run.dump-1.db")
    assert "the recording itself" in refused("ctl", "all", "dump", "-f", "./run.db")
    assert "cannot write" in refused("ctl", "all", "dump", "nowhere/x.db")
    assert "UNSET is not set" in refused("ctl", "all", "dump", "%q{UNSET}.db")
    job("control.resume(), steps(2)")
    job.finish()
    whole, part = (query(name, "SELECT * FROM events") for name in ("run.db", dump["file"]))
    assert len(whole) > len(part) == dump["events"] and whole[: len(part)] == part


def test_ranks_are_dumped_together_or_apart(start):
    jobs = [start("r%r.db", RANK=str(rank), SHADE=f"s{rank}") for rank in range(2)]
    for rank, job in enumerate(jobs):
        job(f"steps({3 + rank})")
    ebbtide("ctl", "r0.db,r1.db", "dump", "both.db")
    ebbtide("ctl", "all", "dump", "-o", "%r-%q{SHADE}-%p.db")
    for rank, job in enumerate(jobs):
        assert document("info", "both.db", "--pid", job.pid)["steps"] == 3 + rank
        assert query(f"{rank}-s{rank}-{job.pid}.db", "SELECT pid FROM timelines") == [(job.pid,)]


def test_statistics_agree_with_the_trace(start):
    job = start()
    job("steps(3), ticks(4)")
    first = recorders("all", "stats", "--reset")[0]["stats"]
    empty = recorders("all", "stats")[0]["stats"]
    assert empty["ops"] == [] and empty["cpu"]["allocations"]["min_bytes"] is None
    assert empty["cpu"]["peak_bytes"] == empty["cpu"]["live_bytes"] == first["cpu"]["live_bytes"]
    job("steps(2), control.pause(), steps(3), control.resume()")
    second = recorders("all", "stats")[0]["stats"]
    text = ebbtide("ctl", "all", "stats").stdout
    assert "since the last reset" in text and "backward" in text
    job.finish()
    timed = "SELECT name, count(*), sum(ns), min(ns), max(ns) FROM"
    timed += " (SELECT name, end_ns - begin_ns AS ns FROM ops) GROUP BY name"
    for name, *figures in query("run.db", timed):
        rows = [row for row in first["ops"] + second["ops"] if row["name"] == name]
        keys = zip((sum, sum, min, max), ("count", "total_ns", "min_ns", "max_ns"), strict=True)
        assert [how(row[key] for row in rows) for how, key in keys] == figures
    assert (first["steps"]["count"], second["steps"]["count"]) == (2, 2)
    made = [stats["cpu"]["allocations"] for stats in (first, second)]
    assert sum(each["count"] for each in made) == 2 * (4 + 5 * 10)
    assert (made[1]["min_bytes"], made[1]["max_bytes"]) == (8, 2 * BLOCK)
    assert second["cpu"]["peak_bytes"] == document("info", "run.db")["peak_load_bytes"]
    assert second["cpu"]["live_bytes"] == 4 * BLOCK + 3008


def test_a_program_drives_its_peers(start, monkeypatch):
    """Without EBBTIDE_JOB, they are the ranks of its launch."""
    name = os.environ["EBBTIDE_JOB"]
    monkeypatch.delenv("EBBTIDE_JOB")
    first, second, other_job = (
        start(f"r{i}.db", RANK=str(i % 2), MASTER_ADDR=name, MASTER_PORT=str(i // 2))
        for i in range(3)
    )
    files = "r0.db,r1.db,r2.db"
    assert first("[found['pid'] for found in control.status('all')]") == [first.pid, second.pid]
    second("steps(2)")
    assert first("control.pause('peers')") == 1 and states("r1.db") == ["paused"]
    assert states(files).count("paused") == 1
    assert first("control.configure('rank:1', resume_at='+1', steps=None)") == 1
    assert second("steps(1) or control.status()[0]['state']") == "recording"
    assert first("control.stats('rank:1', reset=True)[0]['stats']['steps']['count']") == 1
    assert first("control.dump('all', path='peer.db')") == ["peer.db"]
    assert "--force" in first("control.dump('all', path='peer.db')")["error"]
    assert "has rank 5" in first("control.resume('rank:5')")["error"]
    assert "not a setting" in first("control.configure(colour=1)")["error"]
    assert "null" in first(r"control.pause('all\0')")["error"]
    assert first(f"control.pause({other_job.pid})") == 1 and states("r2.db") == ["paused"]


def test_a_paused_block_leaves_the_recorder_as_it_found_it(start):
    job = start()
    job("steps(1), unseen(2)")
    (found,) = recorders("all")
    assert (found["state"], found["steps"], found["recorded_steps"]) == ("recording", 3, 1)
    job("control.pause(), unseen(1)")
    assert states() == ["paused"]


def test_in_a_container(launch):
    """There `all` needs no job, since only our own processes can be seen."""
    unshare = ["unshare", "--pid", "--fork", "--kill-child", "--mount-proc"]
    if not shutil.which("unshare") or subprocess.run([*unshare, "true"]).returncode:
        pytest.skip("cannot make a pid namespace")
    job = launch("-o", "run.db", "--", *unshare, *SCRIPT)
    assert job.read() == "1\n"
    job("steps(3)")
    (found,) = recorders("all", "pause")
    job.pid = found["pid"]
    assert job.pid != 1 and job("control.status()[0]['state']") == "paused"
    assert document("ctl", job.pid, "dump")["dumps"][0]["events"] > 100
    bare = ["env", "-u", "EBBTIDE_JOB", "-u", "EBBTIDE_SPOOL", str(EBBTIDE), "ctl", "all", "resume"]
    assert job(f"os.system({shlex.join(bare) + ' >/dev/null'!r})") == 0
    assert states() == ["recording"]


def test_the_c_calls_with_a_recorder_and_without():
    lines = ebbtide("record", "--", PROGRAM, "calls").stdout.splitlines()
    status, stats, dump = map(json.loads, lines)
    (found,) = status["recorders"]
    assert (found["state"], found["step_limit"], found["resume_at"]) == ("paused", 9, 2)
    assert stats["recorders"][0]["stats"]["cpu"]["frees"]["total_bytes"] == 100
    assert dump["dumps"][0]["events"] == document("info", "./-odd name.db")["events"] == 2
    plain = run(PROGRAM, "calls").stdout.splitlines()
    assert [json.loads(line)["recorders"] for line in plain] == [[]] * 3


def test_the_socket_has_no_name_and_dies_with_its_process(start):
    job = start()
    job("steps(3), control.pause(), steps(1)")
    path = socket_of(job.pid)
    assert path.stat().st_mode == stat.S_IFSOCK | 0o600 and path.stat().st_nlink == 0
    assert not Path(link_of(path)).parent.exists()
    os.kill(job.pid, signal.SIGKILL)
    job.finish(128 + signal.SIGKILL)
    assert recorders("all") == [] and not path.exists()
    info = document("info", "run.db")
    assert info["steps"] == 3 and info["pauses"][0]["end_ns"] is None


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can become another user")
def test_another_user_cannot_open_it(start):
    job = start()
    connect = "import os, socket, sys; os.setuid(int(sys.argv[2]))\n"
    connect += "socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET).connect(sys.argv[1])"
    run(sys.executable, "-c", connect, socket_of(job.pid), 0)
    done = run(sys.executable, "-c", connect, socket_of(job.pid), 65534, status=1)
    assert "PermissionError" in done.stderr


def test_a_malformed_request_changes_nothing(start):
    job = start()
    for message in (b"", b"pause", b"\1" * 72, b"\0" * 50000):
        with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as caller:
            caller.connect(str(socket_of(job.pid)))
            caller.send(message)
            assert len(caller.recv(100)) == 8
    assert states() == ["recording"]


def test_a_stopped_recorder_blocks_no_other_and_ignores_the_late_request(start):
    stopped, _ = start("a.db", RANK="0"), start("b.db", RANK="1")
    os.kill(stopped.pid, signal.SIGSTOP)
    tasks = list(Path(f"/proc/{stopped.pid}/task").iterdir())
    while any(") T" not in (task / "stat").read_text() for task in tasks):
        time.sleep(0.01)
    late, prompt = recorders("all", "pause", "--timeout", "1s", status=1)
    assert "did not answer" in late["error"] and prompt["state"] == "paused"
    os.kill(stopped.pid, signal.SIGCONT)
    assert states() == ["recording", "paused"]


def test_statistics_that_could_not_be_shown_are_not_reset(start):
    start()("steps(2)")
    with open("/dev/full", "w") as full:
        command = [EBBTIDE, "ctl", "all", "stats", "--reset"]
        assert subprocess.run(command, stdout=full, stderr=subprocess.DEVNULL).returncode == 2
    assert recorders("all", "stats")[0]["stats"]["steps"]["count"] == 1


def test_the_control_thread_does_not_disturb_the_program(launch):
    jobs = [launch("-o", f"{way}.db", "--", PROGRAM, way) for way in ("leave", "close")]
    assert [job.finish() for job in jobs] == ["done\n", ""]
