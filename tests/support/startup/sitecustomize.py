"""On the PYTHONPATH of the programs that the tests start, most of which do little but import torch.

A quarter of that goes to the garbage collector, which searches the new modules again and again, and
once more at exit. So what survives a collection during an import is left out of later ones.
"""

import gc
import sys


def is_importing():
    frame = sys._getframe()
    while frame and frame.f_code.co_filename != "<frozen importlib._bootstrap>":
        frame = frame.f_back
    return frame is not None


def spare_modules(phase, _):
    if phase == "stop" and is_importing():
        gc.freeze()


gc.callbacks.append(spare_modules)
