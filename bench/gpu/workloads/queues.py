"""Time a program's small copies behind a large swap that is queued in each of several ways.

Prints a line of JSON for each direction and way, as soon as it is measured.
"""

from __future__ import annotations

import argparse
import functools
import itertools
import json
import time
from collections.abc import Callable
from dataclasses import dataclass
from statistics import median

import torch

from bench.gpu.workloads import driver
from bench.gpu.workloads.turn import wait_for_turn

TRIALS = 3
PRODUCTS = 12  # on an H100, they end before a swap of 1 GiB does

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--tiny", action="store_true")
tiny = parser.parse_args().tiny
size_bytes, width = (1 << 16, 64) if tiny else (1 << 30, 8192)


@dataclass
class Swap:
    source: torch.Tensor
    target: torch.Tensor
    streams: list[torch.cuda.Stream]

    def chunks(self, count: int) -> list[tuple[torch.Tensor, torch.Tensor]]:
        return list(zip(self.target.chunk(count), self.source.chunk(count), strict=True))


def on_one_stream(swap: Swap, between: Callable[[], object] = lambda: None) -> None:
    with torch.cuda.stream(swap.streams[0]):
        for target, source in swap.chunks(64):
            target.copy_(source, non_blocking=True)
            between()


def on_two_streams(swap: Swap, count: int) -> None:
    """Each chunk waits for the one before it, so at most one is in the link's queue."""
    pairs = itertools.cycle([swap.streams, swap.streams[::-1]])
    for (target, source), (stream, other) in zip(swap.chunks(count), pairs, strict=False):
        stream.wait_stream(other)
        with torch.cuda.stream(stream):
            target.copy_(source, non_blocking=True)


def by_kernel(swap: Swap, blocks: int) -> None:
    with torch.cuda.stream(swap.streams[0]):
        driver.copy(swap.source.data_ptr(), swap.target.data_ptr(), size_bytes, blocks)


def record_event() -> None:
    torch.cuda.Event().record()


def empty_kernel() -> None:
    driver.launch("copy", 1, 1, 0, 0, 0)


WAYS: dict[str, Callable[[Swap], None]] = {
    "64 chunks on one stream": on_one_stream,
    "64 chunks on two streams": functools.partial(on_two_streams, count=64),
    "128 chunks on two streams": functools.partial(on_two_streams, count=128),
    "an event after each chunk": functools.partial(on_one_stream, between=record_event),
    "a kernel after each chunk": functools.partial(on_one_stream, between=empty_kernel),
    "a kernel of 4 blocks": functools.partial(by_kernel, blocks=4),
    "a kernel of 8 blocks": functools.partial(by_kernel, blocks=8),
}
BOTH_WAYS = list(WAYS)[:2]


def urgent_read() -> None:
    with torch.cuda.stream(urgent):
        word.item()


def copy_on_device() -> None:
    small[4:].copy_(small[:4])
    torch.cuda.current_stream().synchronize()


def read_by_kernel() -> None:
    driver.copy(small.data_ptr(), mapped.data_ptr(), mapped.nbytes, blocks=1)
    torch.cuda.current_stream().synchronize()


SMALL_COPIES: dict[str, Callable[[], object]] = {
    "read": lambda: word.item(),
    "read at high priority": urgent_read,
    "read by a kernel": read_by_kernel,
    "upload": lambda: word.copy_(pageable),
    "copy on the device": copy_on_device,
}


def multiply() -> None:
    for _ in range(PRODUCTS):
        torch.mm(matrix, matrix, out=product)
    torch.cuda.current_stream().synchronize()


def seconds(queue: Callable[[], None], then: Callable[[], object]) -> tuple[float, float, float]:
    """The medians of the time to queue, of the time for what follows, and of the whole."""
    trials = []
    for _ in range(TRIALS):
        times = []
        for action in (torch.cuda.synchronize, queue, then, torch.cuda.synchronize):
            action()
            times.append(time.perf_counter())
        trials.append((times[1] - times[0], times[2] - times[1], times[3] - times[0]))
    queue_s, then_s, whole_s = map(median, zip(*trials, strict=True))
    return queue_s, then_s, whole_s


def measure(name: str, way: Callable[[Swap], None], *swaps: Swap) -> None:
    def queue() -> None:
        for swap in swaps:
            way(swap)

    ends = [(swap.source[-256:], swap.target[-256:]) for swap in swaps]
    for source, target in ends:
        source.copy_(torch.randint(256, (256,), dtype=torch.uint8))
        target.copy_(torch.zeros(256, dtype=torch.uint8))
    mapped.zero_()
    queue_s, _, alone_s = seconds(queue, lambda: None)
    waits = {kind: seconds(queue, copy)[1] for kind, copy in SMALL_COPIES.items()}
    gemm_alone_s = seconds(lambda: None, multiply)[1]  # anew, as the GPU's clock drifts
    _, gemm_s, beside_s = seconds(queue, multiply)
    pairs = [*ends, (small[:4], mapped)]
    line = {
        "name": name,
        "right": all(torch.equal(source.cpu(), target.cpu()) for source, target in pairs),
        "bytes": size_bytes * len(swaps),
        "wait_s": waits,
        "queue_s": queue_s,
        "alone_s": alone_s,
        "beside_gemm_s": beside_s,
        "gemm_slowdown": gemm_s / gemm_alone_s - 1,
    }
    print(json.dumps(line), flush=True)


wait_for_turn()
near = torch.empty(2, size_bytes, dtype=torch.uint8, device="cuda")
far = torch.empty(2, size_bytes, dtype=torch.uint8, pin_memory=True)
out = Swap(near[0], far[0], [torch.cuda.Stream(), torch.cuda.Stream()])
back = Swap(far[1], near[1], [torch.cuda.Stream(), torch.cuda.Stream()])
urgent = torch.cuda.Stream(priority=-1)
pageable: torch.Tensor = torch.ones(1)
word: torch.Tensor = pageable.cuda()
small, mapped = torch.arange(1.0, 9.0).cuda(), torch.zeros(4, pin_memory=True)
matrix, product = torch.randn(2, width, width, dtype=torch.bfloat16, device="cuda")

measure("no swap", on_one_stream)
for label, way in WAYS.items():
    measure(f"out, {label}", way, out)
    measure(f"in, {label}", way, back)
for label in BOTH_WAYS:
    measure(f"out and in, {label}", WAYS[label], out, back)
