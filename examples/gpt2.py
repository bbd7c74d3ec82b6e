"""Train transformers' GPT-2 on random tokens with AdamW. It knows nothing of ebbtide."""

import argparse

import torch
import training
import transformers

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--layers", type=int, default=12)
parser.add_argument("--width", type=int, default=768)
parser.add_argument("--vocabulary", type=int, default=50257)
parser.add_argument("--batch", type=int, default=2)
parser.add_argument("--tokens", type=int, default=128)
options = training.parse(parser)

config = transformers.GPT2Config(
    n_layer=options.layers,
    n_embd=options.width,
    n_head=options.width // 64,
    vocab_size=options.vocabulary,
    bos_token_id=0,
    eos_token_id=0,
)
model = transformers.GPT2LMHeadModel(config)
training.prepare(model, options)
optimizer = torch.optim.AdamW(model.parameters(), lr=1e-4)
for step in training.steps(model, options):
    tokens = torch.randint(
        options.vocabulary, (options.batch, options.tokens), device=options.device
    )
    loss = model(tokens, labels=tokens).loss
    loss.backward()
    optimizer.step()
    optimizer.zero_grad()
    print(f"step {step} loss {loss.item()!r}", flush=True)
