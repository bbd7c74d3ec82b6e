"""`info` and `report` on snapshots that torch itself wrote, on the doubles, of known problems."""

import csv
import json
import shlex
import sys
from pathlib import Path

import pytest

from support import ROOT, document, ebbtide, one_step, refused, require_cuda, run, write_rows
from support.cudart import cudart_env

require_cuda()

MIB = 1 << 20
SCRIPT = ROOT / "tests" / "scripts" / "cuda_oom_snapshots.py"
CAUSES = {
    "healthy": "live",
    "doubled": "live",
    "leaking": "leak",
    "leaked": "leak",
    "live": "live",
    "fragmented": "fragmentation",
    "capped": "limit",
    "caught": "live",
}
FATAL = {"leaked", "live", "fragmented", "capped"}


def take_snapshots(directory, *names, **env):
    env |= cudart_env(device_bytes=1024 * MIB)
    run(sys.executable, SCRIPT, *names, env=env, cwd=directory)


@pytest.fixture(scope="module")
def snapshots(tmp_path_factory):
    directory = tmp_path_factory.mktemp("snapshots")
    take_snapshots(directory, *CAUSES)
    return directory


@pytest.fixture(autouse=True)
def _link_snapshots(_own_directory, snapshots):
    for path in snapshots.iterdir():
        Path(path.name).symlink_to(path)


def line_of(words):
    (number,) = [i for i, line in enumerate(SCRIPT.read_text().splitlines(), 1) if words in line]
    return f"cuda_oom_snapshots.py:{number} "


@pytest.mark.parametrize("name", CAUSES)
def test_the_cause_is_found_and_the_figures_are_torchs_own(name):
    info, own = document("info", f"{name}.pickle"), json.loads(Path(f"{name}.json").read_text())
    assert info["diagnosis"]["cause"] == CAUSES[name]
    assert info["diagnosis"]["fatal"] == (name in FATAL) == (own["error"] is not None)
    assert info["diagnosis"]["out_of_memory"] == (name in FATAL or name == "caught")
    assert info["peak_load_bytes"] == own["requested_bytes.all.peak"]
    assert info["peak_allocated_bytes"] == own["allocated_bytes.all.peak"]
    assert info["peak_reserved_bytes"] == own["reserved_bytes.all.peak"]
    for row in info["tables"]["ledger"]:
        parts = [row[f"{part}_bytes"] for part in ("live", "rounding", "cached")]
        assert min(parts) >= 0 and sum(parts) == row["reserved_bytes"]


@pytest.mark.parametrize("name", CAUSES)
def test_the_report_fits_one_screen(name):
    lines = ebbtide("report", f"{name}.pickle").stdout.splitlines()
    assert len(lines) <= 24
    assert lines[0] == document("report", f"{name}.pickle")["verdict"][0]


def test_fragmentation_names_the_request_the_largest_hole_and_what_holds_the_segments():
    tables = document("info", "fragmented.pickle")["tables"]
    (failure,) = tables["failure"]
    assert (failure["request_bytes"], failure["largest_free_bytes"]) == (600 * MIB, 188 * MIB)
    assert failure["device_free_bytes"] == 224 * MIB
    holders = [(row["block_bytes"], row["free_bytes"]) for row in tables["holders"]]
    assert holders == [(12 * MIB, 188 * MIB)] * 4
    assert all(line_of("holds it open") in row["site"] for row in tables["holders"])


def test_a_setting_that_is_enough_comes_first_and_fixes_the_script():
    lines = ebbtide("report", "fragmented.pickle").stdout.splitlines()
    assert lines[0].startswith("A setting is enough")
    variable, setting = shlex.split(lines[-1])[1].split("=", 1)
    assert setting == document("report", "fragmented.pickle")["advice"]["setting"]
    Path("again").mkdir()
    take_snapshots("again", "fragmented", **{variable: setting})
    assert json.loads(Path("again/fragmented.json").read_text())["error"] is None
    assert document("info", "again/fragmented.pickle")["history"]["settings"] == setting


@pytest.mark.parametrize("name", ["live", "leaked", "capped"])
def test_no_setting_is_promised_where_none_would_do(name):
    advice = document("report", f"{name}.pickle")["advice"]
    assert not advice["enough"] and advice["setting"] is None


def test_a_leak_is_measured_and_traced_to_its_line():
    info = document("info", "leaking.pickle")
    assert info["diagnosis"]["growth_bytes"] == 20 * MIB
    assert [row["growth_bytes"] for row in info["tables"]["steps"][1:]] == [20 * MIB] * 5
    (leak,) = info["tables"]["leaks"]
    assert line_of("kept.append") in leak["site"]
    text = ebbtide("report", "leaking.pickle", "--budget", "10GiB").stdout
    assert text.startswith("Memory leaks") and line_of("kept.append") in text
    assert document("info", "healthy.pickle")["diagnosis"]["growth_bytes"] == 0


def test_a_trace_that_ends_out_of_memory_is_never_said_to_fit():
    report = document("report", "live.pickle", "--budget", "1050MiB", status=1)
    assert not any(result["fits"] for result in report["results"])
    assert f"{1100 * MIB} bytes" in refused("plan", "live.pickle", "--budget", "1050MiB", status=1)
    for command in ("report", "plan"):
        text = ebbtide(command, "live.pickle", "--budget", "2GiB").stdout
        assert "Fits" not in text and "cannot tell whether a whole step fits" in text
    assert "record --budget auto" in document("report", "live.pickle")["next"]
    assert ebbtide("plan", "caught.pickle", "--budget", "200MiB").stdout.startswith("Fits")


def test_what_is_live_at_the_peak_by_kind_and_line():
    info = document("info", "healthy.pickle")
    kinds = {row["kind"]: row["bytes"] for row in info["tables"]["kinds"]}
    assert sum(kinds.values()) == info["peak_load_bytes"]
    assert kinds["weights"] == 16 * MIB and kinds["optimizer state"] == 32 * MIB
    assert 0 < kinds["gradients"] <= 16 * MIB + 4
    (weights,) = [row for row in info["tables"]["sites"] if row["kind"] == "weights"]
    assert line_of("torch.nn.Linear") in weights["site"]
    assert (info["steps"], info["diagnosis"]["peak_phase"]) == (4, "backward")


def test_two_inputs_give_their_difference():
    info = document("info", "healthy.pickle", "doubled.pickle")
    before, after = document("info", "healthy.pickle"), document("info", "doubled.pickle")
    assert info["before"]["peak_load_bytes"] == before["peak_load_bytes"]
    assert info["peak_load_bytes"] == after["peak_load_bytes"]
    change = after["peak_load_bytes"] - before["peak_load_bytes"]
    for table in ("kind_changes", "site_changes"):
        assert sum(row["change"] for row in info["tables"][table]) == change > 0
    assert info["tables"]["kind_changes"][0]["name"] == "activations"
    assert "went from" in ebbtide("report", "healthy.pickle", "doubled.pickle").stdout
    job = document("info", "healthy.pickle", "doubled.pickle", "healthy.pickle")
    assert len(job["job"]["ranks"]) == 3 and job["peak_load_bytes"] == after["peak_load_bytes"]


@pytest.mark.parametrize("command", ["info", "report"])
def test_the_tables_as_csv_are_those_of_the_json(command):
    tables = document(command, "fragmented.pickle", "--tables", "out")["tables"]
    assert {path.stem for path in Path("out").iterdir()} == set(tables) > {"ledger", "holders"}
    for name, rows in tables.items():
        with Path(f"out/{name}.csv").open() as file:
            for written, row in zip(csv.DictReader(file), rows, strict=True):
                for key, value in row.items():
                    assert (
                        written[key] == "" if value is None else type(value)(written[key]) == value
                    )
    Path("out/ledger.csv").write_text("precious")
    Path("out/failure.csv").unlink()
    assert "--force" in refused(command, "fragmented.pickle", "--tables", "out")
    assert Path("out/ledger.csv").read_text() == "precious" and not Path("out/failure.csv").exists()


def test_what_an_input_cannot_tell_is_named():
    missing = " ".join(document("report", "live.pickle")["missing"])
    assert all(
        words in missing
        for words in ("outside PyTorch's allocator", "leaks", "swapping", "Kernels")
    )
    assert "leaks" not in " ".join(document("info", "healthy.pickle")["missing"])
    assert "Python source lines" in ebbtide("info", write_rows("in.csv", one_step())).stdout
