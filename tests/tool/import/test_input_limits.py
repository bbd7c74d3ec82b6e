"""Inputs that ask for too much are refused early, from files and from pipes."""

import gzip
import json
import pickle
import random
import struct
import subprocess
from contextlib import suppress
from pathlib import Path

import pytest

from support import EBBTIDE, document, ebbtide, one_step, refused, write_rows

MIB = 1 << 20
HEADER = b"id,lower,upper,size\n"
BEGINNINGS = {  # and what may follow them for ever
    "csv": (HEADER, b" " * 8191 + b"\n"),
    "chrome": (b'{"traceEvents": [', b"{}," + b" " * 1021),
    "execution": (b'{"schema": "1.0.1", "other": [', b"0," + b" " * 1022),
    "pickle": (b"\x80\x04", b"\x95" * 9),
    "after a pickle": (pickle.dumps({"segments": []}), b"\0"),
    "database": (b"SQLite format 3\0", b"\0"),
}


def piped(chunks, *words, hold_open=False):
    """The status, the output, and how many bytes went in before the command stopped reading."""
    command = [EBBTIDE, *words, "/dev/stdin"]
    pipes = dict(stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
    with subprocess.Popen(command, bufsize=0, **pipes) as child:
        sent = 0
        with suppress(BrokenPipeError):
            for chunk in chunks:
                sent += child.stdin.write(chunk)
        if not hold_open:
            child.stdin.close()
        return child.wait(timeout=60), child.stdout.read().decode(), sent


def bomb(beginning, filling, mebibytes):
    return [gzip.compress(beginning), *[gzip.compress(filling * (MIB // len(filling)))] * mebibytes]


@pytest.mark.parametrize("kind", BEGINNINGS)
def test_a_gzip_bomb_is_refused_long_before_its_end(kind):
    chunks = bomb(*BEGINNINGS[kind], 4096)
    Path("bomb").write_bytes(b"".join(chunks))
    assert "over 400 times its size" in refused("info", "bomb")
    status, said, sent = piped(chunks, "info")
    assert status == 2 and "over 400 times its size" in said
    assert sent < sum(map(len, chunks)) / 8


def test_a_gzip_bomb_after_normal_data_is_refused():
    noise = pickle.dumps([random.Random(i).randbytes(MIB // 2) for i in range(2)])
    chunks = bomb(noise, b"\0", 256)  # under 400 times in all
    Path("bomb").write_bytes(b"".join(chunks))
    assert "over 400 times its size" in refused("info", "bomb")
    assert "over 400 times its size" in piped(chunks, "info")[1]


def test_a_long_file_within_the_ratio_is_read_from_a_pipe():
    rng = random.Random(0)
    rows = (
        b"%b,0,1,8%b\n" % (rng.randbytes(16).hex().encode(), b" " * 4000) for _ in range(12_000)
    )
    plain = HEADER + b"".join(rows)
    packed = gzip.compress(plain)
    assert len(plain) > 40 * MIB and 100 < len(plain) / len(packed) < 400
    status, said, _ = piped([packed], "info", "--json")
    assert status == 0 and json.loads(said)["peak_load_bytes"] == 96_000


def test_a_pipe_gives_what_a_file_gives():
    data = Path(write_rows("in.csv", one_step(2000))).read_bytes()
    for chunks in ([data], [gzip.compress(data)]):
        assert piped(chunks, "export", "-fo", "out.csv")[0] == 0
        assert Path("out.csv").read_text() == ebbtide("export", "in.csv").stdout


def test_a_saved_plan_is_compared_from_a_pipe():
    ebbtide("plan", write_rows("in.csv", one_step(3)), "-o", "plan.db")
    words = [EBBTIDE, "report", "in.csv", "--with", "mine=/dev/stdin", "--json"]
    done = subprocess.run(words, input=Path("plan.db").read_bytes(), capture_output=True)
    assert done.returncode == 0, done.stderr
    assert [r["swap"] for r in json.loads(done.stdout)["results"] if r["outside"]] == ["mine"]


@pytest.mark.parametrize("length", [*range(501, 507), 1000])
def test_a_trace_is_read_from_a_path_too_long_for_sqlite(length):
    path = Path.cwd().resolve()
    while length - len(str(path)) > 200:
        path /= "d" * 100
    path.mkdir(parents=True)
    path /= "t" * (length - len(str(path)) - 1)
    ebbtide("import", write_rows("in.csv", one_step(3)), "-o", path)
    assert ebbtide("export", path).stdout == ebbtide("export", "in.csv").stdout


def test_bad_input_is_refused_while_its_pipe_is_still_open():
    status, said, _ = piped([b"\x80\x04\xff" + bytes(100_000)], "info", hold_open=True)
    assert status == 2 and "unknown opcode" in said


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        (b"(" * 1001, "limit of 1,000 levels"),
        (b"N" * (MIB + 1), "limit of 1,048,576 values"),
        (b"X" + struct.pack("<I", MIB + 1), "limit of 1 MiB"),
        (b"\x8d" + struct.pack("<Q", 2**63), "limit of 1 MiB"),
        (b"\x8e" + struct.pack("<Q", 2**64 - 1), "limit of 1 MiB"),
        (b"\x8b" + struct.pack("<I", 2**32 - 1), "limit of 1 MiB"),
        (b"Nr" + struct.pack("<I", 2**32 - 1), "memo skips numbers"),
        (b"j" + struct.pack("<I", 2**32 - 1), "never stored"),
    ],
    ids=range(8),
)
def test_a_pickle_over_a_limit_is_refused(body, cause):
    Path("in.pickle").write_bytes(b"\x80\x04" + body + b".")
    assert cause in refused("info", "in.pickle")


def snapshot(history, devices=1):
    return {"segments": [], "device_traces": [history] * devices}


ALLOC = {"action": "alloc", "addr": 4096, "size": 512, "stream": 0}


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (snapshot([ALLOC], 257), "limit of 256 devices"),
        (snapshot([ALLOC] * 10_000, 200), "many times over"),
    ],
    ids=range(2),
)
def test_a_small_snapshot_cannot_cause_much_work(content, cause):
    Path("in.pickle").write_bytes(pickle.dumps(content))
    assert cause in refused("info", "in.pickle")


def test_a_pickle_at_the_limits_is_read():
    extra = b"(" * 999 + b"X" + struct.pack("<I", MIB) + b"x" * MIB + b"l" * 999
    whole = pickle.dumps(snapshot([ALLOC]), 2)
    Path("in.pickle").write_bytes(whole[:2] + b"(" + extra + b"1" + whole[2:])
    assert document("info", "in.pickle")["peak_load_bytes"] == 512


@pytest.mark.parametrize("first_bytes", [1000, 65_535, 65_536, 65_537])
def test_gzip_members_are_joined_and_padding_is_ignored(first_bytes):
    """The first member ends on either side of the reader's 64 KiB buffer."""
    data = Path(write_rows("in.csv", one_step(2000))).read_bytes()
    split = first_bytes - len(gzip.compress(b"", 0))
    first, rest = gzip.compress(data[:split], 0), gzip.compress(data[split:])
    assert len(first) == first_bytes
    Path("in.gz").write_bytes(first + gzip.compress(b"") + rest + bytes(512))
    assert ebbtide("export", "in.gz").stdout == ebbtide("export", "in.csv").stdout
    for cut in (2, 20, len(rest) - 1):
        Path("in.gz").write_bytes(first + rest[:cut])
        assert "truncated" in refused("info", "in.gz")
    Path("in.gz").write_bytes(first + rest[:-8] + bytes(4) + rest[-4:])
    assert "damaged" in refused("info", "in.gz")
