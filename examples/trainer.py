"""Hugging Face's Trainer on a small GPT-2 and random tokens, with evaluation and checkpoints.

ebbtide run --budget 200MiB -- python examples/trainer.py --output out
"""

import argparse

import torch
import transformers

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--output", required=True, help="where the checkpoints go")
parser.add_argument("--steps", type=int, default=60)
parser.add_argument("--every", type=int, default=20, help="steps between evaluations and saves")
parser.add_argument("--accumulate", type=int, default=1, help="batches in a step")
parser.add_argument("--layers", type=int, default=4)
parser.add_argument("--width", type=int, default=256)
parser.add_argument("--vocabulary", type=int, default=2000)
parser.add_argument("--batch", type=int, default=8)
parser.add_argument("--tokens", type=int, default=128)
parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
options = parser.parse_args()


def dataset(size: int) -> list[dict[str, list[int]]]:
    rows = torch.randint(options.vocabulary, (size, options.tokens)).tolist()
    return [{"input_ids": row, "labels": row} for row in rows]


transformers.set_seed(0)
config = transformers.GPT2Config(
    n_layer=options.layers,
    n_embd=options.width,
    n_head=options.width // 64,
    n_positions=options.tokens,
    vocab_size=options.vocabulary,
    bos_token_id=0,
    eos_token_id=0,
)
arguments = transformers.TrainingArguments(
    options.output,
    max_steps=options.steps,
    per_device_train_batch_size=options.batch,
    per_device_eval_batch_size=options.batch,
    gradient_accumulation_steps=options.accumulate,
    eval_strategy="steps",
    eval_steps=options.every,
    save_steps=options.every,
    logging_steps=5,
    use_cpu=options.device == "cpu",
    full_determinism=options.device == "cuda",
    disable_tqdm=True,
    report_to="none",
)
transformers.Trainer(
    transformers.GPT2LMHeadModel(config),
    arguments,
    train_dataset=dataset(24 * options.batch * options.accumulate),
    eval_dataset=dataset(3 * options.batch),
).train()
