"""What most tests share: paths, running the built command, and small generated traces."""

import json
import os
import sqlite3
import subprocess
from contextlib import closing
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
BUILD = ROOT / os.environ.get("BUILD", "build")
EBBTIDE = BUILD / "bin" / "ebbtide"
LIBRARY = BUILD / "lib" / "libebbtide.so"
MLP = BUILD / "examples" / "mlp"
UNUSUAL_BEHAVIOR = BUILD / "tests" / "programs" / "unusual_behavior"
SHARED = ROOT.parent / "shared"
NO_REBUILDS = ("--recompute", "none")  # for tests of swapping, since PyTorch gives recipes
THOROUGH = bool(os.environ.get("THOROUGH"))
thorough = pytest.mark.skipif(not THOROUGH, reason="long; THOROUGH=1 runs it")


def python_path(first):
    return os.pathsep.join(filter(None, [str(first), os.environ.get("PYTHONPATH")]))


def run(*command, status=0, env=None, **options):
    done = subprocess.run(
        [str(word) for word in command],
        capture_output=True,
        text=True,
        errors="replace",
        env={**os.environ, **(env or {})},
        **options,
    )
    assert done.returncode == status, done.stderr
    return done


def ebbtide(*words, **options):
    return run(EBBTIDE, *words, **options)


def document(*words, **options):
    return json.loads(ebbtide(*words, "--json", **options).stdout)


def refused(*words, status=2, **options):
    """The one line that a failing command prints. It must leave the directory as it was."""
    before = set(Path().iterdir())
    done = ebbtide(*words, status=status, **options)
    assert set(Path().iterdir()) == before
    assert done.stdout == ""
    (line,) = done.stderr.splitlines()
    assert line.startswith("ebbtide: ")
    return line


def known(found, expected):
    """The part of a JSON document that has the keys of an older one."""
    if isinstance(found, dict) and isinstance(expected, dict):
        return {key: known(found[key], value) for key, value in expected.items()}
    return found


def summary():
    return json.loads(Path("summary.json").read_text())


def query(path, sql):
    with closing(sqlite3.connect(path)) as database, database:
        return database.execute(sql).fetchall()


def require(met, lack):
    if not met and os.environ.get("CI"):
        pytest.fail(f"{lack}, and CI never skips for that")
    if not met:
        pytest.skip(lack, allow_module_level=True)


def require_cuda():
    require((BUILD / "tests" / "doubles" / "libcuda.so.1").exists(), "built without CUDA's headers")


def shared(path):
    require((SHARED / "data").is_dir(), "../shared/data is absent")
    return SHARED / path


def one_step(layers=8, size=4 << 20):
    """An access trace of a forward and a backward pass, as rows."""
    rows = [("time_ns", "event", "block", "size"), (0, "alloc", "w", 1000)]
    for i in range(2 * layers):
        time, block = i * 1_000_000, f"x{min(i, 2 * layers - 1 - i)}"
        rows += [(time, "alloc", block, size)] * (i < layers)
        rows += [(time, "op", f"op {i}", 1_000_000), (time, "read", "w", 1000)]
        rows += [(time, "write", block, size)]
        rows += [(time + 1_000_000, "free", block, size)] * (i >= layers)
    return rows


def write_rows(path, rows, separator=",", ending="\n"):
    text = "".join(separator.join(map(str, row)) + ending for row in rows)
    Path(path).write_bytes(text.encode())
    return path
