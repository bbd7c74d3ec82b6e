"""A small job on the C API that evaluates each line of its input, and prints the result as JSON.

Arguments: `unmarked` leaves the marks out, and `twice` marks the middle of each step too.
"""

import ctypes
import itertools
import json
import os
import sys

from ebbtide import control
from ebbtide_torch import library_path

LAYERS, BLOCK = 4, 1 << 20
library = ctypes.CDLL(library_path())
library.ebb_alloc.restype = ctypes.c_void_p
library.ebb_is_active()


class Access(ctypes.Structure):
    _fields_ = (("address", ctypes.c_void_p), ("mode", ctypes.c_int))


def alloc(size):
    return library.ebb_alloc(ctypes.c_size_t(size))


def free(block):
    library.ebb_free(ctypes.c_void_p(block))


def op(name, size, *uses):
    accesses = (Access * len(uses))(*((block, 3) for block in uses))
    library.ebb_op_begin(name.encode(), accesses, ctypes.c_size_t(len(uses)))
    yield
    scratch, result = alloc(BLOCK), alloc(size)
    yield
    free(scratch)
    library.ebb_op_end()
    yield
    return result


def train():
    """Stops after each part of an op, and with True after each step. The weights have the size of
    the scratch, and the loss and the gradient outlive their step."""
    weights, loss, gradient = [], None, None
    for _ in range(LAYERS):
        weights.append((yield from op("init", BLOCK)))
    while True:
        xs = [(yield from op("load", 2 * BLOCK))]
        free(gradient)
        for weight in weights:
            xs.append((yield from op("forward", 2 * BLOCK, xs[-1], weight)))
        earlier, loss = loss, (yield from op("loss", 8, xs[-1]))
        free(earlier)
        if "twice" in sys.argv:
            library.ebb_step()
        gradient = xs.pop()
        for weight in reversed(weights):
            above, gradient = gradient, (yield from op("backward", 3000, gradient, xs[-1], weight))
            free(above)
            free(xs.pop())
        if "unmarked" not in sys.argv:
            library.ebb_step()
        yield True


job = train()


def ticks(count):
    list(itertools.islice(job, count))


def steps(count):
    list(itertools.islice(filter(None, job), count))


def unseen(count):
    with control.paused():
        steps(count)


print(os.getpid(), flush=True)
for line in sys.stdin:
    try:
        result = eval(line)
    except control.ControlError as fault:
        result = {"error": str(fault)}
    print(json.dumps(result), flush=True)
