"""Compiling adapter.cpp against the torch in use, whose C++ interface changes with each release."""

from __future__ import annotations

import fcntl
import hashlib
import os
import shlex
import stat
import subprocess
import sys
from pathlib import Path

import torch

HERE = Path(__file__).resolve().parent
SOURCES = (HERE / "adapter.cpp", HERE / "ebbtide" / "ebbtide.h")


class BuildError(Exception):
    pass


def cache_directory() -> Path:
    chosen = os.environ.get("EBBTIDE_CACHE_DIR")
    home = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    directory = Path(chosen or os.path.join(home, "ebbtide"))
    try:
        directory.mkdir(mode=0o700, parents=True, exist_ok=True)
    except OSError as fault:
        raise BuildError(f"{fault}; EBBTIDE_CACHE_DIR names another place") from None
    info = directory.stat()
    if info.st_uid not in (0, os.geteuid()) or info.st_mode & stat.S_IWOTH:
        raise BuildError(
            f"other users can write to {directory}, so code in it is not loaded; "
            "EBBTIDE_CACHE_DIR names another place"
        )
    return directory


def compile_to(output: Path) -> None:
    root = Path(torch.__file__).parent
    compiler = shlex.split(os.environ.get("CXX") or "c++")
    command = [
        *compiler,
        "-std=c++17" if torch.__version__ < "2.12" else "-std=c++20",
        *("-O2", "-shared", "-fPIC", "-fvisibility=hidden", "-w"),
        "-DNDEBUG",  # RecordFunction's layout depends on it
        f"-D_GLIBCXX_USE_CXX11_ABI={int(torch.compiled_with_cxx11_abi())}",
        *(f"-I{HERE}", f"-I{root / 'include'}", str(SOURCES[0]), "-o", str(output)),
        *(f"-L{root / 'lib'}", "-lc10", "-ltorch_cpu"),
    ]
    try:
        done = subprocess.run(
            command, stdin=subprocess.DEVNULL, capture_output=True, text=True, errors="replace"
        )
    except FileNotFoundError:
        raise BuildError(f"no C++ compiler '{compiler[0]}'; install g++, or set CXX") from None
    if done.returncode:
        ending = done.stderr[-2000:]
        raise BuildError(f"the adapter does not compile for torch {torch.__version__}:\n{ending}")


def adapter() -> Path:
    """The compiled adapter, from the cache if it is there."""
    digest = hashlib.sha256(f"{torch.__version__} {torch.version.git_version}".encode())
    for source in (*SOURCES, Path(__file__)):
        digest.update(source.read_bytes())
    built = cache_directory() / f"adapter-{digest.hexdigest()[:20]}.so"
    if built.exists():
        return built
    with open(built.with_suffix(".lock"), "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not built.exists():
            notice = f"ebbtide: compiling the adapter for torch {torch.__version__}, once"
            print(notice, file=sys.stderr, flush=True)
            draft = built.with_suffix(".draft")
            compile_to(draft)
            draft.replace(built)
    return built
