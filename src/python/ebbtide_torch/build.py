"""Compiles the adapters for the torch in use, whose C++ interface changes with each release."""

from __future__ import annotations

import contextlib
import fcntl
import grp
import hashlib
import os
import pwd
import shlex
import stat
import subprocess
import sys
import tempfile
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import torch

from ebbtide_torch import versions

HERE = Path(__file__).resolve().parent
TORCH = Path(torch.__file__).parent
MOST_COMPILERS = 4  # each takes up to 1 GiB


class BuildError(Exception):
    pass


def is_own_group(group: int) -> bool:
    """Whether nobody else is in it, as where each user has a group of the same name."""
    try:
        entry, user = grp.getgrgid(group), pwd.getpwuid(os.geteuid()).pw_name
    except KeyError:
        return False
    return entry.gr_name == user and set(entry.gr_mem) <= {user}


def check_private(path: Path) -> None:
    info = path.stat()
    by_group = info.st_mode & stat.S_IWGRP and not is_own_group(info.st_gid)
    if info.st_uid not in (0, os.geteuid()) or info.st_mode & stat.S_IWOTH or by_group:
        raise BuildError(
            f"other users can write to {path}, so code in it is not loaded; "
            "EBBTIDE_CACHE_DIR names another place"
        )


def cache_directory() -> Path:
    chosen = os.environ.get("EBBTIDE_CACHE_DIR")
    home = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    directory = Path(chosen or os.path.join(home, "ebbtide"))
    try:
        directory.mkdir(mode=0o700, parents=True, exist_ok=True)
    except OSError as error:
        raise BuildError(f"{error}; EBBTIDE_CACHE_DIR names another place") from None
    check_private(directory)
    return directory


def compiler() -> list[str]:
    return shlex.split(os.environ.get("CXX") or "c++")


def explain(title: str, output: Path, diagnostics: str) -> str:
    """Where torch is the likely cause, the compiler's output is kept out of the message."""
    version = torch.__version__
    if versions.is_supported():
        return f"the {title} does not compile for torch {version}:\n{diagnostics[-2000:]}"
    log = output.parent.parent / output.with_suffix(".log").name
    log.write_text(diagnostics)
    return (
        f"torch {version} is not supported: the {title} does not compile for it (see {log}); "
        f"use {versions.SUPPORTED}"
    )


def run_compiler(title: str, output: Path, words: list[str]) -> None:
    command = [*compiler(), *words]
    try:
        done = subprocess.run(
            command, stdin=subprocess.DEVNULL, capture_output=True, text=True, errors="replace"
        )
    except FileNotFoundError:
        raise BuildError(f"no C++ compiler '{command[0]}'; install g++, or set CXX") from None
    if done.returncode:
        raise BuildError(explain(title, output, done.stderr))


def compile_to(output: Path, title: str, sources: list[str], options: list[str]) -> None:
    """The sources are compiled at the same time. The options are for them and for the linker."""
    flags = [
        f"-std={versions.language_standard()}",
        *("-O2", "-fPIC", "-fvisibility=hidden", "-fno-plt", "-w"),
        "-DNDEBUG",  # RecordFunction's layout depends on it
        f"-D_GLIBCXX_USE_CXX11_ABI={int(torch.compiled_with_cxx11_abi())}",
        *("-DAT_PER_OPERATOR_HEADERS", f"-I{HERE}", f"-I{TORCH / 'include'}"),
        *(option for option in options if option.startswith(("-I", "-D"))),
    ]

    def compile_one(source: str) -> str:
        made = str(output.with_name(source).with_suffix(".o"))
        run_compiler(title, output, [*flags, "-c", str(HERE / source), "-o", made])
        return made

    with ThreadPoolExecutor(min(len(os.sched_getaffinity(0)), MOST_COMPILERS)) as pool:
        objects = list(pool.map(compile_one, sources))
    libraries = (f"-L{TORCH / 'lib'}", "-lc10", "-ltorch_cpu")
    run_compiler(title, output, ["-shared", *objects, "-o", str(output), *libraries, *options])
    output.chmod(0o755)


def cached(title: str, sources: list[str], options: Callable[[], list[str]] = list) -> Path:
    """The compiled library, from the cache if it is there."""
    digest = hashlib.sha256(f"{title} {torch.__version__} {torch.version.git_version}".encode())
    scripts = (Path(__file__), Path(versions.__file__))
    for source in sorted([*HERE.glob("*.cpp"), *HERE.glob("**/*.h"), *scripts]):
        digest.update(source.read_bytes())
    built = cache_directory() / f"adapter-{digest.hexdigest()[:20]}.so"
    if built.exists():
        check_private(built)
        return built
    with open(built.with_suffix(".lock"), "w") as lock:
        with contextlib.suppress(OSError):  # without locks, each rank compiles for itself
            fcntl.flock(lock, fcntl.LOCK_EX)
        if not built.exists():
            notice = f"ebbtide: compiling the {title} for torch {torch.__version__}, once"
            print(notice, file=sys.stderr, flush=True)
            with tempfile.TemporaryDirectory(suffix=".draft", dir=built.parent) as scratch:
                draft = Path(scratch) / built.name
                compile_to(draft, title, sources, options())
                draft.replace(built)
    return built


def cuda_options() -> list[str]:
    """The wheels' headers come first, since they match torch. Those of CUDA 12 lack crt/."""
    site, major = TORCH.parent, str(torch.version.cuda).split(".")[0]
    toolkit = Path(os.environ.get("CUDA_HOME") or "/usr/local/cuda")
    places = [
        site / "nvidia" / f"cu{major}" / "include",
        site / "nvidia" / "cuda_runtime" / "include",
        site / "nvidia" / "cuda_nvcc" / "include",
        site / "triton" / "backends" / "nvidia" / "include",
        *Path(sys.prefix).glob("targets/*/include"),  # conda
        toolkit / "include",
    ]
    for header in ("cuda_runtime_api.h", "crt/host_defines.h"):
        if not any((place / header).exists() for place in places):
            raise BuildError(
                f"CUDA's {header} is neither in torch's wheels nor in {toolkit}; "
                "install triton, or set CUDA_HOME"
            )
    features = versions.allocator_macros()
    return [*(f"-I{place}" for place in places if place.is_dir()), *features, "-lc10_cuda"]


def adapter_options() -> list[str]:
    return [*versions.adapter_macros(), "-Wl,-soname,libebbtide-torch.so"]


def adapter() -> Path:
    sources = [  # the slowest first
        "recipe.cpp",
        "operator_observer.cpp",
        "operator_traits.cpp",
        "cpu_adapter.cpp",
        "list_chunks.cpp",
        "mapped_files.cpp",
        "pointer_escapes.cpp",
        "python_accesses.cpp",
        "python_call_site.cpp",
        "replay_scope.cpp",
    ]
    return cached("adapter", sources, adapter_options)


def cuda_adapter() -> Path:
    """It links to the main adapter, which must be loaded first."""
    return cached("CUDA adapter", ["cuda_adapter.cpp"], lambda: [*cuda_options(), str(adapter())])
