"""ebbtide's PyTorch adapter.

A .pth line calls `preload` as Python starts, and torch calls `autoload` at the end of its import.
"""

from __future__ import annotations

import os
import sys

_TO_RUN = ("EBBTIDE_PLAN", "EBBTIDE_BUDGET")
_LIBRARY = "libebbtide.so"
_NOT_STARTED = 125


def library_path() -> str:
    """It is in the nearest lib/ above this package, whichever way that was installed."""
    here = place = os.path.dirname(os.path.realpath(__file__))
    while place != os.path.dirname(place):
        place = os.path.dirname(place)
        if os.path.exists(path := os.path.join(place, "lib", _LIBRARY)):
            return path
    return os.path.normpath(os.path.join(here, "..", "..", "..", _LIBRARY))


def stop(cause: str) -> None:
    print(f"ebbtide: cannot attach to torch: {cause}", file=sys.stderr)
    raise SystemExit(_NOT_STARTED)


def _can_restart() -> bool:
    """Not in a program that embeds Python, nor once the script has begun to run."""
    frame = sys._getframe()
    while frame.f_back:
        frame = frame.f_back
    return (
        frame.f_globals.get("__name__") in ("_frozen_importlib", "importlib._bootstrap")
        and bool(sys.orig_argv)
        and os.path.realpath("/proc/self/exe") == os.path.realpath(sys.executable)
    )


def preload() -> None:
    """Start Python again with the library preloaded, which it must be to see CUDA's calls."""
    others = os.environ.get("LD_PRELOAD", "")
    if not any(os.environ.get(name) for name in _TO_RUN) or _LIBRARY in others:
        return
    library = library_path()
    if not os.path.exists(library) or not _can_restart():
        return
    if " " in library or ":" in library:
        print(f"ebbtide: warning: LD_PRELOAD cannot hold the path {library}", file=sys.stderr)
        return
    environment = {**os.environ, "LD_PRELOAD": f"{library}:{others}" if others else library}
    os.execve(sys.executable, sys.orig_argv, environment)


def autoload() -> None:
    """Do nothing unless ebbtide is asked for; stop the program if it is and cannot be had."""
    if not any(os.environ.get(name) for name in ("EBBTIDE_SPOOL", *_TO_RUN)):
        return
    from ebbtide_torch import attach, build

    try:
        attach.install()
    except (OSError, build.BuildError) as error:
        stop(str(error))
