"""The releases of torch that ebbtide supports, and the macros that tell the adapters how this one
differs from 2.11. Those come from its headers, since a build between releases has some of each."""

from __future__ import annotations

import re
from pathlib import Path

import torch

FIRST_WITH_AUTOLOAD, OLDEST, FIRST_UNTESTED = "2.5", "2.8", "2.17"
SUPPORTED = "torch 2.8 to 2.16"
HEADERS = Path(torch.__file__).parent / "include"
ALLOCATOR_HEADERS = ("c10/cuda/CUDACachingAllocator.h", "c10/core/Allocator.h")


def is_at_least(release: str) -> bool:
    """A build on the way to a release, such as 2.8.0a0 in NVIDIA's containers, counts as that."""
    ours, theirs = (re.findall(r"\d+", text)[:2] for text in (torch.__version__, release))
    return [*map(int, ours)] >= [*map(int, theirs)]


def is_supported() -> bool:
    return is_at_least(OLDEST) and not is_at_least(FIRST_UNTESTED)


def language_standard() -> str:
    return "c++20" if is_at_least("2.12") else "c++17"


def _read(*headers: str) -> str:
    return "".join((HEADERS / header).read_text() for header in headers)


def _macros(header: str, lacked: tuple[str, ...], added: list[str]) -> list[str]:
    words = set(re.findall(r"\w+", header))
    macros = [f"-DLACKS_{name}" for name in lacked if name not in words]
    return macros + [f"-DHAS_{name}" for name in added if name in words]


def allocator_methods() -> list[str]:
    """The virtual functions of this torch's CUDA allocator."""
    return re.findall(r"^ +virtual [^(~]*?(\w+)\(", _read(*ALLOCATOR_HEADERS), re.MULTILINE)


def allocator_macros() -> list[str]:
    """For cuda_allocator_versions.h."""
    lacked = ("getMemoryInfo", "getExpandableSegmentSizes", "setUserMetadata", "setNoSplit")
    return _macros(_read(*ALLOCATOR_HEADERS), lacked, allocator_methods())


def adapter_macros() -> list[str]:
    """For process_settings.h, kernel_origin.h and gloo_threads.h. No header shows the last."""
    macros = _macros(
        _read("ATen/Context.h", "ATen/core/dispatch/Dispatcher.h"),
        ("fp32_precision", "CuBLASReductionOption", "getComputedKernelForDispatchKey"),
        ["cudnnDepthwiseKernel", "allowNativeAot"],
    )
    return macros if is_at_least("2.11") else [*macros, "-DLACKS_gloo_thread_names"]
