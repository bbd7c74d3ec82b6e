"""resolve_symbols.py driver|clients|absent [LIBRARY...]: prints where symbols lead, as JSON."""

import ctypes as c
import functools
import json
import os
import sys
from pathlib import Path

import numpy

libc = c.CDLL(None)


class Info(c.Structure):
    _fields_ = (
        ("file", c.c_char_p),
        ("base", c.c_void_p),
        ("name", c.c_char_p),
        ("at", c.c_void_p),
    )


@functools.cache
def place(address):
    """The library that holds an address, and the symbol that begins there."""
    info = Info()
    if not address or not libc.dladdr(c.c_void_p(address), c.byref(info)):
        return None
    name = info.name.decode() if info.name and info.at == address else None
    return [Path(info.file.decode()).name.split(".")[0], name]


def look_up(library, name):
    return c.cast(getattr(library, name, None), c.c_void_p).value


def ask(resolver, name, version, flags):
    found, status = c.c_void_p(), c.c_int(-1)
    code = resolver(name.encode(), c.byref(found), version, c.c_uint64(flags), c.byref(status))
    return [code, status.value, place(found.value)]


def driver():
    names = sys.stdin.read().split()
    cuda = c.CDLL("libcuda.so.1")
    again = c.c_void_p()
    cuda.cuGetProcAddress_v2(b"cuGetProcAddress", c.byref(again), 12000, c.c_uint64(0), None)
    resolvers = {
        "v1": cuda.cuGetProcAddress,
        "v2": cuda.cuGetProcAddress_v2,
        "resolved": c.CFUNCTYPE(c.c_int, *[c.c_void_p] * 2, c.c_int, c.c_uint64, c.c_void_p)(
            again.value
        ),
    }
    answers = {}
    for name in [*names, "", "cuNoSuchThing"]:
        for route, resolver in resolvers.items():
            for version in (3020, 11030, 12040, 12080, 13000, 13020, 99000):
                for flags in (0, 2):
                    key = f"{name} {route} {version} {flags}"
                    answers[key] = ask(resolver, name, version, flags)
    for name in [*names, "cuNoSuchThing"]:
        answers[f"{name} dlsym"] = [0, 0, place(look_up(cuda, name))]
    return {"answers": answers, "init": cuda.cuInit(0)}


def held_by(path):
    """The functions of the driver, and our wrappers, that a library's own data points to."""
    rows = [line.split() for line in Path("/proc/self/maps").read_text().splitlines()]
    rows = [([int(end, 16) for end in row[0].split("-")], row[1], "".join(row[5:])) for row in rows]
    code = [span for span, mode, file in rows if "x" in mode and "libcuda.so" in file]
    code += [span for span, mode, file in rows if "x" in mode and "libebbtide" in file]
    words, previous = set(), ""
    for (start, end), mode, file in rows:
        if "w" in mode and os.path.realpath(path) == (file or previous):
            data = numpy.frombuffer(c.string_at(start, end - start), numpy.uint64)
            for low, high in code:
                words.update(data[(data >= low) & (data < high)].tolist())
        previous = file
    return [place(word) for word in words]


def clients():
    cudart, *blas = (c.CDLL(path) for path in sys.argv[2:])
    count, handle = c.c_int(), c.c_void_p()
    codes = [cudart.cudaGetDeviceCount(c.byref(count))]
    codes += [library.cublasLtCreate(c.byref(handle)) for library in blas]
    return {"codes": codes, "held": [held_by(path) for path in sys.argv[2:]]}


def absent():
    names = ("cuInit", "cuLaunchKernel", "cuserid", "puts")
    default = c.CDLL(None, handle=0)
    return [place(look_up(scope, name)) for scope in (libc, default) for name in names]


print(json.dumps({"driver": driver, "clients": clients, "absent": absent}[sys.argv[1]]()))
