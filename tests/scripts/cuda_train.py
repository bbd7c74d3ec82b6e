"""Ordinary training on a GPU. Prints torch's memory statistics after each step, as JSON.

Kernels compute nothing on the doubles, so some layers also keep unique bytes from the forward
pass to the backward pass, and count those that come back unchanged.
"""

import json
import sys

import torch
from optimizers import AdamW

STEPS, LAYERS, WIDTH, BATCH = 8, 6, 512, 2048
STASH_BYTES = 6 << 20
intact = []


class Stash(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        ctx.expected = torch.arange(STASH_BYTES // 8) + torch.randint(1 << 62, ())
        ctx.save_for_backward(ctx.expected.to("cuda"))
        return x.view_as(x)

    @staticmethod
    def backward(ctx, gradient):
        intact.append(torch.equal(ctx.saved_tensors[0].cpu(), ctx.expected))
        return gradient


class Layer(torch.nn.Linear):
    def forward(self, x):
        return Stash.apply(super().forward(x).tanh())


torch.manual_seed(0)
model = torch.nn.Sequential(*(Layer(WIDTH, WIDTH) for _ in range(LAYERS))).to("cuda")
optimizer = AdamW(model.parameters())
for step in range(STEPS):
    torch.cuda.reset_peak_memory_stats()
    optimizer.zero_grad()
    batch = torch.randn(BATCH, WIDTH).to("cuda")
    loss = torch.nn.functional.mse_loss(model(batch), batch)
    refused = None
    if "disturbed" in sys.argv and step == 3:
        try:
            torch.empty(1 << 40, dtype=torch.uint8, device="cuda")
        except torch.OutOfMemoryError as error:
            refused = str(error)
        torch.cuda.empty_cache()
    loss.backward()
    if "unmarked" in sys.argv:
        for weight in model.parameters():
            weight.data.sub_(weight.grad, alpha=0.1)
    else:
        optimizer.step()
    report = {"intact": sum(intact), "refused": refused, **torch.cuda.memory_stats()}
    report["memory_allocated"] = torch.cuda.memory_allocated()
    report["max_memory_allocated"] = torch.cuda.max_memory_allocated()
    report["max_memory_reserved"] = torch.cuda.max_memory_reserved()
    print(json.dumps(report))
    intact.clear()
