"""Launching kernels.ptx through the driver, as a library that torch knows nothing of would."""

from __future__ import annotations

import ctypes
import functools
import struct
from pathlib import Path

import torch

THREADS = 1024
ARGUMENT_BYTES = {"add_by_table": (8, 8, 8), "copy": (24,), "receive": (8, 8, 8, 8)}


@functools.cache
def library() -> ctypes.CDLL:
    return ctypes.CDLL("libcuda.so.1")


def on_a_double() -> bool:
    return hasattr(library(), "cuda_double_control")


def call(name: str, *arguments: object) -> None:
    if code := getattr(library(), name)(*arguments):
        raise RuntimeError(f"{name} gave error {code}")


def address_of(data: bytes) -> int:
    return ctypes.cast(ctypes.c_char_p(data), ctypes.c_void_p).value or 0


def describe_to_double(name: bytes, sizes: tuple[int, ...]) -> None:
    """A real driver reads the layout of the arguments from the PTX."""
    layout = b"".join(struct.pack("NN", sum(sizes[:i]), size) for i, size in enumerate(sizes))
    control = library().cuda_double_control
    control.restype = ctypes.POINTER(ctypes.CFUNCTYPE(None, ctypes.c_char_p))
    define = control()[0]
    define(struct.pack("PPPNQ", address_of(name), 0, address_of(layout), len(sizes), 0))


@functools.cache
def kernels() -> dict[str, ctypes.c_void_p]:
    torch.cuda.synchronize()  # makes torch's context this thread's
    module, found = ctypes.c_void_p(), {name: ctypes.c_void_p() for name in ARGUMENT_BYTES}
    call(
        "cuModuleLoadData",
        ctypes.byref(module),
        Path(__file__).with_name("kernels.ptx").read_bytes(),
    )
    for name, function in found.items():
        if on_a_double():
            describe_to_double(name.encode(), ARGUMENT_BYTES[name])
        call("cuModuleGetFunction", ctypes.byref(function), module, name.encode())
    return found


def launch(name: str, blocks: int, threads: int, *words: int) -> None:
    """On torch's current stream. The words, of 8 bytes each, fill the arguments in order."""
    sizes = ARGUMENT_BYTES[name]
    assert 8 * len(words) == sum(sizes)
    values = (ctypes.c_uint64 * len(words))(*words)
    starts = [ctypes.addressof(values) + sum(sizes[:i]) for i in range(len(sizes))]
    arguments = (ctypes.c_void_p * len(starts))(*starts)
    stream = ctypes.c_void_p(torch.cuda.current_stream().cuda_stream)
    call("cuLaunchKernel", kernels()[name], blocks, 1, 1, threads, 1, 1, 0, stream, arguments, None)


def copy(source: int, target: int, size_bytes: int, blocks: int = 128) -> None:
    """Either side may be pinned host memory. All three numbers are multiples of 16."""
    assert not (source | target | size_bytes) % 16
    launch("copy", blocks, min(THREADS, size_bytes // 16), source, target, size_bytes)
