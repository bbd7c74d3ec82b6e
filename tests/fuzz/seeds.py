"""seeds.py DIR: writes each fuzz target's first inputs under DIR/TARGET, and DIR/words."""

import json
import pickle
import re
import sys
from pathlib import Path

from profiler_traces import Run, memory, period

READERS = Path(__file__).resolve().parents[2] / "src" / "tool" / "import"
SETTINGS = "max_split_size_mb:64,roundup_power2_divisions:[256:1,>:4]"


def compact(content):
    return json.dumps(content, separators=(",", ":")).encode()


def snapshot(expandable):
    def entry(action, address, size, function="forward", file="model.py"):
        frames = [{"filename": file, "line": 3, "name": function}]
        where = {"action": action, "addr": base + address, "size": size, "stream": 0}
        entries.append(where | {"time_us": 10 + len(entries), "frames": frames})

    base, entries = 1 << 32, []
    entry("segment_map" if expandable else "segment_alloc", 0, 2 << 20)
    entry("alloc", 0, 1000, "__init__")
    for _ in range(3):
        entry("alloc", 1024, 512)
        entry("alloc", 1536, 700, "backward")
        entry("free_completed", 1024, 512)
        entry("alloc", 1024, 100, "step", "torch/optim/sgd.py")
        entry("free_requested", 1536, 700)
        entry("free_completed", 1536, 700)
        entry("free_completed", 1024, 100)
    entry("segment_unmap" if expandable else "segment_free", 20 << 20, 20 << 20)
    entries.append({"action": "oom", "size": 1 << 33, "device_free": 5, "stream": 0})
    blocks = [{"address": base, "size": 1024, "requested_size": 1000, "state": "active_allocated"}]
    blocks.append({"size": (2 << 20) - 1024, "state": "inactive", "history": [{"real_size": 9}]})
    segment = {"device": 0, "address": base, "total_size": 2 << 20, "blocks": blocks}
    segment |= {"stream": 0, "is_expandable": expandable, "segment_pool_id": (0, 0)}
    stages = [("START", 15), ("END", 18), ("START", 22), ("END", 25)] * expandable
    return {
        "segments": [segment],
        "device_traces": [entries, []],
        "allocator_settings": {"PYTORCH_CUDA_ALLOC_CONF": SETTINGS, "threshold": 0.5},
        "external_annotations": [
            {"name": "Optimizer.step#SGD.step", "stage": stage, "time_us": time}
            for stage, time in stages
        ],
    }


def chrome():
    stack = {"Call stack": "torch/nn/x.py(1): f;train.py(12): forward"}
    old = [period("Operator", "aten::mm", 0, 9.5, **stack), period("Memcpy", "HtoD", 1, 2, bytes=8)]
    old += [memory(time, size) for time, size in enumerate([512, 512, -512, -1024, -512])]
    odd = [
        period("python_function", "train.py(3): backward", 0, 9),
        memory(1, -512, 64, 1024, 2048),
    ]
    odd += [memory(2, 8, 64, device=-1), memory(3, 512, 64, 512, 512, device=1)]
    odd += [memory(4, 4096, total=1024, reserved=2048, name="[OutOfMemory]")]
    return [compact(old), compact(odd), compact(Run(0, layers=1).profile())]


def execution():
    for new, steps, with_memory in [
        (True, 1, True),
        (False, 1, False),
        (True, 2, False),
        (False, 2, True),
    ]:
        run = Run(0, steps, layers=1, new=new)
        yield compact(run.execution()) + b"\0" + compact(run.profile(with_memory))


def csv():
    step = "{0}0,alloc,x,4096\n{0}0,op,mm,5\n{0}0,read,w,8\n{0}0,write,x,4096\n{0}5,free,x,4096\n"
    accesses = "time_ns,event,block,size\n0,alloc,w,8\n" + "".join(map(step.format, (1, 2, 3)))
    buffers = '\ufeffA title\r\n\r\nSize; ID ;lower;upper;note\r\n1 KiB;"a;b";0;3;\r\n8;c;1;2;x\r\n'
    return [accesses.encode(), accesses.replace(",", "\t").encode(), buffers.encode()]


def words():
    """The readers' own keys and names, and numbers at their limits."""
    source = "".join(path.read_text() for path in sorted(READERS.rglob("*.[ch]")))
    found = re.findall(r'"([\w :#.\[\]]{2,24})"', source) + re.findall(r"X\((\w+)\)", source)
    numbers = [2**bits + more for bits in (8, 32, 50, 52, 59, 62, 64) for more in (-1, 0)]
    return [*sorted(set(found)), *numbers, 2**52 // 1000, 2**62 // 1000, "1e15", "null", "cuda:1"]


def main(directory):
    pickles = [pickle.dumps(snapshot(protocol % 2 == 1), protocol) for protocol in range(2, 6)]
    seeds = {"snapshot": pickles, "chrome": chrome(), "execution": execution(), "csv": csv()}
    for target, inputs in seeds.items():
        (directory / target).mkdir(parents=True, exist_ok=True)
        for number, content in enumerate(inputs):
            (directory / target / f"seed-{number}").write_bytes(content)
    (directory / "words").write_text("".join(f'"{word}"\n' for word in words()))


main(Path(sys.argv[1]))
