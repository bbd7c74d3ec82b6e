"""The checks of `ebbtide doctor` for this Python, printed as protocol/doctor_result.h says."""

from __future__ import annotations

import ctypes
import os
import site
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path

from ebbtide_torch import library_path


def print_result(name: str, state: str, found: str, remedy: str = "") -> None:
    print(name, state, " ".join(found.split()), remedy, sep="\t", flush=True)


def check_compiler() -> None:
    from ebbtide_torch import build

    try:
        done = subprocess.run([*build.compiler(), "--version"], capture_output=True, check=True)
        print_result("compiler", "ok", os.fsdecode(done.stdout).partition("\n")[0])
    except (OSError, subprocess.CalledProcessError) as error:
        print_result(
            "compiler", "missing", str(error), "Install g++, or set CXX; the adapter needs it once"
        )


def check_adapter(name: str, make: Callable[[], Path]) -> None:
    from ebbtide_torch import build

    try:
        ctypes.CDLL(library_path(), mode=ctypes.RTLD_GLOBAL)
        path = make()
        ctypes.CDLL(str(path))
        print_result(name, "ok", str(path))
    except (OSError, build.BuildError) as error:
        print_result(name, "broken", str(error))


def check_cuda_adapter(torch_cuda: str) -> None:
    """pip installs a wheel for the newest CUDA, whatever the driver."""
    from ebbtide_torch import build

    version = ctypes.c_int()
    ctypes.CDLL("libcuda.so.1").cuDriverGetVersion(ctypes.byref(version))
    major = version.value // 1000
    if 0 < major < int(torch_cuda.split(".")[0]):
        found = f"torch is for CUDA {torch_cuda}, but the driver only for CUDA {major}"
        remedy = f"Install a torch that was built for CUDA {major}, or a newer driver"
        print_result("cuda adapter", "broken", found, remedy)
    else:
        check_adapter("cuda adapter", build.cuda_adapter)


def check_hook() -> None:
    places = [*site.getsitepackages(), site.getusersitepackages(), *sys.path]
    if any(Path(place, "ebbtide.pth").exists() for place in places):
        print_result("hook", "ok", "EBBTIDE_PLAN alone reaches this Python")
    else:
        remedy = "Install ebbtide into it with pip, or with 'make hook PYTHON=...'"
        print_result("hook", "missing", "only 'ebbtide record' and 'run' reach this Python", remedy)


def print_cupti_path() -> None:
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
    except ImportError as error:
        remedy = "--python names the Python that trains; analysis and the C API need none"
        print_result("torch", "missing", f"{sys.executable}: {error}", remedy)
        return
    from ebbtide_torch import attach, build, versions

    flavour = f"for CUDA {torch.version.cuda}" if torch.version.cuda else "without CUDA"
    found = f"{torch.__version__}, {flavour}, in {sys.executable}"
    if not versions.is_at_least(versions.FIRST_WITH_AUTOLOAD):
        remedy = f"Use {versions.SUPPORTED}"
        print_result("torch", "broken", f"{found}, cannot load an adapter", remedy)
        return
    if os.environ.get("TORCH_DEVICE_BACKEND_AUTOLOAD", "1") == "1":
        verdict = "supports" if versions.is_supported() else "tries it, but is tested only with"
        print_result("torch", "ok", f"{found}; ebbtide {verdict} {versions.SUPPORTED}")
    else:
        remedy = "Unset TORCH_DEVICE_BACKEND_AUTOLOAD"
        print_result("torch", "broken", f"{found}, is told to load no adapter", remedy)
    check_compiler()
    check_adapter("adapter", build.adapter)
    if attach.may_use_cuda():
        check_cuda_adapter(str(torch.version.cuda))
    check_hook()
    print_cupti_path()


if __name__ == "__main__":
    main()
