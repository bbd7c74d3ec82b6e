"""Packing the traces and logs, since a remote machine may give back only a few small files."""

from __future__ import annotations

import gzip
import io
import shutil
import tarfile
from pathlib import Path

from bench.common import MIB

FILE_BYTES = 15 * MIB  # leaves room under 16 MiB for tar's headers
TRACE_FILES = 3  # so that with the logs they stay under 64 MiB
LOG_BYTES = 128 << 10
LOGS = (".out", ".err", ".log", ".json")


def compress_traces(directory: Path) -> None:
    """ebbtide reads a trace or a plan gzipped. Another part may be packing meanwhile."""
    for path in directory.glob("*.db"):
        draft = path.with_suffix(".draft")
        with open(path, "rb") as plain, gzip.open(draft, "wb", compresslevel=6) as packed:
            shutil.copyfileobj(plain, packed)
        draft.replace(f"{path}.gz")
        path.unlink()


def pack_logs(work: Path, out: Path) -> None:
    with tarfile.open(out / "logs.tar.gz", "w:gz") as archive:
        for path in sorted(path for path in work.glob("*/*") if path.suffix in LOGS):
            try:
                text = path.read_bytes()
                member = archive.gettarinfo(path, f"logs/{path.relative_to(work)}")
            except FileNotFoundError:  # of a part that is still running
                continue
            if len(text) > LOG_BYTES:
                text = text[: LOG_BYTES // 2] + b"\n[cut]\n" + text[-LOG_BYTES // 2 :]
            member.size = len(text)
            archive.addfile(member, io.BytesIO(text))


def pack_traces(traces: list[Path], out: Path) -> list[Path]:
    """Earlier traces have priority. Returns those for which there was no room."""
    groups: list[list[Path]] = [[] for _ in range(TRACE_FILES)]
    left_out = []
    for trace in traces:
        for group in groups:
            if sum(path.stat().st_size for path in [*group, trace]) <= FILE_BYTES:
                group.append(trace)
                break
        else:
            left_out.append(trace)
    for number, group in enumerate(groups, 1):
        name = out / f"traces-{number}.tar"
        name.unlink(missing_ok=True)
        if group:
            with tarfile.open(name, "w") as archive:
                for path in group:
                    archive.add(path, f"traces/{path.parent.name}/{path.name}")
    return left_out
