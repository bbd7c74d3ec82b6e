"""Chrome traces from torch.profiler, and execution traces merged with them."""

import csv
import gzip
import itertools
import json
import sys
from pathlib import Path

import pytest

from support import ROOT, document, ebbtide, query, refused, require_cuda, run, shared
from support.cudart import cudart_env
from support.profiler_traces import MIB, Run, memory, period, write

FIGURES = ("allocations", "frees", "peak_load_bytes", "peak_reserved_bytes")

# Events, steps, median step and kernel time in microseconds, kernels, NCCL's, host memory events.
# The last file has no ProfilerStep: its optimizer's annotations mark the steps.
WORK = {
    "v100-ddp-memory-nccl": (216092, 5, 345770, 977859, 19370, 2020, 1240),
    "v100-resnet50-memory-2021": (75718, 6, 176468, 591532, 8772, 0, 4618),
    "h100-qwen-inference-memory": (18221, 1, 47151, 45433, 1465, 0, 200),
    "a100-16ranks-pinned-nccl": (108936, 5, 216119, 401445, 6080, 80, 0),
    "a100-8ranks-pinned-nccl": (109123, 6, 76940, 446813, 8568, 60, 0),
    "mi300x-resnet18-cpu-memory-only": (29746, 5, None, 358909, 2360, 0, 210),
}
# FIGURES, and the bytes allocated at the start.
MEMORY = {
    "v100-ddp-memory-nccl": (13385, 13385, 6629508096, 12782141440, 4096614400),
    "v100-resnet50-memory-2021": (4110, 4110, 2791636480, None, 0),
    "h100-qwen-inference-memory": (1125, 1125, 2088508416, 2629828608, 984742400),
}
# Copies, bytes, copies of 1 MiB or more, and GB/s over those.
COPIES = {
    "v100-resnet50-memory-2021": {"HtoD (Pageable -> Device)": (12, 115607040, 6, 10.06)},
    "h100-qwen-inference-memory": {"DtoH (Device -> Pinned)": (1, 1, 0, None)},
    "a100-16ranks-pinned-nccl": {
        "DtoH (Device -> Pageable)": (30, 8600, 0, None),
        "HtoD (Pageable -> Device)": (45, 6720, 0, None),
        "HtoD (Pinned -> Device)": (35, 253534084, 15, 12.05),
    },
    "a100-8ranks-pinned-nccl": {
        "DtoH (Device -> Pageable)": (60, 100896, 0, None),
        "HtoD (Pinned -> Device)": (150, 423923260, 18, 8.59),
    },
}


def figures(info):
    return tuple(info[key] for key in FIGURES)


def notes(info):
    return " ".join(info["gpu"]["notes"])


def stored(*inputs):
    """What `info` says, which must be the same once the inputs are imported into t.db."""
    info = document("info", *inputs)
    ebbtide("import", *inputs, "-o", "t.db", "--force")
    again = document("info", "t.db")
    assert again | {"next": None} == info | {"next": None}
    return info


def uses(*inputs):
    """Each op's name, with the sizes of the blocks that it touches."""
    ops = []
    for row in csv.DictReader(ebbtide("export", *inputs, "--format", "csv").stdout.splitlines()):
        if row["event"] == "op":
            ops.append((row["block"], {}))
        elif row["event"] in ("read", "write"):
            ops[-1][1][row["block"]] = int(row["size"])
    return [(name, sorted(blocks.values())) for name, blocks in ops]


def bytes_by(info, table, key):
    totals = {}
    for row in info["tables"][table]:
        totals[row[key]] = totals.get(row[key], 0) + row["bytes"]
    return totals


@pytest.mark.parametrize("name", WORK)
def test_a_real_trace_gives_the_published_figures(name):
    info = stored(shared(f"data/kineto/{name}.json.gz"))
    events, steps, step_us, kernel_us, kernels, nccl, on_host = WORK[name]
    assert (info["source"], info["steps"], info["kernels"]) == ("profile", steps, kernels)
    assert step_us in (None, round(info["step_ns"] / 1000))
    assert round(info["gpu"]["kernel_ns"] / 1000) == kernel_us
    assert query("t.db", "SELECT count(*) FROM kernels WHERE name LIKE 'nccl%'") == [(nccl,)]
    counts = query("t.db", "SELECT records, host_records FROM histories WHERE timeline = 0")
    assert counts == [(events, on_host)]
    ((start,),) = query(
        "t.db",
        "SELECT total(size_bytes) FROM blocks JOIN histories USING (timeline)"
        " WHERE timeline = 0 AND id < inherited_blocks",
    )
    assert (*figures(info), start) == MEMORY.get(name, (0, 0, None, None, 0))
    if name not in MEMORY:
        assert ("about host memory" if on_host else "profile_memory=True") in notes(info)
    copies = {
        row["name"].removeprefix("Memcpy "): (
            *(row[key] for key in ("count", "bytes", "large_count")),
            row["bytes_per_s"] and round(row["bytes_per_s"] / 1e9, 2),
        )
        for row in info["tables"]["copies"]
    }
    assert COPIES.get(name, {}).items() <= copies.items()


@pytest.mark.parametrize("seed", range(4))
def test_a_shuffled_trace_gives_what_the_run_did(seed):
    made = Run(seed, steps=2 + seed)
    info = stored(write("p.json", made.profile()))
    assert figures(info) == (made.allocations, made.allocations, made.peak, 4096 * MIB)
    assert (info["steps"], info["ops"], info["kernels"]) == (2 + seed, *[len(made.uses)] * 2)
    assert (info["gpu"]["kernel_ns"], info["gpu"]["name"]) == (1000 * made.busy, "Made-up GPU")
    assert notes(info) == "the host ran ahead of the GPU, so times are the GPU's"


def test_the_spelling_of_a_trace_does_not_matter():
    profile = Run(0).profile()
    wanted = document("info", write("p.json", profile))
    text = json.dumps(profile, indent="\t", sort_keys=True).replace("\n", "\r\n")
    Path("p.json").write_bytes(gzip.compress(b"\xef\xbb\xbf" + text.encode()))
    assert document("info", "p.json") == wanted
    for event in profile["traceEvents"]:
        event["ts"] += 1_700_000_000_000_000
        event["tid"] = str(event["tid"]) if event["ph"] == "X" else event["tid"]
        event["unknown"] = {"name": "[memory]", "args": [[{"Bytes": 5}]]}
    assert document("info", write("p.json", profile)) == wanted
    bare = document("info", write("p.json", profile["traceEvents"]))
    assert bare["trace_hash"] == wanted["trace_hash"]


def test_times_keep_their_nanoseconds():
    step = '[{"ph":"X","cat":"user_annotation","name":"ProfilerStep#1","ts":%s,"dur":%s}]'
    for length, wanted in [("47151.395", 47151395), ("1.5e3", 1500000), ("2E-3", 2), ('"7"', 7000)]:
        Path("p.json").write_text(step % ("1751410836000000.123", length))
        assert document("info", "p.json")["step_ns"] == wanted


def test_what_was_live_at_the_start_counts_until_it_is_freed():
    events = [memory(1, 2048, 1, 10240, 20480), memory(2, -4096, 2, 6144, 20480)]
    events += [memory(3, 5120, 2, 11264, 40960), memory(4, -2048, 1, 9216, 20480)]
    info = stored(write("p.json", events))
    assert figures(info) == (2, 2, 11264, 40960)
    assert bytes_by(info, "sizes", "block_bytes") == {4096: 4096, 2048: 2048, 5120: 5120}
    del events[1]
    info = document("info", write("p.json", events))
    assert info["peak_load_bytes"] == 11264
    assert "differ from 'Total Allocated' by up to 4.00 KiB" in notes(info)


def test_a_failed_request_is_diagnosed():
    failure = memory(2, 3 * MIB, total=MIB, reserved=2 * MIB, name="[OutOfMemory]")
    info = stored(write("p.json", [memory(1, MIB, 1, MIB, 2 * MIB), failure]))
    assert figures(info) == (1, 0, MIB, 2 * MIB)
    assert [row["request_bytes"] for row in info["tables"]["failure"]] == [3 * MIB]


def test_sites_are_the_innermost_lines_outside_torch():
    stack = {"Call stack": "/lib/torch/nn/conv.py(4): forward;old.py(7): main"}
    events = [period("python_function", "train.py(3): main", 0, 20), memory(1, 512)]
    events += [period("python_function", "model.py(9): forward", 2, 6)]
    events += [period("python_function", "torch/nn/linear.py(1): forward", 3, 4), memory(4, 1024)]
    events += [period("python_function", "other.py(1): load", 9, 5, thread=2), memory(10, 2048)]
    events += [period("Operator", "aten::conv2d", 30, 5, **stack), memory(31, 4096)]
    events += [period("cpu_op", "aten::linear", 40, 5), period("cpu_op", "aten::mm", 41, 2)]
    info = stored(write("p.json", [*events, memory(42, 8192)]))
    assert bytes_by(info, "sites", "site") == {
        "train.py:3 (main)": 512 + 2048,
        "model.py:9 (forward)": 1024,
        "old.py:7 (main)": 4096,
        "aten::linear": 8192,
    }


def test_each_device_can_be_picked():
    sizes = {-1: 9000, 0: 512, 2: 1024}
    write("p.json", [memory(1, size, 1, device=device) for device, size in sizes.items()])
    info = stored("p.json")
    assert (info["gpu"]["device"], info["peak_load_bytes"]) == (2, 1024)
    assert "--device picks 0 (peak 512 B)" in notes(info)
    for path in ("p.json", "t.db"):
        assert document("info", path, "--device", "0")["peak_load_bytes"] == 512
        host = document("info", path, "--device", "cpu")
        assert (host["gpu"]["device"], host["peak_load_bytes"]) == (None, 9000)
        for absent in (1, 256):
            assert "only GPU 0, 2 and cpu" in refused("info", path, "--device", absent)
    assert "one INPUT" in refused("import", "p.json", "p.json", "-o", "two.db")


def test_rocm_work_is_moved_to_the_device_with_the_memory_events():
    events = [memory(1, 512, 1, 512, 512), period("kernel", "k", 2, 3, device=2, stream=0)]
    info = document("info", write("p.json", events))
    assert (info["gpu"]["device"], info["kernels"], info["peak_load_bytes"]) == (0, 1, 512)


def test_a_trace_without_memory_events_cannot_be_planned():
    write("p.json", Run(0).profile(with_memory=False))
    assert "profile_memory=True" in refused("plan", "p.json", "-o", "plan.db")
    assert "profile_memory=True" in refused("report", "p.json", "--budget", "1G")


def test_a_report_of_a_trace_without_memory_events_has_its_times():
    write("p.json", Run(0).profile(with_memory=False))
    report = document("report", "p.json", "-o", "page.html")
    assert (report["peak_load_bytes"], report["results"]) == (None, [])
    assert report["tables"]["kernels"] == document("info", "p.json")["tables"]["kernels"]
    for text in (ebbtide("report", "p.json").stdout, Path("page.html").read_text()):
        assert "aten::mm kernel" in text and "profile_memory=True" in text


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ('{"traceEvents": [{"ph": "X"}, {"ph": ', "truncated: its JSON stops after 37 bytes"),
        ('{"traceEvents": [\n{"ph": "X"}\n{"ph": "X"}]}', "line 3, byte 31: not valid JSON"),
        ('{"traceEvents": []} {}', "not valid JSON: parse error: trailing garbage"),
        ('{"traceEvents": [{"name": "torch\\cuda.py"}]}', "profile without with_stack=True"),
        ('{"traceEvents": [{"dur": inf}]}', "a bare inf or nan"),
        ('{"segments": []}', "is JSON, but not a trace"),
        ('{"traceEvents": [{"ph": "M"}]}', "did its schedule reach an active step?"),
        ("[" * 65, "deeper than the limit of 64 levels"),
        ('{"a": ' * 65, "deeper than the limit of 64 levels"),
        ('[{"name": "' + "x" * (5 << 20), "over the limit of 4 MiB"),
        ('[{"args": [' + "0," * (1 << 22), "over the limit of 4194304 values"),
        (json.dumps([memory(1, "many")]), "'Bytes' is missing or out of range"),
        (json.dumps([memory(1, 2**50 + 1)]), "'Bytes' is missing or out of range"),
        (json.dumps([memory(2**62, 1)]), "'ts' is missing or out of range"),
        (json.dumps([memory(1, 1, total=2**70)]), "'Total Allocated' is missing or out of range"),
        (json.dumps([memory(1, 1, device=256)]), "over the limit of 256 devices"),
        (json.dumps([memory(1, 2**50)] * 2000), "over the limit of 512 PiB"),
    ],
    ids=itertools.count(),
)
def test_a_bad_file_is_refused_with_its_cause(content, cause):
    Path("p.json").write_text(content)
    line = refused("info", "p.json")
    assert "p.json" in line and cause in line


def test_a_file_at_the_limits_is_read():
    event = json.dumps(memory(1, 2**50, device=255))
    deep, long = "[" * 63 + "]" * 63, "x" * (3 << 20)
    Path("p.json").write_text(f'{{"a": {deep}, "b": "{long}", "traceEvents": [{event}]}}')
    assert document("info", "p.json")["peak_load_bytes"] == 2**50


@pytest.mark.parametrize("with_memory", [True, False])
@pytest.mark.parametrize("new", [True, False])
@pytest.mark.parametrize("steps", [1, 3])
def test_a_pair_gives_the_accesses_of_the_run(steps, new, with_memory):
    made = Run(4 * steps + 2 * new + with_memory, steps, new=new)
    pair = write("et.json", made.execution()), write("p.json", made.profile(with_memory))
    info = stored(*pair)
    assert (info["source"], info["steps"]) == ("execution", steps)
    assert info["step_ns"] == 1000 * made.busy // steps
    assert info["allocations"] == made.allocations
    assert info["peak_load_bytes"] == made.peak - (0 if with_memory else 7 * MIB)
    assert info["peak_reserved_bytes"] == (4096 * MIB if with_memory else None)
    assert ("by name and order" in notes(info)) == (not new)
    assert uses(*pair) == uses(*reversed(pair)) == made.uses


@pytest.mark.parametrize("new", [True, False])
def test_either_file_may_cover_more_steps(new):
    short, long = Run(1, 1, new=new), Run(1, 5, new=new)
    for nodes, times in ((short, long), (long, short)):
        pair = write("et.json", nodes.execution()), write("p.json", times.profile())
        assert uses(*pair) == short.uses
        info = document("info", *pair)
        assert (info["kernels"], info["peak_load_bytes"]) == (len(short.uses), short.peak)


@pytest.mark.parametrize("key", ["shapes", "strides"])
@pytest.mark.parametrize("with_memory", [True, False])
def test_a_shape_that_is_not_the_tensors_counts_as_unknown(key, with_memory):
    made = Run(3, 1)
    profile = write("p.json", made.profile(with_memory))
    expected = document("info", write("et.json", made.execution()), profile)
    for odd in (["s0"], [None], [[4]], [-1], [1, 1], [], "s0", None):
        for side in (node[side] for node in made.nodes for side in ("inputs", "outputs")):
            side[key] = [odd for _ in side[key]]
        assert document("info", write("et.json", made.execution()), profile) == expected


def test_an_expanded_tensor_takes_only_the_bytes_that_it_reaches():
    made = Run(3, 1)
    for side in (node[side] for node in made.nodes for side in ("inputs", "outputs")):
        for value, shape, strides in zip(*side.values(), strict=True):
            value[3] *= 8
            shape.append(8)
            strides.append(0)
    profile = made.profile(with_memory=False)
    for event in profile["traceEvents"]:
        event["args"].pop("Input Dims", None)
    assert uses(write("et.json", made.execution()), write("p.json", profile)) == made.uses


def test_blocks_that_cannot_be_followed_are_never_swapped():
    made = Run(2, 1)
    profile = made.profile()
    kernels = [event for event in made.events if event.get("cat") == "kernel"]
    kernels[1]["args"]["stream"] = 20
    info = stored(write("et.json", made.execution()), write("p.json", profile))
    assert info["step_ns"] == 1000 * (made.busy - kernels[1]["dur"])
    held = "SELECT size_bytes FROM holds JOIN blocks ON id = block WHERE reason = '%s' ORDER BY 1"
    assert query("t.db", held % "streams") == [(size,) for size in made.uses[1][1]]
    assert query("t.db", held % "unnamed") == [(7 * MIB,)]


def test_a_pair_that_does_not_belong_together_is_refused():
    write("et.json", Run(0).execution())
    assert "give the profiler trace of the same run" in refused("info", "et.json")
    assert "give the profiler trace of the same run" in refused("report", "et.json", "et.json")
    write("p.json", Run(0, scale=2).profile())
    assert "tensors of other sizes" in refused("info", "et.json", "p.json")
    Path("p.json").write_text(json.dumps(Run(0).profile()).replace("aten::m", "aten::x"))
    assert "operators are in the profiler trace, in order" in refused("info", "p.json", "et.json")
    write("p.json", [period("kernel", "k", 0, 1)])
    assert "ProfilerActivity.CPU" in refused("info", "et.json", "p.json")


def real_pair(name):
    return [shared(f"data/access/pair-{name}.{kind}.json.gz") for kind in ("et", "kineto")]


def test_the_resnet_pair_agrees_with_its_independent_conversion():
    """That frees a tensor after its last kernel, and ebbtide after the last node that names it."""
    pair, theirs = real_pair("resnet18-b128"), shared("data/access/et-resnet18-b128.csv.gz")
    info = stored(*pair)
    assert 0 <= info["peak_load_bytes"] - 2960092544 <= 8
    assert 0 <= info["persistent_bytes"] - 93554656 <= 4
    assert info["step_ns"] == pytest.approx(158959000, rel=0.01)

    def large(ops):
        return [(name, big) for name, sizes in ops if (big := [s for s in sizes if s >= MIB])]

    ours, wanted = large(uses(*pair)), large(uses(theirs))
    assert [name for name, _ in ours] == [name for name, _ in wanted]
    assert all(set(a) >= set(b) for (_, a), (_, b) in zip(ours, wanted, strict=True))


def test_the_dlrm_pair_is_merged_by_name_and_not_with_another():
    nodes, times = real_pair("dlrm-rank0")
    info = stored(times, nodes)
    assert (info["steps"], info["kernels"], info["gpu"]["kernel_ns"]) == (1, 245, 6832000)
    assert "take both from one run" in refused("info", nodes, real_pair("resnet18-b128")[1])


def train(device, **options):
    done = run(
        sys.executable, ROOT / "tests" / "scripts" / "profiled_training.py", device, **options
    )
    return json.loads(done.stdout)


def test_real_training_on_the_cpu_is_profiled_merged_and_planned():
    weights = train("cpu")["weights"]
    events = json.loads(gzip.decompress(Path("full.json.gz").read_bytes()))["traceEvents"]
    totals = [event["args"]["Total Allocated"] for event in events if event["name"] == "[memory]"]
    alone = stored("full.json.gz")
    assert (alone["steps"], alone["peak_load_bytes"]) == (3, max(totals))
    assert "PyTorch's own allocator" not in ebbtide("report", "t.db", "--budget", "1G").stdout
    assert any("profiled_training.py" in site for site in bytes_by(alone, "sites", "site"))

    pair = "full.et.json", "full.json.gz"
    info = stored(*pair)
    kinds = bytes_by(info, "kinds", "kind")
    assert kinds["weights"] == kinds["optimizer state"] == sum(weights)
    assert info["peak_load_bytes"] == pytest.approx(max(totals) + 2 * sum(weights), abs=100)
    assert (info["steps"], info["allocations"]) == (3, alone["allocations"])
    first = ("aten::linear", sorted([4 * 1024 * 96, *weights[:2], 4 * 1024 * 640]))
    assert uses(*pair).count(first) == 3
    inferred = document("info", "plain.json.gz", "plain.et.json")
    assert inferred["peak_load_bytes"] == pytest.approx(info["peak_load_bytes"], rel=0.01)
    plan = document("plan", *pair, "--budget", "85%", "--time-limit", "1s")
    assert plan["swaps"] and plan["footprint_bytes"] <= 0.85 * info["peak_load_bytes"]


def test_the_peak_is_that_of_torchs_own_allocator_on_the_doubles():
    require_cuda()
    facts = train("cuda", env=cudart_env())
    for inputs in (["full.json.gz"], ["full.et.json", "full.json.gz"]):
        info = document("info", *inputs)
        assert figures(info)[2:] == (facts["allocated"], facts["reserved"])
    rounded = sum(-(-size // 512) * 512 for size in facts["weights"])
    assert bytes_by(info, "kinds", "kind")["weights"] == rounded


@pytest.mark.parametrize("paired", [True, False])
def test_a_report_of_two_runs_fits_one_screen(paired):
    inputs = []
    for scale in (1, 2):
        made = Run(0, scale=scale)
        inputs += [write(f"et{scale}.json", made.execution())] * paired
        inputs += [write(f"p{scale}.json", made.profile())]
    inputs += ["--swap", "doa"]
    tables = document("report", *inputs)["tables"]
    text, everything = (ebbtide("report", *inputs, *more).stdout for more in ([], ["--all"]))
    assert len(text.splitlines()) <= 24 and "smartpool" not in text and "smartpool" in everything
    assert f"kind  {tables['kind_changes'][0]['name']}\n" in text
    assert f"site  {tables['site_changes'][0]['name']}\n" in text
    for table in ("difference", "kind_changes", "site_changes"):
        assert all(f"  {row['name']}\n" in everything for row in tables[table])
    curve = ebbtide("report", *inputs, "--budget", "90%:110%:10%").stdout
    assert len(curve.splitlines()) <= 24 and "went from" in curve and "footprint" in curve
