"""Which device this is, and where its libraries are. Run as a module, it asks the driver."""

from __future__ import annotations

import contextlib
import ctypes
import importlib.util
import json
import os
import subprocess
import sys
from pathlib import Path

from bench.common import ROOT
from bench.gpu.table import Device

LIMIT_S = 60


class NoDevice(Exception):
    pass


def release() -> str:
    query = ["nvidia-smi", "--query-gpu=driver_version", "--format=csv,noheader"]
    with contextlib.suppress(OSError, subprocess.SubprocessError, IndexError):
        return subprocess.check_output(query, text=True, timeout=LIMIT_S / 2).split()[0]
    return "of unknown release"


def ask_driver() -> dict[str, object]:
    try:
        driver = ctypes.CDLL("libcuda.so.1")
    except OSError as fault:
        sys.exit(str(fault))
    name, version = ctypes.create_string_buffer(256), ctypes.c_int()
    if code := driver.cuInit(0) or driver.cuDeviceGetName(name, len(name), 0):
        sys.exit(f"the driver gave error {code}")
    driver.cuDriverGetVersion(ctypes.byref(version))
    double = hasattr(driver, "cuda_double_control")
    cuda = f"CUDA {version.value // 1000}.{version.value % 1000 // 10}"
    words = f"{'double' if double else release()} ({cuda})"
    return {"name": name.value.decode(errors="replace"), "driver": words, "double": double}


def identify() -> Device:
    command = [sys.executable, "-m", "bench.gpu.machine"]
    try:
        done = subprocess.run(command, capture_output=True, text=True, cwd=ROOT, timeout=LIMIT_S)
    except subprocess.TimeoutExpired:
        raise NoDevice(f"the driver did not answer in {LIMIT_S} s") from None
    if done.returncode:
        raise NoDevice(done.stderr.strip() or f"asking the driver ended with {done.returncode}")
    return Device(**json.loads(done.stdout))


def toolkit_env() -> dict[str, str]:
    """Lets a C program find libcupti and libcudart, which torch finds for itself."""
    toolkit = Path(os.environ.get("CUDA_HOME") or "/usr/local/cuda")
    places = [toolkit / "extras" / "CUPTI" / "lib64", toolkit / "lib64"]
    if (torch := importlib.util.find_spec("torch")) and torch.origin:
        wheels = Path(torch.origin).parents[1] / "nvidia"
        places[:0] = [wheels / name / "lib" for name in ("cu13", "cuda_cupti", "cuda_runtime")]
    paths = [os.environ.get("LD_LIBRARY_PATH"), *(str(p) for p in places if p.is_dir())]
    return {"LD_LIBRARY_PATH": ":".join(filter(None, paths))}


if __name__ == "__main__":
    print(json.dumps(ask_driver()))
