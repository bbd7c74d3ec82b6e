"""Kills, full disks, failing calls and damaged files: see docs/troubleshooting.md."""

import gzip
import json
import os
import random
import re
import shutil
import signal
import sqlite3
import stat
import subprocess
import time
from contextlib import closing, contextmanager
from pathlib import Path

import pytest

from support import (
    EBBTIDE,
    THOROUGH,
    document,
    ebbtide,
    one_step,
    query,
    refused,
    summary,
    write_rows,
)
from support.fault_injection import (
    FIXED_STEPS,
    GOOD,
    TIMEOUT_S,
    attempt,
    each,
    environment,
    inject_each,
    scratch_directory,
)
from support.profiler_traces import Run, write

ALLOC, FREE, READ, WRITE, OP, OP_END, MARK = range(7)
STEPS, KIB = 5, 64
PROGRAM = ["--", FIXED_STEPS, STEPS, KIB]
RECORD = ["record", "--force", "-o", "out/run.db"]
UNTIMED = {"ebbtide_swap_dir": "absent"}  # or each `record` would spend its time on the link
CAUSES = {"alloc": "memory", "write": "No space", "full": "No space"}


def expected_events(steps):
    """What fixed_steps's main thread does, with a block's size or an op's name."""
    sizes = [(KIB + i) << 10 for i in range(4)]
    end = (OP_END, None)
    step = [event for size in sizes for event in [(OP, "forward"), (ALLOC, size), end]]
    for size in reversed(sizes):
        step += [(OP, "backward"), (READ, size), end, (FREE, size)]
    step += [(OP, "update"), (WRITE, KIB << 10), end, (MARK, None)]
    return [(ALLOC, KIB << 10), *step * steps]


def steps_in(path):
    """ebbtide must read it, and it must be a complete prefix of what fixed_steps did."""
    events = query(
        path,
        "SELECT kind, CASE WHEN kind < 4 THEN (SELECT size_bytes FROM blocks WHERE id = subject"
        " AND timeline = 0) WHEN kind = 4 THEN (SELECT text FROM names WHERE id = subject"
        " AND timeline = 0) END FROM events WHERE thread = 0 ORDER BY id",
    )
    steps = events.count((MARK, None))
    assert events == expected_events(steps + 1)[: len(events)]
    assert query(path, "SELECT value FROM meta WHERE key = 'command'")[0][0].startswith(
        str(FIXED_STEPS)
    )
    assert "steps" in document("info", path)
    return steps


def recovered(place):
    """What a user would do next. The trace is then in out/run.db."""
    trace, spool = place / "out/run.db", place / "out/run.db.spool"
    done = attempt(place, ["import", spool, "--force", "-o", trace])
    assert done.status == 0 or "partly removed" in done.stderr or not any(spool.glob("*"))
    return trace


def names_in(directory):
    return sorted(path.name for path in directory.iterdir())


@pytest.fixture(scope="module")
def inputs(tmp_path_factory):
    here = tmp_path_factory.mktemp("inputs")
    ebbtide("record", "-o", here / "run.db", *PROGRAM)
    ebbtide("plan", here / "run.db", "--budget", "70%", "-o", here / "plan.db")
    write_rows(here / "step.csv", one_step(3))
    write(here / "profile.json", Run(0, layers=1).profile())
    (here / "plan.gz").write_bytes(gzip.compress((here / "plan.db").read_bytes()))
    (here / "run.spool").mkdir()
    spool = {**os.environ, "EBBTIDE_SPOOL": str(here / "run.spool")}
    subprocess.run([FIXED_STEPS, "3", "64"], env=spool, check=True, stdout=subprocess.DEVNULL)
    return here


@contextmanager
def started(place, words, **settings):
    """The command, once fixed_steps is running under it, and a way to kill fixed_steps."""
    with subprocess.Popen(
        [EBBTIDE, *map(str, words)],
        cwd=place,
        env=environment(place, **settings),
        bufsize=0,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
    ) as command:
        pid = int(command.stdout.readline())
        yield command, pid


def test_200_kills_leave_200_traces_with_every_step_that_had_ended():
    seen = []

    def check(seed):
        rng = random.Random(seed)
        victims = [["program"], ["record"], ["program", "record"], ["record", "program"]][seed % 4]
        late = rng.random() < 0.1  # once `record` has begun to fold the spool
        words = [*RECORD, "--", FIXED_STEPS, 0, KIB, *["busy"] * rng.randrange(2)]
        with scratch_directory() as place:
            with started(place, words, **UNTIMED) as (command, pid):
                time.sleep(rng.uniform(0.24, 0.3) if late else rng.uniform(0, 0.1) ** 2 * 2)
                for victim in victims:
                    if victim == "program":
                        os.kill(pid, signal.SIGKILL)
                    else:
                        command.kill()
                    time.sleep(rng.uniform(0, 0.003))
                ended = len(command.communicate(timeout=TIMEOUT_S)[0])
            assert command.returncode in (-9, 137)
            if victims == ["program"]:
                assert names_in(place / "out") == ["run.db"]
            assert set(names_in(place / "out")) <= {"run.db", "run.db.spool"}
            assert steps_in(recovered(place)) in (ended, ended + 1)
            seen.append(ended)

    each(check, range(200))
    print(f"{len(seen)} traces, of {min(seen)} to {max(seen)} steps")
    assert len(set(seen)) > 20


def test_record_is_killed_ahead_of_each_write_and_removal():
    def judge(outcome, *_):
        trace = outcome.place / "out/run.db"
        assert trace.read_bytes() == GOOD or steps_in(trace) == STEPS
        if outcome.stdout:
            assert steps_in(recovered(outcome.place)) == STEPS
        for name, content in outcome.files().items():  # one kill is between the link and the rename
            assert name == "run.db" or content.startswith(b"SQLite")

    inject_each([*RECORD, *PROGRAM], judge, "kill", sample=100, old=["run.db"], **UNTIMED)


def test_a_partly_removed_spool_is_not_a_recording(inputs):
    shutil.copytree(inputs / "run.spool", "run.db.spool")
    Path("run.db.spool/spent").touch()
    assert "partly removed" in refused("import", "run.db.spool", "-o", "run.db")
    ebbtide("record", "-o", "run.db", *PROGRAM)
    assert names_in(Path()) == ["run.db"]


def recording_judge(kind):
    def judge(outcome, *_):
        trace, ended = outcome.place / "out/run.db", outcome.stdout.count(b".")
        assert outcome.status in (0, 2, 3, 125, 126)
        assert set(outcome.files()) == {"run.db"}
        said = CAUSES[kind] in outcome.stderr or "refused" in outcome.stderr
        kept = (outcome.place / "out/run.db.spool").exists()
        if outcome.status or trace.read_bytes() == GOOD:
            assert said
        if not outcome.stdout:
            assert not kept or (outcome.status == 2 and "kept" in outcome.stderr)
        elif "recording stops here" in outcome.stderr:
            assert said and outcome.status in (0, 2, 3)
            if kept:
                attempt(outcome.place, ["import", "out/run.db.spool", "-f", "-o", trace])
            if trace.read_bytes() != GOOD:
                assert steps_in(trace) > 0 and document("info", trace)["lost_events"] > 0
        else:
            assert trace.read_bytes() != GOOD or (kept and "ebbtide import" in outcome.stderr)
            assert steps_in(recovered(outcome.place) if kept else trace) == ended

    return judge


@pytest.mark.parametrize(
    ("kind", "victim"),
    [
        *[(kind, victim) for kind in ("alloc", "write") for victim in ("ebbtide", "fixed_steps")],
        *[("full", part) for part in ("run.db.spool", "out/#", "out/")],
    ],
)
def test_faults_while_recording(kind, victim):
    steps = STEPS if victim == "ebbtide" else 300  # several chunks
    words = [*RECORD, "--", FIXED_STEPS, steps, KIB]
    sample = 40 if kind == "alloc" else 8
    inject_each(words, recording_judge(kind), kind, victim, sample, ["run.db"], **UNTIMED)


@pytest.mark.parametrize("kind", ["alloc", "write"])
def test_faults_while_recording_under_a_pattern(kind):
    def judge(outcome, *_):
        if outcome.stdout and not outcome.files():
            (spool,) = outcome.place.glob("out/*.spool")
            assert spool.name in outcome.stderr
            ebbtide("import", spool, "-o", outcome.place / "out/0.db")
        if outcome.stdout:
            assert steps_in(outcome.place / "out/0.db") == STEPS

    inject_each(["record", "-o", "out/%r.db", *PROGRAM], judge, kind, sample=12, **UNTIMED)


def test_a_full_swap_directory_costs_a_recording_only_its_link():
    with scratch_directory() as place:
        done = attempt(place, [*RECORD, *PROGRAM], fault="full", fault_in="swap/", fault_at=9999)
        assert done.status == 0 and "No space" in done.stderr
        assert steps_in(place / "out/run.db") == STEPS


QUICK = ["--budget", "80%", "--swap", "swdoa", "--place", "smartpool"]
ANALYSES = {
    "import csv": ["import", "step.csv", "new.db"],
    "import json": ["import", "profile.json", "new.db"],
    "import spool": ["import", "run.spool", "new.db"],
    "plan": ["plan", "step.csv", "new.db", "--budget", "80%", "--json"],
    "report": ["report", "run.db", "new.gp", *QUICK, "--json"],
    "report svg": ["report", "step.csv", "new.svg", *QUICK],
    "export": ["export", "run.db", "new.csv"],
    "export gzip": ["export", "plan.gz", "new.json.gz"],
    "export plan": ["export", "plan.gz", "new.json"],
}


def analysis(inputs, name):
    command, given, output, *options = ANALYSES[name]
    return [command, inputs / given, "--force", "-o", f"out/{output}", *options], output


def untimed(stdout):
    return re.sub(rb'"(seconds|\w*(planning|search|elapsed)\w*)":[\d.]+', b"", stdout)


def analysis_judge(kind, output):
    def judge(outcome, stdout, files):
        if outcome.status == 0 and b'"timed_out":true' in outcome.stdout + stdout:
            assert outcome.files()[output] != GOOD  # a busy machine may cut a search short
        elif outcome.status == 0:
            assert untimed(outcome.stdout) == untimed(stdout) and outcome.files() == files
        else:
            assert outcome.status == 2 and CAUSES[kind] in outcome.stderr
            assert "damaged" not in outcome.stderr
            assert outcome.files() in (files, {output: GOOD})

    return judge


@pytest.mark.parametrize("kind", ["alloc", "write", "full"])
@pytest.mark.parametrize("name", ANALYSES)
def test_faults_in_analysis(inputs, name, kind):
    words, output = analysis(inputs, name)
    victim, sample = ("out/", 2) if kind == "full" else ("ebbtide", 25 if kind == "alloc" else 4)
    inject_each(words, analysis_judge(kind, output), kind, victim, sample, [output])


def test_a_page_on_a_full_disk(inputs):
    def judge(outcome, *_):
        (page,) = outcome.files().values()
        assert page == GOOD if outcome.status else b"<svg" in page and b"</html>" in page
        assert outcome.status == 0 or "No space" in outcome.stderr

    words = ["report", inputs / "step.csv", *QUICK, "--force", "-o", "out/new.html"]
    inject_each(words, judge, "full", "out/", 2, ["new.html"])


@pytest.mark.parametrize("lack", ["nameless", "links"])
def test_file_systems_that_lack_something(inputs, lack):
    words, output = analysis(inputs, "import csv")
    inject_each(
        words, analysis_judge("write", output), "write", sample=6, old=[output], fault_lacks=lack
    )
    with scratch_directory() as place:
        words = ["run", "--plan", inputs / "plan.db", "--summary", "out/s.json", *PROGRAM]
        done = attempt(place, words, fault_lacks=lack)
        assert json.loads(done.files()["s.json"])["steps_on_plan"] == STEPS - 1
        assert names_in(place / "out") == ["s.json"]


@pytest.mark.parametrize("how", ["plan", "budget"])
@pytest.mark.parametrize(
    ("kind", "victim"),
    [
        *[(kind, victim) for kind in ("alloc", "write") for victim in ("ebbtide", "fixed_steps")],
        ("full", "swap/"),
    ],
)
def test_faults_while_running(inputs, kind, victim, how):
    """fixed_steps checks every byte of its blocks, and exits with 99 for a wrong one."""

    def judge(outcome, *_):
        assert outcome.status in (0, 2, 3, 125, 126, 128 + signal.SIGABRT)
        assert outcome.status or outcome.stdout.count(b".") == steps
        assert not outcome.status or CAUSES[kind] in outcome.stderr
        assert outcome.status in (0, 3) or victim != "swap/" or "swap file" in outcome.stderr
        (text,) = outcome.files().values()
        if text == GOOD:
            assert CAUSES[kind] in outcome.stderr
        elif "is being given it" not in outcome.stderr or how == "budget":
            assert json.loads(text)["peak_bytes"] <= 240 << 10

    steps = STEPS if how == "plan" else 8
    limit = ["--plan", inputs / "plan.db"] if how == "plan" else ["--budget", "240KiB"]
    words = ["run", *limit, "--planning", "wait" if victim == "fixed_steps" else "off", "--force"]
    words += ["--summary", "out/s.json", "--", FIXED_STEPS, steps, KIB]
    inject_each(words, judge, kind, victim, 16 if kind == "alloc" else 4, ["s.json"])


def harmed(whole, rng):
    """A bit, a byte that is in use, a sector or a page changed; or the end lost."""
    damaged, way = bytearray(whole), rng.randrange(6)
    at = rng.choice([i for i in rng.sample(range(len(whole)), 3000) if whole[i]])
    if way == 0:
        return whole[: rng.choice([at, at // 4096 * 4096])]
    if way == 1:
        damaged[rng.randrange(100)] ^= 1 << rng.randrange(8)
    elif way == 2:
        damaged[at // 512 * 512 : at // 512 * 512 + 512] = rng.choice([bytes, rng.randbytes])(512)
    elif way == 3:
        page = at // 4096 * 4096
        damaged[page : page + 4096] = whole[-8192:-4096] if page else bytes(4096)
    else:
        damaged[at] ^= 1 << rng.randrange(8)
    return bytes(damaged)


@pytest.mark.parametrize("name", ["run.db", "plan.db"])
def test_damage_is_always_found(inputs, name):
    whole = (inputs / name).read_bytes()

    def check(seed):
        rng = random.Random(seed)
        damaged, path = harmed(whole, rng), Path(f"{seed}.db")
        path.write_bytes(gzip.compress(damaged, 1) if seed % 5 == 0 else damaged)
        if damaged != whole:
            running = name == "plan.db" and seed % 2
            words = ["run", "--plan", path, "--", "echo", "ran"] if running else ["export", path]
            done = ebbtide(*words, status=125 if running else 2)
            assert done.stdout == "" and path.name in done.stderr
        path.unlink()

    each(check, range(2000 if THOROUGH else 100))


@pytest.mark.parametrize(
    "sql",
    [
        "SELECT count(*) FROM lives",
        "CREATE INDEX by_time ON events (time_ns)",
        "CREATE TABLE mine AS SELECT * FROM ops; INSERT INTO mine SELECT * FROM mine",
        "ANALYZE; VACUUM",
        "ALTER TABLE blocks ADD COLUMN note",
        "PRAGMA cache_size = 1; BEGIN; CREATE TABLE x AS SELECT zeroblob(1e6); ROLLBACK",
        "UPDATE meta SET value = 'mine' WHERE key = 'ending'",
    ],
)
def test_the_checksum_lets_a_user_work_on_the_file(inputs, sql):
    shutil.copy(inputs / "run.db", "run.db")
    with closing(sqlite3.connect("run.db")) as db, closing(sqlite3.connect("copy.db")) as copy:
        assert db.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
        db.backup(copy)
        db.executescript(sql)
    assert len({ebbtide("export", p).stdout for p in ("run.db", "copy.db", inputs / "run.db")}) == 1


def test_a_refusal_of_a_users_file_gives_the_way_on(inputs):
    whole = ebbtide("export", inputs / "run.db").stdout
    for name in ("wal.db", "cut.db", "patched.db"):
        shutil.copy(inputs / "run.db", name)
    query("wal.db", "PRAGMA journal_mode = WAL")
    Path("wal.gz").write_bytes(gzip.compress(Path("wal.db").read_bytes()))
    assert "WAL mode" in refused("info", "wal.gz")
    with closing(sqlite3.connect("cut.db")) as db:
        db.executescript("PRAGMA cache_size = 1; BEGIN; CREATE TABLE x AS SELECT zeroblob(1e6)")
        for suffix in ("", "-journal"):  # as a kill would leave them
            shutil.copy(f"cut.db{suffix}", f"killed.db{suffix}")
    Path("patched.db").write_bytes(Path("patched.db").read_bytes().replace(b"exited", b"EXITED"))
    for name, cause, way in [
        ("wal.db", "WAL mode", "PRAGMA journal_mode = DELETE"),
        ("killed.db", "middle of a change", "VACUUM"),
        ("patched.db", "checksum", "VACUUM"),
    ]:
        line = refused("info", name)
        assert cause in line and way in line
        query(name, way)
        assert ebbtide("export", name).stdout == whole


def test_a_dump_is_a_trace_again_once_it_has_its_identity(inputs):
    with closing(sqlite3.connect(inputs / "run.db")) as db:
        (version,) = db.execute("PRAGMA user_version").fetchone()
        dump = "\n".join(db.iterdump())
    with closing(sqlite3.connect("new.db")) as db:
        db.executescript(
            f"{dump} PRAGMA application_id = 0x45424254; PRAGMA user_version = {version}"
        )
    assert ebbtide("export", "new.db").stdout == ebbtide("export", inputs / "run.db").stdout


def held_by(pid, place):
    """The modes of the files that a process has open in a place, or in memory for `run`."""
    links = [(link, os.readlink(link)) for link in Path(f"/proc/{pid}/fd").iterdir()]
    ours = (str(place), "/memfd:ebbtide-board")
    return [stat.S_IMODE(link.stat().st_mode) for link, to in links if to.startswith(ours)]


@pytest.mark.parametrize("command", ["run", "record"])
def test_what_it_works_in_is_private_and_nameless(inputs, command):
    output = ["--summary" if command == "run" else "-o", "out/new"]
    words = [command, "--budget", "240KiB", *output, "--", FIXED_STEPS, 0, KIB]
    with scratch_directory() as place:
        with started(place, words, ebbtide_planning="off") as (process, pid):
            process.send_signal(signal.SIGSTOP)
            os.kill(pid, signal.SIGSTOP)
            while "stopped" not in Path(f"/proc/{pid}/status").read_text():
                time.sleep(0.001)
            try:
                assert not names_in(place / "swap")
                for holder in (process.pid, pid):
                    assert {mode & 0o077 for mode in held_by(holder, place)} == {0}
            finally:
                os.kill(pid, signal.SIGKILL)
                process.kill()
        left = {path.name: stat.S_IMODE(path.stat().st_mode) for path in place.glob("out/*")}
        assert left == ({"new.spool": 0o700} if command == "record" else {})


@pytest.mark.parametrize("lack", ["", "nameless", "links"])
def test_an_output_has_the_usual_mode_or_that_of_the_file_it_replaces(inputs, lack):
    words, output = analysis(inputs, "export")
    with scratch_directory() as place:
        path = place / "out" / output
        attempt(place, words, fault_lacks=lack)
        assert path.stat().st_mode == (place / "counts").stat().st_mode
        path.chmod(0o640)
        assert attempt(place, words, fault_lacks=lack).status == 0
        assert stat.S_IMODE(path.stat().st_mode) == 0o640


def test_summaries_reach_run_past_a_launcher_and_never_a_strangers_file(inputs):
    closing_ours = 'eval "exec $(echo "$EBBTIDE_SUMMARIES" | cut -d: -f2)$0"; exec "$@"'
    words = ["run", "--plan", inputs / "plan.db", "--force", "--summary", "summary.json", "--"]
    for redirection in (">&-", "<>mine"):
        ebbtide(*words, "bash", "-c", closing_ours, redirection, *PROGRAM[1:])
        assert summary()["steps_on_plan"] == STEPS - 1
    assert Path("mine").read_bytes() == b""
