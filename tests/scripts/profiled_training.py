"""Trains under torch.profiler and its execution trace, and prints what it knows of its memory."""

import json
import sys

import torch
from torch import nn, profiler

STEPS = 3
device = sys.argv[1]
torch.set_num_threads(1)
layers = [nn.Linear(96, 640), nn.LayerNorm(640), nn.GELU(), nn.Dropout(), nn.Linear(640, 512)]
layers += [nn.ReLU(), nn.Linear(512, 512), nn.Tanh(), nn.Linear(512, 10)]
model = nn.Sequential(*layers).to(device)
optimizer = torch.optim.SGD(model.parameters(), 0.01, momentum=0.9)


def step():
    model(torch.randn(1024, 96, device=device)).square().mean().backward()
    optimizer.step()
    optimizer.zero_grad()


for name, with_memory in (("full", True), ("plain", False)):
    with profiler.profile(
        activities=[profiler.ProfilerActivity.CPU],
        schedule=profiler.schedule(wait=0, warmup=1, active=STEPS, repeat=1),
        profile_memory=with_memory,
        record_shapes=True,
        with_stack=with_memory,
        execution_trace_observer=profiler.ExecutionTraceObserver().register_callback(
            f"{name}.et.json"
        ),
        on_trace_ready=lambda done, name=name: done.export_chrome_trace(f"{name}.json.gz"),
    ) as running:
        for _ in range(STEPS + 1):
            step()
            running.step()

facts = {"weights": [4 * weight.numel() for weight in model.parameters()]}
if device == "cuda":
    facts |= {
        "allocated": torch.cuda.max_memory_allocated(),
        "reserved": torch.cuda.memory_reserved(),
    }
print(json.dumps(facts))
