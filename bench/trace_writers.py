"""Writes a generated history in each supported input format. Each returns the peak load."""

from __future__ import annotations

import pickle
import struct
from collections.abc import Iterable, Iterator
from itertools import count
from pathlib import Path
from typing import BinaryIO, TextIO

from bench.histories import PHASES, SITES, Pool, Step

EPOCH_US = 1_760_000_000_000_000
FUNCTIONS = ("__init__", "forward", "backward", "step")
FILES = ("model.py", "model.py", "torch/autograd/__init__.py", "torch/optim/adam.py")
NUMBERS = struct.Struct("<q")


class Pickler:
    """Protocol 4, opcode for opcode as Python writes it, but a little at a time."""

    def __init__(self, file: BinaryIO) -> None:
        self.file, self.memo_count = file, 0
        self.known: dict[object, bytes] = {}
        file.write(pickle.PROTO + b"\4")

    def frame(self, *parts: bytes) -> None:
        body = b"".join(parts)
        self.file.write(pickle.FRAME + NUMBERS.pack(len(body)) + body)

    def new(self, opcodes: bytes) -> bytes:
        self.memo_count += 1
        return opcodes + pickle.MEMOIZE

    def share(self, key: object, value: object) -> None:
        """Stores a value for later use, where Python would store it at its first."""
        index = self.memo_count
        self.frame(self.dump(value), pickle.POP)
        self.known[key] = b"h%c" % index if index < 256 else b"j" + struct.pack("<I", index)

    def dump(self, value: object) -> bytes:
        if isinstance(value, dict):
            start = self.new(b"}")
            return start + b"(%bu" % b"".join(self.dump(x) for pair in value.items() for x in pair)
        if isinstance(value, list):
            start = self.new(b"]")
            return start + b"(%be" % b"".join(map(self.dump, value))
        if value in self.known:
            return self.known[value]
        if isinstance(value, str):
            return self.new(b"\x8c%c%b" % (len(value), value.encode()))
        return pickle.dumps(value, 2)[2:-1]


def share_stacks(out: Pickler) -> list[bytes]:
    """By site: 32 frames, of which the outer and the inner are common to all."""
    for key in ("name", "filename", "line"):
        out.share(key, key)
    for depth in range(30):
        frame = {"name": f"call{depth}", "filename": "torch/_ops.py" if depth > 15 else "??"}
        out.share(("common", depth), {**frame, "line": depth})
    stacks = []
    for phase in PHASES:
        for line in range(SITES):
            out.share(
                ("own", 0), {"name": FUNCTIONS[phase], "filename": FILES[phase], "line": line}
            )
            out.share(("own", 1), {"name": "main", "filename": "train.py", "line": 10 + phase})
            keys = [*(("common", depth) for depth in range(30)), ("own", 0), ("own", 1)]
            stacks.append(b"]\x94(%be" % b"".join(out.known[key] for key in keys))
    return stacks


def final_segments(pool: Pool) -> list[object]:
    live = sorted(pool.live.values(), reverse=True)
    segments: list[object] = []
    for start, length in pool.segments:
        blocks: list[object] = []
        at, end = start, start + length
        while at < end:
            address, size = live[-1] if live and live[-1][0] < end else (end, 0)
            asked = live.pop()[1] if address == at else 0
            held = -(-size // 512) * 512 if asked else address - at
            state = "active_allocated" if asked else "inactive"
            blocks.append({"address": at, "size": held, "requested_size": asked, "state": state})
            at += held
        segments.append(
            {"device": 0, "address": start, "total_size": length, "stream": 0, "blocks": blocks}
        )
    return segments


def write_snapshot(path: Path, steps: Iterable[Step], events: int, stepped: bool = True) -> int:
    """As in PyTorch's, an event has its own list of shared frames, which the completion of a free
    takes from its request. Without steps there are no requests, so there are half as many blocks
    again."""
    pool, marks, now = Pool(), [], EPOCH_US
    with path.open("wb") as file:
        out = Pickler(file)
        actions = ("alloc", "free_requested", "free_completed", "segment_alloc")
        keys = ("action", "addr", "size", "stream", "time_us", "frames")
        for word in (*actions, *keys):
            out.share(word, word)
        stacks = share_stacks(out)
        alloc, request, completion, reserve = (
            b"}\x94(%b%b%b\x8a\6%%b%bJ%%b%bK\0%b\x8a\7%%b%%bu"
            % tuple(out.known[word] for word in ("action", action, *keys[1:5]))
            for action in actions
        )
        frames = out.known["frames"]
        stacks = [frames + stack for stack in stacks]
        out.frame(out.new(b"}"), b"(", out.dump("device_traces"), out.new(b"]"), out.new(b"]"))
        for step in steps:
            entries: list[bytes] = []
            memo = out.memo_count
            for name, size, site in step:
                now += 5
                if size:
                    reserved, kind = pool.reserved_bytes, alloc
                    address = pool.alloc(name, size)
                else:
                    reserved, kind = pool.reserved_bytes, request if stepped else completion
                    address, size = pool.free(name)
                where, when = address.to_bytes(6, "little"), now.to_bytes(7, "little")
                if pool.reserved_bytes > reserved:
                    length = (pool.reserved_bytes - reserved).to_bytes(4, "little")
                    entries.append(reserve % (where, length, when, stacks[site]))
                    memo += 2
                length = size.to_bytes(4, "little")
                entries.append(kind % (where, length, when, stacks[site]))
                memo += 2
                if kind is request:
                    again = b"%bj%b" % (frames, (memo - 1).to_bytes(4, "little"))
                    entries.append(completion % (where, length, when, again))
                    memo += 1
            out.memo_count = memo
            for first in range(0, len(entries), 1000):
                out.frame(b"(", *entries[first : first + 1000], b"e")
            name_of_mark = {"name": "Optimizer.step#Adam.step", "device": 0}
            marks += [{**name_of_mark, "stage": s, "time_us": now + 1} for s in ("START", "END")]
            if (events := events - len(entries)) <= 0:
                break
        rest = {"segments": final_segments(pool), "external_annotations": marks * stepped}
        out.frame(b"a", *(out.dump(x) for pair in rest.items() for x in pair), b"u.")
    return pool.peak_bytes


MEMORY = """  {
    "ph": "i", "cat": "cpu_instant_event", "s": "t", "name": "[memory]",
    "pid": 900, "tid": 900, "ts": %d.250,
    "args": {
      "Total Reserved": %d, "Total Allocated": %d, "Bytes": %d, "Addr": %d,
      "Device Id": 0, "Device Type": 1, "Ev Idx": %d
    }
  },
"""
SPAN = """  {
    "ph": "X", "cat": "%s", "name": "%s", "pid": %d, "tid": %d,
    "ts": %d.125, "dur": %d.500,
    "args": {
      "External id": %d, %s
    }
  },
"""
LAUNCH = '"device": 0, "stream": 7, "correlation": %d, "grid": [512, 1, 1], "block": [128, 1, 1]'


def write_profile(path: Path, steps: Iterable[Step], events: int) -> int:
    """A Chrome trace, in which every allocation has an operator, a launch and a kernel."""
    pool, now, functions = Pool(), 1_000_000, count(1)
    with path.open("w") as file:
        file.write('{\n "schemaVersion": 1,\n "profile_memory": 1,\n "traceEvents": [\n')
        for number, step in enumerate(steps):
            entries, began = [], now
            for name, size, site in step:
                now += 10
                change = -(-size // 512) * 512
                if size:
                    address = pool.alloc(name, change)
                    op, launch = f"aten::op{site}", f'"correlation": {now}'
                    kernel = f"void at::native::elementwise_kernel<{site}>(int, float*)"
                    function = f'"Record function id": {next(functions)}'
                    entries += [
                        SPAN % ("cpu_op", op, 900, 900, now - 1, 6, now, function),
                        SPAN % ("cuda_runtime", "cudaLaunchKernel", 900, 900, now, 2, now, launch),
                        SPAN % ("kernel", kernel, 0, 7, now + 4, 8, now, LAUNCH % now),
                    ]
                else:
                    address, change = pool.free(name)
                totals = pool.reserved_bytes, pool.load_bytes
                entries.append(MEMORY % (now, *totals, change if size else -change, address, now))
            now += 20
            whole = (f"ProfilerStep#{number}", 900, 900, began, now - began - 1, 0, '"Ev Idx": 0')
            file.writelines([SPAN % ("user_annotation", *whole), *entries])
            if (events := events - len(entries)) <= 0:
                break
        file.write('  {"name": "Record Window End", "ph": "i", "s": "g", "ts": 0}\n ]\n}\n')
    return pool.peak_bytes


NODE = """,
  {
    "id": %d, "name": "aten::op%d", "ctrl_deps": 1,
    "inputs": {"values": [%s], "shapes": [%s], "strides": [%s]},
    "outputs": {"values": [%s], "shapes": [%s], "strides": [%s]},
    "attrs": [{"name": "rf_id", "value": %d}, {"name": "op_schema", "value": "op(Tensor[] x)"}]
  }"""


def listed(tensors: list[tuple[int, int]]) -> tuple[str, str, str]:
    """The values, shapes and strides of tensors, given each one's storage and size."""
    return (
        ", ".join(f'[{name}, {name}, 0, {size}, 1, "cuda:0"]' for name, size in tensors),
        ", ".join(f"[{size}]" for _, size in tensors),
        ", ".join("[1]" for _ in tensors),
    )


def writing_nodes(file: TextIO, steps: Iterable[Step]) -> Iterator[Step]:
    """Passes the steps on. Each allocation is a node that reads what is freed next."""
    live: dict[int, tuple[int, int]] = {}
    functions = count(1)
    for step in steps:
        ops: list[tuple[int, int, list[tuple[int, int]], tuple[int, int]]] = []
        for name, size, site in step:
            if size:
                live[name] = (function := next(functions)), size
                ops.append((function, site, [], live[name]))
            elif (freed := live.pop(name)) != ops[-1][3]:
                ops[-1][2].append(freed)
        for function, site, inputs, output in ops:
            file.write(NODE % (function + 1, site, *listed(inputs), *listed([output]), function))
        yield step


def write_pair(execution: Path, profile: Path, steps: Iterable[Step], events: int) -> int:
    """An execution trace and its Chrome trace. A sixth of the events are the former's nodes."""
    with execution.open("w") as file:
        file.write('{"schema": "1.1.1-chakra.0.0.4", "nodes": [\n')
        file.write('  {"id": 1, "name": "[pytorch|profiler|execution_trace|thread]", "inputs": []}')
        peak_bytes = write_profile(profile, writing_nodes(file, steps), events * 5 // 6)
        file.write("\n]}\n")
    return peak_bytes


def write_buffers(path: Path, steps: Iterable[Step], events: int) -> int:
    """A row is two events."""
    pool, now = Pool(), 0
    births: dict[int, int] = {}
    with path.open("w") as file:
        file.write("id,lower,upper,size\n")
        for step in steps:
            for name, size, _ in step:
                now += 1
                if size:
                    pool.alloc(name, size)
                    births[name] = now
                else:
                    born = births.pop(name)
                    file.write(f"b{born},{born},{now},{pool.free(name)[1]}\n")
            if now >= events:
                break
        for name, born in births.items():
            file.write(f"b{born},{born},{now + 1},{pool.free(name)[1]}\n")
    return pool.peak_bytes


def write_accesses(path: Path, steps: Iterable[Step], events: int) -> int:
    """Each allocation has an op that writes it and reads what is freed next."""
    pool, now = Pool(), 0
    with path.open("w") as file:
        file.write("time_ns,event,block,size\n")
        for step in steps:
            rows: list[str] = []
            frees: list[str] = []
            for name, size, site in step:
                if size:
                    rows += [f"{now + 200_000}{rest}" for rest in frees]
                    now, frees = now + 200_000, []
                    block = f"{pool.alloc(name, size):x},{size}\n"
                    rows += [f"{now},alloc,{block}", f"{now},op,op{site},200000\n"]
                    rows.append(f"{now},write,{block}")
                else:
                    block = "{:x},{}\n".format(*pool.free(name))
                    rows.append(f"{now},read,{block}")
                    frees.append(f",free,{block}")
            rows += [f"{now + 200_000}{rest}" for rest in frees]
            file.writelines(rows)
            if (events := events - len(rows)) <= 0:
                break
    return pool.peak_bytes
