"""Train a small model in bfloat16 through the chosen libraries. It knows nothing of ebbtide."""

from __future__ import annotations

import argparse
import contextlib
import os
import signal

import torch
import torch.distributed as dist
import training
from torch import nn

LAYERS, PATCH, HEAD = 6, 4, 64

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--use", action="append", default=[], help="cudnn, sdpa, triton or nccl")
parser.add_argument("--batch", type=int, default=64)
parser.add_argument("--width", type=int, default=512)
parser.add_argument("--workers", type=int, default=0, help="forked, once CUDA is in use")
parser.add_argument("--profile", action="store_true", help="run torch.profiler throughout")
parser.add_argument("--terminate", type=int, metavar="STEPS", help="then send itself SIGTERM")
options = training.parse(parser)
if "triton" in options.use:
    from bench.gpu.workloads.triton_softsign import squash


class Layer(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(width)
        self.up, self.down = nn.Linear(width, 3 * width), nn.Linear(3 * width, width)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        y = self.up(self.norm(x))
        if "sdpa" in options.use:
            q, k, v = y.unflatten(-1, (3, -1, HEAD)).permute(2, 0, 3, 1, 4)
            x = x + nn.functional.scaled_dot_product_attention(q, k, v).transpose(1, 2).flatten(2)
        y = squash(y) if "triton" in options.use else torch.tanh(y)
        out: torch.Tensor = x + self.down(y)
        return out


class Model(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.convolve = nn.Conv2d(8, 8, 3, padding=1) if "cudnn" in options.use else nn.Identity()
        self.layers = nn.Sequential(
            nn.Linear(8 * PATCH * PATCH, width), *(Layer(width) for _ in range(LAYERS))
        )

    def forward(self, images: torch.Tensor) -> torch.Tensor:
        patches = nn.functional.pixel_unshuffle(self.convolve(images), PATCH)
        loss: torch.Tensor = self.layers(patches.flatten(2).mT).float().square().mean()
        return loss


model = Model(options.width)
training.prepare(model, options)
optimizer = torch.optim.AdamW(
    model.parameters(), lr=1e-4, fused=True
)  # its structs hold stale words
if "nccl" in options.use:
    os.environ.setdefault("NCCL_SOCKET_IFNAME", "lo")
    store = torch._C._distributed_c10d.HashStore()
    dist.init_process_group("nccl", store=store, rank=0, world_size=1)
data = torch.utils.data.TensorDataset(torch.randn(options.steps, options.batch, 8, 64, 64))
context = "fork" if options.workers else None
batches = iter(
    torch.utils.data.DataLoader(
        data, batch_size=None, num_workers=options.workers, multiprocessing_context=context
    )
)
with torch.profiler.profile() if options.profile else contextlib.nullcontext():
    for step in training.steps(model, options):
        if step == options.terminate:
            signal.raise_signal(signal.SIGTERM)
        with torch.autocast(options.device.type, torch.bfloat16):
            loss = model(next(batches)[0].to(options.device))
        loss.backward()
        if "nccl" in options.use:
            for weight in model.parameters():
                dist.all_reduce(weight.grad, dist.ReduceOp.AVG)  # a sum of one needs no kernel
        optimizer.step()
        optimizer.zero_grad()
        print(f"step {step} loss {loss.item()!r}", flush=True)
if "nccl" in options.use:
    dist.destroy_process_group()
