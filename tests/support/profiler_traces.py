"""Generates a GPU training run as torch.profiler's Chrome trace and execution trace."""

import json
import random
from pathlib import Path

MIB = 1 << 20
BACKWARD = "autograd::engine::evaluate_function: MmBackward0"


def memory(time, size, address=None, total=None, reserved=None, device=0, name="[memory]"):
    """On the host if the device is -1."""
    args = {"Bytes": size, "Device Type": int(device >= 0), "Device Id": device}
    more = {"Addr": address, "Total Allocated": total, "Total Reserved": reserved}
    args |= {key: value for key, value in more.items() if value is not None}
    return {"ph": "i", "name": name, "pid": 1, "tid": 1, "ts": time, "args": args}


def period(category, name, time, length, thread=1, **args):
    event = {"ph": "X", "cat": category, "name": name, "pid": 1, "tid": thread}
    return event | {"ts": time, "dur": length, "args": args}


def write(path, content):
    Path(path).write_text(json.dumps(content))
    return path


class Run:
    """Keeps the expected figures too. Addresses, and so storage ids, are reused at once."""

    def __init__(self, seed, steps=3, layers=4, new=True, scale=1):
        self.random, self.new = random.Random(seed), new
        self.events, self.nodes, self.open = [], [], [1]
        self.now, self.ids, self.top = 1000, 1, 1 << 40
        self.sizes, self.free_addresses = {}, []
        self.load = self.peak = 7 * MIB  # which no tensor accounts for
        self.uses, self.allocations, self.busy = [], 0, 0
        widths = [self.random.randrange(2, 9) * MIB * scale for _ in range(layers)]
        weights = [self.take(size + 512) for size in widths]
        for number in range(steps):
            self.call(f"ProfilerStep#{number}", "user_annotation", self.step, weights, widths)

    def take(self, size):
        self.top += 1 << 30
        address = self.free_addresses.pop() if self.free_addresses else self.top
        self.sizes[address] = size
        self.load += size
        self.peak = max(self.peak, self.load)
        return address

    def allocate(self, size):
        address = self.take(size)
        self.allocations += 1
        self.events.append(memory(self.tick(), size, address, self.load, 4096 * MIB))
        return address

    def free(self, address):
        self.load -= self.sizes[address]
        self.free_addresses.append(address)
        self.events.append(
            memory(self.tick(), -self.sizes[address], address, self.load, 4096 * MIB)
        )

    def tick(self):
        self.now += 2
        return self.now

    def side(self, addresses):
        counts = [self.sizes[address] // 4 for address in addresses]
        values = [[9, a, 0, n, 4, "cuda:0"] for a, n in zip(addresses, counts, strict=True)]
        shapes, strides = [[n] for n in counts], [[1] for _ in counts]
        return {"values": values, "shapes": shapes, "strides": strides} if self.new else values

    def call(self, name, category, body, *arguments, inputs=(), schema=""):
        self.ids += 1
        number, began, parent, given = self.ids, self.tick(), self.open[-1], self.side(inputs)
        self.open.append(number)
        outputs = body(*arguments) or []
        self.open.pop()
        args = {"Record function id": number} if self.new else {}
        args["Input Dims"] = [[self.sizes[address] // 4] for address in inputs]
        self.events.append(period(category, name, began, self.tick() - began, **args))
        node = {"id": number, "name": name, "inputs": given, "outputs": self.side(outputs)}
        facts = {"rf_id": number, "op_schema": schema}
        attributes = [{"name": key, "value": value} for key, value in facts.items()]
        more = (
            {"ctrl_deps": parent, "attrs": attributes} if self.new else {"parent": parent} | facts
        )
        self.nodes.append(node | more)
        return outputs

    def launch(self, name, length):
        time, self.busy = self.tick(), self.busy + length
        self.events.append(period("cuda_runtime", "cudaLaunchKernel", time, 1, correlation=time))
        where = {"device": 0, "stream": 7, "correlation": time}
        self.events.append(period("kernel", f"{name} kernel", self.busy + time, length, **where))

    def op(self, name, inputs, size=0):
        """Makes an output in one of three ways, as operators do, or writes its first input."""

        def body():
            self.launch(name, 1000 + 100 * len(inputs))
            if not size:
                return inputs[:1]
            if len(inputs) == 1:
                return self.call(
                    "aten::empty", "cpu_op", lambda: [self.allocate(size)], schema="()"
                )
            made = [self.allocate(size)]
            if name == "aten::mm":
                self.call("aten::resolve_conj", "cpu_op", lambda: made, inputs=made, schema="()")
            return made

        self.uses.append((name, sorted([self.sizes[a] for a in inputs] + [size] * bool(size))))
        schema = f"{name}(Tensor{'' if size else '(a!)'} self, Tensor other) -> Tensor"
        return self.call(name, "cpu_op", body, inputs=inputs, schema=schema)[0]

    def step(self, weights, widths):
        saved = [self.op("aten::clone", weights[:1], MIB)]
        for weight, size in zip(weights, widths, strict=True):
            saved.append(self.op("aten::mm", [saved[-1], weight], size))
        gradients = []

        def backward(weight):
            gradients.append(self.op("aten::mul", [saved[-1], weight], self.sizes[weight]))
            self.free(saved.pop())

        def update():
            for weight in weights:
                self.op("aten::add_", [weight, gradients[-1]])
                self.free(gradients.pop())

        for weight in reversed(weights):
            self.call(BACKWARD, "cpu_op", backward, weight)
        self.op("aten::zero_", saved)
        self.free(saved.pop())
        self.call("Optimizer.step#SGD.step", "user_annotation", update)

    def profile(self, with_memory=True):
        events = [event for event in self.events if with_memory or event["ph"] == "X"]
        device = {"id": 0, "name": "Made-up GPU", "totalGlobalMem": 8192 * MIB}
        return {
            "deviceProperties": [device],
            "traceEvents": self.random.sample(events, len(events)),
        }

    def execution(self):
        return {"schema": "1.1.1-chakra.0.0.4" if self.new else "1.0.1", "nodes": self.nodes}
