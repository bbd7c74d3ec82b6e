"""`ebbtide doctor`, and compiling the PyTorch adapter."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from support import BUILD, EBBTIDE, document, ebbtide, python_path, require_cuda
from support.doubles import driver_env

NO_PYTHON = ("--python", "no-such-python")
IMPORT = ("record", "-f", "--", sys.executable, "-c", "import torch")


def checks(*words, **options):
    return {check["name"]: check for check in document("doctor", *words, **options)["checks"]}


def test_a_working_machine():
    found = checks("--python", sys.executable)
    for name in ("ebbtide", "torch", "compiler", "adapter", "hook", "gnuplot"):
        assert found[name]["state"] == "ok" and found[name]["remedy"] is None
    assert Path(found["adapter"]["found"]).exists()


def test_a_missing_part_is_no_failure_and_names_its_fix():
    found = checks(*NO_PYTHON, env={"PATH": "", "EBBTIDE_SWAP_DIR": "/dev/shm"})
    for name in ("torch", "gnuplot", "swap"):
        assert found[name]["state"] == "missing" and found[name]["remedy"]


def test_a_broken_part_fails():
    text = ebbtide("doctor", *NO_PYTHON, env={"EBBTIDE_SWAP_DIR": "nowhere"}, status=1).stdout
    assert "broken   swap" in text and "EBBTIDE_SWAP_DIR" in text
    env = {"CXX": "no-such-compiler", "EBBTIDE_CACHE_DIR": "cache"}
    found = checks("--python", sys.executable, env=env, status=1)
    assert (found["compiler"]["state"], found["adapter"]["state"]) == ("missing", "broken")


def test_a_gpu_on_the_doubles():
    require_cuda()
    found = checks(*NO_PYTHON, env=driver_env())
    assert [found[name]["state"] for name in ("driver", "gpu link", "cupti")] == ["ok"] * 3
    assert "GB/s" in found["gpu link"]["found"]
    found = checks(*NO_PYTHON, env={**driver_env(), "EBBTIDE_CUPTI": "nowhere"}, status=1)
    assert found["cupti"]["state"] == "broken" and "EBBTIDE_CUPTI" in found["cupti"]["found"]


def test_an_unsupported_torch_gets_a_plain_message():
    script = "import torch; torch.__version__ = type(torch.__version__)('9.0')\n"
    script += "import os, ebbtide_torch; os.environ['EBBTIDE_BUDGET'] = '1G'\n"
    script += "ebbtide_torch.autoload()"
    env = {**os.environ, "CXX": "sh -c 'echo pages of errors >&2; exit 1'"}
    env |= {
        "EBBTIDE_CACHE_DIR": "cache",
        "PYTHONPATH": python_path(BUILD / "lib" / "ebbtide" / "python"),
    }
    done = subprocess.run([sys.executable, "-c", script], env=env, capture_output=True, text=True)
    assert done.returncode == 125 and "torch 9.0 is not supported" in done.stderr
    (log,) = Path("cache").glob("*.log")
    assert log.read_text() == "pages of errors\n" not in done.stderr


@pytest.mark.parametrize("mode", [0o777, 0o1777])
def test_a_cache_that_others_can_write_is_refused(mode):
    Path("cache").mkdir()
    Path("cache").chmod(mode)
    done = ebbtide(*IMPORT, env={"EBBTIDE_CACHE_DIR": "cache"}, status=125)
    assert "other users can write" in done.stderr and not os.listdir("cache")


def test_ranks_that_start_together_compile_once():
    """The compiler is a script that links by copying the real adapter, slowly."""
    real = checks("--python", sys.executable)["adapter"]["found"]
    Path("cxx").write_text(
        '[ "$1" = -shared ] || exit 0\n'
        'echo >>calls; while [ "$1" != -o ]; do shift; done; : >"$2"; sleep 2; cp "$REAL" "$2"\n'
    )
    env = {**os.environ, "CXX": "sh cxx", "REAL": real, "EBBTIDE_CACHE_DIR": "cache"}
    command = [EBBTIDE, "run", "--budget", "1G", "--", sys.executable, "-c", "import torch"]
    ranks = [subprocess.Popen(command, env=env) for _ in range(3)]
    assert [rank.wait() for rank in ranks] == [0] * 3
    assert Path("calls").read_text() == "\n"
    (built,) = Path("cache").glob("*.so")
    built.chmod(0o777)
    assert "other users can write" in ebbtide(*IMPORT, env=env, status=125).stderr


def test_a_torch_for_a_newer_cuda_than_the_drivers():
    require_cuda()
    found = checks("--python", sys.executable, env=driver_env(version=11080), status=1)
    assert found["cuda adapter"]["state"] == "broken"
    assert "but the driver only for CUDA 11" in found["cuda adapter"]["found"]
    assert found["torch"]["found"].endswith("supports torch 2.8 to 2.16")
