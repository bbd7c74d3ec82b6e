"""The files that each release saved, in tests/formats, still open in full. Never edit them."""

import gzip
import json
import re
import sys
from pathlib import Path

import pytest

from support import BUILD, MLP, ROOT, document, ebbtide, known, query, refused, run, summary

STORED = ROOT / "tests" / "formats"
PROGRAMS = BUILD / "tests" / "programs"
RANKS = 'export WORLD_SIZE=2; RANK=0 "$0" 12 256 && RANK=1 "$0" 8 384'

# A plan's program, and how many of its steps that plan serves.
RUNS = {
    "mlp": ([MLP], 5),
    "threads": ([PROGRAMS / "hogwild", "mixed"], 40),
    "shapes": ([PROGRAMS / "step_variants", "t" * 9 + "f" * 5], 13),
    "lender": ([PROGRAMS / "background_io", "buffer"], 7),
    "ranks": (["sh", "-c", RANKS, PROGRAMS / "one_rank"], 4),
    "rebuilds": ([PROGRAMS / "layers_with_recipes", "t" * 8], 7),
    "experts": ([PROGRAMS / "experts", "2", "t" * 8], 7),
    "pytorch": ([sys.executable, ROOT / "tests" / "scripts" / "basic_ops.py"], 7),  # by adb5901
}

# Sentences in the stored results that the command words differently.
REWORDED = {
    "Live data sets the need:": "Most of the memory is live data:",
    "Python lines and the allocator's pool: only a recording of a GPU or a memory snapshot has "
    "them.": "Python source lines and reserved memory: use a GPU recording or a memory snapshot.",
}


def each_stored(pattern, but=()):
    paths = [path for path in sorted(STORED.glob(f"*/{pattern}")) if name_of(path) not in but]
    return pytest.mark.parametrize("path", paths, ids=lambda p: str(p.relative_to(STORED)))


def name_of(path):
    return path.name.partition(".")[0]


def unpacked(path):
    Path("stored.db").write_bytes(gzip.decompress(path.read_bytes()))
    return "stored.db"


def in_current_words(text):
    for stored, current in REWORDED.items():
        text = text.replace(stored, current)
    return text


@each_stored("*.db.gz")
def test_a_trace_gives_the_same_figures(path):
    beside = "info.json" if name_of(path) == "mlp" else f"{name_of(path)}.json"
    expected = json.loads(in_current_words(path.with_name(beside).read_text()))
    assert known(document("info", path), expected) == expected


@each_stored("*.db.gz", but=["double", "escaped", "ranks"])
def test_no_row_of_a_trace_is_lost(path):
    """`import` retimes a GPU's recording, and takes one rank."""
    old = unpacked(path)
    ebbtide("import", path, "-o", "new.db")
    retimed = name_of(path) == "paused"  # waits for paging are cut out
    for (table,) in query(old, "SELECT name FROM sqlite_master WHERE type = 'table'"):
        columns = [row[1] for row in query(old, f"PRAGMA table_info({table})")]
        kept = ", ".join(name for name in columns if not (retimed and name.endswith("_ns")))
        rows = f"SELECT {kept} FROM {table}"
        if not (retimed and table == "paging"):
            assert set(query(old, rows)) <= set(query("new.db", rows)), table


@each_stored("ranks.db.gz")
def test_no_rank_is_lost(path):
    counts = "SELECT rank, count(*) FROM events JOIN ranks USING (timeline) GROUP BY 1"
    read = [(rank, document("info", path, "--ranks", rank)["events"]) for rank in (0, 1)]
    assert read == query(unpacked(path), counts)


@each_stored("*.plan.gz", but=["double"])
def test_a_plan_is_still_followed(path):
    """The GPU double's are run in test_cuda_recording.py."""
    program, steps = RUNS[name_of(path)]
    done = ebbtide("run", "--plan", path, "--summary", "summary.json", "--", *program)
    assert done.stdout == run(*program).stdout
    assert summary()["steps_on_plan"] >= steps and summary()["moved_bytes"]
    assert bool(summary()["recomputed_bytes"]) == (name_of(path) == "rebuilds")


def test_every_version_up_to_this_one_is_kept():
    ebbtide("record", "-o", "run.db", "--", MLP)
    ((newest,),) = query("run.db", "PRAGMA user_version")
    for version in range(1, newest + 1):
        for name in ("mlp.db.gz", "mlp.plan.gz"):
            path = unpacked(STORED / f"v{version}" / name)
            assert query(path, "PRAGMA user_version") == [(version,)]

    query("run.db", f"PRAGMA user_version = {newest + 1}")
    assert re.findall(r"version (\d+)", refused("info", "run.db")) == [f"{newest + 1}", f"{newest}"]
