"""Waiting for a turn on the GPU, when gpu-check runs several scripts side by side."""

from __future__ import annotations

import faulthandler
import gc
import os
import signal
import sys

VARIABLE = "GPU_CHECK_TURN"  # if it is set, standard input is a socket to the scheduler


def wait_for_turn() -> None:
    """Call it after the imports and before any use of the GPU. The turn ends with the process."""
    gc.freeze()  # or collections search every module again, in timed steps and at exit
    if not os.environ.pop(VARIABLE, ""):
        return
    faulthandler.register(signal.SIGTERM, chain=True)  # shows where a run was stopped
    os.write(0, str(os.getpid()).encode())
    if not os.read(0, 1):
        sys.exit("gpu-check ended before this run's turn")
