"""Training under torch.compile, in the given mode. Prints the bytes in use after each step."""

import ctypes
import struct
import sys

import torch

try:
    from torch._inductor.runtime.static_triton_launcher import (
        StaticallyLaunchedTritonKernel as Kernel,
    )
except ImportError:  # before torch 2.11
    from torch._inductor.runtime.static_cuda_launcher import StaticallyLaunchedCudaKernel as Kernel


def load_kernel(kernel, device, load=Kernel.load_kernel):
    """A real driver reads a kernel's layout from its image. The double has to be told."""
    sizes = [8 if kind in "OlKd" else 4 for kind in kernel.arg_tys]
    layout = b"".join(struct.pack("NN", 8 * i, size) for i, size in enumerate(sizes))
    name = kernel.name.encode()
    words = [ctypes.cast(text, ctypes.c_void_p).value for text in (name, layout)]
    control = ctypes.CDLL("libcuda.so.1").cuda_double_control
    control.restype = ctypes.POINTER(ctypes.CFUNCTYPE(None, ctypes.c_char_p))
    control()[0](struct.pack("PPPNQ", words[0], 0, words[1], len(sizes), 0))
    load(kernel, device)


Kernel.load_kernel = load_kernel

layers = [m for _ in range(4) for m in (torch.nn.Linear(512, 512), torch.nn.GELU())]
model = torch.nn.Sequential(*layers).cuda()
optimizer = torch.optim.SGD(model.parameters())
compiled = torch.compile(model, mode=sys.argv[1])
for _ in range(6):
    optimizer.zero_grad()
    compiled(torch.randn(4096, 512).cuda()).sum().backward()
    optimizer.step()
    print(torch.cuda.memory_stats()["requested_bytes.all.current"])
