"""Trains weights that are mapped from files in each way, then checks what mappings promise."""

import hashlib
import os
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import torch
from optimizers import SGD
from safetensors import safe_open
from safetensors.torch import load_file

WIDTH = 256


def load_weights():
    whole = torch.from_file("raw.bin", size=WIDTH * WIDTH)
    storage = torch.UntypedStorage.from_file("raw.bin", False, 4 * WIDTH * WIDTH)
    weights = [whole, torch.empty(0).set_(storage)]
    weights += torch.load("model.pt", mmap=True).values()
    weights += [w for name, w in sorted(load_file("model.safetensors").items())]
    print([w.storage_offset() for w in weights])
    return [w.view(WIDTH, WIDTH).requires_grad_() for w in weights]


def train(weights, steps):
    optimizer = SGD(weights, lr=0.1)
    torch.manual_seed(0)
    for _ in range(steps):
        x = torch.randn(512, WIDTH)
        for w in weights:
            x = (x @ w).tanh()
        x.square().mean().backward()
        del x
        optimizer.step()
        optimizer.zero_grad()
    print(hashlib.sha256(b"".join(w.detach().numpy().tobytes() for w in weights)).hexdigest())
    print([w.data_ptr() % 64 for w in weights])


def check_aliases():
    with safe_open("model.safetensors", "pt") as file:
        first, second = file.get_tensor("0"), file.get_slice("0")[:2]
        first.fill_(3)
        assert second.eq(3).all()
        del first, second
        for value in range(3, 9):  # each is freed before the next is asked for
            assert file.get_tensor("0").add_(1).eq(value + 1).all()
    assert not load_file("model.safetensors")["0"].eq(9).any()
    storage = torch.UntypedStorage.from_file("model.safetensors", False, 4096)
    storage[100:200].fill_(7)
    assert storage[150:250][0] == storage[199] == 7


def check_loading_in_threads():
    def load(_):
        with safe_open("model.safetensors", "pt") as file:
            return [file.get_tensor(name).shape for name in "0123"]

    with ThreadPoolExecutor(3) as pool:
        assert all(shapes == [(WIDTH * WIDTH,)] * 4 for shapes in pool.map(load, range(100)))


def check_shared_writes():
    torch.from_file("shared.bin", shared=True, size=4).fill_(1)
    assert Path("shared.bin").read_bytes() == torch.ones(4).numpy().tobytes()
    torch.save({"w": torch.zeros(4)}, "shared.pt")
    with torch.serialization.set_default_mmap_options(1):  # MAP_SHARED
        torch.load("shared.pt", mmap=True)["w"].fill_(2)
    assert torch.load("shared.pt")["w"].eq(2).all()


def check_larger_than_the_budget():
    large = torch.from_file("large.bin", size=os.path.getsize("large.bin") // 4)
    large.add_(2)
    if not os.fork():
        os._exit(int(large[-1].item() != 2))
    assert os.wait()[1] == 0 and large.min() == large.max() == 2


def check_nearly_the_budget():
    """It fits in 3 MiB, but not beside the results."""
    weight = torch.from_file("large.bin", size=2816 * WIDTH).view(2816, WIDTH).add_(1)
    assert (torch.ones(32, WIDTH) @ weight.t()).eq(WIDTH).all()
    assert weight.bfloat16().eq(1).all()


torch.set_num_threads(1)
if "save" in sys.argv:
    torch.manual_seed(1)
    torch.save({i: torch.randn(WIDTH, WIDTH) * 0.06 for i in range(4)}, "model.pt")
train(load_weights(), 6)
if "check" in sys.argv:
    check_aliases()
    check_loading_in_threads()
    check_shared_writes()
    check_larger_than_the_budget()
    check_nearly_the_budget()
