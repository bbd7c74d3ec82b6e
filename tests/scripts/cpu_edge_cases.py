"""cpu_edge_cases.py CASE: trains on the CPU, with evaluation, loader workers or the like.

Prints everything that it computes.
"""

import hashlib
import io
import sys
import time

import torch
from optimizers import AdamW

case = sys.argv[1]


def delay_first_worker(worker):
    """So that the second batch arrives before the first."""
    if case == "slow-worker" and worker == 0:
        time.sleep(0.3)


torch.manual_seed(0)
layers = [m for _ in range(10) for m in (torch.nn.Linear(256, 256), torch.nn.Tanh())]
model = torch.nn.Sequential(*layers)
optimizer = AdamW(model.parameters(), lr=1e-3)
data = torch.utils.data.TensorDataset(torch.randn(512 * 4, 256))
rows = range(len(data) - 400 * (case == "short"))
workers = 2 if case in ("workers", "slow-worker") else 0
loader = torch.utils.data.DataLoader(
    data, 512, sampler=rows, num_workers=workers, worker_init_fn=delay_first_worker
)
views = [p.detach().numpy() for p in model.parameters()] if case == "hidden" else []


def digest(buffer):
    return hashlib.sha256(buffer).hexdigest()


def touch_weights(*_):
    """Reads and writes every weight behind PyTorch's back, whether or not it is in memory."""
    for view in views:
        view.flat[0] += 0.01 * view.flat[-1]


if case == "hidden":
    for layer in layers[::6]:
        layer.register_forward_hook(touch_weights)

for _ in range(2):
    for (batch,) in loader:
        optimizer.zero_grad()
        loss = torch.nn.functional.mse_loss(model(batch), batch)
        loss.backward()
        optimizer.step()
        if case != "quiet":
            print(loss.item().hex())
    if case == "evaluate":
        with torch.no_grad():
            print(model(data.tensors[0][:700]).sum().item().hex())
        saved = io.BytesIO()
        torch.save(model.state_dict(), saved)
        print(digest(saved.getvalue()))

if case == "too-big":
    try:
        torch.zeros(1 << 28)
    except torch.OutOfMemoryError:
        print("out of memory")
    with torch.autograd.profiler.profile(profile_memory=True) as profile:
        torch.ones(1000).sum()
    print(max(event.cpu_memory_usage for event in profile.function_events))
print([digest(p.detach().numpy().tobytes()) for p in model.parameters()])
