"""Train a well-known model on random data, as people do on a GPU. It knows nothing of ebbtide.

Each step has bfloat16 autocast, clips the gradients and reads its loss.
"""

from __future__ import annotations

import argparse
import functools
import hashlib
import random
from collections.abc import Callable
from typing import Any

import torch
import torch._dynamo  # an optimizer would import it during the turn
import training
from torch import nn
from torch.utils.checkpoint import checkpoint

from bench.gpu.workloads.low_rank import add_adapters
from bench.gpu.workloads.turn import wait_for_turn

JOBS = {
    "llama": "Llama with 1.1 billion weights, on 4 x 2048 tokens",
    "gpt2": "GPT-2, on 16 x 1024 tokens",
    "resnet50": "ResNet-50, on 256 images",
    "vit": "ViT-L/16, on 64 images",
    "compiled": "4 layers of that Llama, under torch.compile",
    "lora": "that Llama in bfloat16, frozen, with adapters of rank 16",
    "moe": "a Mixtral of 6 layers and 8 experts",
    "lengths": "that Llama, on 1024 to 2048 tokens a sequence",
    "accumulation": "that Llama, with 4 batches a step",
}
CLASSES = 1000
LENGTHS = 12  # then they repeat, as in a long run, and cuBLAS has loaded their kernels

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("job", choices=JOBS, help="; ".join(map(": ".join, JOBS.items())))
parser.add_argument("--checkpoint", action="store_true", help="compute each layer again")
parser.add_argument("--tiny", action="store_true", help="the same kind of job, in a few MiB")
options = training.parse(parser)
job, tiny, device = options.job, options.tiny, options.device
on_images = job in ("resnet50", "vit")
if on_images:
    from torchvision import models
else:
    import transformers

    family = {"gpt2": "GPT2LMHeadModel", "moe": "MixtralForCausalLM"}.get(job, "LlamaForCausalLM")
    LanguageModel = getattr(transformers, family)  # this is the slow part of its import
lengths = random.Random()


def llama_shape() -> dict[str, int]:
    width, layers = {"moe": (1024, 6), "compiled": (2048, 4)}.get(job, (2048, 16))
    if tiny:
        width, layers = 256, 2
    return {
        "hidden_size": width,
        "intermediate_size": width * (2 if job == "moe" else 4),
        "num_hidden_layers": layers,
        "num_attention_heads": width // 64,
        "num_key_value_heads": 2 if tiny else 8,
        "vocab_size": 512 if tiny else 32000,
    }


def language_model() -> Any:
    if job == "gpt2":
        shape = {"n_layer": 2, "n_embd": 256, "n_head": 4, "vocab_size": 512} if tiny else {}
    else:
        shape = llama_shape() | ({"num_local_experts": 8} if job == "moe" else {})
    # With no cache, transformers branches on a kernel's result, which a test double lacks.
    model = LanguageModel(LanguageModel.config_class(use_cache=tiny, **shape))
    if options.checkpoint:
        model.gradient_checkpointing_enable(gradient_checkpointing_kwargs={"use_reentrant": False})
    if job == "lora":
        add_adapters(model.bfloat16().requires_grad_(False).model.layers)
    return model


def tiny_vit() -> Any:
    with torch.device("cpu"):  # its first weights need NVRTC, which a test double cannot serve
        shape = {"num_layers": 2, "num_heads": 4, "hidden_dim": 256, "mlp_dim": 1024}
        return models.VisionTransformer(image_size=128, patch_size=16, **shape).to(device)


def image_model() -> Any:
    if job == "vit":
        model = tiny_vit() if tiny else models.vit_l_16()
        nn.init.normal_(model.heads.head.weight, std=0.02)  # zeros would pass no gradient back
        layers = list(model.encoder.layers)
    else:
        model = models.resnet18() if tiny else models.resnet50()
        model.to(memory_format=torch.channels_last)
        layers = [*model.layer1, *model.layer2, *model.layer3, *model.layer4]
    for layer in layers if options.checkpoint else []:
        layer.forward = functools.partial(checkpoint, layer.forward, use_reentrant=False)
    return model


def image_loss(forward: Callable[..., Any]) -> torch.Tensor:
    batch, pixels = (32, 128) if tiny else (64 if job == "vit" else 256, 224)
    images = torch.randn(batch, 3, pixels, pixels, device=device)
    images = images.contiguous(memory_format=torch.channels_last)
    labels = torch.randint(CLASSES, (batch,), device=device)
    return nn.functional.cross_entropy(forward(images), labels)


def language_loss(forward: Callable[..., Any]) -> torch.Tensor:
    batch, length = (16, 256) if tiny else (16, 1024) if job == "gpt2" else (4, 2048)
    if job == "lengths":
        length = lengths.randint(length // 2, length)
    tokens = torch.randint(model.config.vocab_size, (batch, length), device=device)
    loss: torch.Tensor = forward(input_ids=tokens, labels=tokens).loss
    return loss


def checksum(model: nn.Module) -> str:
    """Each weight's bits are summed where they are: hashing GiBs would outlast the training."""
    words = (w.detach().view(torch.int32) for w in model.parameters() if w.requires_grad)
    sums = [tensor.sum(dtype=torch.int32).item() for tensor in words]
    return hashlib.sha256(repr(sums).encode()).hexdigest()


wait_for_turn()
with device:
    model = (image_model() if on_images else language_model()).train()
trained = [weight for weight in model.parameters() if weight.requires_grad]
if job == "resnet50":
    optimizer: torch.optim.Optimizer = torch.optim.SGD(trained, lr=0.01, momentum=0.9)
else:
    optimizer = torch.optim.AdamW(trained, lr=1e-4, fused=True)
forward = torch.compile(model) if options.compile or job == "compiled" else model
for step in training.steps(model, options, checksum):
    if step % LENGTHS == 0:
        lengths.seed(0)
    for _ in range(4 if job == "accumulation" else 1):
        with torch.autocast(device.type, torch.bfloat16):
            loss = image_loss(forward) if on_images else language_loss(forward)
        loss.backward()
    nn.utils.clip_grad_norm_(trained, max_norm=1.0)
    optimizer.step()
    optimizer.zero_grad()
    print(f"step {step} loss {loss.item()!r}", flush=True)
