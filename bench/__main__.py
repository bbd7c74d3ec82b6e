"""python -m bench [PART...]: runs the benchmarks, and exits 1 if a target is missed."""

from __future__ import annotations

import os
import sys
import tempfile

from bench import (
    adapter,
    advice,
    automatic,
    calls,
    checkpointing,
    dynamic,
    irregular,
    launches,
    memory,
    optimizer,
    packing,
    paging,
    reading,
    rebuild_identity,
    recompute,
    recording,
    reporting,
    scale,
    swapping,
)

PARTS = {
    "calls": calls,
    "launches": launches,
    "adapter": adapter,
    "optimizer": optimizer,
    "scale": scale,
    "reading": reading,
    "reporting": reporting,
    "packing": packing,
    "swapping": swapping,
    "recompute": recompute,
    "recording": recording,
    "memory": memory,
    "identity": rebuild_identity,
    "checkpointing": checkpointing,
    "advice": advice,
    "automatic": automatic,
    "irregular": irregular,
    "paging": paging,
    "dynamic": dynamic,
}


def main(names: list[str]) -> int:
    if unknown := set(names) - PARTS.keys():
        print(f"'{min(unknown)}' is not a part; there are {', '.join(PARTS)}", file=sys.stderr)
        return 2
    met = True
    for name in names or PARTS:
        print(f"\n{name}: {PARTS[name].__doc__}", flush=True)
        with tempfile.TemporaryDirectory() as directory:
            os.chdir(directory)
            met &= PARTS[name].measure()
    return 0 if met else 1


sys.exit(main(sys.argv[1:]))
