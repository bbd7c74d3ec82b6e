"""ebbtide's PyTorch adapter. torch calls `autoload` at the end of its own import."""

from __future__ import annotations

import os
import sys

_SETTINGS = ("EBBTIDE_SPOOL", "EBBTIDE_PLAN", "EBBTIDE_BUDGET")
_NOT_STARTED = 125


def autoload() -> None:
    """Do nothing unless ebbtide is asked for; stop the program if it is and cannot be had."""
    if not any(os.environ.get(name) for name in _SETTINGS):
        return
    from ebbtide_torch import build, hooks

    try:
        hooks.install()
    except (OSError, build.BuildError) as fault:
        print(f"ebbtide: cannot attach to torch: {fault}", file=sys.stderr)
        raise SystemExit(_NOT_STARTED) from None
