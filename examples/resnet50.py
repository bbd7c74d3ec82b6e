"""Train torchvision's ResNet-50 on random images with SGD. It knows nothing of ebbtide."""

import argparse

import torch
import torchvision

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--model", default="resnet50", help="any of torchvision's classifiers")
parser.add_argument("--batch", type=int, default=8)
parser.add_argument("--pixels", type=int, default=224)
parser.add_argument("--steps", type=int, default=6)
options = parser.parse_args()

torch.manual_seed(0)
model = torchvision.models.get_model(options.model)
optimizer = torch.optim.SGD(model.parameters(), lr=0.01, momentum=0.9)
for step in range(options.steps):
    images = torch.randn(options.batch, 3, options.pixels, options.pixels)
    labels = torch.randint(1000, (options.batch,))
    optimizer.zero_grad()
    loss = torch.nn.functional.cross_entropy(model(images), labels)
    loss.backward()
    optimizer.step()
    print(f"step {step} loss {loss.item()!r}", flush=True)
