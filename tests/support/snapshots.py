"""Generates PyTorch memory snapshots whose history can be cut as `max_entries` cuts it."""

import pickle
from collections import defaultdict
from pathlib import Path

MIB = 1 << 20
SHARED_POOL = (0, 0)


def stack(line, function="forward", file="train.py"):
    return [{"filename": file, "line": line, "name": function}]


BACKWARD = [{"filename": "??", "line": 0, "name": "torch::autograd::Engine::evaluate_function"}]
OPTIMIZER = stack(80, "step", "/lib/torch/optim/adam.py") + stack(30, "main")


class Device:
    """A simple caching allocator: a block takes the smallest free range of its pool and stream, or
    else a new segment of exactly its size."""

    def __init__(self, number=0):
        self.number, self.now, self.top = number, 1_700_000_000_000_000, (0x7F + number) << 40
        self.segments, self.live, self.events, self.annotations = [], {}, [], []
        self.addresses = defaultdict(set)  # of the live blocks, by their segment's

    def log(self, action, size, stream, frames=(), **more):
        self.now += 1000
        entry = {"action": action, "size": size, "stream": stream, "time_us": self.now}
        self.events.append(entry | {"frames": list(frames)} | more)

    def blocks(self, segment):
        """Each as its address, size and stack, which is None if it is free."""
        at, end = segment["address"], segment["address"] + segment["total_size"]
        for address in sorted(self.addresses[at]):
            size, _, frames, _ = self.live[address]
            yield from [(at, address - at, None)] * (address > at)
            yield address, size, frames
            at = address + size
        yield from [(at, end - at, None)] * (end > at)

    def alloc(self, size, frames, stream=0, pool=SHARED_POOL):
        fits = [
            (length, address, segment["address"])
            for segment in self.segments
            if (segment["stream"], segment["segment_pool_id"]) == (stream, pool)
            if segment["total_size"] >= size
            for address, length, used in self.blocks(segment)
            if used is None and length >= size
        ]
        _, address, base = min(fits) if fits else (0, self.top, self.top)
        if not fits:
            self.top += size + 2 * MIB
            segment = {"device": self.number, "address": address, "total_size": size}
            self.segments.append(segment | {"stream": stream, "segment_pool_id": pool})
            self.log("segment_alloc", size, stream, addr=address)
        self.live[address] = size, stream, frames, base
        self.addresses[base].add(address)
        self.log("alloc", size, stream, frames, addr=address)
        return address

    def free(self, *addresses):
        for address in addresses:
            size, stream, _, base = self.live.pop(address)
            self.addresses[base].remove(address)
            self.log("free_completed", size, stream, addr=address)

    def fail(self, size, device_free, stream=0):
        self.log("oom", size, stream, stack(99), device_free=device_free)

    def train(self, weight, activations, keep=None):
        """One step. `keep` is called between its passes."""
        saved = [self.alloc(size, stack(10 + i % 2)) for i, size in enumerate(activations)]
        if keep:
            keep()
        gradient = self.alloc(weight, BACKWARD)
        self.free(*reversed(saved))
        self.annotate("START")
        self.free(self.alloc(12 * MIB, OPTIMIZER), gradient)
        self.annotate("END")

    def annotate(self, stage):
        self.now += 1
        name = "Optimizer.step#Adam.step"
        self.annotations.append({"name": name, "stage": stage, "time_us": self.now})

    def state(self):
        def block(address, size, frames):
            state = "inactive" if frames is None else "active_allocated"
            sizes = {"size": size, "requested_size": size}
            return {"address": address, "state": state, "frames": frames or []} | sizes

        return [s | {"blocks": [block(*b) for b in self.blocks(s)]} for s in self.segments]


def dump(*devices, last=None, path="in.pickle"):
    """Keeps only the `last` events of each history, if that is given."""
    traces = [d.events if last is None else d.events[len(d.events) - last :] for d in devices]
    snapshot = {"segments": [s for d in devices for s in d.state()], "device_traces": traces}
    Path(path).write_bytes(
        pickle.dumps(snapshot | {"external_annotations": devices[0].annotations})
    )
    return path
