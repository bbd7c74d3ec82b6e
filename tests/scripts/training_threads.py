"""Threads that train heads of their own through one shared trunk, whose gradients they all take.

The trunk is written to in place with no lock, by amounts of zero, so that losses can be compared.
"""

import threading

import torch
from optimizers import SGD
from torch import nn

WORKERS, STEPS = 3, 8

torch.manual_seed(0)
torch.set_num_threads(1)
trunk = nn.Sequential(*(layer for _ in range(12) for layer in (nn.Linear(64, 64), nn.Tanh())))
heads = [nn.Linear(64, 1) for _ in range(WORKERS)]
losses = [[] for _ in heads]
together = threading.Barrier(WORKERS)


def work(index):
    head, random = heads[index], torch.Generator().manual_seed(index)
    optimizer = SGD(head.parameters(), lr=0.1)
    shared = list(trunk.parameters())
    for step in range(STEPS):
        if step in (1, STEPS - 1):
            together.wait()
        loss = (head(trunk(torch.randn(4096, 64, generator=random))) - 1).square().mean()
        head.weight.grad, head.bias.grad, *rest = torch.autograd.grad(
            loss, [*head.parameters(), *shared]
        )
        for weight, gradient in zip(shared, rest, strict=True):
            weight.data.add_(gradient, alpha=0)
        losses[index].append((loss.item(), rest[0].sum().item()))
        optimizer.step()


threads = [threading.Thread(target=work, args=(i,)) for i in range(WORKERS)]
for thread in threads:
    thread.start()
for thread in threads:
    thread.join()
print(losses)
