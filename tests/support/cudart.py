"""The environment that runs torch's CUDA wheel on the doubles: a cu12 one on the oldest driver."""

import os
import runpy
from importlib.util import find_spec
from pathlib import Path

from support import require
from support.doubles import DOUBLES, OLDEST, driver_env

TORCH = Path(find_spec("torch").origin).parent
CUDA = str(runpy.run_path(str(TORCH / "version.py"))["cuda"]).split(".")[0]
CUDART_DOUBLE = DOUBLES / "cudart" / f"libcudart.so.{CUDA}"


def wheel_library(name):
    """The path of one of NVIDIA's libraries that came with torch, such as "cudart", or None."""
    return next(TORCH.parent.glob(f"nvidia/*/lib/lib{name}.so.{CUDA}"), None)


def cudart_env(**settings):
    """As driver_env, with the double of libcudart and its stubs of cuBLAS and cuDNN. torch finds
    its own libraries before those on LD_LIBRARY_PATH, so these are preloaded."""
    require(wheel_library("cudart"), "this torch came without NVIDIA's libraries")
    cupti, driver = DOUBLES / "libcupti.so.13", DOUBLES
    if CUDA == "12":
        cupti, driver = DOUBLES / "12.8" / "libcupti.so.12", OLDEST
        settings = {"oldest": True, "cupti_version": 26, **settings}
    preload = [str(CUDART_DOUBLE), str(cupti), os.environ.get("LD_PRELOAD")]
    return {
        **driver_env(**settings),
        "LD_PRELOAD": ":".join(filter(None, preload)),
        "TRITON_LIBCUDA_PATH": str(driver),
    }
