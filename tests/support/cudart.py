"""The environment that runs torch's CUDA wheel on the doubles."""

import os
from importlib.util import find_spec
from pathlib import Path

from support import require
from support.doubles import DOUBLES, driver_env


def wheel_libraries():
    """Requires that torch came with NVIDIA's libraries, and gives their directory."""
    directory = Path(find_spec("torch").origin).parents[1] / "nvidia" / "cu13" / "lib"
    require(directory.is_dir(), "this torch came without CUDA 13's libraries")
    return directory


def cudart_env(**settings):
    """As driver_env, with the double of libcudart and its stubs of cuBLAS and cuDNN. torch finds
    its own libraries before those on LD_LIBRARY_PATH, so these are preloaded."""
    wheel_libraries()
    libraries = [DOUBLES / "cudart" / "libcudart.so.13", DOUBLES / "libcupti.so.13"]
    preload = [*map(str, libraries), os.environ.get("LD_PRELOAD")]
    return {
        **driver_env(**settings),
        "LD_PRELOAD": ":".join(filter(None, preload)),
        "TRITON_LIBCUDA_PATH": str(DOUBLES),
    }
