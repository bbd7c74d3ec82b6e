"""What the example scripts share: where they run, how they measure themselves, and a loop."""

from __future__ import annotations

import argparse
import hashlib
import json
import os
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import torch


def parse(parser: argparse.ArgumentParser) -> argparse.Namespace:
    """Add the common options, read the command line and seed torch."""
    parser.add_argument("--steps", type=int, default=6)
    parser.add_argument("--device", type=torch.device, default="cpu", help="as in cuda")
    parser.add_argument("--compile", action="store_true", help="use torch.compile")
    parser.add_argument("--deterministic", action="store_true", help="repeat to the bit on a GPU")
    parser.add_argument("--measure", type=Path, metavar="FILE", help="write times and memory here")
    options = parser.parse_args()
    if options.deterministic:
        os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:8")
        torch.use_deterministic_algorithms(True)
        # Otherwise each torch.empty gains a kernel that ordinary training does not have.
        torch.utils.deterministic.fill_uninitialized_memory = False  # type: ignore[attr-defined]
    torch.manual_seed(0)
    return options


def prepare(model: torch.nn.Module, options: argparse.Namespace) -> None:
    if options.device.type != "cpu":
        model.to(options.device)
    if options.compile:
        model.compile()


def weights_digest(model: torch.nn.Module) -> str:
    digest = hashlib.sha256()
    for tensor in model.state_dict().values():
        digest.update(tensor.cpu().numpy().tobytes())
    return digest.hexdigest()


def steps(
    model: torch.nn.Module,
    options: argparse.Namespace,
    digest: Callable[[torch.nn.Module], str] = weights_digest,
) -> Iterator[int]:
    """Number and time the steps. Each must end by waiting for the device, as loss.item() does."""
    step_ns = []
    for step in range(options.steps):
        began_ns = time.perf_counter_ns()
        yield step
        step_ns.append(time.perf_counter_ns() - began_ns)
    if not options.measure:
        return
    figures: dict[str, object] = {"step_ns": step_ns}
    if options.device.type == "cuda":
        free_bytes, total_bytes = torch.cuda.mem_get_info(options.device)
        figures["device_bytes"] = total_bytes - free_bytes
        figures["reserved_bytes"] = torch.cuda.max_memory_reserved(options.device)
    figures["weights"] = digest(model)
    options.measure.write_text(json.dumps(figures))


def classify(
    model: torch.nn.Module, optimizer: torch.optim.Optimizer, options: argparse.Namespace
) -> None:
    """Train on random images, given the options --batch and --pixels."""
    for step in steps(model, options):
        images = torch.randn(
            options.batch, 3, options.pixels, options.pixels, device=options.device
        )
        labels = torch.randint(1000, (options.batch,), device=options.device)
        optimizer.zero_grad()
        loss = torch.nn.functional.cross_entropy(model(images), labels)
        loss.backward()
        optimizer.step()
        print(f"step {step} loss {loss.item()!r}", flush=True)
