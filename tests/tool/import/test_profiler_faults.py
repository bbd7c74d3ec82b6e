"""What is wrong or misleading in real profiler traces: invalid JSON, lost times, a host that runs
ahead, and repeats that are not steps."""

import gzip
import json
import random
import sys
from pathlib import Path

import pytest

from support import document, refused, run
from support.profiler_traces import MIB, Run, memory, period, write

RAW = "@raw@"
NAMES = [
    'load "val" split',
    'f("a", "b")',
    '{"device": "cpu", "dtype": "float32"}(12): run',
    r"C:\Users\me\unet.py(7): forward",
    "ends with \\",
    'ends with "',
    '"',
    "a\ttab and \x01",
]


def exported(events, raw="", metadata='"x"', path="p.json"):
    """In Kineto's layout. `raw` replaces RAW without escaping."""

    def layout(e):
        head = {key: e[key] for key in ("ph", "cat", "name", "pid", "tid") if key in e}
        rest = {key: value for key, value in e.items() if key not in head}
        return f"  {{\n    {json.dumps(head)[1:-1]},\n    {json.dumps(rest)[1:-1]}\n  }}"

    body = ",\n".join(map(layout, events)).replace(RAW, raw)
    top = f'\n  {{\n    "schemaVersion": 1,\n      "note": {metadata},\n  "traceEvents": [\n'
    Path(path).write_text(f'{top}{body}\n  ],\n  "traceName": "p.json"\n}}')
    return path


def notes(info):
    return " ".join(info["notes"])


def figures(info):
    return info | {"notes": None, "gpu": info["gpu"] | {"notes": None}}


@pytest.mark.parametrize("name", NAMES)
def test_an_unescaped_name_reads_as_the_escaped_one(name):
    events = Run(0).events + [period("user_annotation", RAW, 1001 + i, 1) for i in range(2000)]
    valid = document("info", exported(events, json.dumps(name)[1:-1]))
    assert "valid JSON" not in notes(valid) and name in [
        r["name"] for r in valid["tables"]["ranges"]
    ]
    text = Path(exported(events, name)).read_bytes()
    assert len(text) > 3 << 16  # so some lines lie across the reader's buffers
    Path("p.json").write_bytes(gzip.compress(text))
    repaired = document("info", "p.json")
    assert figures(repaired) == figures(valid) and "repaired 2000 values" in notes(repaired)


@pytest.mark.parametrize("value", ["", "inf", "-inf", "nan"])
def test_a_value_that_is_left_out_or_not_finite_is_skipped(value):
    args = {"Process Group Description": RAW, "bytes": 64, "memory bandwidth (GB/s)": RAW}
    events = [memory(1, MIB), period("gpu_memcpy", "copy", 2, 1, device=0, **args)]
    valid = document("info", exported(events))
    Path("p.json").write_text(Path("p.json").read_text().replace('"",', f"{value},"))
    Path("p.json").write_text(Path("p.json").read_text().replace('""}', f"{value}}}"))
    repaired = document("info", "p.json")
    assert figures(repaired) == figures(valid) and "repaired 2 values" in notes(repaired)


def test_a_pair_with_repaired_metadata_has_the_note():
    made = Run(0)
    exported(made.events, metadata='"the /"big/" run"')
    assert "repaired 1 value" in notes(
        document("info", "p.json", write("et.json", made.execution()))
    )


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ('"name": "k", ', '"name": "k" '),
        ('"cat": "kernel", ', '"cat": "kernel" '),
        ('"cat": "kernel"', '"cat": "ker"nel"'),
        ('"ts": 2,', '"ts": ,'),
        ('"dur": 3', '"dur": nan'),
        ('"Bytes": 512', '"Bytes": '),
        ('"name": "k"', '"name": "k'),
        ("},\n  {", "}\n  {"),
        ('"schemaVersion": 1,\n      "note": "x"', '"note": "a "b" c"'),
    ],
)
def test_other_damage_is_refused(old, new):
    text = Path(exported([memory(1, 512), period("kernel", "k", 2, 3, device=0)])).read_text()
    assert old in text
    Path("p.json").write_text(text.replace(old, new))
    assert "not valid JSON" in refused("info", "p.json")


@pytest.mark.parametrize("seed", range(4))
def test_valid_json_is_never_changed(seed):
    rng = random.Random(seed)
    pieces = ['"', "\\", ": ", ", ", "}", "name", "pid", "inf", "\n", "x", '": "', '": ,']
    events = [memory(1, 512)]
    for time in range(3000):
        text, key = ("".join(rng.choices(pieces, k=6)) for _ in range(2))
        items = [*period("user_annotation", text, time, 1, **{key + "k": [text, key]}).items()]
        events.append(dict(rng.sample(items, len(items))))
    plain = document("info", write("p.json", {"traceEvents": events}))
    content = {"schemaVersion": 1, "traceEvents": events}
    Path("p.json").write_text(json.dumps(content, indent=[None, 0, 1, "\t"][seed]))
    assert document("info", "p.json") == plain


def test_what_torch_itself_writes_is_read():
    script = """
import torch
from torch.profiler import profile, record_function
with profile(profile_memory=True, with_stack=True) as p, record_function('the "a", "b" pair'):
    p.add_metadata("why", 'a "quick" look')
    exec(compile("torch.zeros(2048)", '<from "text">', "exec"))
p.export_chrome_trace("p.json")
"""
    run(sys.executable, "-c", script)
    info = document("info", "p.json")
    assert info["peak_load_bytes"] == 8192 and "text" in info["tables"]["sites"][0]["site"]


def launched(time, start, length, category="kernel", call="cudaLaunchKernel"):
    where = {"device": 0, "stream": 7, "correlation": time}
    launch = period("cuda_runtime", call, time, 1, correlation=time)
    return [launch, period(category, "work", start, length, **where)]


def steps(marks, host_us, gpu_us, count=4, backlog_us=0):
    events, done = [], 10**6 + backlog_us
    for i in range(count):
        begin = 10**6 + i * host_us
        events += [period("cpu_op", "aten::mm", begin + 10, 50), memory(begin + 15, 900 * MIB, 1)]
        events += launched(begin + 20, max(done, begin + 25), gpu_us)
        done = max(done, begin + 25) + gpu_us
        events += [memory(begin + 100, -900 * MIB, 1)]
        events += [memory(begin + 110, 512, 2), memory(begin + 120, -512, 2)]  # outside the model
        events += [period("user_annotation", marks.format(i), begin, host_us - 1)] * bool(marks)
    return events


@pytest.mark.parametrize("marks", ["ProfilerStep#{}", "Optimizer.step#SGD.step", ""])
@pytest.mark.parametrize(
    ("host_us", "gpu_us", "backlog_us"),
    [(3000, 250_000, 0), (3000, 250_000, 10**6), (9000, 900, 0)],
)
def test_a_step_takes_as_long_as_the_slower_of_host_and_gpu(marks, host_us, gpu_us, backlog_us):
    write("p.json", steps(marks, host_us, gpu_us, backlog_us=backlog_us))
    info, report = document("info", "p.json"), document("report", "p.json")
    assert info["step_ns"] == pytest.approx(1000 * max(host_us, gpu_us), rel=0.001)
    assert {result["step_ns"] for result in report["results"]} == {info["step_ns"]}
    assert ("the host ran ahead" in notes(info)) == (gpu_us > host_us)


def test_work_without_times_is_counted_and_does_not_stretch_the_trace():
    events = steps("ProfilerStep#{}", 9000, 900)
    timed = document("info", write("p.json", events))
    for event in [event for event in events if event.get("cat") == "kernel"][1:]:
        event |= {"ts": 0, "dur": 0}
    info = document("info", write("p.json", events))
    assert "3 kernels have no times" in notes(info) and "no times" not in notes(timed)
    assert info["kernels"] == 4 and info["trace_hash"] == timed["trace_hash"]


@pytest.mark.parametrize(("replays", "copies"), [(1, 12), (1, 200), (3, 7)])
def test_the_copies_before_a_graph_replay_are_not_steps(replays, copies):
    events, now = [], 1000
    for _ in range(replays):
        for _ in range(copies):
            events += [period("cpu_op", "aten::copy_", now, 20)]
            events += launched(now + 2, now + 8, 4, "gpu_memcpy", "cudaMemcpyAsync")
            now += 40
        events += launched(now, now + 10, 8000, call="cudaGraphLaunch")
        now += 8100
    assert document("info", write("p.json", events))["steps"] in (0, replays)


def test_repeats_that_each_replay_a_graph_are_steps():
    events = []
    for now in range(1000, 51_000, 10_000):
        events += [period("cpu_op", "aten::copy_", now, 20)]
        events += launched(now + 2, now + 8, 4, "gpu_memcpy", "cudaMemcpyAsync")
        events += launched(now + 30, now + 40, 8000, call="cudaGraphLaunch")
    info = document("info", write("p.json", events))
    assert (info["steps"], info["step_ns"]) == (5, 10**7)
