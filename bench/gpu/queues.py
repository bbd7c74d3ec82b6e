"""Checks whether any way of queueing swaps lets the program's small copies overtake them."""

from __future__ import annotations

import json
from typing import Any

from bench.gpu.job import NO_ADAPTER, workload
from bench.gpu.part import Failed, Part
from bench.gpu.scheduler import Stage, Turn

LIMIT_S = 60


def describe(line: Any) -> str:
    waits = ", ".join(f"{kind} {1e6 * wait_s:.0f}" for kind, wait_s in line["wait_s"].items())
    if not line["bytes"]:
        return f"us: {waits}"
    alone, beside = (line["bytes"] / 1e9 / line[key] for key in ("alone_s", "beside_gemm_s"))
    rates = (
        f"{alone:.1f} GB/s, {beside:.1f} beside a GEMM, which takes {line['gemm_slowdown']:+.1%}"
    )
    return f"us: {waits}; {rates}; {1e3 * line['queue_s']:.1f} ms to queue"


def check(part: Part) -> None:
    command = workload("queues", *["--tiny"] * part.tiny)
    ran = part.attempt("queues", command, NO_ADAPTER, LIMIT_S, Turn(Stage.QUEUES))
    lines = [json.loads(line) for line in ran.output.splitlines() if line.endswith("}")]
    for line in lines:
        with part.item(line["name"]) as item:
            part.need_gpu()
            if not line["right"]:
                raise Failed("a copy gave the wrong bytes")
            item.note(describe(line))
    if ran.status != 0 or not lines:
        raise Failed(ran.trouble())
