"""Trains a 40-layer MLP on the GPU, and prints the processor time of a step in nanoseconds.

With --on-request it runs a few steps for each line of its input, so that several of these
processes can take turns and meet the same machine.
"""

from __future__ import annotations

import sys
import time
from statistics import median

import torch

LAYERS, WIDTH, BATCH, STEPS = 40, 256, 64, 10

model = torch.nn.Sequential(
    *(layer for _ in range(LAYERS) for layer in (torch.nn.Linear(WIDTH, WIDTH), torch.nn.Tanh()))
).cuda()
optimizer = torch.optim.AdamW(model.parameters())
batch = torch.ones(BATCH, WIDTH, device="cuda")


def step_ns() -> int:
    began = time.process_time_ns()
    model(batch).square().mean().backward()
    optimizer.step()
    optimizer.zero_grad()
    elapsed = time.process_time_ns() - began
    torch.cuda.synchronize()  # the double runs the queued work now
    return elapsed


for _ in sys.stdin if "--on-request" in sys.argv else range(1):
    print(median(step_ns() for _ in range(STEPS)), flush=True)
