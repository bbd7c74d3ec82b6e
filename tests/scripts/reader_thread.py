"""A thread reads into a tensor in several ways while the model trains, under ebbtide.enable()."""

import ctypes
import os
import threading
import time

import torch

import ebbtide

os.environ["EBBTIDE_PLANNING"] = "off"
ebbtide.enable(budget="3MiB")
torch.set_num_threads(1)

wanted = torch.arange(1 << 16, dtype=torch.float32).numpy().tobytes()
with open("batch", "wb") as file:
    file.write(wanted)
inbox = torch.zeros(1 << 16)
address, libc = inbox.data_ptr(), ctypes.CDLL("libc.so.6")
view = (ctypes.c_char * len(wanted)).from_address(address)
model = torch.nn.Sequential(*(torch.nn.Linear(256, 256) for _ in range(12)))
faults, stop = [], threading.Event()


def read_by_python():
    with open("batch", "rb", buffering=0) as batch:
        return batch.readinto(view)


def read_by_ctypes():
    with open("batch", "rb", buffering=0) as batch:
        return libc.read(batch.fileno(), ctypes.c_void_p(address), ctypes.c_size_t(len(wanted)))


def keep_reading():
    try:
        while not stop.is_set():
            for read in (read_by_python, read_by_ctypes):
                ctypes.memset(address, 0, 4096)
                assert read() == len(wanted) and view.raw == wanted
                time.sleep(0.0001)
    except (AssertionError, OSError) as fault:
        faults.append(fault)


thread = threading.Thread(target=keep_reading)
thread.start()
for _ in range(12):
    inbox.sum()
    model.zero_grad()
    model(torch.ones(64, 256)).sum().backward()
stop.set()
thread.join()
assert not faults, faults
