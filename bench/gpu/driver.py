"""The probes of the driver alone. They are in probes/, and numbered as in the manual."""

from __future__ import annotations

from typing import cast

from bench.common import BUILD
from bench.gpu.machine import toolkit_env
from bench.gpu.part import NEEDS_A_GPU, Failed, Part, Skipped
from bench.gpu.table import STATUSES, Status

PROGRAM = BUILD / "bench" / "gpu" / "probes"
LIMIT_S = 60
LACKING = 3

PROBES = {
    "resolve": 1,
    "correlation": 2,
    "correlation-runtime": 2,
    "layouts": 3,
    "kernel-as-function": 3,
    "function-as-kernel": 3,
    "tma": 4,
    "vmm-rules": 5,
    "vmm-times": 5,
    "alias-limit": 5,
    "aliases": 6,
    "aliases-dependent": 6,
    "remap": 7,
    "host": 8,
    "host-numa": 8,
    "copies": 9,
    "pause": 12,
}
NOT_ON_A_DOUBLE = {
    "correlation-runtime": "the real runtime does not start on one",
    "aliases-dependent": "it forbids this",
}


def probe(part: Part, name: str, label: str) -> None:
    if name in NOT_ON_A_DOUBLE:
        part.need_gpu(NOT_ON_A_DOUBLE[name])
    ran = part.attempt(name, [PROGRAM, name, *["--tiny"] * part.tiny], toolkit_env(), LIMIT_S)
    rows = [line.split("\t") for line in ran.output.splitlines()]
    rows = [row for row in rows if len(row) == 4 and row[0] in STATUSES]
    for status, item, figure, target in rows:
        if part.double and status != "fail":
            part.add(f"{label} {item}", "skip", "", target, f"on a double: {NEEDS_A_GPU}")
        else:
            part.add(f"{label} {item}", cast(Status, status), figure, target, "")
    if ran.status == LACKING and part.double:
        raise Skipped(f"on a double: {ran.trouble()}")
    if ran.status != 0:
        raise Failed(ran.trouble())
    if not rows:
        raise Failed(f"{name} printed no result")


def check(part: Part) -> None:
    for name, number in PROBES.items():
        with part.item(f"P{number} {name}"):
            probe(part, name, f"P{number}")
