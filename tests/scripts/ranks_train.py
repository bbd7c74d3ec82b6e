"""Data-parallel CPU training under torchrun: ranks_train.py WAY [steps=N] [kill=RANK] [wait=N,N].

WAY is ddp, fsdp, or manual, which averages each gradient with a collective of its own while the
backward pass goes on. Each rank leaves its losses and a digest of its weights in losses-RANK.
After a step that it is to wait at, it leaves waiting-N-RANK and waits for go-N.
"""

import hashlib
import os
import signal
import sys
import time
from pathlib import Path

import torch
import torch.distributed as dist

LAYERS, WIDTH, BATCH = 6, 128, 4096
way, options = sys.argv[1], dict(word.split("=") for word in sys.argv[2:])

torch.set_num_threads(1)
dist.init_process_group("gloo")
rank = dist.get_rank()
torch.manual_seed(0)
layers = [
    torch.nn.Sequential(torch.nn.Linear(WIDTH, WIDTH), torch.nn.Tanh()) for _ in range(LAYERS)
]
model = torch.nn.Sequential(*layers)
flights = []
if way == "ddp":
    model = torch.nn.parallel.DistributedDataParallel(model, bucket_cap_mb=0.1)
elif way == "fsdp":
    from torch.distributed.device_mesh import init_device_mesh
    from torch.distributed.fsdp import fully_shard

    mesh = init_device_mesh("cpu", (dist.get_world_size(),))
    for module in (*layers, model):
        fully_shard(module, mesh=mesh)
else:
    for weight in model.parameters():
        weight.register_post_accumulate_grad_hook(
            lambda weight: flights.append(dist.all_reduce(weight.grad, async_op=True))
        )

optimizer = torch.optim.SGD(model.parameters(), lr=0.1, momentum=0.9)
torch.manual_seed(1 + rank)
lines = []
for step in range(int(options.get("steps", 8))):
    optimizer.zero_grad()
    batch = torch.randn(BATCH + 64 * rank, WIDTH)  # so the last rank is the worst
    loss = torch.nn.functional.mse_loss(model(batch), batch)
    loss.backward()
    while flights:
        flights.pop().wait()
    optimizer.step()
    mean = loss.detach().clone()
    dist.all_reduce(mean)
    lines.append(f"{loss.item().hex()} {mean.item().hex()}")
    if step == 4 and options.get("kill") == str(rank):
        os.kill(os.getpid(), signal.SIGKILL)
    if str(step + 1) in options.get("wait", "").split(","):
        Path(f"waiting-{step + 1}-{rank}").touch()
        while not Path(f"go-{step + 1}").exists():
            time.sleep(0.02)

weights = [w.full_tensor() if way == "fsdp" else w for w in model.parameters()]
lines.append(hashlib.sha256(b"".join(w.detach().numpy().tobytes() for w in weights)).hexdigest())
Path(f"losses-{rank}").write_text("\n".join(lines))
dist.destroy_process_group()
