"""A judge for plans that recompute, written from docs/formats.md alone. It takes an access trace of
one step, and runs the plan on made-up values in a model of the arena."""

import csv
import gzip
from collections import defaultdict
from dataclasses import dataclass, field

PAGE = 2 << 20


@dataclass
class Op:
    name: str
    duration: int
    born: list
    reads: list = field(default_factory=list)
    writes: list = field(default_factory=list)
    freed: list = field(default_factory=list)

    def creates(self, block):
        return block in self.born and block not in self.reads


def read_trace(path):
    ops, sizes, born = [], {}, []
    with (gzip.open if str(path).endswith(".gz") else open)(path, "rt") as file:
        for _, event, block, size in list(csv.reader(file))[1:]:
            if event == "alloc":
                sizes[block] = int(size)
                born.append(block)
            elif event == "op":
                ops.append(Op(block, int(size), born))
                born = []
            else:
                {"read": ops[-1].reads, "write": ops[-1].writes, "free": ops[-1].freed}[
                    event
                ].append(block)
    return ops, sizes


def execute(op, values, name_of=lambda block: block):
    """Returns a digest of what the op read."""
    inputs = [*op.reads, *(block for block in op.writes if not op.creates(block))]
    digest = hash((id(op), *(values[name_of(block)] for block in inputs)))
    for block in op.writes:
        values[name_of(block)] = hash((digest, block))
    return digest


class Arena:
    def __init__(self, plan):
        self.extents = {block["id"]: block["extents"] for block in plan["blocks"]}
        self.footprint = plan["footprint_bytes"]
        self.resident = set()

    def enter(self, block, size):
        extents = self.extents.get(block, [])
        assert sum(length for _, length in extents) >= size, f"{block} is too large"
        for start, length in extents:
            assert start + length <= self.footprint
            for other in self.resident:
                for low, other_length in self.extents.get(other, []):
                    assert start + length <= low or low + other_length <= start, "overlap"
        self.resident.add(block)


def judge(trace, plan):
    """Raises AssertionError or KeyError for a wrong plan. Returns the time spent on replays."""
    ops, sizes = read_trace(trace)
    plain = {block: hash(block) for block in sizes}
    expected = [execute(op, plain) for op in ops]

    replays = {replay["op"]: replay for replay in plan["replays"]}
    own = iter(range(len(ops)))
    step = [None if n in replays else next(own) for n in range(len(ops) + len(replays))]
    origin = {block: block for block in sizes}
    origin |= {scratch["id"]: scratch["for"] for scratch in plan["scratch"]}
    origin |= {drop["rebuilt_as"]: drop["block"] for drop in plan["drops"]}
    rebuilt = {drop["block"]: drop["rebuilt_as"] for drop in plan["drops"]}

    last = {}  # the op after which each id leaves for good
    for number, index in enumerate(step):
        if index is not None:
            last |= {rebuilt.get(block, block): number for block in ops[index].freed}
    for number, replay in replays.items():
        for block in replay["uses"]:
            if block in last or block not in sizes:
                last[block] = max(last.get(block, 0), number)
    last |= {drop["block"]: drop["after"] for drop in plan["drops"]}
    leaving, away, back = defaultdict(list), defaultdict(list), defaultdict(list)
    for block, number in last.items():
        leaving[number].append(block)
    arena = Arena(plan)
    for drop in plan["drops"]:
        assert arena.extents[drop["block"]] == arena.extents[drop["rebuilt_as"]], "moved"
        assert all(n % PAGE == 0 for extent in arena.extents[drop["block"]] for n in extent)
    absent = set()  # at the start of the step
    for swap in plan["swaps"]:
        away[swap["out_by"] % len(step)].append(swap["block"])
        back[(swap["in_after"] + 1) % len(step)].append(swap["block"])
        if swap["out_by"] <= len(step) <= swap["in_after"]:
            absent.add(swap["block"])
    busy = {
        (swap["block"], number % len(step))
        for swap in plan["swaps"]
        for number in range(swap["out_after"] + 1, swap["in_by"])
    }

    values = {}
    for number, index in enumerate(step):
        arena.resident -= set(away[number])
        for block in back[number]:
            if block in values:
                arena.enter(block, sizes[origin[block]])
        if index is None:
            index = replays[number]["repeats"]
            uses = replays[number]["uses"]
            new = [block for block in uses if block not in sizes and block not in values]
            names = {origin[block]: block for block in reversed(uses)}
            assert all(names[block] not in sizes for block in ops[index].writes)
        else:
            new = ops[index].born
            uses = [*ops[index].reads, *ops[index].writes]
            names = {b: rebuilt[b] if rebuilt.get(b) in values else b for b in uses}
            uses = names.values()
        for block in new:
            values[block] = hash(block)
            if block not in absent:
                arena.enter(block, sizes[origin[block]])
        assert all(b in arena.resident and (b, number) not in busy for b in uses), "absent"
        assert execute(ops[index], values, names.__getitem__) == expected[index], "wrong values"
        arena.resident -= set(leaving[number])
    return sum(ops[replay["repeats"]].duration for replay in replays.values())
