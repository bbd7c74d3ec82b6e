"""Trains on the CPU with operators that torch releases leave alone, so that a plan stored in
tests/formats keeps matching it. Do not change its operators or sizes. Prints each loss."""

import torch

torch.set_num_threads(1)
torch.manual_seed(0)
weights = [(torch.randn(128, 128) / 11).requires_grad_() for _ in range(8)]
batch = torch.randn(1024, 128)
for _ in range(8):
    x = batch
    for weight in weights:
        x = torch.mm(x, weight).tanh()
    loss = x.mul(x).sum()
    gradients = torch.autograd.grad(loss, weights)
    with torch.no_grad():
        for weight, gradient in zip(weights, gradients, strict=True):
            weight.sub_(gradient, alpha=1e-5)
    print(loss.item().hex())
    del x, loss, gradients, gradient
