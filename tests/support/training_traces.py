"""Access traces of a small transformer, from a model of autograd that counts references. It can
checkpoint its layers and accumulate gradients, so it shows what those would really do."""

from collections import Counter
from dataclasses import dataclass
from itertools import count

from support import write_rows

NS_PER_KIB, PRODUCT_COST = 2, 6


@dataclass
class Node:
    name: str
    inputs: tuple
    size: int
    weight: str | None = None
    saves: str = ""  # "inputs" or "result"


@dataclass
class Job:
    batch: int = 4
    length: int = 64
    layers: int = 3
    width: int = 4096  # bytes for each token
    weight_bytes: int = (1 << 20) + 512
    steps: int = 3
    passes: int = 1
    checkpoint: bool = False
    attention: bool = True
    residual: bool = True  # around the MLP, with a norm before it
    copies_from: int = 0  # the batch from which a library clones an operand first

    @property
    def scores_bytes(self):
        return self.batch * self.length**2 * 56

    def write(self, path):
        return write_rows(path, Writer(self).rows)

    def layer(self, index):
        """An input is the number of an earlier node, or -1 for the layer's own input."""
        row = self.batch * self.length * self.width
        scores = self.scores_bytes
        nodes = []

        def add(name, inputs, size, weighted=False, saves="inputs"):
            weight = f"w{index}.{len(nodes)}" if weighted else None
            nodes.append(Node(name, inputs, size, weight, saves))
            return len(nodes) - 1

        x = -1
        if self.attention:
            qkv = add("linear", (add("layer_norm", (x,), row),), 3 * row, weighted=True)
            shares = add("softmax", (add("bmm", (qkv,), scores),), scores, saves="result")
            mixed = add("linear", (add("bmm", (shares, qkv), row),), row, weighted=True)
            x = add("add", (x, mixed), row, saves="")
        normed = add("layer_norm", (x,), row) if self.residual else x
        wide = add("linear", (normed,), 4 * row, weighted=True)
        narrow = add("linear", (add("gelu", (wide,), 4 * row),), row, weighted=True)
        if self.residual:
            add("add", (x, narrow), row, saves="")
        return nodes


class Writer:
    def __init__(self, job):
        self.job, self.now, self.ids = job, 0, count()
        self.rows = [("time_ns", "event", "block", "size")]
        self.sizes, self.references, self.gradients = {}, Counter(), {}
        self.layers = [job.layer(index) for index in range(job.layers)]
        weights = [node.weight for layer in self.layers for node in layer if node.weight]
        for weight in weights:
            self.allocate(job.weight_bytes, weight)
        for _ in range(job.steps):
            for _ in range(job.passes):
                self.run_pass()
            for weight in weights:
                self.op("add_", [self.gradients[weight]], updates=weight)
            for weight in weights:
                self.release(self.gradients.pop(weight))

    def allocate(self, size, block=None):
        block = block or f"t{next(self.ids)}"
        self.sizes[block], self.references[block] = size, 1
        self.rows.append((self.now, "alloc", block, size))
        return block

    def hold(self, blocks):
        self.references.update(blocks)
        return blocks

    def release(self, *blocks):
        for block in blocks:
            self.references[block] -= 1
            if not self.references[block]:
                self.rows.append((self.now, "free", block, self.sizes[block]))

    def op(self, name, reads, size=0, updates=None):
        if name == "linear" and 0 < self.job.copies_from <= self.job.batch:
            self.release(self.op("clone", reads[:1], self.sizes[reads[0]]))
        result = updates or self.allocate(size)
        sizes = [self.sizes[block] for block in (*reads, result)]
        work = sum(sizes)
        if name in ("linear", "mm", "bmm"):
            scores = self.job.scores_bytes
            weights = sum(size for size in sizes if size == self.job.weight_bytes)
            work = weights + PRODUCT_COST * (3 * scores if scores in sizes else work - weights)
        duration = NS_PER_KIB * work // 1024 + 1
        self.rows.append((self.now, "op", f"aten::{name}", duration))
        self.rows += [(self.now, "read", block, self.sizes[block]) for block in reads]
        self.rows.append((self.now, "write", result, self.sizes[result]))
        self.now += duration
        return result

    def forward(self, nodes, x, saving, again=False):
        """Returns the output, and what each node saved. A second run stops once all is saved."""
        values, saved = {-1: self.hold([x])[0]}, {}
        last_use = {source: i for i, node in enumerate(nodes) for source in node.inputs}
        last_saver = max(i for i, node in enumerate(nodes) if node.saves)
        for i, node in enumerate(nodes):
            inputs = [values[source] for source in node.inputs]
            if saving and node.saves == "inputs":
                saved[i] = self.hold(inputs)
            if again and i == last_saver:
                self.release(*values.values())
                return None, saved
            values[i] = self.op(node.name, inputs + [node.weight] * bool(node.weight), node.size)
            if saving and node.saves == "result":
                saved[i] = self.hold([values[i]])
            self.release(*(values.pop(j) for j in set(node.inputs) if last_use[j] == i))
        return values[len(nodes) - 1], saved

    def accumulate(self, totals, key, block):
        if key in totals:
            self.op("add_", [block], updates=totals[key])
            self.release(block)
        else:
            totals[key] = block

    def backward(self, nodes, saved, gradient):
        totals = {len(nodes) - 1: gradient}
        for i, node in reversed(list(enumerate(nodes))):
            reads = [totals.pop(i), *saved.get(i, [])]
            name = "mm" if node.name in ("linear", "bmm") else f"{node.name}_backward"
            for source in node.inputs:
                size = nodes[source].size  # the layer's input is as large as its output
                made = self.op(name, reads + [node.weight] * bool(node.weight), size)
                self.accumulate(totals, source, made)
            if node.weight:
                made = self.op("mm", reads, self.job.weight_bytes)
                self.accumulate(self.gradients, node.weight, made)
            self.release(*reads)
        return totals[-1]

    def run_pass(self):
        checkpoint, row = self.job.checkpoint, self.layers[0][-1].size
        x, tape = self.op("randn", [], row), []
        for nodes in self.layers:
            y, saved = self.forward(nodes, x, saving=not checkpoint)
            tape.append((nodes, x, saved))
            if not checkpoint:
                self.release(x)
            x = y
        loss = self.op("mse_loss", [x], 4)
        one = self.op("ones_like", [loss], 4)
        gradient = self.op("mse_loss_backward", [one, x], row)
        self.release(x, one, loss)
        for nodes, x, saved in reversed(tape):
            if checkpoint:
                saved = self.forward(nodes, x, saving=True, again=True)[1]
                self.release(x)
            gradient = self.backward(nodes, saved, gradient)
        self.release(gradient)
