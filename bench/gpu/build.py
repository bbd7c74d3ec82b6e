"""Building the tree and the PyTorch adapters where they are to run."""

from __future__ import annotations

import os
import platform
import sys
from pathlib import Path

from bench.common import BUILD, EBBTIDE, ROOT
from bench.gpu.part import Failed, Part

LIMIT_S = 120
COMPILE_ADAPTERS = """
from concurrent.futures import ThreadPoolExecutor
from ebbtide_torch import build
print(*ThreadPoolExecutor().map(lambda make: make(), [build.adapter, build.cuda_adapter]))
"""


def settings(bundle: Path) -> list[str]:
    machine = (bundle / "machine").read_text().strip()
    if machine != platform.machine():
        raise Failed(f"{bundle} was made on {machine}, and this is {platform.machine()}")
    place = os.path.relpath(bundle, ROOT)  # make cannot take the spaces that ROOT may have
    return [
        "--always-make",  # in a tree that was copied, the files' times prove nothing
        f"CPPFLAGS={os.environ.get('CPPFLAGS', '')} -isystem {place}/include",
        f"LDFLAGS={os.environ.get('LDFLAGS', '')} -L{place}/lib",
        f"CUDA_INCLUDE={place}/cuda",
    ]


def make_tree(part: Part, bundle: Path) -> None:
    with part.item("the tree builds", "yes") as item:
        bundled = bundle.is_dir()
        make = ["make", "-C", ROOT, "-k", f"-j{len(os.sched_getaffinity(0))}", "gpu-programs"]
        command = [*make, *(settings(bundle) if bundled else [])]
        ran = part.attempt("make", command, {"MAKEFLAGS": ""}, part.limit_s)
        advice = "" if bundled else f" (there is no {bundle}; see 'make gpu-bundle')"
        item.judge(ran.status == 0, f"{'with' if bundled else 'no'} bundle", ran.trouble() + advice)


def compile_adapters(part: Part) -> None:
    """Otherwise the first run under ebbtide would, while all the others waited."""
    assert part.scheduler
    with part.item("the PyTorch adapters compile", "yes") as item:
        if not (EBBTIDE.exists() and (BUILD / "lib" / "libebbtide.so").exists()):
            part.scheduler.unbuilt = "it needs ebbtide, which was not built"
            raise Failed(f"{BUILD} lacks the command or the library")
        env = {"PYTHONPATH": f"{BUILD / 'lib/ebbtide/python'}:{os.environ['PYTHONPATH']}"}
        ran = part.attempt("adapters", [sys.executable, "-c", COMPILE_ADAPTERS], env, part.limit_s)
        if ran.status != 0:
            part.scheduler.unbuilt = "it needs the PyTorch adapters, which did not compile"
        item.judge(ran.status == 0, "", ran.trouble())


def check(part: Part, bundle: Path | None) -> None:
    """With no bundle's path, the tree is taken as built."""
    try:
        if bundle:
            make_tree(part, bundle)
        if part.scheduler:
            compile_adapters(part)
    finally:
        if part.scheduler:
            part.scheduler.built.set()
