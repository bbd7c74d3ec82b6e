"""The recordings in traces/, and the script that makes such recordings."""

import json
import re
import sys
from pathlib import Path

import pytest

from support import EBBTIDE, ROOT, document, query, require_cuda, run, thorough
from support.cudart import cudart_env

TRACES = ROOT / "traces"
ROW = r"^\| `(\S+)` \|.*\| (\d+) \| ([\d,]+) MiB \| ([\d,]+) MiB \|"
LISTED = re.findall(ROW, (TRACES / "README.md").read_text(), re.M)


def test_the_readme_lists_every_recording_and_they_are_small():
    files = list(TRACES.glob("*.db.gz"))
    assert {path.name for path in files} == {name for name, *_ in LISTED} != set()
    assert sum(path.stat().st_size for path in files) < 3 << 20


@pytest.mark.parametrize(("name", "steps", "peak_mib", "reserved_mib"), LISTED)
def test_a_report_needs_no_gpu_and_no_python(name, steps, peak_mib, reserved_mib):
    bare = ["env", "-i", "PATH=/nowhere", "LD_DEBUG=files", EBBTIDE]
    done = run(*bare, "report", TRACES / name, "--time-limit", "1s", "--json")
    assert "libc.so" in done.stderr and not re.search("file=lib(cu|torch|python)", done.stderr)
    report = json.loads(done.stdout)
    (stock,) = (result for result in report["results"] if result["place"] == "torch")
    assert f"{report['peak_load_bytes'] / 2**20:,.0f}" == peak_mib
    assert f"{stock['footprint_bytes'] >> 20:,}" == reserved_mib
    assert document("info", TRACES / name)["steps"] == int(steps)


def test_the_script_wants_a_job_and_overwrites_nothing():
    assert "usage" in run(TRACES / "record", status=2).stderr
    Path("vit.db.gz").write_text("kept")
    assert "exists" in run(TRACES / "record", "vit", status=2).stderr
    assert Path("vit.db.gz").read_text() == "kept"


@thorough
def test_the_script_records_a_job():
    require_cuda()
    env = {**cudart_env(), "PYTHON": sys.executable}
    run(TRACES / "record", "vit", "--tiny", "--steps", 4, env=env)
    assert document("info", "vit.db.gz")["steps"] == 4
    assert len(json.loads(Path("vit.json").read_text())["step_ns"]) == 4
    run("gunzip", "vit.db.gz")
    assert query("vit.db", "SELECT count(*) FROM kernels") > [(100,)]


def test_a_compiled_job_holds_nothing_back_as_scanned():
    """The recording calls 8.8 GiB scanned, but only Inductor's kernels were given those blocks."""
    plan = document("plan", ROOT / "traces" / "compiled.db.gz", "-o", "plan.db")
    assert plan["kept_scanned_bytes"] == 0 and plan["swaps"] and not plan["swaps_scanned"]
