"""The queries in analysis/, against figures that were worked out apart from them."""

import gzip
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from support import MLP, ROOT, document, ebbtide, one_step, query, shared, write_rows

QUERIES = {path.stem: path.read_text() for path in (ROOT / "analysis").glob("*.sql")}


def ask(name, path="trace.db"):
    with closing(sqlite3.connect(path)) as database:
        database.row_factory = sqlite3.Row
        return [dict(row) for row in database.execute(QUERIES[name])]


def total(rows, column):
    return sum(row[column] or 0 for row in rows)


def imported(name):
    ebbtide("import", shared(f"data/{name}"), "-o", "trace.db")
    return document("info", "trace.db")


def test_every_query_is_documented_and_tested():
    for name in QUERIES:
        assert f"`{name}.sql`" in (ROOT / "docs" / "formats.md").read_text()
        assert f'ask("{name}"' in Path(__file__).read_text()


def test_a_snapshot_that_begins_mid_run():
    info = imported("snapshots/cnn-10steps.pickle.gz")
    assert total(ask("peak_blocks"), "size_bytes") == 108258676
    sites = {row["site"]: (row["blocks"], row["bytes"]) for row in ask("peak_sites")}
    told = {s["name"]: (s["count"], s["total_bytes"]) for s in info["gpu"]["peak_sites"]}
    assert told and told.items() <= sites.items()
    assert total(ask("sites"), "blocks") == total(ask("sizes"), "blocks") == 1935 + 31
    assert total(ask("sites"), "bytes") == total(ask("sizes"), "bytes")
    keys = ("step", "peak_bytes", "end_bytes", "growth_bytes")
    steps = [[row[key] for key in keys] for row in ask("steps")]
    assert len(steps) == 10
    assert steps == [[row[key] for key in keys] for row in info["tables"]["steps"]]
    pool = ask("reserved")
    assert pool[0]["live_bytes"] == 8771952 and pool[-1]["reserved_bytes"] == 134217728
    assert ask("leaks") == []


def test_a_failure_among_three_devices():
    imported("snapshots/qwen3-expandable-oom-3gpu.pickle.gz")
    live, pool = ask("peak_sites"), ask("reserved")
    peaks = [
        (
            total([row for row in live if row["timeline"] == timeline], "bytes"),
            max(row["reserved_bytes"] for row in pool if row["timeline"] == timeline),
        )
        for timeline in range(3)
    ]
    assert peaks == [
        *((8456473388, 8541700096), (84063351764, 84202749952), (21564645800, 21883781120))
    ]
    (oom,) = [row for row in pool if row["kind"] == "oom"]
    assert (oom["timeline"], oom["size_bytes"], oom["device_free_bytes"]) == (
        1,
        5308694528,
        95682560,
    )


def test_a_profile():
    info = imported("kineto/v100-resnet50-memory-2021.json.gz")
    kernels = ask("kernels")
    assert (total(kernels, "count"), total(kernels, "total_ns")) == (8772, 591532000)
    assert all(row["least_ns"] <= row["mean_ns"] <= row["most_ns"] for row in kernels)
    assert info["gpu"]["top_kernels"][0].items() <= kernels[0].items()
    (up,) = ask("copies")
    assert (up["count"], up["bytes"], round(up["bytes_per_s"], -7)) == (12, 115607040, 10.06e9)
    ops = [row for row in ask("ops") if row["timeline"] == 0]  # the other is the host's
    assert total(ops, "count") == info["ops"]
    queued = query("trace.db", "SELECT sum(end_ns - start_ns) FROM activities WHERE op >= 0")
    assert [(total(ops, "gpu_ns"),)] == queued


def test_sizes_and_sites_of_a_small_list():
    rows = [(name, 0, 1, size) for name, size in zip("abcde", (0, 1, 512, 513, 1024), strict=True)]
    write_rows("in.csv", [("id", "lower", "upper", "size"), *rows, ("late", 1, 2, 600)])
    ebbtide("import", "in.csv", "-o", "trace.db")
    bins = [(row["most_bytes"], row["blocks"], row["bytes"]) for row in ask("sizes")]
    assert bins == [(1, 2, 1), (512, 1, 512), (1024, 3, 2137)]
    assert [row["block"] for row in ask("peak_blocks")] == list("edcba")
    (site,) = ask("sites")
    assert (site["largest_bytes"], site["unfreed_bytes"], site["site"]) == (1024, 0, None)


def test_a_leak():
    ebbtide("record", "-o", "trace.db", "--", MLP)
    assert ask("leaks") == []
    [(size,)] = query("trace.db", "SELECT max(size_bytes) FROM blocks")
    large = f"SELECT id FROM blocks WHERE size_bytes = {size}"
    before = ask("steps")
    query("trace.db", f"DELETE FROM events WHERE kind = 1 AND subject IN ({large})")
    steps, (leak,) = ask("steps"), ask("leaks")
    assert before[-1]["growth_bytes"] == 0 < steps[-1]["growth_bytes"]
    assert leak["bytes"] == total(steps[1:-1], "growth_bytes") and leak["steps"] == len(steps) - 2


@pytest.mark.parametrize("name", ["mlp", "double"])
def test_a_recording_of_format_1(name):
    stored = ROOT / "tests" / "formats" / "v1" / f"{name}.db.gz"
    Path("trace.db").write_bytes(gzip.decompress(stored.read_bytes()))
    answers = {name: ask(name) for name in QUERIES.keys() - {"reserved", "swaps"}}
    info = document("info", "trace.db")
    assert total(answers["peak_blocks"], "size_bytes") == info["peak_load_bytes"]
    assert total(answers["kernels"], "count") == (info["kernels"] if info["gpu"] else 0)
    assert answers["steps"][-1]["step"] == info["steps"]


def test_a_plan():
    plan = document("plan", write_rows("in.csv", one_step()), "--budget", "60%", "-o", "plan.db")
    swaps = ask("swaps", "plan.db")
    assert 2 * total(swaps, "size_bytes") == plan["moved_bytes"] > 0
    assert {(row["block"], row["leaves_before"], row["returns_for"]) for row in swaps} == {
        (swap["block"], f"op {swap['out_by']}", f"op {swap['in_by']}") for swap in plan["swaps"]
    }
