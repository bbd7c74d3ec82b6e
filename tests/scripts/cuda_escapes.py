"""cuda_escapes.py EXTENSION KERNEL ROUTE...

In each step, a tensor for each route lies idle across the peak. Its address leaves by that route,
and at the peak a kernel of the given name reads it. Tensor N has 8 + 2N MiB. Prints the routes
whose bytes were read correctly, for each step. A route that ends in ! is not used when recording.
"""

import contextlib
import ctypes
import os
import sys

import torch
from optimizers import SGD

MIB, STEPS, SAMPLE = 1 << 20, 5, 64
BY_POINTER, BY_TABLE, BY_COMPLEMENT, NOT_AT_ALL = range(4)
extension = ctypes.CDLL(sys.argv[1])
kernel, routes = sys.argv[2].encode(), sys.argv[3:]


def secret_address(tensor):
    """By no route: read out of torch's StorageImpl, as only C++ could."""
    return ctypes.c_uint64.from_address(tensor.untyped_storage()._cdata + 16).value


def launch(how, address):
    def read(out):
        stream = torch.cuda.current_stream().cuda_stream
        words = map(ctypes.c_uint64, (secret_address(out), address, out.nbytes, stream))
        assert extension.launch(kernel, how, *words) == 0

    return read


def hidden(tensor):
    return launch(BY_COMPLEMENT, secret_address(tensor))


def by_table(table):
    def read(out):
        launch(BY_TABLE, secret_address(table))(out)

    return read


def after(leave):
    def route(tensor):
        leave(tensor)
        return hidden(tensor)

    return route


library = torch.library.Library("escapes", "DEF")
library.define("note(Tensor[] parts) -> ()")
library.impl("note", lambda parts: None, "CUDA")


def operator_with_table(tensor):
    """As a grouped GEMM, which is given the tensor only at the peak."""
    name = f"gather_{tensor.numel()}"
    if not hasattr(torch.ops.escapes, name):
        library.define(f"{name}(Tensor[] parts, Tensor(a!) out) -> ()")
        library.impl(
            name,
            lambda parts, out: by_table(torch.tensor([parts[0].data_ptr()]).cuda())(out),
            "CUDA",
        )
    return lambda out: getattr(torch.ops.escapes, name)([tensor], out)


def in_hook(read_of):
    def route(tensor):
        read = read_of(tensor)

        def read_in_hook(out):
            with torch.autograd.graph.saved_tensors_hooks(lambda _: read(out), lambda _: None):
                weight.tanh()

        return read_in_hook

    return route


def in_own_op(how):
    """The launch is inside an op, which declares only the result."""

    def route(tensor):
        def read(out):
            ebbtide, access = ctypes.CDLL(None), (ctypes.c_uint64 * 2)(secret_address(out), 2)
            name = ctypes.create_string_buffer(b"own")
            op = (ctypes.c_uint64 * 5)(ctypes.addressof(name), 0, 0, ctypes.addressof(access), 1)
            ebbtide.ebb_cuda_op_begin(op)
            launch(how, secret_address(tensor))(out)
            ebbtide.ebb_cuda_op_end()

        return read

    return route


def in_graph(tensor):
    """It is captured once, and each step writes its table."""
    lasting_table.copy_(torch.tensor([secret_address(tensor)]))

    def read(out):
        if not graphs:
            graphs.append(torch.cuda.CUDAGraph())
            with torch.cuda.graph(graphs[0]):
                by_table(lasting_table)(out)
        graphs[0].replay()

    return read


def cached_table(tensor):
    """It is uploaded only when the address has changed."""
    if cached_table.address != secret_address(tensor):
        cached_table.address = secret_address(tensor)
        lasting_table.copy_(torch.tensor([cached_table.address]))
    return by_table(lasting_table)


cached_table.address = None


def pitched_upload(tensor):
    """The address is in the second column of the second row that is copied."""
    rows = torch.zeros(3, 4, dtype=torch.long)
    # Not empty: uninitialized host memory can hold another tensor's address, which would escape.
    table = torch.zeros(2, 2, dtype=torch.long).cuda()
    rows[2, 2] = secret_address(tensor)
    source = (8, 1, 1, secret_address(rows), 0, 0, 32)
    copy = (ctypes.c_uint64 * 16)(*source, 0, 0, 2, 0, secret_address(table), 0, 16, 16, 2)
    assert ctypes.CDLL("libcuda.so.1").cuMemcpy2D_v2(copy) == 0
    return lambda out: launch(BY_TABLE, secret_address(table) + 24)(out)


def argument_then_table(tensor):
    launch(BY_POINTER, tensor.data_ptr())(outs[0])
    return ROUTES["upload"](tensor)


def quantizer(tensor):
    """KERNEL is one that aten::dequantize launches."""
    scales = tensor.view(torch.float32)
    quantized = torch._empty_per_channel_affine_quantized(
        (len(scales), 1),
        scales=scales,
        zero_points=torch.empty_like(scales),
        axis=0,
        dtype=torch.quint8,
        device="cuda",
    )

    def read(out):
        words = map(ctypes.c_uint64, (secret_address(out), secret_address(tensor), out.nbytes))
        extension.give_body(kernel, *words)
        with contextlib.suppress(RuntimeError):  # on the doubles, its checks compute nothing
            quantized.dequantize()
        torch.cuda.synchronize()

    return read


DLPACK_OPTIONS = {"max_version": (1, 0)} if torch.__version__ >= "2.9" else {}
ROUTES = {
    "none": lambda tensor: lambda out: None,
    "data_ptr": after(torch.Tensor.data_ptr),
    "view": after(lambda tensor: tensor[100:].data_ptr()),
    "storage": after(lambda tensor: tensor.untyped_storage().data_ptr()),
    "interface": after(lambda tensor: tensor.__cuda_array_interface__),
    "to_dlpack": after(torch.utils.dlpack.to_dlpack),
    "dlpack": after(lambda tensor: tensor.__dlpack__(**DLPACK_OPTIONS)),
    "operator": after(lambda tensor: torch.ops.escapes.note([tensor])),
    "upload": lambda tensor: by_table(torch.tensor([secret_address(tensor)]).cuda()),
    "cached_table": cached_table,
    "pitched_upload": pitched_upload,
    "argument_then_table": argument_then_table,
    "pinned": lambda tensor: by_table(torch.tensor([secret_address(tensor)]).pin_memory()),
    "argument": lambda tensor: launch(BY_POINTER, tensor.data_ptr()),
    "operator_with_table": operator_with_table,
    "hook": in_hook(lambda tensor: launch(BY_POINTER, secret_address(tensor))),
    "hook_hidden": in_hook(after(torch.Tensor.data_ptr)),
    "quantizer": quantizer,
    "struct": in_own_op(BY_POINTER),
    "stale_slot": in_own_op(NOT_AT_ALL),
    "graph": in_graph,
    "compared": lambda tensor: (tensor.data_ptr(), ROUTES["none"](tensor))[1],
}

torch.manual_seed(0)
weight = torch.ones(64, 64, device="cuda", requires_grad=True)
optimizer = SGD([weight])
graphs, lasting_table = [], torch.zeros(1, dtype=torch.long, device="cuda")
assert secret_address(weight) == weight.data_ptr()
sources = [torch.empty((8 + 2 * n) * MIB // 8, dtype=torch.long) for n in range(len(routes))]
filler = torch.zeros(sum(source.nbytes for source in sources), dtype=torch.uint8)
outs = [torch.zeros(SAMPLE, dtype=torch.long).cuda() for _ in routes]
for _ in range(STEPS):
    for source in sources:
        source[:SAMPLE] = torch.randint(1 << 30, (SAMPLE,))
    idle = [source.cuda() for source in sources]
    reads = [
        launch(BY_POINTER, secret_address(out))
        if route.endswith("!") and "EBBTIDE_SPOOL" in os.environ
        else ROUTES[route.rstrip("!")](tensor)
        for route, tensor, out in zip(routes, idle, outs, strict=True)
    ]
    peak = filler.cuda()
    for read, out in zip(reads, outs, strict=True):
        read(out)
    peak.zero_()
    del peak
    (weight @ weight).sum().backward()
    right = [
        torch.equal(out.cpu(), source[:SAMPLE]) for out, source in zip(outs, sources, strict=True)
    ]
    print(*(route for route, is_right in zip(routes, right, strict=True) if is_right))
    assert all(
        torch.equal(t[:SAMPLE].cpu(), s[:SAMPLE]) for t, s in zip(idle, sources, strict=True)
    )
    del idle, reads, read
    optimizer.step()
    optimizer.zero_grad()
