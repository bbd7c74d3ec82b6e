"""Training that does something unforeseen between a step's forward and backward passes.

Each word is a step: the name of a surprise, or - for none. A step prints its loss, and a digest of
whatever its surprise read. The last line has digests of the weights and the generator's state.

The surprises find a dropped tensor whichever plan runs. Readers read every tensor that the forward
pass has saved. Writers change `offsets`, from which all those but the dropout masks are computed,
and which autograd does not save.
"""

import argparse
import contextlib
import ctypes
import hashlib
import io

import numpy as np
import torch
from optimizers import SGD
from torch import nn

# The sizes are odd, so that silu's last bits depend on how threads share out the elements.
LAYERS, NARROW, WIDE = 8, 17, 257


class Layer(nn.Module):
    def __init__(self):
        super().__init__()
        self.up, self.down = nn.Linear(NARROW, WIDE), nn.Linear(WIDE, NARROW)

    def forward(self, x, offsets, number):
        """Dividing integers gives the default dtype."""
        hidden = nn.functional.silu(self.up(x) + offsets / (11 + 2 * number))
        hidden = nn.functional.dropout(hidden, 0.25, self.training) + offsets / (12 + 2 * number)
        return x + self.down(hidden) / LAYERS


def digest(*parts):
    return hashlib.sha256(b"".join(parts)).hexdigest()[:16]


def saved_tensors(loss):
    """The wide ones, from the first layer's to the last's."""
    found, seen, nodes = [], set(), [loss.grad_fn]
    while nodes:
        node = nodes.pop()
        if node is None or node in seen:
            continue
        seen.add(node)
        nodes += [parent for parent, _ in node.next_functions]
        values = (getattr(node, name) for name in dir(node) if name.startswith("_saved_"))
        found += [v for v in values if torch.is_tensor(v) and v.numel() == options.rows * WIDE]
    assert len(found) == 3 * LAYERS
    return found[::-1]


def driver(name, *arguments):
    torch.cuda.synchronize()
    assert getattr(ctypes.CDLL("libcuda.so.1"), name)(*arguments) == 0
    torch.cuda.synchronize()


def read_memory(address, size_bytes):
    if not on_gpu:
        return ctypes.string_at(address, size_bytes)
    buffer = ctypes.create_string_buffer(size_bytes)
    driver("cuMemcpyDtoH_v2", buffer, ctypes.c_uint64(address), ctypes.c_size_t(size_bytes))
    return buffer.raw


def fill_memory(address, value, size_bytes):
    if on_gpu:
        driver("cuMemsetD8_v2", ctypes.c_uint64(address), value, ctypes.c_size_t(size_bytes))
    else:
        ctypes.memset(address, value, size_bytes)


def on_host(tensor):
    return tensor.cpu() if on_gpu else tensor


class Abandoned(Exception):
    pass


class Surprises:
    """One step's. What a method leaves in `undo` runs after the backward pass."""

    def __init__(self, step, loss, undo):
        self.value, self.loss, self.undo = step % 50 + 1, loss, undo

    def read(self, reader):
        return digest(*(reader(tensor) for tensor in saved_tensors(self.loss)))

    def numpy(self):
        return self.read(lambda t: on_host(t.detach()).numpy().tobytes())

    def tolist(self):
        return self.read(lambda t: repr(t[::50].tolist()).encode())

    def save(self):
        file = io.BytesIO()
        torch.save(saved_tensors(self.loss), file)
        return digest(file.getvalue())

    def dlpack(self):
        if on_gpu:
            return self.read(lambda t: torch.from_dlpack(t.detach()).cpu().numpy().tobytes())
        return self.read(lambda t: np.from_dlpack(t.detach()).tobytes())

    def pointer(self):
        return self.read(lambda t: read_memory(t.data_ptr(), t.nbytes))

    def write_in_place(self):
        offsets.fill_(self.value)

    def write_data(self):
        offsets.data.fill_(self.value)

    def write_numpy(self):
        offsets.numpy()[:] = self.value

    def write_pointer(self):
        fill_memory(offsets.data_ptr(), self.value, offsets.nbytes)

    def store_pointer(self):
        stored.append(offsets.data_ptr())

    def write_stored_pointer(self):
        fill_memory(stored[0], self.value, offsets.nbytes)

    def threads(self):
        self.undo.callback(torch.set_num_threads, torch.get_num_threads())
        torch.set_num_threads(3)

    def autocast(self):
        self.undo.enter_context(torch.autocast(options.device.type, torch.bfloat16))

    def dtype(self):
        self.undo.callback(torch.set_default_dtype, torch.get_default_dtype())
        torch.set_default_dtype(torch.float64)

    def seed(self):
        torch.manual_seed(self.value)

    def raise_before_backward(self):
        raise Abandoned

    def raise_in_backward(self):
        def fail(_):
            raise Abandoned

        self.undo.callback(model[-2].down.weight.register_hook(fail).remove)

    def backward_twice(self):
        self.loss.backward(retain_graph=True)

    def evaluate(self):
        with torch.no_grad():
            loss = forward(model.eval())
        model.train()
        return loss.item().hex()


def forward(layers):
    x = batch = torch.randn(options.rows, NARROW, device=options.device)
    for number, layer in enumerate(layers):
        x = layer(x, offsets, number)
    return (x - batch.sin()).square().mean()


def train(step, word):
    optimizer.zero_grad()
    loss, seen = forward(model), None
    with contextlib.suppress(Abandoned), contextlib.ExitStack() as undo:
        if word != "-":
            seen = getattr(Surprises(step, loss, undo), word)()
        loss.backward()
    print("step", step, word, seen, loss.item().hex(), flush=True)
    optimizer.step()


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("words", nargs="+")
parser.add_argument("--device", type=torch.device, default="cpu")
parser.add_argument("--rows", type=int, default=1001, help="a tensor has about 1 KiB a row")
options = parser.parse_args()
on_gpu, stored = options.device.type == "cuda", []

torch.set_num_threads(1)
torch.manual_seed(0)
model = nn.ModuleList(Layer() for _ in range(LAYERS)).to(options.device)
offsets = torch.randint(8, (options.rows, WIDE), dtype=torch.int8).to(options.device)
optimizer = SGD(model.parameters(), lr=0.01, momentum=0.9)
for step, word in enumerate(options.words):
    train(step, word)
generator = torch.cuda.get_rng_state() if on_gpu else torch.get_rng_state()
weights = (on_host(weight.detach()).numpy().tobytes() for weight in model.parameters())
print("weights", digest(*weights), "generator", digest(generator.numpy().tobytes()))
