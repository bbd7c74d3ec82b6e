"""The environment that runs a program on the doubles of libcuda and libcupti."""

import os
import re

from support import BUILD, ROOT

DOUBLES = BUILD / "tests" / "doubles"
OLDEST = DOUBLES / "12.4"
VIOLATION = 86

_HEADER = (ROOT / "tests" / "doubles" / "driver" / "double.h").read_text()


def driver_env(oldest=False, **settings):
    """The environment for the doubles of libcuda and libcupti: those of CUDA 13.0, or of the oldest
    CUDA. The settings are those that doubles/driver/double.h lists, in lower case:
    driver_env(seed=3, granularity=65536)."""
    paths = [str(OLDEST if oldest else DOUBLES), os.environ.get("LD_LIBRARY_PATH")]
    env = {"LD_LIBRARY_PATH": ":".join(filter(None, paths))}
    if oldest:
        settings = {"version": 12040, "cupti_version": 22, **settings}
    for name, value in settings.items():
        assert re.search(rf"\b{name.upper()}\b", _HEADER), f"the double has no setting {name}"
        env[f"CUDA_DOUBLE_{name.upper()}"] = str(int(value) if isinstance(value, bool) else value)
    return env
