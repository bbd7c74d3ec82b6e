"""The probes of real libraries: what ebbtide sees of them, and how they take host memory."""

from __future__ import annotations

import json
import re

from bench.common import EBBTIDE
from bench.gpu.job import NO_TRITON, PLAIN, mixed, workload
from bench.gpu.part import Failed, Part, Skipped
from bench.gpu.recording import Recording

# How to tell that a library ran: the names of its kernels.
LIBRARIES = {
    "cuBLAS": "gemm|nvjet",
    "cuDNN": "cudnn|fprop|wgrad|convol",
    "SDPA": "flash|fmha|sdpa",
    "Triton": "squash_kernel",
    "NCCL": "nccl|oneRank",
}
NOT_ON_A_DOUBLE = {"Triton": NO_TRITON, "NCCL": "NCCL does not run on one"}
OPERANDS = "bfloat16 GEMM,float32 GEMM,flash attention,efficient attention,cuDNN attention"


def check_joins(part: Part) -> None:
    for library, pattern in LIBRARIES.items():
        with part.item(f"P1 {library}: records joined to a call", "all") as item:
            if library in NOT_ON_A_DOUBLE:
                part.need_gpu(NOT_ON_A_DOUBLE[library])
            trace = mixed(part, library.lower(), "--use", library.lower(), steps=4).recording()
            trace.require_whole()
            part.need_gpu("the libraries are stubs")
            names = trace.column("SELECT name FROM kernels")
            if not (its_own := sum(bool(re.search(pattern, name)) for name in names)):
                raise Failed(f"no kernel has a name like {pattern}")
            records, joined = trace.count("activities"), trace.count("activities WHERE op NOT NULL")
            item.judge(joined == records, f"{joined} of {records}; {its_own} kernels are its own")


def check_operands(part: Part) -> None:
    command = [EBBTIDE, "record", "-o", "operands.db", "--", *workload("operands")]
    for name in OPERANDS.split(","):
        with part.item(f"P4 {name}: operands that the scan finds", "all") as item:
            said = json.loads(part.run("operands", command, PLAIN).output)
            trace = Recording(part.directory / "operands.db")
            seen = [trace.is_used(size_bytes) for size_bytes in said["sizes"][name]]
            part.need_gpu("the libraries are stubs")
            if name in said["refused"]:
                raise Skipped(f"torch refused it: {said['refused'][name]}")
            item.judge(all(seen), f"{sum(seen)} of {len(seen)}", f"in order, {seen}")


def check_host_backing(part: Part) -> None:
    for name, kernel in (("GEMM with TMA", "gemm"), ("Triton", "triton")):
        with part.item(f"P8 {name} on host pages", "the same result") as item:
            part.need_gpu("its kernels compute nothing")
            said = json.loads(part.run(f"hosted-{kernel}", workload("host_mapped", kernel)).output)
            figure = f"{'same' if said['same'] else 'differs'}, {said['ratio']:.0f} times as slow"
            item.judge(said["same"], figure)


def check(part: Part) -> None:
    check_joins(part)
    check_operands(part)
    check_host_backing(part)
