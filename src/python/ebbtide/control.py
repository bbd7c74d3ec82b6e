"""Controls recording from inside a program, as `ebbtide ctl` does.

A target is "self", "all" for this job's recorders on this machine, "peers" for those but this
process, or any TARGET of the command, such as "rank:1" or a pid. In a program that is not being
recorded, these calls reach nobody and succeed.
"""

from __future__ import annotations

import contextlib
import ctypes
import functools
import json
import os
from collections.abc import Iterator
from typing import Any

from ebbtide_torch import library_path

Target = str | int


class ControlError(RuntimeError):
    """A target or a setting is wrong, or a recorder did not obey. Others may have."""


@functools.cache
def _library() -> ctypes.CDLL:
    library = ctypes.CDLL(library_path())
    library.ebb_ctl_error.restype = ctypes.c_char_p
    for name in ("status", "stats", "dump"):
        getattr(library, f"ebb_ctl_{name}").restype = ctypes.c_void_p
    return library


def _encode(text: Target | os.PathLike[str]) -> bytes:
    word = os.fsencode(str(text) if isinstance(text, int) else text)
    if b"\0" in word:
        raise ControlError(f"{text!r} has a null character")
    return word


def _failure() -> ControlError:
    return ControlError(os.fsdecode(_library().ebb_ctl_error()))


def _count(result: int) -> int:
    if result < 0:
        raise _failure()
    return result


def _document(address: int | None) -> dict[str, Any]:
    if not address:
        raise _failure()
    text = ctypes.string_at(address)
    ctypes.CDLL(None).free(ctypes.c_void_p(address))
    return dict(json.loads(text))


def pause(target: Target = "self") -> int:
    """Pause recording, and return how many recorders were not paused before."""
    return _count(_library().ebb_ctl_pause(_encode(target)))


def resume(target: Target = "self") -> int:
    """Resume recording, and return how many recorders were paused before."""
    return _count(_library().ebb_ctl_resume(_encode(target)))


@contextlib.contextmanager
def paused() -> Iterator[None]:
    """Leave the body out of this process's recording. If it was paused already, it stays so."""
    began = pause()
    try:
        yield
    finally:
        if began:
            resume()


def configure(target: Target = "self", **settings: int | str | None) -> int:
    """Set `steps`, `pause_at` or `resume_at` to a number, "+N" for N from now, or None."""
    words = [
        f"{key.replace('_', '-')}={'none' if value is None else value}"
        for key, value in settings.items()
    ]
    return _count(_library().ebb_ctl_set(_encode(target), _encode(" ".join(words))))


def status(target: Target = "self") -> list[dict[str, Any]]:
    """Each recorder, with the keys of `ctl status --json`."""
    return list(_document(_library().ebb_ctl_status(_encode(target)))["recorders"])


def stats(target: Target = "self", *, reset: bool = False) -> list[dict[str, Any]]:
    """The same, each with its "stats"."""
    return list(_document(_library().ebb_ctl_stats(_encode(target), int(reset)))["recorders"])


def dump(
    target: Target = "self", *, path: str | os.PathLike[str] | None = None, force: bool = False
) -> list[str]:
    """Write what has been recorded so far, and return the files' names."""
    name = None if path is None else _encode(path)
    document = _document(_library().ebb_ctl_dump(_encode(target), name, int(force)))
    return [entry["file"] for entry in document["dumps"]]
