"""Data-parallel training on a GPU, through torch's NCCL backend: cuda_ranks.py ddp|fsdp|fsdp2.

It is rank 0 of two, and the double of NCCL plays the other. Kernels compute nothing on the doubles,
so each layer also gathers random bytes in the background during the forward pass, keeps others
idle, and checks both in the backward pass. Prints how many were intact in each step.
"""

import sys

import torch
import torch.distributed as dist

STEPS, LAYERS, WIDTH, BATCH = 6, 4, 1024, 256
IDLE_BYTES, SENT_BYTES = 18 << 20, 3 << 19
way = sys.argv[1]
intact = []


class Check(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        ctx.expected = torch.randint(1 << 62, (IDLE_BYTES // 8,))
        ctx.idle = ctx.expected.to("cuda")
        sent = ctx.expected[: SENT_BYTES // 8].to("cuda")
        ctx.gathered = sent.new_empty(2 * len(sent))
        ctx.work = dist.all_gather_into_tensor(ctx.gathered, sent, async_op=True)
        return x.view_as(x)

    @staticmethod
    def backward(ctx, gradient):
        ctx.work.wait()
        intact.append(
            torch.equal(ctx.idle.cpu(), ctx.expected)
            and torch.equal(ctx.gathered.cpu(), ctx.expected[: SENT_BYTES // 8].repeat(2))
        )
        del ctx.idle, ctx.gathered, ctx.work
        return gradient


class Layer(torch.nn.Linear):
    def forward(self, x):
        return Check.apply(super().forward(x).tanh())


dist.init_process_group("nccl", store=dist.HashStore(), rank=0, world_size=2)
torch.manual_seed(0)
layers = [Layer(WIDTH, WIDTH).to("cuda") for _ in range(LAYERS)]
model = torch.nn.Sequential(*layers)
if way == "ddp":
    model = torch.nn.parallel.DistributedDataParallel(model, init_sync=False, bucket_cap_mb=4)
elif way == "fsdp":
    from torch.distributed.fsdp import FullyShardedDataParallel
    from torch.distributed.fsdp.wrap import ModuleWrapPolicy

    model = FullyShardedDataParallel(model, auto_wrap_policy=ModuleWrapPolicy([Layer]))
else:
    from torch.distributed.fsdp import fully_shard

    for module in (*layers, model):
        fully_shard(module)

optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
for _ in range(STEPS):
    optimizer.zero_grad()
    model(torch.randn(BATCH, WIDTH).to("cuda")).sum().backward()
    optimizer.step()
    print(sum(intact))
    intact.clear()
dist.destroy_process_group()
