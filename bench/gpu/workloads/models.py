"""Train well-known models at sizes where activations dominate. It knows nothing of ebbtide.

The models that are named train together, on the sum of their losses. NAME:bf16 uses autocast. It
prints each step's loss, and last a digest of the weights, the buffers and the generators' states.
"""

from __future__ import annotations

import argparse
import functools
import hashlib
import sys
from collections.abc import Iterable
from typing import Any

import torch
import torch._dynamo  # an optimizer would import it during the turn
import training
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint

from bench.gpu.workloads import driver
from bench.gpu.workloads.low_rank import add_adapters
from bench.gpu.workloads.turn import wait_for_turn

NAMES = ("resnet50", "vit", "llama", "gpt2", "lora")
CLASSES, VOCABULARY, HEAD, DROPOUT = 100, 512, 64, 0.1

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("models", nargs="+", choices=[n + end for n in NAMES for end in ("", ":bf16")])
parser.add_argument("--checkpoint", action="store_true", help="compute each block again")
parser.add_argument("--narrow", action="store_true", help="fewer channels and layers")
parser.add_argument("--batch", type=int, default=16)
parser.add_argument("--on-request", action="store_true", help="each step waits for a line of input")
options = training.parse(parser)
device, names = options.device, {word.split(":")[0] for word in options.models}
width, layers = (128, 3) if options.narrow else (256, 6)
if names & {"resnet50", "vit"}:
    import torchvision
if names & {"llama", "gpt2", "lora"}:
    from transformers import GPT2LMHeadModel, LlamaForCausalLM


class Task(nn.Module):
    """A model with its data. Calling it gives a loss."""

    def __init__(self, model: nn.Module, blocks: Iterable[nn.Module], size: int) -> None:
        super().__init__()
        self.model, self.size = model, size
        for block in blocks if options.checkpoint else []:
            block.forward = functools.partial(checkpoint, block.forward, use_reentrant=False)


class Images(Task):
    def forward(self) -> Tensor:
        images = torch.randn(options.batch, 3, self.size, self.size, device=device)
        labels = torch.randint(CLASSES, (options.batch,), device=device)
        return nn.functional.cross_entropy(self.model(images), labels)


class Text(Task):
    def forward(self) -> Tensor:
        tokens = torch.randint(VOCABULARY, (options.batch, self.size), device=device)
        # With no cache, transformers branches on a kernel's result, which a test double lacks.
        use_cache = device.type == "cuda" and driver.on_a_double()
        loss: Tensor = self.model(input_ids=tokens, labels=tokens, use_cache=use_cache).loss
        return loss


def resnet50() -> Task:
    channels, pixels = (8, 96) if options.narrow else (64, 160)
    model = torchvision.models.resnet50(num_classes=CLASSES, width_per_group=channels)
    return Images(model, [*model.layer1, *model.layer2, *model.layer3, *model.layer4], pixels)


def vit() -> Task:
    shape = {"image_size": 88, "patch_size": 8, "num_layers": layers, "num_heads": width // HEAD}
    model = torchvision.models.VisionTransformer(
        **shape, hidden_dim=width, mlp_dim=4 * width, dropout=DROPOUT, num_classes=CLASSES
    )
    model.heads.head.reset_parameters()  # torchvision's zeros would pass no gradient back
    return Images(model, model.encoder.layers, shape["image_size"])


def llama_model() -> Any:
    shape = {"hidden_size": width, "intermediate_size": 3 * width, "num_hidden_layers": layers}
    heads = {"num_attention_heads": width // HEAD, "num_key_value_heads": width // HEAD // 2}
    return LlamaForCausalLM(LlamaForCausalLM.config_class(vocab_size=VOCABULARY, **shape, **heads))


def llama() -> Task:
    """Its only dropout is in attention."""
    model = llama_model()
    for layer in model.model.layers:
        layer.self_attn.attention_dropout = DROPOUT
    return Text(model, model.model.layers, 128)


def lora() -> Task:
    """With no dropout, so that the CPU too has fused attention."""
    model = llama_model().requires_grad_(False)
    add_adapters(model.model.layers)
    return Text(model, model.model.layers, 128)


def gpt2() -> Task:
    """Its configuration has dropout by default."""
    shape = {"n_embd": width, "n_layer": layers, "n_head": width // HEAD, "n_positions": 128}
    words = {"vocab_size": VOCABULARY, "bos_token_id": 0, "eos_token_id": 0}
    model = GPT2LMHeadModel(GPT2LMHeadModel.config_class(**shape, **words))
    model.loss_type = "ForCausalLM"  # its default, which it would warn of
    return Text(model, model.transformer.h, 128)


def loss_of(word: str) -> Tensor:
    with torch.autocast(device.type, torch.bfloat16, enabled=word.endswith(":bf16")):
        loss: Tensor = tasks[word]()
    return loss


def state_digest(model: nn.Module) -> str:
    states = [torch.get_rng_state()]
    states += [torch.cuda.get_rng_state(device)] if device.type == "cuda" else []
    digest = hashlib.sha256(training.weights_digest(model).encode())
    for state in states:
        digest.update(state.numpy().tobytes())
    return digest.hexdigest()


wait_for_turn()
makers = {maker.__name__: maker for maker in (resnet50, vit, llama, gpt2, lora)}
tasks = nn.ModuleDict({word: makers[word.split(":")[0]]() for word in options.models})
training.prepare(tasks.train(), options)
trained = [weight for weight in tasks.parameters() if weight.requires_grad]
if names == {"resnet50"}:
    optimizer: torch.optim.Optimizer = torch.optim.SGD(trained, lr=0.001, momentum=0.9)
else:
    optimizer = torch.optim.AdamW(trained, lr=1e-4)
for step in training.steps(tasks, options, state_digest):
    if options.on_request and not sys.stdin.readline():
        break
    loss = torch.stack([loss_of(word) for word in tasks]).sum()
    loss.backward()
    optimizer.step()
    optimizer.zero_grad()
    print(f"step {step} loss {loss.item()!r}", flush=True)
print("state", state_digest(tasks))
