"""Train torchvision's ViT-B/16 on random images with AdamW. It knows nothing of ebbtide."""

import argparse

import torch
import torchvision
import training

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--layers", type=int, default=12)
parser.add_argument("--width", type=int, default=768)
parser.add_argument("--batch", type=int, default=4)
parser.add_argument("--pixels", type=int, default=224)
options = training.parse(parser)

model = torchvision.models.VisionTransformer(
    image_size=options.pixels,
    patch_size=16,
    num_layers=options.layers,
    num_heads=options.width // 64,
    hidden_dim=options.width,
    mlp_dim=4 * options.width,
)
model.heads.head.reset_parameters()  # torchvision's zeros would hide the other layers from the loss
training.prepare(model, options)
optimizer = torch.optim.AdamW(model.parameters(), lr=1e-4)
training.classify(model, optimizer, options)
