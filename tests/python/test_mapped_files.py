"""Tensors that are mapped privately from a file are blocks like any others."""

import json
import random
import struct
import sys
from array import array
from pathlib import Path

import pytest

from support import ROOT, document, ebbtide, query, run, summary

SCRIPT = [sys.executable, ROOT / "tests" / "scripts" / "mapped_weights.py"]
MIB = 1 << 20
WEIGHT_BYTES, WEIGHTS = 256 * 256 * 4, 10
SUMMARY = ("--summary", "summary.json", "--force")


def write_safetensors(path, tensors):
    """The data is aligned to 8 bytes and no more, as in most real files."""
    entries = {
        str(i): {
            "dtype": "F32",
            "shape": [len(tensor) // 4],
            "data_offsets": [i * len(tensor), (i + 1) * len(tensor)],
        }
        for i, tensor in enumerate(tensors)
    }
    header = json.dumps(entries).encode().ljust(1024)
    path.write_bytes(struct.pack("<Q", len(header)) + header + b"".join(tensors))


@pytest.fixture(scope="module")
def job(tmp_path_factory):
    """The directory of the files, and a plain run's output."""
    path = tmp_path_factory.mktemp("mapped")
    draw = random.Random(0)
    tensors = [
        array("f", (draw.gauss(0, 0.06) for _ in range(WEIGHT_BYTES // 4))).tobytes()
        for _ in range(5)
    ]
    (path / "raw.bin").write_bytes(tensors[0])
    (path / "large.bin").write_bytes(bytes(6 * MIB))
    write_safetensors(path / "model.safetensors", tensors[1:])
    return path, run(*SCRIPT, "save", "check", cwd=path).stdout


def test_they_are_held_to_a_budget_and_behave_as_mappings(job, monkeypatch):
    monkeypatch.chdir(job[0])
    done = ebbtide("run", "--budget", "3MiB", "--planning", "off", *SUMMARY, "--", *SCRIPT, "check")
    assert done.stdout == job[1] and "stays mapped" not in done.stderr
    assert summary()["peak_bytes"] <= 3 * MIB
    assert Path("large.bin").read_bytes() == bytes(6 * MIB)


def test_they_are_recorded_and_are_sources_of_replays(job, monkeypatch):
    monkeypatch.chdir(job[0])
    assert ebbtide("record", "-o", "run.db", "--", *SCRIPT).stdout == job[1]
    assert document("info", "run.db")["persistent_bytes"] >= WEIGHTS * WEIGHT_BYTES
    options = ("--budget", "85%", "--swap", "none", "--recompute", "search", "--time-limit", "1s")
    assert document("plan", "run.db", *options, "-o", "plan.db")["recomputed_bytes"]
    products = query("plan.db", "SELECT replayable FROM cycle_ops WHERE name = 'aten::mm'")
    assert products[:WEIGHTS] == [(1,)] * WEIGHTS
    done = ebbtide("run", "--plan", "plan.db", *SUMMARY, "--", *SCRIPT)
    assert done.stdout == job[1]
    assert summary()["recomputed_bytes"] and summary()["steps_on_plan"] == 5
    assert not summary()["banned_ops"]
