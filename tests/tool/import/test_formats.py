"""Reading and writing traces, and refusing what is not one."""

import gzip
import random
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from support import (
    EBBTIDE,
    document,
    ebbtide,
    one_step,
    query,
    refused,
    run,
    write_rows,
)

ROWS = one_step()
BUFFERS = [("id", "lower", "upper", "size"), ("a", 0, 4, 10), ("b", 2, 6, 5), ("c", 4, 8, 7)]


def exported(path, *options):
    return ebbtide("export", path, "--format", "csv", *options).stdout


@pytest.mark.parametrize("rows", [ROWS, BUFFERS])
def test_csv_survives_the_database(rows):
    text = Path(write_rows("in.csv", rows)).read_text()
    ebbtide("import", "in.csv", "-o", "trace.db")
    Path("packed").write_bytes(gzip.compress(Path("trace.db").read_bytes()))
    assert exported("in.csv") == exported("trace.db") == exported("packed") == text
    assert document("plan", "trace.db") == document("plan", "in.csv")
    assert ebbtide("export", "/dev/stdin", input=text).stdout == text


@pytest.mark.parametrize("tail", [b"", b"\0" * 512, b"x", b"\x1f", b"\x1fxxxx"])
def test_bytes_after_the_last_gzip_member_are_ignored(tail):
    text = Path(write_rows("in.csv", ROWS)).read_bytes()
    Path("in.gz").write_bytes(gzip.compress(text[:99]) + gzip.compress(text[99:]) + tail)
    assert exported("in.gz") == text.decode()


@pytest.mark.parametrize("kept_bytes", [2, 3, 12])
def test_a_later_gzip_member_that_is_cut_short_is_refused(kept_bytes):
    member = gzip.compress(Path(write_rows("in.csv", ROWS)).read_bytes())
    Path("in.gz").write_bytes(member + member[:kept_bytes])
    assert "truncated" in refused("info", "in.gz")


def test_an_access_trace_exports_as_buffers():
    Path("buffers.csv").write_text(exported(write_rows("in.csv", ROWS), "--form", "buffers"))
    assert document("info", "buffers.csv")["peak_load_bytes"] == 8 * (4 << 20) + 1000


def test_a_reused_id_names_a_new_block():
    rows = [ROWS[0], (0, "alloc", "p", 8), (1, "free", "p", 8), (2, "alloc", "p", 4)]
    ids = [block["id"] for block in document("plan", write_rows("in.csv", rows))["blocks"]]
    assert len(set(ids)) == 2 and ids[0] == "p"


def test_text_from_a_trace_stays_text():
    nasty = "<script>'); DROP TABLE events; --`touch pwned`\x1b[2J\\"
    rows = [[nasty if field in ("x0", "op 0") else field for field in row] for row in ROWS]
    ebbtide("import", write_rows("in.csv", rows), "-o", "file:<b>?.db")
    assert nasty in [block["id"] for block in document("plan", "file:<b>?.db")["blocks"]]
    shown = ebbtide("info", "file:<b>?.db").stdout
    assert "<script>" in shown and "\x1b" not in shown
    ebbtide("report", "file:<b>?.db", "-o", "page.html")
    assert "<b>" not in Path("page.html").read_text()


@pytest.mark.parametrize(
    "name", [b"\xe9", b"\xed\xb2\x80", b"\xc0\xaf", b"\xf4\x90\x80\x80", "é\uffff😀".encode()]
)
def test_json_escapes_bytes_that_are_not_utf8(name):
    Path("raw.csv").write_bytes(b"id,lower,upper,size\n" + name + b",0,1,1\n")
    (block,) = document("plan", "raw.csv")["blocks"]
    assert block["id"] == name.decode(errors="backslashreplace")


@pytest.mark.parametrize(
    ("row", "words"),
    [
        ((0, "free", "nobody", 8), "free of unknown block 'nobody'"),
        ((0, "read", "nobody", 8), "read of unknown block 'nobody'"),
        ((0, "alloc", "w", 8), "still live"),
        ((0, "free", "w", 10), "allocated with 1000"),
        ((0, "poke", "w", 1000), "event 'poke'"),
        ((0, "alloc", "q", -5), "negative"),
        ((0, "alloc", "q", "1.5E+07"), "not a whole number"),
        ((0, "alloc", "q", 1 << 70), "too large"),
        ((0, "alloc", "q", 1 << 60), "over the limit"),
        ((0, "alloc"), "2 of 4 fields"),
        ((0, "alloc", "q", 1, 234), "5 fields"),
    ],
)
@pytest.mark.parametrize("ending", ["\n", "\r\n"])
def test_a_bad_row_is_named_by_its_line(row, words, ending):
    write_rows("in.csv", [ROWS[0], [], ROWS[1], row, *ROWS[2:]], ending=ending)
    line = refused("import", "in.csv", "-o", "out.db")
    assert "in.csv, line 4: " in line and words in line


@pytest.mark.parametrize(
    ("rows", "words"),
    [
        ([*BUFFERS, ("a", 0, 1, 1)], "line 5: id 'a' is used twice"),
        ([*BUFFERS, ("d", 5, 1, 1)], "line 5: upper 1 is below lower 5"),
        ([*ROWS, (5, "alloc", "q", 1)], "time order"),
        ([*ROWS, ROWS[-1]], "already freed"),
        (BUFFERS[:1], "holds no allocations"),
        ([("name", "age"), ("x", 3)], "is not a trace"),
        ([], "is empty"),
    ],
)
def test_a_bad_table_is_refused(rows, words):
    assert words in refused("info", write_rows("in.csv", rows))


@pytest.mark.parametrize("command", ["info", "report", "plan", "export"])
def test_missing_truncated_and_foreign_files(command):
    ebbtide("import", write_rows("in.csv", one_step(200)), "-o", "trace.db")
    ebbtide("plan", "in.csv", "--swap", "none", "-o", "plan.db")
    Path("cut.db").write_bytes(Path("trace.db").read_bytes()[:-6000])
    Path("cut.gz").write_bytes(gzip.compress(Path("in.csv").read_bytes())[:-20])
    Path("noise").write_bytes(random.Random(0).randbytes(5000))
    Path("folder").mkdir()
    with closing(sqlite3.connect("other.db")) as other:
        other.execute("CREATE TABLE t (x)")
    for path, words in {
        "absent": "No such file",
        "cut.db": "truncated",
        "cut.gz": "truncated",
        "noise": "is not a trace",
        "folder": "is a directory",
        "other.db": "not one of ebbtide's",
        "plan.db": "holds a plan, not a trace",
    }.items():
        line = refused(command, path)
        assert path in line and words in line


@pytest.mark.parametrize(
    ("statement", "words"),
    [
        ("PRAGMA user_version = 99", "format version 99, and this ebbtide reads up to version 5"),
        ("UPDATE extents SET offset_bytes = 0", "overlap"),
        ("DELETE FROM swaps", "overlap"),
        ("UPDATE swaps SET in_by = in_by + 1", "damaged"),
        ("UPDATE swaps SET block = 5000", "damaged"),
        ("UPDATE cycle SET page_bytes = 3", "damaged"),
        ("UPDATE plan SET footprint_bytes = 'big'", "footprint_bytes is out of range"),
        ("DELETE FROM cycle_ops WHERE id = 3", "an op is missing"),
        (
            "UPDATE plan SET out_bytes_per_s = 0, in_bytes_per_s = 0,"
            " duplex_out_bytes_per_s = 0, duplex_in_bytes_per_s = 0",
            "no link",
        ),
    ],
)
def test_a_damaged_plan_never_starts_the_program(statement, words):
    ebbtide("plan", write_rows("in.csv", ROWS), "--budget", "75%", "-o", "plan.db")
    query("plan.db", statement)
    assert words in refused("run", "--plan", "plan.db", "--", "touch", "ran", status=125)


@pytest.mark.parametrize("seed", range(4))
def test_random_damage_never_crashes(seed):
    rng = random.Random(seed)
    ebbtide("import", write_rows("in.csv", ROWS), "-o", "trace.db")
    ebbtide("plan", "in.csv", "--budget", "75%", "-o", "plan.db")
    report = (["report", "damaged"], "2\n")
    load = (["run", "--plan", "damaged", "--", "true"], "125\n")
    for path, (words, refusal) in (("in.csv", report), ("trace.db", report), ("plan.db", load)):
        whole = Path(path).read_bytes()
        spots = [i for i, byte in enumerate(whole) if byte]
        for _ in range(25):
            damaged = bytearray(whole)
            damaged[rng.choice(spots)] = rng.choice([*b"0129,\n", 0, 1, 2, 127, 255])
            Path("damaged").write_bytes(damaged)
            status = run("sh", "-c", '"$@" >&2; echo $?', "sh", EBBTIDE, *words).stdout
            assert status in ("0\n", refusal)


def test_the_documented_views():
    ebbtide("import", write_rows("in.csv", ROWS), "-o", "trace.db")
    with closing(sqlite3.connect("trace.db")) as db:
        assert db.execute("SELECT max(load_bytes) FROM loads").fetchone() == (8 * (4 << 20) + 1000,)
        assert db.execute("SELECT sum(end_ns - begin_ns) FROM ops").fetchone() == (16_000_000,)
        assert db.execute("SELECT block FROM lives WHERE died_ns IS NULL").fetchall() == [(0,)]
