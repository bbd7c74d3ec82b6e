"""Calls ebbtide.enable() in the way that its arguments name, trains, and prints a digest."""

import os
import sys

import ebbtide

case, device, budget = sys.argv[1:4]
assert "torch" not in sys.modules
print("began", flush=True)


def attempt(**arguments):
    try:
        print(ebbtide.enable(**arguments))
    except (ebbtide.EnableError, TypeError) as error:
        print(error)


if case == "first":
    attempt(budget=budget, restart=True)

import torch  # noqa: E402
from optimizers import AdamW  # noqa: E402

torch.cuda.is_available()
if case == "refusals":
    attempt()
    for wrong in ("lots", "50%", 0, 1.5, "auto"):
        attempt(budget=wrong)
    attempt(plan="absent.db")
    attempt(plan="plan.db", budget=1 << 20)
    early = torch.ones(1 << 20)
    attempt(plan="plan.db")
    del early
    attempt(plan="plan.db")
    attempt(plan="plan.db")
    attempt(budget=budget)
elif case == "late":
    torch.ones(1, device=device)
    attempt(budget=budget)
elif case == "forked":
    if os.fork():
        sys.exit(os.waitstatus_to_exitcode(os.wait()[1]))
    attempt(budget=int(budget))
elif case == "budget":
    attempt(budget=budget)

torch.manual_seed(0)
width = 512 if device == "cuda" else 128
layers = [torch.nn.Sequential(torch.nn.Linear(width, width), torch.nn.Tanh()) for _ in range(8)]
model = torch.nn.Sequential(*layers).to(device)
optimizer = AdamW(model.parameters())
for _ in range(6):
    optimizer.zero_grad()
    loss = model(torch.randn(8 * width, width).to(device)).square().mean()
    loss.backward()
    optimizer.step()
    losses = loss.item()
print(losses.hex() if device == "cpu" else "trained")
