"""Fine-tunes a model whose weights dominate its memory, with AdamW and gradient clipping.

    large_weights.py DEVICE foreach|fused|default [WORD...]

Prints the bytes of the weights, gradients and state, and a digest of them and of every loss. The
words are `scaler` for a GradScaler, `ddp` to train as one of torchrun's ranks, and `plan=FILE` for
ebbtide.enable(). The doubles compute nothing, so a GPU's digest is of the initial weights.
"""

import hashlib
import os
import sys

import torch
from optimizers import AdamW

device, way, *words = sys.argv[1:]
for word in words:
    if word.startswith("plan="):
        import ebbtide

        assert ebbtide.enable(plan=word.removeprefix("plan="))

STEPS, LAYERS, BATCH = 6, 16, 8
WIDTH = 1024 if device == "cuda" else 512

torch.manual_seed(0)
layers = [(torch.nn.Linear(WIDTH, WIDTH), torch.nn.LayerNorm(WIDTH)) for _ in range(LAYERS)]
model = torch.nn.Sequential(*(module for layer in layers for module in layer)).to(device)
weights = list(model.parameters())
groups = [
    {"params": [weight for weight in weights if weight.dim() > 1]},
    {"params": [weight for weight in weights if weight.dim() == 1], "weight_decay": 0},
]
optimizer = AdamW(groups, **({} if way == "default" else {way: True}))
scaler = torch.amp.GradScaler(device, enabled="scaler" in words)
if "ddp" in words:
    torch.distributed.init_process_group("gloo")
    model = torch.nn.parallel.DistributedDataParallel(model, bucket_cap_mb=2)
    torch.manual_seed(int(os.environ["RANK"]))

digest = hashlib.sha256()
for _ in range(STEPS):
    batch = torch.randn(BATCH, WIDTH).to(device)
    loss = torch.nn.functional.mse_loss(model(batch), batch)
    scaler.scale(loss).backward()
    scaler.unscale_(optimizer)
    torch.nn.utils.clip_grad_norm_(weights, 0.1)
    scaler.step(optimizer)
    scaler.update()
    optimizer.zero_grad()
    if device == "cpu":
        digest.update(repr(loss.item()).encode())

for weight in weights:
    state = optimizer.state[weight].values() if device == "cpu" else ()
    for tensor in (weight.detach(), *state):
        digest.update(tensor.cpu().numpy().tobytes())
os.write(1, f"{4 * sum(weight.nbytes for weight in weights)} {digest.hexdigest()}\n".encode())
