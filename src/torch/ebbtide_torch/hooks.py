"""Attaching the library to torch."""

from __future__ import annotations

import ctypes
import functools
import sys
from pathlib import Path

import torch
from torch.optim.optimizer import register_optimizer_step_post_hook

from ebbtide_torch import build

LIBRARY = Path(__file__).resolve().parents[3] / "libebbtide.so"


@functools.cache
def warn_of_cuda() -> None:
    print("ebbtide: warning: only CPU tensors are seen, not those on a GPU", file=sys.stderr)


@functools.cache
def install() -> None:
    """Route CPU tensors and operators through ebbtide, and mark a step after each optimizer's."""
    library = ctypes.CDLL(str(LIBRARY), mode=ctypes.RTLD_GLOBAL)
    if not library.ebb_is_active():
        return
    ctypes.CDLL(str(build.adapter())).ebb_torch_install()

    def mark_step(*_: object) -> None:
        library.ebb_step()
        if torch.cuda.is_initialized():
            warn_of_cuda()

    register_optimizer_step_post_hook(mark_step)
