"""Builds the library with one file of its CUDA code changed, to show that the change is noticed."""

import os
import shutil
from pathlib import Path

from support import BUILD, EBBTIDE, ROOT, run

SOURCES = [
    path
    for folder in ("base", "protocol", "lib")
    for path in sorted((ROOT / "src" / folder).rglob("*.c"))
    if path.parent.name != "stub"
]
CUDA = ROOT / "src" / "lib" / "cuda"


def build(file, source):
    """A tree whose library has this in place of one source file. Returns its command."""
    for directory in ("bin", "lib"):
        Path(directory).mkdir()
    Path("lib/ebbtide").symlink_to(BUILD / "lib" / "ebbtide")
    Path("changed.c").write_text(source)
    sources = [path for path in SOURCES if path != CUDA / file]
    objects = [BUILD / "obj" / path.relative_to(ROOT).with_suffix(".o") for path in sources]
    toolkit = os.environ.get("CUDA_HOME", "/usr/local/cuda")
    headers = run(ROOT / "scripts" / "cuda-headers", toolkit, cwd=ROOT).stdout.split()
    flags = [f"-I{ROOT / path}" for path in ("src", "include", *headers)]
    flags += [
        "-w",
        "-D_GNU_SOURCE",
        "-fPIC",
        "-fvisibility=hidden",
        "-shared",
        "-pthread",
        "-zdefs",
    ]
    run(
        os.environ.get("CC", "cc"), *flags, "changed.c", *objects, "-ldl", "-o", "lib/libebbtide.so"
    )
    return Path(shutil.copy(EBBTIDE, "bin")).resolve()
