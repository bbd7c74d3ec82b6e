"""Runs out of memory in several ways, and leaves a snapshot of each, with torch's own figures."""

import contextlib
import gc
import json
import sys
from pathlib import Path

import torch
from optimizers import Adam

MIB = 1 << 20
WIDTH, LAYERS, BATCH = 1024, 4, 2048


def take(mebibytes):
    return torch.empty(mebibytes * MIB, dtype=torch.uint8, device="cuda")


def train(steps, after_forward=lambda: None, batch=BATCH):
    layers = (torch.nn.Linear(WIDTH, WIDTH, bias=False, device="cuda") for _ in range(LAYERS))
    model = torch.nn.Sequential(*(m for layer in layers for m in (layer, torch.nn.Tanh())))
    optimizer = Adam(model.parameters(), foreach=False)
    for _ in range(steps):
        optimizer.zero_grad()
        loss = model(torch.empty(batch, WIDTH, device="cuda")).sum()
        after_forward()
        loss.backward()
        optimizer.step()


def healthy():
    train(4)


def doubled():
    train(4, batch=2 * BATCH)


def leaking(steps=6):
    kept = []
    train(steps, lambda: kept.append(torch.empty(20 * MIB, dtype=torch.uint8, device="cuda")))


def leaked():
    leaking(100)


def live():
    return [take(100) for _ in range(100)]


def fragmented():
    pins, rest = [], []
    for _ in range(4):
        take(200)
        pins.append(torch.empty(12 * MIB, dtype=torch.uint8, device="cuda"))  # holds it open
        rest.append(take(188))
    rest.clear()
    return pins, take(600)


def capped():
    torch.cuda.set_per_process_memory_fraction(0.25)
    try:
        live()
    finally:
        torch.cuda.set_per_process_memory_fraction(1.0)


def caught():
    def try_too_much():
        with contextlib.suppress(torch.OutOfMemoryError):
            take(4096)

    train(3, try_too_much)


for name in sys.argv[1:]:
    torch.cuda.memory._record_memory_history(stacks="python", clear_history=True)
    torch.cuda.reset_peak_memory_stats()
    error = None
    try:
        globals()[name]()
    except torch.OutOfMemoryError as refusal:
        error = str(refusal)
    torch.cuda.memory._dump_snapshot(f"{name}.pickle")
    Path(f"{name}.json").write_text(json.dumps({"error": error, **torch.cuda.memory_stats()}))
    torch.cuda.memory._record_memory_history(None)
    gc.collect()
    torch._C._cuda_clearCublasWorkspaces()
    torch.cuda.empty_cache()
