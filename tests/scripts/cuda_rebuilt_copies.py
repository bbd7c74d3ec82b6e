"""Saves clones for the backward pass, and checks their bytes there. A clone is only a copy, so the
doubles compute it. Each word is a step: - or a surprise. It prints how many were intact.
"""

import ctypes
import sys

import torch
from optimizers import SGD

LAYERS, WORDS = 8, 1 << 17
expected, intact = torch.randint(1 << 62, (WORDS,)), []
source = expected.to("cuda")


class Save(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        ctx.expected, ctx.saved = expected, source.clone().clone()
        saved.append(ctx.saved)
        return x.view_as(x)

    @staticmethod
    def backward(ctx, gradient):
        intact.append(torch.equal(ctx.saved.cpu(), ctx.expected))
        del ctx.saved
        return gradient


def read():
    assert all(torch.equal(tensor.cpu(), expected) for tensor in saved)


def read_on_a_stream():
    with torch.cuda.stream(side):
        read()


def write():
    global expected
    expected = torch.randint(1 << 62, (WORDS,))
    source.copy_(expected)


def write_by_pointer():
    global expected
    expected = torch.zeros(WORDS, dtype=torch.int64)
    address, size = ctypes.c_uint64(source.data_ptr()), ctypes.c_size_t(source.nbytes)
    assert ctypes.CDLL("libcuda.so.1").cuMemsetD8_v2(address, 0, size) == 0


weight, side = torch.zeros(8, device="cuda", requires_grad=True), torch.cuda.Stream()
optimizer = SGD([weight], lr=0.1)
for word in sys.argv[1:]:
    x, saved = weight, []
    for _ in range(LAYERS):
        x = Save.apply(x)
    side.wait_stream(torch.cuda.current_stream())
    if word != "-":
        globals()[word]()
    saved.clear()
    x.sum().backward()
    optimizer.step()
    optimizer.zero_grad()
    print(sum(intact))
    intact.clear()
