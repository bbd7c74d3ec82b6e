"""Ordinary ways of training, in any combination, on a model whose activations dominate.

It prints each step's loss, and last a digest of the weights, buffers and the generator's state.
Under torchrun, with ddp or fsdp, each rank writes that to losses-RANK instead.
"""

import argparse
import hashlib
import random
import sys

import torch
import torch.distributed as dist
from torch import nn
from torch.utils.checkpoint import checkpoint

WAYS = ("accumulate", "lengths", "checkpoint", "reentrant", "autocast", "compile", "ddp", "fsdp")
WAYS += ("history",)  # 24 wide tensors that last, and that only the end of a step uses
LAYERS, NARROW, WIDE = 10, 32, 256


class Layer(nn.Module):
    def __init__(self):
        super().__init__()
        self.norm = nn.BatchNorm1d(NARROW)
        self.up, self.down = nn.Linear(NARROW, WIDE), nn.Linear(WIDE, NARROW)

    def forward(self, x):
        hidden = nn.functional.gelu(self.up(self.norm(x)))
        return x + self.down(nn.functional.dropout(hidden, 0.1).relu_())


class Model(nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = nn.ModuleList(Layer() for _ in range(LAYERS))

    def forward(self, x):
        for number, layer in enumerate(self.layers):
            way = {2: "checkpoint", 5: "reentrant"}.get(number)
            reentrant = way == "reentrant"
            x = checkpoint(layer, x, use_reentrant=reentrant) if way in ways else layer(x)
        return x


def distribute(model):
    if "ddp" in ways:
        return nn.parallel.DistributedDataParallel(
            model, bucket_cap_mb=0.1, init_sync=not options.alone
        )
    from torch.distributed.device_mesh import init_device_mesh
    from torch.distributed.fsdp import fully_shard

    mesh = init_device_mesh(device.type, (dist.get_world_size(),))
    for module in (*model.layers, model):
        fully_shard(module, mesh=mesh)
    return model


def backward(rows):
    batch = torch.randn(rows, NARROW, device=device)
    with torch.autocast(device.type, torch.bfloat16, enabled="autocast" in ways):
        loss = (model(batch) - batch.sin()).square().mean()
    loss.backward()
    return loss.item().hex()


def state_digest():
    tensors = [
        t.full_tensor() if hasattr(t, "full_tensor") else t for t in model.state_dict().values()
    ]
    tensors += history
    tensors.append(torch.cuda.get_rng_state() if device.type == "cuda" else torch.get_rng_state())
    return hashlib.sha256(b"".join(t.cpu().numpy().tobytes() for t in tensors)).hexdigest()


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--do", nargs="*", default=[], choices=WAYS)
parser.add_argument("--device", type=torch.device, default="cpu")
parser.add_argument("--rows", type=int, default=1024, help="a wide tensor has 1 KiB a row")
parser.add_argument("--steps", type=int, default=8)
parser.add_argument("--backend", default="inductor", help="of torch.compile")
parser.add_argument("--alone", action="store_true", help="NCCL's double plays the second rank")
options = parser.parse_args()
ways, device = set(options.do), options.device
distributed = bool(ways & {"ddp", "fsdp"})
if ways & {"checkpoint", "reentrant", "compile", "ddp", "fsdp"}:
    from torch.optim import AdamW
else:
    from optimizers import AdamW

torch.set_num_threads(1)
torch.manual_seed(0)
model = Model().to(device)
if "compile" in ways:
    for layer in model.layers[3], model.layers[7]:
        layer.compile(backend=options.backend)
if distributed:
    alone = {"store": dist.HashStore(), "rank": 0, "world_size": 2} if options.alone else {}
    dist.init_process_group("nccl" if device.type == "cuda" else "gloo", **alone)
    model = distribute(model)
    torch.manual_seed(1 + dist.get_rank())
    sys.stdout = open(f"losses-{dist.get_rank()}", "w")  # noqa: SIM115

history = [torch.zeros(options.rows, WIDE, device=device) for _ in range(24 * ("history" in ways))]
optimizer, lengths = AdamW(model.parameters()), random.Random(0)
for step in range(options.steps):
    rows = [options.rows] * (3 if "accumulate" in ways else 1)
    if "lengths" in ways and step != 2:  # so that any recording has the longest
        rows = [lengths.randint(options.rows // 2, options.rows) for _ in rows]
    print("step", step, *map(backward, rows), flush=True)
    if distributed and options.alone:  # or NCCL's watchdog would free tensors at any time
        dist.group.WORLD._wait_for_pending_works()
    for past in history:
        past.add_(model.layers[0].up.bias.grad)
    optimizer.step()
    optimizer.zero_grad()
print("state", state_digest(), flush=True)
if distributed:
    dist.destroy_process_group()
