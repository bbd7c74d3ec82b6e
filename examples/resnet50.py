"""Train torchvision's ResNet-50 on random images with SGD. It knows nothing of ebbtide."""

import argparse

import torch
import torchvision
import training

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--model", default="resnet50", help="any of torchvision's classifiers")
parser.add_argument("--batch", type=int, default=8)
parser.add_argument("--pixels", type=int, default=224)
options = training.parse(parser)

model = torchvision.models.get_model(options.model)
training.prepare(model, options)
optimizer = torch.optim.SGD(model.parameters(), lr=0.01, momentum=0.9)
training.classify(model, optimizer, options)
