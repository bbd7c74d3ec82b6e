"""Loads the library and the compiled adapters into torch, and marks steps."""

from __future__ import annotations

import atexit
import ctypes
import functools
import os
import sys

import torch
from torch.optim.optimizer import register_optimizer_step_post_hook

from ebbtide_torch import (
    build,
    gradient_chunks,
    library_path,
    list_chunks,
    mapped_files,
    optimizer_chunks,
    pointer_escapes,
    python_accesses,
    stop,
)

FOR_HOST = 1  # as in ebbtide/ebbtide.h
CUDA_RECORDING = 1  # as in ebbtide/cuda.h


def may_use_cuda() -> bool:
    """Whether torch was built for CUDA and there is a driver, which is not initialised."""
    if not torch.version.cuda:
        return False
    try:
        ctypes.CDLL("libcuda.so.1")
    except OSError:
        return False
    return True


def install_cuda(sites: ctypes.CDLL, flags: int) -> ctypes.CDLL:
    if torch.cuda.get_allocator_backend() != "native":
        raise build.BuildError(
            f"its allocator is {torch.cuda.get_allocator_backend()}, and only the native one is "
            "supported; take `backend` out of PYTORCH_ALLOC_CONF and PYTORCH_CUDA_ALLOC_CONF"
        )
    adapter = ctypes.CDLL(str(build.cuda_adapter()))
    adapter.ebb_torch_cuda_install(flags)
    if flags & CUDA_RECORDING:
        sites.ebb_torch_start_sites(
            os.fsencode(build.TORCH), os.fsencode(os.path.dirname(__file__))
        )
        atexit.register(sites.ebb_torch_stop_sites)
    return adapter


def check_allocator(adapter: ctypes.CDLL) -> None:
    if not adapter.ebb_torch_cuda_is_installed():
        stop("the program has replaced torch's CUDA allocator with its own")
    if os.environ.get("PYTORCH_NO_CUDA_MEMORY_CACHING") == "1":
        stop("PYTORCH_NO_CUDA_MEMORY_CACHING hides its tensors; unset it")


def attach_cuda(library: ctypes.CDLL, adapter: ctypes.CDLL) -> None:
    """An error here stops only a program that goes on to use CUDA."""
    flags = library.ebb_cuda_attach() if may_use_cuda() else 0
    if not flags:
        return
    try:
        at_first_use = functools.partial(check_allocator, install_cuda(adapter, flags))
    except (OSError, build.BuildError) as error:
        at_first_use = functools.partial(stop, str(error))
    torch.cuda._lazy_call(at_first_use)


def gpus_of(optimizer: torch.optim.Optimizer) -> set[int]:
    """The GPUs that hold its parameters. Empty if the machine has only one."""
    if not torch.cuda.is_initialized() or torch.cuda.device_count() < 2:
        return set()
    groups = optimizer.param_groups
    return {p.get_device() for group in groups for p in group["params"] if p.is_cuda}


@functools.cache
def install() -> None:
    """Route tensors and operators through ebbtide, and mark a step after each optimizer's."""
    library = ctypes.CDLL(library_path(), mode=ctypes.RTLD_GLOBAL)
    if not (memories := library.ebb_active_memories()):
        return
    adapter = ctypes.CDLL(str(build.adapter()))
    python_accesses.watch(adapter)  # first, since it makes a tensor
    if not adapter.ebb_torch_install(memories):
        raise build.BuildError(f"this Python ({sys.version.split()[0]}) is not supported")
    pointer_escapes.watch(adapter)
    if memories & FOR_HOST and mapped_files.is_wanted(library):
        mapped_files.watch(library, adapter)
    attach_cuda(library, adapter)
    if list_chunks.is_wanted(adapter):
        splitter = list_chunks.Splitter(adapter)
        optimizer_chunks.install(splitter)
        gradient_chunks.install(splitter)

    def mark_step(optimizer: torch.optim.Optimizer, *_: object) -> None:
        for device in gpus_of(optimizer):
            library.ebb_cuda_end_step_on(device)
        library.ebb_step()

    register_optimizer_step_post_hook(mark_step)
