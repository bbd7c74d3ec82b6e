"""Three jobs in one process, on two GPUs each, while a seventh is never used. Prints JSON.

Kernels compute nothing on the doubles, so each layer keeps random bytes from the forward pass to
the backward pass, and counts those that come back unchanged.
"""

import json
import threading
import time
from collections import Counter
from pathlib import Path

import torch
from optimizers import SGD

STEPS, LATE_STEPS, LAYERS, WIDTH, BATCH = 9, 2, 4, 64, 32
STASH_BYTES = 1 << 20
intact = []


class Stash(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        ctx.expected = torch.empty(STASH_BYTES // 8, dtype=torch.int64).random_()
        ctx.save_for_backward(ctx.expected.to(x.device))
        return x.view_as(x)

    @staticmethod
    def backward(ctx, gradient):
        if torch.equal(ctx.saved_tensors[0].cpu(), ctx.expected):
            intact.append(gradient.get_device())
        return gradient


class Layer(torch.nn.Linear):
    def forward(self, x):
        return Stash.apply(super().forward(x).tanh())


def stage(device, layers=LAYERS):
    return torch.nn.Sequential(*(Layer(WIDTH, WIDTH) for _ in range(layers))).to(device)


def train(forward, device, optimizers, steps=STEPS, after_step=lambda _: None):
    for step in range(steps):
        forward(torch.randn(BATCH, WIDTH).to(device)).sum().backward()
        for optimizer in optimizers:
            optimizer.step()
            optimizer.zero_grad()
        after_step(step)


def sgd(model):
    return SGD(model.parameters(), lr=0.1)


def threads():
    """A thread each, of which the second starts late."""

    def work(device, steps):
        torch.cuda.set_device(device)
        model = stage(device)
        train(model, device, [sgd(model)], steps, start_late)

    def start_late(step):
        if step == LATE_STEPS and late.ident is None:
            late.start()

    late = threading.Thread(target=work, args=(1, STEPS - LATE_STEPS))
    early = threading.Thread(target=work, args=(0, STEPS))
    early.start()
    early.join()
    late.join()


def pipeline():
    """One thread, and unequal stages with an optimizer each."""
    first, second = stage(2), stage(3, LAYERS + 1)
    train(lambda x: second(first(x).to(3)), 2, [sgd(first), sgd(second)])


def data_parallel():
    """Each forward pass has new threads, and torch joins them before they have given back their
    cuBLAS handles. A thread that finds none free makes another, with its own workspaces."""
    replica_threads = []

    def note_thread(*_):
        replica_threads.append(Path(f"/proc/self/task/{threading.get_native_id()}"))

    def wait_for_threads(*_):
        while any(thread.exists() for thread in replica_threads):
            time.sleep(0.001)
        replica_threads.clear()

    model = torch.nn.DataParallel(stage(4), device_ids=[4, 5])
    model.module.register_forward_pre_hook(note_thread)
    model.register_forward_hook(wait_for_threads)
    train(model, 4, [sgd(model)])


threads()
pipeline()
data_parallel()
devices = range(torch.cuda.device_count())
print(
    json.dumps(
        {
            "intact": [Counter(intact)[device] for device in devices],
            "requested": [
                torch.cuda.memory_stats(device)["requested_bytes.all.allocated"]
                for device in devices
            ],
            "reserved": [torch.cuda.max_memory_reserved(device) for device in devices],
        }
    )
)
