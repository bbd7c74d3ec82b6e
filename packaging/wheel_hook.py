"""Filling the wheel with what `make install` gives, so that the Makefile stays the one build."""

from __future__ import annotations

import os
import re
import shutil
import subprocess
import sys
import sysconfig
import tempfile
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

BUNDLED = re.compile(r"(lib(?:sqlite3|yajl|csv|z)\.so\S*) => (/.*) \(0x")


class MakeHook(BuildHookInterface):  # type: ignore[misc]
    def has_headers(self) -> bool:
        command = ["scripts/cuda-headers", os.environ.get("CUDA_HOME") or "/usr/local/cuda"]
        env = {**os.environ, "BUILD": os.devnull}  # the wheel's build has a directory of its own
        return bool(subprocess.check_output(command, cwd=self.root, env=env).strip())

    def dependencies(self) -> list[str]:
        """pip hides a build's output, so GPU support must not depend on having a toolkit."""
        wheels = Path(self.root, "packaging", "cuda-headers.txt").read_text().split()
        return [] if self.has_headers() else wheels

    def make(self, scratch: Path, tree: Path) -> None:
        """A wheel may go to a machine that lacks the command's libraries, so it brings them."""
        command = ["make", f"-j{len(os.sched_getaffinity(0))}", "install", "DESTDIR="]
        command += [f"BUILD={scratch / 'build'}", f"PREFIX={tree}"]
        homes = [home for place in sys.path if (home := Path(place, "nvidia", "cu13")).is_dir()]
        if homes and not self.has_headers():
            command.append(f"CUDA_HOME={homes[0]}")
        subprocess.run(command, cwd=self.root, check=True)
        needed = subprocess.check_output(["ldd", tree / "bin" / "ebbtide"], text=True)
        for name, path in BUNDLED.findall(needed):
            shutil.copy(path, tree / "lib" / "ebbtide" / name)

    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        self.scratch = tempfile.TemporaryDirectory()
        tree = Path(self.scratch.name, "tree")
        self.make(tree.parent, tree)
        python = tree / "lib" / "ebbtide" / "python"
        files = {str(python / name): name for name in ("ebbtide", "ebbtide_torch")}
        files[os.path.join(self.root, "packaging", "ebbtide.pth")] = "ebbtide.pth"
        build_data["force_include"] = build_data["force_include_editable"] = files
        build_data["shared_scripts"] = {str(tree / "bin" / "ebbtide"): "ebbtide"}
        data = [path for top in ("lib", "include", "share") for path in (tree / top).rglob("*")]
        build_data["shared_data"] = {str(p): str(p.relative_to(tree)) for p in data if p.is_file()}
        build_data["tag"] = "py3-none-" + re.sub(r"\W", "_", sysconfig.get_platform())

    def finalize(self, *_: object) -> None:
        self.scratch.cleanup()
