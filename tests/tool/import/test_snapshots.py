"""Reading PyTorch's memory snapshots: real ones against their ground truth, and made-up ones."""

import gzip
import pickle
import random
import re
from pathlib import Path

import pytest

from support import document, ebbtide, refused, shared

MIB = 1 << 20
SEGMENT = 0x7F00_0000_0000
KEYS = {
    "events": "records",
    "allocs": "allocations",
    "frees": "frees",
    "segments added": "segments_added",
    "segments released": "segments_released",
    "blocks at start": "start_blocks",
    "requested at start": "start_load_bytes",
    "reserved at start": "start_reserved_bytes",
    "peak requested": "peak_load_bytes",
    "peak allocated": "peak_allocated_bytes",
    "peak reserved": "peak_reserved_bytes",
    "allocated at end": "end_allocated_bytes",
    "reserved at end": "end_reserved_bytes",
}


def ground_truth():
    """The rows of the snapshots' tables, joined by file."""
    text = shared("data/SOURCES.md").read_text().split("## snapshots")[1].split("\n## ")[0]
    truth = {}
    for table in re.findall(r"(?:^\|.*\n)+", text, re.M):
        header, _, *rows = (line.strip("| ").split(" | ") for line in table.splitlines())
        for row in rows:
            truth.setdefault(row[0], {}).update(zip(header, row, strict=True))
    return truth


def real(name):
    return shared(f"data/snapshots/{name}.pickle.gz")


def test_every_real_snapshot_gives_its_ground_truth():
    truth = ground_truth()
    assert len(truth) == 13
    for row, expected in truth.items():
        name, _, device = row.partition(", device ")
        info = document("info", real(name), *(["--device", device] if device else []))
        found = info | info["history"]
        assert {key: found[KEYS[key]] for key in KEYS} == {k: int(expected[k]) for k in KEYS}, row
        assert found["complete"] == (expected["complete"] == "yes")
        if expected["steps"][0].isdigit():
            assert info["steps"] == int(re.match(r"\d+", expected["steps"])[0]), row


@pytest.mark.parametrize(
    ("name", "steps", "torch_percent"),
    [
        ("lm-3steps-complete", 3, 87),
        ("lm-amp-3steps-complete", 3, 81),
        ("opt-zeroth-order-complete", 2, 94),
    ],
)
def test_a_complete_history_is_packed_tightly_and_cut_into_training_steps(
    name, steps, torch_percent
):
    report = document("report", real(name), "--time-limit", "600s", "--all")
    load = int(ground_truth()[name]["peak requested"])
    shares = {result["place"]: load / result["footprint_bytes"] for result in report["results"]}
    assert 0.99 <= shares["search"] <= 1
    assert round(100 * shares["torch"]) == torch_percent
    # A layer would end with its activations live. These all end at one load, well below their peak.
    rows = report["tables"]["steps"]
    assert len(rows) == steps
    for row in rows:
        assert row["end_bytes"] == pytest.approx(rows[0]["end_bytes"], abs=1024)
        assert row["end_bytes"] < 0.8 * row["peak_bytes"]


@pytest.mark.parametrize("name", ["lm-3steps-complete", "lm-amp-3steps-complete"])
def test_without_stacks_the_period_is_still_a_training_step(name):
    snapshot = pickle.loads(gzip.decompress(real(name).read_bytes()))
    events = [event | {"frames": []} for event in snapshot["device_traces"][0]]
    bare = {"segments": snapshot["segments"], "device_traces": [events]}
    Path("bare.pickle").write_bytes(pickle.dumps(bare))
    found, marked = document("info", "bare.pickle"), document("info", real(name))
    assert (found["steps_kind"], marked["steps_kind"]) == ("repeated", "marked")
    assert found["period_events"] == marked["period_events"]


def test_the_device_that_failed_is_the_one_read():
    info = document("info", real("qwen3-expandable-oom-3gpu"))
    (failure,) = info["tables"]["failure"]
    assert (failure["request_bytes"], failure["device_free_bytes"]) == (5308694528, 95682560)
    assert info["gpu"]["device"] == 1 and info["diagnosis"]["cause"] == "live"


def test_a_snapshot_with_no_history_gives_its_state_and_says_what_it_lacks():
    info = document("info", real("flexgen-oom-state-only"))
    assert (info["peak_reserved_bytes"], info["peak_allocated_bytes"]) == (11844714496, 11840159744)
    assert any("_record_memory_history" in line for line in info["missing"])
    assert "only the moment of the dump" in info["verdict"][0]


def test_a_site_is_the_users_line_and_a_short_table_says_that_it_is_cut():
    text = ebbtide("info", real("lm-3steps-complete")).stdout
    assert "einops" not in text and "linear.py:36" in text and "(--all shows 20 rows)" in text
    assert "--all shows" not in ebbtide("info", real("lm-3steps-complete"), "--all").stdout


# The second peaks in its first step, with the state that the optimizer's constructor made.
@pytest.mark.parametrize("name", ["lm-3steps-complete", "lm-amp-3steps-complete"])
def test_weights_and_state_that_the_optimizer_replaces_keep_their_kinds(name):
    kinds = document("info", real(name))["tables"]["kinds"]
    sizes = {row["kind"]: row["bytes"] for row in kinds}
    assert sizes["optimizer state"] / sizes["weights"] == pytest.approx(2, 0.001)  # Adam


@pytest.mark.parametrize("name", ["cnn-10steps", "qwen3-expandable-oom-3gpu"])
def test_an_import_gives_what_its_file_gives(name):
    ebbtide("import", real(name), "-o", "trace.db")
    assert document("info", "trace.db") == document("info", real(name))


def frame(line, filename="train.py"):
    return {"filename": filename, "line": line, "name": "forward"}


def history(rng, count=300):
    """A snapshot whose ring has lost a beginning, and the loads that it kept."""
    live, events, loads = {}, [], [0]
    stacks = [[frame(line), frame(1)] for line in range(5)]
    for time in range(1, count):
        address = SEGMENT + rng.randrange(20) * MIB
        action = "free_completed" if address in live else "alloc"
        size = (
            live.pop(address) if address in live else live.setdefault(address, rng.randint(1, MIB))
        )
        event = {"action": action, "addr": address, "size": size, "stream": 0, "time_us": time}
        events.append(event | {"frames": rng.choice(stacks), "unknown": [1.5, None, (2**70, -1)]})
        loads.append(sum(live.values()))
    blocks = [
        {"address": at, "size": MIB, "requested_size": size, "state": "active_allocated"}
        for at, size in live.items()
    ]
    segment = {"device": 0, "address": SEGMENT, "total_size": 20 * MIB, "blocks": blocks}
    lost = rng.randrange(count - 1)
    return {"segments": [segment], "device_traces": [events[lost:]]}, loads[lost:]


@pytest.mark.parametrize("seed", range(12))
def test_any_protocol_gives_the_loads_of_a_history_that_begins_anywhere(seed):
    snapshot, loads = history(random.Random(seed))
    Path("in").write_bytes(pickle.dumps(snapshot, 2 + seed % 4))
    info = document("info", "in")
    assert info["peak_load_bytes"] == max(loads) and info["peak_reserved_bytes"] == 20 * MIB
    assert info["history"]["start_load_bytes"] == loads[0]
    assert not any("disagree" in note for note in info["notes"])


class Command:
    def __reduce__(self):
        return open, ("pwned", "w")


@pytest.mark.parametrize("protocol", range(2, 6))
def test_a_pickle_that_would_run_code_is_refused_and_runs_nothing(protocol):
    Path("in.pickle").write_bytes(pickle.dumps({"segments": [], "x": Command()}, protocol))
    assert "byte " in refused("info", "in.pickle")


def test_a_cut_or_foreign_pickle_is_named():
    rng = random.Random(0)
    whole = pickle.dumps(history(rng)[0])
    for length in [len(whole) - 1, *rng.sample(range(20, len(whole)), 10)]:
        Path("cut").write_bytes(whole[:length])
        assert "truncated" in refused("info", "cut")
    for content, words in [({"epoch": 3}, "no 'segments'"), ({"segments": []}, "empty")]:
        Path("other").write_bytes(pickle.dumps(content))
        assert words in refused("report", "other")


def test_a_stack_stays_text():
    nasty = "=cmd|\x1b]0;x\x07\x9b2J\n',\"<b>.py"
    alloc = {"action": "alloc", "addr": SEGMENT, "size": 512, "frames": [frame(7, nasty)]}
    Path("in").write_bytes(pickle.dumps({"segments": [], "device_traces": [[alloc]]}))
    assert document("info", "in")["tables"]["sites"][0]["site"] == f"{nasty}:7 (forward)"
    for command in ("info", "report"):
        text = ebbtide(command, "in", "--all", "--tables", command).stdout
        assert "<b>.py" in text and not re.search("[\x1b\x07\x9b]|^',", text, re.M)
        assert "\"'=cmd" in Path(f"{command}/sites.csv").read_text()


def test_an_undecodable_path_leaves_every_output_utf8():
    alloc = {"action": "alloc", "addr": SEGMENT, "size": 512, "frames": [frame(7, "é\udc9b.py")]}
    Path("in").write_bytes(pickle.dumps({"segments": [], "device_traces": [[alloc]]}))
    assert "é???.py" in ebbtide("info", "in", "--all", "--tables", "out").stdout
    assert r"é\xed\xb2\x9b.py" in Path("out/sites.csv").read_text()


def test_running_a_plan_of_a_snapshot_is_warned_of():
    ebbtide("plan", shared("data/snapshots/cnn-10steps.pickle.gz"), "-o", "plan.db")
    assert "PyTorch's own files" in ebbtide("run", "--plan", "plan.db", "--", "true").stderr
