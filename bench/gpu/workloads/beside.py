"""beside.py MIB WIDTH: time pinned copies both ways and square GEMMs, apart and at once."""

from __future__ import annotations

import json
import sys
from statistics import median

import torch

size_bytes, width = int(sys.argv[1]) << 20, int(sys.argv[2])
near = torch.empty(2, size_bytes, dtype=torch.uint8, device="cuda")
far = torch.empty(2, size_bytes, dtype=torch.uint8, pin_memory=True)
matrix = torch.randn(width, width, dtype=torch.bfloat16, device="cuda")
streams = {name: torch.cuda.Stream() for name in ("out", "in", "gemm")}


def queue(name: str) -> None:
    if name == "out":
        far[0].copy_(near[0], non_blocking=True)
    elif name == "in":
        near[1].copy_(far[1], non_blocking=True)
    else:
        for _ in range(16):  # on an H100, about as long as a copy of 1 GiB
            torch.mm(matrix, matrix)


def milliseconds(*names: str) -> dict[str, float]:
    trials: dict[str, list[float]] = {name: [] for name in names}
    for _ in range(5):
        torch.cuda.synchronize()
        events = {name: [torch.cuda.Event(enable_timing=True) for _ in "ab"] for name in names}
        for name, (began, ended) in events.items():
            with torch.cuda.stream(streams[name]):
                began.record()
                queue(name)
                ended.record()
        torch.cuda.synchronize()
        for name, (began, ended) in events.items():
            trials[name].append(began.elapsed_time(ended))
    return {name: median(times) for name, times in trials.items()}


apart = milliseconds("out", "in") | milliseconds("gemm")
print(json.dumps({"apart": apart, "together": milliseconds("out", "in", "gemm")}))
