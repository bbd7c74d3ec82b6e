"""What `ebbtide doctor` says of this Python, as the lines that protocol/doctor_result.h describes."""

from __future__ import annotations

import ctypes
import os
import site
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path

from ebbtide_torch import library_path


def put(name: str, state: str, found: str, remedy: str = "") -> None:
    print(name, state, " ".join(found.split()), remedy, sep="\t", flush=True)


def examine_compiler() -> None:
    from ebbtide_torch import build

    try:
        done = subprocess.run([*build.compiler(), "--version"], capture_output=True, check=True)
        put("compiler", "ok", os.fsdecode(done.stdout).partition("\n")[0])
    except (OSError, subprocess.CalledProcessError) as fault:
        put("compiler", "missing", str(fault), "Install g++, or set CXX; the adapter needs it once")


def examine_adapter(name: str, make: Callable[[], Path]) -> None:
    from ebbtide_torch import build

    try:
        ctypes.CDLL(library_path(), mode=ctypes.RTLD_GLOBAL)
        path = make()
        ctypes.CDLL(str(path))
        put(name, "ok", str(path))
    except (OSError, build.BuildError) as fault:
        put(name, "broken", str(fault))


def examine_hook() -> None:
    places = [*site.getsitepackages(), site.getusersitepackages(), *sys.path]
    if any(Path(place, "ebbtide.pth").exists() for place in places):
        put("hook", "ok", "EBBTIDE_PLAN alone reaches this Python")
    else:
        remedy = "Install ebbtide into it with pip, or with 'make hook PYTHON=...'"
        put("hook", "missing", "only 'ebbtide record' and 'run' reach this Python", remedy)


def hint_at_cupti() -> None:
    """A recording uses the CUPTI that torch has loaded."""
    for line in Path("/proc/self/maps").read_text(errors="replace").splitlines():
        if "/libcupti.so" in line:
            print("EBBTIDE_CUPTI", "", line.split(maxsplit=5)[5], "", sep="\t")
            return


def main() -> None:
    for name in ("EBBTIDE_PLAN", "EBBTIDE_BUDGET", "EBBTIDE_SPOOL"):
        os.environ.pop(name, None)
    try:
        import torch
    except ImportError as fault:
        remedy = "--python names the Python that trains; analysis and the C API need none"
        put("torch", "missing", f"{sys.executable}: {fault}", remedy)
        return
    from ebbtide_torch import build, hooks

    flavour = f"for CUDA {torch.version.cuda}" if torch.version.cuda else "without CUDA"
    found = f"{torch.__version__}, {flavour}, in {sys.executable}"
    if torch.__version__ < build.FIRST_WITH_AUTOLOAD:
        put("torch", "broken", f"{found}, cannot load an adapter", f"Use {build.TESTED}")
        return
    if os.environ.get("TORCH_DEVICE_BACKEND_AUTOLOAD", "1") == "1":
        put("torch", "ok", found)
    else:
        remedy = "Unset TORCH_DEVICE_BACKEND_AUTOLOAD"
        put("torch", "broken", f"{found}, is told to load no adapter", remedy)
    examine_compiler()
    examine_adapter("adapter", build.adapter)
    if hooks.may_use_cuda():
        examine_adapter("cuda adapter", build.cuda_adapter)
    examine_hook()
    hint_at_cupti()


if __name__ == "__main__":
    main()
