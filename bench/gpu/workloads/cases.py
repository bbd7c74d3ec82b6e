"""Small training programs that each reach a tensor in an unusual way. None knows of ebbtide.

In most, a tensor lies idle through the forward pass, which invites a swap, and is then used at the
peak. What was read of it goes into the loss.
"""

from __future__ import annotations

import argparse
import ctypes
from collections.abc import Callable
from dataclasses import dataclass

import torch
import torch._dynamo  # an optimizer would import it during the turn
import training
from torch import Tensor, nn

from bench.gpu.workloads import driver
from bench.gpu.workloads.turn import wait_for_turn

TIMEOUT_S = 10


@dataclass
class Program:
    model: nn.Module
    loss: Callable[[int], Tensor]  # of a step
    optimizer: torch.optim.Optimizer | None = None  # by default, SGD
    max_norm: float | None = None  # for clipping the gradients


def network(layers: int = 8, widening: int = 1) -> nn.Module:
    size = widening * width
    pairs = [(nn.Linear(size, size, device=device), nn.Tanh()) for _ in range(layers)]
    return nn.Sequential(*(module for pair in pairs for module in pair))


def noise(*shape: int) -> Tensor:
    return torch.randn(shape or (rows, width), device=device)


def distance(output: Tensor, target: Tensor) -> Tensor:
    return (output - target).square().mean()


def table() -> Program:
    """A registered operator passes its tensors to a kernel as a table in device memory."""

    @torch.library.custom_op("cases::add_pair", mutates_args=())
    def add_pair(pair: list[Tensor]) -> Tensor:
        addresses = torch.tensor([tensor.data_ptr() for tensor in pair], device=device)
        out = torch.empty(rows, width, device=device)
        words = addresses.data_ptr(), out.data_ptr(), out.numel()
        driver.launch("add_by_table", out.numel() // driver.THREADS, driver.THREADS, *words)
        return out

    def loss(step: int) -> Tensor:
        pair = [x * 2, x.roll(step + 1, 0)]
        return distance(net(x), add_pair(pair))

    net, x = network(), noise()
    return Program(net, loss)


def scales() -> Program:
    """Dequantizing reads a scale for each channel, from a tensor that is no argument of it."""
    net, x, channels = network(), noise(), rows * width
    factors = torch.empty(channels, dtype=torch.float64, device=device).uniform_(0.02, 0.04)
    offsets = torch.zeros(channels, dtype=torch.int64, device=device)
    levels = torch.randint(-50, 50, (channels, 1), dtype=torch.int8, device=device)
    quantized = torch._make_per_channel_quantized_tensor(levels, factors, offsets, 0)

    def loss(_: int) -> Tensor:
        quantized.q_per_channel_scales().max()  # a block that no operator names is never swapped
        return distance(net(x), quantized.dequantize().view(rows, width))

    return Program(net, loss)


def hook() -> Program:
    """A saved-tensor hook runs inside an operator, and launches a kernel on other tensors."""
    net, x, source, target = network(), noise(), noise(), noise()
    span = source.data_ptr(), target.data_ptr(), source.nbytes

    def pack(saved: Tensor) -> Tensor:
        driver.copy(*span)
        return saved

    def loss(_: int) -> Tensor:
        source.add_(0.125)
        hidden = net(x)
        with torch.autograd.graph.saved_tensors_hooks(pack, lambda saved: saved):
            output = hidden.sin()
        return distance(output, target)

    return Program(net, loss)


def registered() -> Program:
    """Batches go up through a CPU tensor that cudaHostRegister has pinned, and that goes cold."""
    batches = [torch.full((rows, width), number / 16) for number in range(16)]
    staging = torch.zeros(rows, width)  # a budget covers these, since CUDA is not yet in use
    net, x = network(), noise()
    runtime = torch.cuda.cudart()
    torch.cuda.check_error(runtime.cudaHostRegister(staging.data_ptr(), staging.nbytes, 0))

    def loss(step: int) -> Tensor:
        for batch in batches:
            batch[::128].max()
        staging.copy_(batches[step % len(batches)])
        return distance(net(x), staging.to(device, non_blocking=True))

    return Program(net, loss)


def receive() -> Program:
    """A receive waits on a second stream, for a message that is sent after the forward pass."""
    net, x, inbox = network(), noise(), noise(1)
    mailbox, side = torch.zeros(2, dtype=torch.int64, pin_memory=True), torch.cuda.Stream()
    words = (ctypes.c_int64 * 2).from_address(mailbox.data_ptr())

    def loss(step: int) -> Tensor:
        main, message = torch.cuda.current_stream(), step + 1
        if step < 2:  # loading a kernel or growing torch's pool may wait for the whole GPU
            words[0] = message
        side.wait_stream(main)
        with torch.cuda.stream(side):
            arguments = mailbox.data_ptr(), message, inbox.data_ptr(), TIMEOUT_S * 10**9
            driver.launch("receive", 1, 1, *arguments)
        output = net(x)
        main.synchronize()
        words[0] = message
        if words[1]:
            raise TimeoutError(f"a hang: step {step} waited {TIMEOUT_S} s for its own receive")
        main.wait_stream(side)
        return distance(output, inbox / 16)

    return Program(net, loss)


def descriptor() -> Program:
    """From step --late on, a kernel reaches two tensors through TMA descriptors."""
    from bench.gpu.workloads.triton_tma import negate

    def loss(step: int) -> Tensor:
        source, target = x * 2, x * 3
        output = net(x)
        if step >= options.late:
            negate(source, target)
        return distance(output, target)

    net, x = network(), noise()
    return Program(net, loss)


def graph() -> Program:
    """A graph is captured over tensors that a budget has paged out."""
    net, x, source, target = network(), noise(), noise(), noise()
    on_host = torch.zeros(rows, width, pin_memory=True)
    crowd = [torch.ones(rows, width, device=device) for _ in range(24)]
    copies = torch.cuda.CUDAGraph()
    with torch.cuda.graph(copies):
        target.copy_(source)
        on_host.copy_(source, non_blocking=True)
    crowd.clear()

    def loss(_: int) -> Tensor:
        source.add_(0.125)
        copies.replay()
        torch.cuda.synchronize()
        return distance(net(x), target) + on_host[::128].mean().item()

    return Program(net, loss)


def foreach() -> Program:
    """AdamW's default step and clipping work on lists of every weight, which ebbtide splits."""
    net, x = network(16, widening=2), noise(rows // 16, 2 * width)
    optimizer = torch.optim.AdamW(net.parameters(), lr=1e-4, foreach=True)
    return Program(net, lambda _: net(x).square().mean(), optimizer, max_norm=1e-4)


def cublas() -> Program:
    """cuBLAS is called directly, on bfloat16 operands."""
    name = "cudart" if driver.on_a_double() else "cublas"
    blas = ctypes.CDLL(f"lib{name}.so.{str(torch.version.cuda)[:2]}")
    bfloat16, in_float32, any_algorithm, depth = 14, 68, -1, 4 * width
    alpha, beta = ctypes.c_float(depth**-0.5), ctypes.c_float(0)
    net, x = network(), noise()
    left, right = noise(rows, depth).bfloat16(), noise(depth, width).bfloat16()

    def matrix(tensor: Tensor) -> tuple[ctypes.c_void_p, int, int]:
        return ctypes.c_void_p(tensor.data_ptr()), bfloat16, tensor.shape[1]

    def loss(_: int) -> Tensor:
        left.neg_()
        right.add_(0.125)
        product = left.new_zeros(rows, width)
        output = net(x)
        status = blas.cublasGemmEx(  # it works by columns, so the operands change places
            *(ctypes.c_void_p(torch.cuda.current_blas_handle()), 0, 0, width, rows, depth),
            *(ctypes.byref(alpha), *matrix(right), *matrix(left)),
            *(ctypes.byref(beta), *matrix(product), in_float32, any_algorithm),
        )
        if status:
            raise RuntimeError(f"cublasGemmEx gave error {status}")
        return distance(output, product)

    return Program(net, loss)


def dlpack() -> Program:
    """Another library is given a tensor by DLPack, once, and launches its own kernel on it."""
    net, x, lent = network(), noise(), noise()
    capsule = lent.__dlpack__()
    unwrap = ctypes.PYFUNCTYPE(ctypes.POINTER(ctypes.c_uint64), ctypes.py_object, ctypes.c_char_p)
    address = unwrap(("PyCapsule_GetPointer", ctypes.pythonapi))(capsule, b"dltensor")[0]

    def loss(_: int, kept: object = capsule) -> Tensor:
        lent.add_(0.125)
        output = net(x)
        target = torch.empty_like(output)
        driver.copy(address, target.data_ptr(), target.nbytes)
        return distance(output, target)

    return Program(net, loss)


def transforms() -> Program:
    """torch.func, autocast's cache of weights, and a grouped product."""
    net, x, groups = network(), noise(), 8
    experts = (noise(groups, width, width) * width**-0.5).bfloat16()
    ends = torch.tensor([rows // groups * (i + 1) for i in range(groups)]).to(device, torch.int32)
    slopes = torch.func.vmap(torch.func.grad(lambda row: row.cos().sum()))

    def loss(_: int) -> Tensor:
        experts.neg_()
        idle = x * 2
        with torch.autocast(device.type, torch.bfloat16):
            output = net(x) - net(x / 2)
        routed = torch._grouped_mm(x.bfloat16(), experts.mT, offs=ends)
        return distance(output.float(), slopes(idle) + routed)

    return Program(net, loss)


def lstm() -> Program:
    """cuDNN keeps the state of its dropout, and the weights in one buffer, out of sight."""
    net, x = nn.LSTM(width, width, num_layers=3, dropout=0.25).to(device), noise(32, 128, width)
    optimizer = torch.optim.AdamW(net.parameters(), lr=1e-4, fused=True)
    return Program(net, lambda _: distance(net(x)[0], x) + distance(net(x / 2)[0], x), optimizer)


def layouts() -> Program:
    """Sparse and nested tensors, which are made of others, and an FFT."""
    net, x = network(), noise()
    sparse = [noise().relu().to_sparse(), noise().relu().to_sparse_csr()]
    pieces = [noise(rows // 2, width), noise(rows // 4, width)]
    strided = torch.nested.nested_tensor(pieces)
    jagged = torch.nested.nested_tensor(pieces, layout=torch.jagged)

    def loss(_: int) -> Tensor:
        for tensor in (*sparse, strided, jagged):
            tensor.values().sum()
        output = net(x)
        target = sparse[0].to_dense() + sparse[1].to_dense() + (jagged + 1).values().mean()
        target = target + strided.to_padded_tensor(0.0).view(rows, width)
        return distance(torch.fft.irfft(torch.fft.rfft(output) / 2), target)

    return Program(net, loss)


HAZARDS = (table, scales, hook, registered, receive, descriptor, graph, foreach)
CONTROLS = (cublas, dlpack, transforms, lstm, layouts)
PROGRAMS = {program.__name__: program for program in (*HAZARDS, *CONTROLS)}

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("case", choices=PROGRAMS)
parser.add_argument("--tiny", action="store_true", help="tensors of 4 MiB, not 32")
parser.add_argument("--late", type=int, default=9, metavar="STEP", help="for descriptor")
options = training.parse(parser)
rows, width, device = *((4096, 256) if options.tiny else (8192, 1024)), options.device
torch.backends.cudnn.deterministic = True

wait_for_turn()
program = PROGRAMS[options.case]()
optimizer = program.optimizer or torch.optim.SGD(program.model.parameters(), lr=0.01)
for step in training.steps(program.model, options):
    loss = program.loss(step)
    loss.backward()
    if program.max_norm:
        nn.utils.clip_grad_norm_(program.model.parameters(), program.max_norm)
    optimizer.step()
    optimizer.zero_grad()
    print(f"step {step} loss {loss.item()!r}", flush=True)
