"""Building the tree where it is to run."""

from __future__ import annotations

import os
import platform
from pathlib import Path

from bench.common import ROOT
from bench.gpu.part import Failed, Part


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


def check(part: Part, bundle: Path) -> None:
    with part.item("the tree builds", "yes") as item:
        bundled = bundle.is_dir()
        make = ["make", "-C", ROOT, "-k", f"-j{len(os.sched_getaffinity(0))}", "gpu-programs"]
        command = [*make, *(settings(bundle) if bundled else [])]
        ran = part.attempt("make", command, {"MAKEFLAGS": ""}, part.limit_s)
        advice = "" if bundled else f" (there is no {bundle}; see 'make gpu-bundle')"
        item.judge(ran.status == 0, f"{'with' if bundled else 'no'} bundle", ran.trouble() + advice)
