"""Times AdamW's step under ebbtide, split and whole in turn, in processor time.

    optimizer_steps.py DEVICE LAYERS WIDTH

Prints JSON: for foreach and for fused, the median nanoseconds of a whole step, and the median that
splitting added to the step before it.
"""

from __future__ import annotations

import json
import sys
import time
from statistics import median

import torch

device, layers, width = sys.argv[1], int(sys.argv[2]), int(sys.argv[3])
TURNS, WARM_UP = 43, 3
ADAM = vars(sys.modules["torch.optim.adam"])


def step_ns(optimizer: torch.optim.Optimizer) -> int:
    began = time.process_time_ns()
    optimizer.step()
    elapsed = time.process_time_ns() - began
    if device == "cuda":
        torch.cuda.synchronize()  # the double runs the queued work now
    return elapsed


def measure(way: str, function: str) -> tuple[float, float]:
    shapes = [(width, width), (width,)] * layers
    weights = [torch.ones(shape, device=device, requires_grad=True) for shape in shapes]
    for weight in weights:
        weight.grad = torch.ones_like(weight)
    optimizer = torch.optim.AdamW(weights, foreach=way == "foreach", fused=way == "fused")
    split, turns = ADAM[function], []
    for _ in range(TURNS):
        ADAM[function] = split.__wrapped__
        whole_ns = step_ns(optimizer)
        ADAM[function] = split
        turns.append((whole_ns, step_ns(optimizer) - whole_ns))
    wholes, added = zip(*turns[WARM_UP:], strict=True)
    return median(wholes), median(added)


torch.set_num_threads(1)
functions = {"foreach": "_multi_tensor_adam", "fused": "_fused_adam"}
print(json.dumps({way: measure(way, function) for way, function in functions.items()}))
