"""`export`: timelines of traces and plans, and CSV from every source."""

import csv
import gzip
import io
import json
import pickle
import random
from collections import defaultdict
from decimal import Decimal
from itertools import pairwise
from pathlib import Path

import pytest

from support import ROOT, document, ebbtide, one_step, query, refused, shared, write_rows

MIB = 1 << 20
STORED = ROOT / "tests" / "formats" / "v1"
LINK = ("--link", "2GB/s,10us")
NASTY = '=1+1 "</script>\\ \x1b[2J é'


class Timeline:
    """An export, checked against the rules of Perfetto's importer. Times are nanoseconds."""

    def __init__(self, *words):
        text = ebbtide("export", "--format", "chrome", *words).stdout
        whole = json.loads(text, parse_float=lambda number: int(Decimal(number) * 1000))
        self.about, self.groups, self.blocks = whole["otherData"], {}, []
        self.slices, self.counters, self.marks = defaultdict(list), defaultdict(list), {}
        lanes, rows, open_blocks = {}, defaultdict(list), {}
        for event in whole["traceEvents"]:
            phase, name, time, args = event["ph"], event["name"], event["ts"], event["args"]
            assert time >= 0 and None not in args.values()
            if phase == "M":
                names = {"process_name": self.groups, "thread_name": lanes}.get(name, {})
                assert event["tid"] not in names
                names[event["tid"]] = args.get("name")
            elif phase == "X":
                assert event["dur"] >= 0
                rows[event["tid"]].append((time, -event["dur"]))
                self.slices[event["cat"]].append(event | {"lane": lanes[event["tid"]]})
            elif phase == "C":
                self.counters[name].append((time, args["bytes"]))
            elif phase == "i":
                self.marks[name] = args | {"ts": time}
            elif phase == "b":
                assert open_blocks.setdefault(event["id"], event) is event
            else:
                born = open_blocks.pop(event["id"])
                assert (phase, name) == ("e", born["name"]) and time >= born["ts"]
                self.blocks.append((name, born["ts"], time, born["args"]))
            assert event["pid"] in self.groups
        assert not open_blocks
        for points in self.counters.values():
            assert all(a[0] <= b[0] for a, b in pairwise(points))
        for row in rows.values():
            ends = []
            for begin, shortness in sorted(row):
                ends = [end for end in ends if end > begin]
                assert not ends or begin - shortness <= ends[-1], "slices overlap in part"
                ends.append(begin - shortness)

    def peak(self, counter):
        return max(value for _, value in self.counters[counter])

    def spans(self, category):
        return [(event["name"], event["ts"], event["dur"]) for event in self.slices[category]]

    def total(self, category):
        return sum(event["dur"] for event in self.slices[category])


def snapshot(timed=True):
    def event(time, action, size, address=None, **more):
        frames = [{"filename": "train.py", "line": time, "name": NASTY}]
        fields = {"action": action, "size": size, "stream": 0, "frames": frames, **more}
        return fields | {"addr": address} | ({"time_us": 10**15 + time} if timed else {})

    history = [
        event(0, "segment_alloc", 20 * MIB, 1 << 30),
        event(0, "alloc", 2 * MIB - 8, 1 << 30),
        event(5, "alloc", 4 * MIB, (1 << 30) + 2 * MIB),
        event(5, "free_completed", 4 * MIB, (1 << 30) + 2 * MIB),
        event(9, "oom", 64 * MIB, device_free=MIB),
        event(9, "free_completed", 2 * MIB - 8, 1 << 30),
        event(9, "segment_free", 20 * MIB, 1 << 30),
    ]
    Path("in.pickle").write_bytes(pickle.dumps({"segments": [], "device_traces": [history]}))
    return "in.pickle"


def test_a_snapshot():
    shown = Timeline(snapshot())
    small, both = 2 * MIB - 8, 6 * MIB - 8
    assert shown.counters["Live"] == [
        (0, small),
        (5000, both),
        (5000, small),
        (9000, small),
        (9000, 0),
    ]
    assert (shown.peak("Allocated"), shown.peak("Reserved")) == (6 * MIB, 20 * MIB)
    assert shown.marks["Peak load"] == {"ts": 5000, "live_bytes": both}
    assert shown.marks["Out of memory"] == {
        "ts": 9000,
        "request_bytes": 64 * MIB,
        "live_bytes": small,
        "reserved_bytes": 20 * MIB,
        "device_free_bytes": MIB,
        "site": f"train.py:9 ({NASTY})",
    }
    assert shown.blocks[0] == (
        f"train.py:0 ({NASTY})",
        0,
        9000,
        shown.blocks[0][3] | {"bytes": small},
    )
    assert (shown.about["simulated"], shown.about["clock"]) == (False, "time")


def test_a_trace_without_times_is_shown_in_order():
    shown = Timeline(snapshot(timed=False))
    assert shown.about["clock"] == "events" and "no times" in shown.groups[1]
    assert [block[1:3] for block in shown.blocks] == [(0, 3), (1, 2)]
    shown = Timeline(write_rows("in.csv", [("id", "lower", "upper", "size"), ("a", 3, 7, 10)]))
    assert shown.about["clock"] == "positions" and shown.blocks[0][1:3] == (3, 7)


def test_an_access_trace_keeps_its_nanoseconds():
    epoch = 1_700_000_000_123_456_789
    head, *rows = one_step(2)
    shown = Timeline(write_rows("in.csv", [head, *((epoch + t, *rest) for t, *rest in rows)]))
    assert shown.about["origin_ns"] == epoch
    assert shown.spans("op") == [(f"op {i}", i * 1_000_000, 1_000_000) for i in range(4)]
    assert shown.spans("step") == [("Step 1", 0, 4_000_000)]
    assert [args["block"] for *_, args in shown.blocks] == ["x0", "x1"]  # w is too small


@pytest.mark.parametrize("name", ["mlp", "double"])
def test_a_recording(name):
    shown, info = Timeline(STORED / f"{name}.db.gz"), document("info", STORED / f"{name}.db.gz")
    assert shown.peak("Live") == info["peak_load_bytes"]
    assert len(shown.slices["op"]) == info["ops"] and len(shown.slices["step"]) == info["steps"]
    assert len(shown.slices["kernel"]) == (info["kernels"] if info["gpu"] else 0)
    assert ("Pool" in shown.counters) == (name == "double")


def test_slices_that_overlap_in_part_get_rows_of_their_own():
    Path("in.db").write_bytes(gzip.decompress((STORED / "double.db.gz").read_bytes()))
    rng = random.Random(0)
    spans = [(begin := rng.randrange(3000), begin + rng.randrange(2000)) for _ in range(600)]
    rows = ",".join(map(str, spans))
    for table, columns in [
        ("activities", "name, 7, column1, column2, 0, NULL, 'kernel'"),
        ("ranges", "name, 7, column1, column2"),
    ]:
        query("in.db", f"DELETE FROM {table}")
        query("in.db", f"INSERT INTO {table} SELECT timeline, {columns} FROM gpus, (VALUES {rows})")
    shown = Timeline("in.db")
    origin = shown.about["origin_ns"]
    for category in "kernel", "range":
        found = [(origin + at, origin + at + length) for _, at, length in shown.spans(category)]
        assert sorted(found) == sorted(spans)
    assert len({event["lane"] for event in shown.slices["kernel"]}) > 64


def test_an_external_plan_is_shown_to_the_nanosecond():
    places = {"w": [8 * MIB, 1000], "x0": [0, 4 * MIB], "x1": [4 * MIB] * 2, "x2": [0, 4 * MIB]}
    plan = {
        "blocks": [{"id": name, "extents": [extent]} for name, extent in places.items()],
        "swaps": [{"block": "x0", "out_after": 0, "out_by": 2, "in_after": 3, "in_by": 5}],
    }
    Path("mine.json").write_text(json.dumps(plan))
    shown = Timeline(write_rows("in.csv", one_step(3)), "--with", "mine=mine.json", *LINK)
    copy = 10_000 + 4 * MIB // 2
    stall = copy - 1_000_000
    assert shown.spans("copy") == [("x0", 1_000_000, copy), ("x0", 4_000_000 + stall, copy)]
    assert shown.spans("stall") == [
        ("Waits for a copy out", 2_000_000, stall),
        ("Waits for a copy in", 5_000_000 + stall, stall),
    ]
    assert shown.spans("step") == [("Simulated step", 0, 6_000_000 + 2 * stall)]
    assert (shown.peak("Resident"), shown.peak("Live")) == (8 * MIB + 1000, 12 * MIB + 1000)
    assert list(shown.groups.values()) == ["Simulated: mine + given"]


def test_a_copy_that_began_in_the_step_before_is_shown_whole():
    rows = one_step(3)
    rows[1:1] = [(0, "alloc", "state", 4 * MIB)]
    rows.insert(rows.index((0, "op", "op 0", 1_000_000)) + 1, (0, "read", "state", 4 * MIB))
    plan = document("plan", write_rows("in.csv", rows), "--swap", "none")
    (state,) = [block for block in plan["blocks"] if block["id"] == "state"]
    state["extents"] = [[64 * MIB, 4 * MIB]]
    swap = {"block": "state", "out_after": 0, "out_by": 4, "in_after": 4, "in_by": 6}
    Path("mine.json").write_text(json.dumps({"blocks": plan["blocks"], "swaps": [swap]}))
    shown = Timeline("in.csv", "--with", "mine=mine.json", *LINK)
    copy = 10_000 + 4 * MIB // 2
    assert shown.spans("copy")[1] == ("state", 0, copy)
    assert shown.spans("stall") == [("Waits for a copy in", 1_000_000, copy - 1_000_000)]
    assert shown.spans("op")[0] == ("op 0", copy, 1_000_000)


@pytest.mark.parametrize(
    "options", [("--budget", "50%"), ("--max-slowdown", "0"), ("--swap", "none")]
)
def test_a_planned_step_adds_up_to_the_plans_figures(options):
    plan = document("plan", write_rows("in.csv", one_step()), "-o", "plan.db", *options, *LINK)
    Path("plan.gz").write_bytes(gzip.compress(Path("plan.db").read_bytes()))
    for shown in Timeline("in.csv", *options, *LINK), Timeline("plan.db"), Timeline("plan.gz"):
        assert shown.about["simulated"]
        assert shown.total("stall") == plan["stall_ns"]
        assert shown.total("op") + shown.total("stall") == shown.total("step") == plan["step_ns"]
        assert sum(copy["args"]["bytes"] for copy in shown.slices["copy"]) == plan["moved_bytes"]
        assert shown.peak("Resident") == plan["load_bytes"]
        assert shown.peak("Footprint") == plan["footprint_bytes"]


def test_a_plan_without_ops_shows_its_memory():
    shown = Timeline(snapshot(), "--swap", "none")
    assert shown.peak("Resident") == 6 * MIB - 8 and shown.about["clock"] == "events"


def test_bad_usage():
    write_rows("in.csv", one_step())
    ebbtide("export", "in.csv", "-o", "out.json")
    assert "traceEvents" in json.loads(Path("out.json").read_text())
    assert "exists" in refused("export", "in.csv", "-o", "out.json")
    assert "--format chrome" in refused("export", "in.csv", "--budget", "50%")
    chrome = ("export", "in.csv", "--format", "chrome")
    assert "--form works only with" in refused(*chrome, "--form", "buffers")
    assert "one plan" in refused(*chrome, "--with", "a=x", "--with", "b=x")
    assert "one budget" in refused(*chrome, "--budget", "50%:60%:5%")
    assert "nothing fits" in refused(*chrome, "--budget", "1M", "-o", "none.json", status=1)
    assert "No space" in refused(*chrome, "-o", "/dev/full")


def test_a_real_failure():
    shown = Timeline(shared("data/snapshots/qwen3-expandable-oom-3gpu.pickle.gz"))
    failure = shown.marks["Out of memory"]
    assert (failure["request_bytes"], failure["device_free_bytes"]) == (5308694528, 95682560)
    peaks = [shown.peak(name) for name in ("Live", "Allocated", "Reserved")]
    assert peaks == [84063351764, 84063358976, 84202749952]


def test_a_real_profile():
    shown = Timeline(shared("data/kineto/h100-qwen-inference-memory.json.gz"))
    assert (len(shown.slices["kernel"]), round(shown.total("kernel"), -3)) == (1465, 45433000)
    assert round(shown.total("step"), -3) == 47151000
    assert (shown.peak("Live"), shown.peak("Reserved")) == (2088508416, 2629828608)


def test_a_profile_without_memory_has_a_timeline_and_no_table():
    path = shared("data/kineto/mi300x-resnet18-cpu-memory-only.json.gz")
    shown = Timeline(path)
    assert len(shown.slices["kernel"]) == 2360 and not shown.counters
    assert "--format chrome" in refused("export", path)


@pytest.mark.parametrize(
    "names",
    [
        ["snapshots/cnn-10steps.pickle.gz"],
        ["snapshots/llama-qlora-1step-notime.pickle.gz"],
        ["kineto/h100-qwen-inference-memory.json.gz"],
        ["access/pair-dlrm-rank0.et.json.gz", "access/pair-dlrm-rank0.kineto.json.gz"],
    ],
    ids=lambda names: names[0],
)
def test_every_source_comes_back_from_csv(names):
    paths = [shared(f"data/{name}") for name in names]
    info = document("info", *paths)
    for form in "buffers", "accesses":
        text = ebbtide("export", *paths, "--format", "csv", "--form", form).stdout
        Path("out.csv").write_text(text)
        assert document("info", "out.csv")["peak_load_bytes"] == info["peak_load_bytes"]
    events = [row["event"] for row in csv.DictReader(io.StringIO(text))]
    assert events.count("op") == (info["ops"] or 0)


@pytest.mark.parametrize("name", ["out.json", "out.csv"])
def test_a_name_that_ends_in_gz_is_gzipped(name):
    Path("in.csv").write_text("id,lower,upper,size\na,0,2,512\nb,1,3,512\n")
    for output in (name, name + ".gz"):
        ebbtide("export", "in.csv", "-o", output)
    assert gzip.decompress(Path(name + ".gz").read_bytes()) == Path(name).read_bytes()
