"""Run one library's kernel on device addresses that are mapped onto host memory.

Prints whether it gives what it gives on device memory, and how many times as long it takes.
"""

from __future__ import annotations

import json
import sys
import time
from collections.abc import Callable
from typing import Any

import torch
from cuda.bindings import driver as cu  # type: ignore[import-untyped]

SHAPE, SIZE_BYTES = (2048, 2048), 8 << 20


def call(function: Any, *arguments: object) -> Any:
    code, *results = function(*arguments)
    if code != cu.CUresult.CUDA_SUCCESS:
        raise RuntimeError(f"{function.__name__} gave {code!r}")
    return results[0] if results else None


def host_pages() -> Any:
    kind = cu.CUmemAllocationProp()
    kind.type = cu.CUmemAllocationType.CU_MEM_ALLOCATION_TYPE_PINNED
    try:
        kind.location.type = cu.CUmemLocationType.CU_MEM_LOCATION_TYPE_HOST
        return call(cu.cuMemCreate, SIZE_BYTES, kind, 0)
    except RuntimeError:
        kind.location.type = cu.CUmemLocationType.CU_MEM_LOCATION_TYPE_HOST_NUMA
        return call(cu.cuMemCreate, SIZE_BYTES, kind, 0)


def on_host(tensor: torch.Tensor) -> torch.Tensor:
    address = call(cu.cuMemAddressReserve, SIZE_BYTES, 0, 0, 0)
    call(cu.cuMemMap, address, SIZE_BYTES, 0, host_pages(), 0)
    access = cu.CUmemAccessDesc()
    access.location.type = cu.CUmemLocationType.CU_MEM_LOCATION_TYPE_DEVICE
    access.location.id = tensor.device.index
    access.flags = cu.CUmemAccess_flags.CU_MEM_ACCESS_FLAGS_PROT_READWRITE
    call(cu.cuMemSetAccess, address, SIZE_BYTES, [access], 1)
    storage = torch._C._construct_storage_from_data_pointer(int(address), tensor.device, SIZE_BYTES)
    return tensor.new_empty(0).set_(storage, 0, SHAPE, tensor.stride()).copy_(tensor)


def gemm(a: torch.Tensor, b: torch.Tensor, out: torch.Tensor) -> None:
    """In bfloat16, which Hopper's kernels load through TMA."""
    torch.mm(a, b, out=out)


def triton(a: torch.Tensor, _: torch.Tensor, out: torch.Tensor) -> None:
    """Its launcher asks the driver about each pointer."""
    from bench.gpu.workloads.triton_softsign import launch

    out.copy_(launch(a))


def seconds(kernel: Callable[..., None], operands: list[torch.Tensor]) -> float:
    for _ in range(2):  # the first loads it
        began = time.perf_counter()
        kernel(*operands)
        torch.cuda.synchronize()
    return time.perf_counter() - began


kernel = {"gemm": gemm, "triton": triton}[sys.argv[1]]
torch.manual_seed(0)
near = [torch.randn(SHAPE, dtype=torch.bfloat16, device="cuda") for _ in range(3)]
far = [on_host(tensor) for tensor in near]
ratio = seconds(kernel, far) / seconds(kernel, near)
print(json.dumps({"same": torch.equal(near[2], far[2]), "ratio": ratio}))
