"""`make gpu-check` itself, on the doubles."""

import json
import os
import random
import shutil
import sys
import tarfile
from pathlib import Path
from unittest.mock import Mock

import pytest

from bench.gpu import driver, models, pack
from bench.gpu.job import Job, Trained
from bench.gpu.part import Part
from bench.gpu.table import ON_A_DOUBLE, Row
from cudart import cudart_env
from doubles import driver_env
from support import BUILD, ROOT, document, require_cuda, run, thorough

PROBES = BUILD / "bench" / "gpu" / "probes"
require_cuda()


def gpu_check(*words, status=0, env=None):
    command = [sys.executable, "-m", "bench.gpu", "--no-build", "--home", Path("home").resolve()]
    env = {**driver_env(), "OUT": str(Path("out").resolve()), **(env or {})}
    return run(*command, *words, status=status, env=env, cwd=ROOT)


def rows(part):
    table = json.loads(Path("out/results.json").read_text())
    return {row["item"]: row for row in table["rows"] if row["part"] == part}


def with_status(part, status):
    return {item for item, row in rows(part).items() if row["status"] == status}


def script(path, text):
    path = Path(path).resolve()
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#!/bin/sh\n{text}\n")
    path.chmod(0o755)
    return path


def build_with_probes(text):
    """The environment for a build whose probes are this script."""
    script("fake/bench/gpu/probes", text)
    for name in ("bin", "lib", "tests"):
        Path("fake", name).symlink_to(BUILD / name)
    return {"BUILD": str(Path("fake").resolve())}


def is_gone(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rsplit(")", 1)[1].split()[0] == "Z"
    except (FileNotFoundError, ProcessLookupError):
        return True


def test_the_probes_run_on_the_double_and_claim_nothing():
    gpu_check("driver")
    assert {row["status"] for row in rows("driver").values()} == {"skip"}
    assert all(r["reason"].startswith("on a double") for r in rows("driver").values())
    assert not any(row["figure"] for row in rows("driver").values())
    assert {item.split()[0] for item in rows("driver")} == {f"P{n}" for n in (*range(1, 10), 12)}
    assert Path("out/results.txt").read_text().splitlines()[1] == ON_A_DOUBLE
    logs = Path("home/work/driver")
    assert "pass\twrong words in 200 handovers by event\t0\t0" in (logs / "aliases.out").read_text()
    assert "\t100, 0, 100\t" in (logs / "pause.out").read_text()


def test_every_probe_of_the_program_is_run():
    usage = run(PROBES, status=2).stderr
    assert [line.strip() for line in usage.splitlines()[1:]] == list(driver.PROBES)


@pytest.mark.parametrize("module", ["ptx", "ptx-dependent"])
def test_the_kernels_assemble_for_hopper(module):
    triton = pytest.importorskip("triton")
    Path("kernels.ptx").write_text(run(PROBES, module).stdout)
    ptxas = Path(triton.__file__).parent / "backends" / "nvidia" / "bin" / "ptxas"
    said = run(ptxas, "-v", "-arch=sm_90", "kernels.ptx").stderr
    assert all(f"entry function '{name}'" in said for name in ("fill", "check", "bump", "shape"))


def test_a_failing_or_crashing_item_stops_no_other():
    env = build_with_probes(f"""
        case $1 in
        resolve) printf 'fail\\tits own verdict\\t1\\t0\\n' ;;
        layouts) printf 'pass\\tbefore the crash\\t0\\t0\\n'; kill -SEGV $$ ;;
        tma) ;;
        *) exec {PROBES} "$@" ;;
        esac""")
    gpu_check("driver", status=1, env={**env, "CUDA_DOUBLE_FAIL": "cuMemHostAlloc:1"})
    table = rows("driver")
    assert with_status("driver", "fail") == {
        "P1 its own verdict",
        "P3 layouts",
        "P4 tma",
        "P6 aliases",
        "P9 copies",
    }
    assert "signal 11" in table["P3 layouts"]["reason"] and "P3 before the crash" in table
    assert "no result" in table["P4 tma"]["reason"]
    assert "cuMemHostAlloc gave CUDA_ERROR_OUT_OF_MEMORY" in table["P9 copies"]["reason"]
    assert "P12 records before, in and after a pause" in table


def test_a_hanging_part_is_ended_with_its_children_and_the_next_runs():
    env = build_with_probes("(trap '' TERM; exec sleep 600) & echo $! >child; wait")
    gpu_check("driver", "compiled", "--limit", 1, status=1, env=env)
    assert "was stopped" in rows("driver")["P1 resolve"]["reason"]
    assert "ran out" in rows("driver")["P12 pause"]["reason"]
    assert is_gone(int(Path("home/work/driver/child").read_text()))
    assert "Triton" in rows("compiled")["the whole part"]["reason"]


def test_a_fault_in_the_check_itself_is_a_row(tmp_path):
    seen = []
    part = Part("part", tmp_path, 60, False, False, seen.append)
    for name in ("first", "second"):
        with part.item(name):
            part.run("broken", ["sh", "-c", "echo Error: why >&2; echo more >&2; exit 3"])
    with part.item("third"):
        part.read("absent.json")
    assert [(row.status, row.reason.split(": [")[0]) for row in seen] == [
        ("fail", "broken exited with status 3: Error: why"),
        ("skip", "it needs broken, which failed"),
        ("fail", "FileNotFoundError"),
    ]


def test_the_table_grows_over_parts_but_not_over_devices():
    gpu_check("driver", status=1, env=build_with_probes("exit 1"))
    shutil.rmtree("out")
    gpu_check("compiled")
    assert with_status("driver", "fail") and rows("compiled")
    gpu_check("driver")
    assert not with_status("driver", "fail") and rows("compiled")

    saved = json.loads(Path("home/results.json").read_text())
    saved["device"]["double"] = False
    Path("home/results.json").write_text(json.dumps(saved))
    gpu_check("compiled")
    assert not rows("driver")


def test_bad_requests_are_refused_before_anything_is_written():
    assert "'resnet' is not a part" in gpu_check("resnet", status=2).stderr
    assert "no GPU" in gpu_check(status=2, env=driver_env(devices=0)).stderr
    assert not list(Path().iterdir())


@thorough
def test_the_conformance_program_is_taken_through_ebbtide():
    gpu_check("conformance")
    assert with_status("conformance", "skip") == {"the GPU and the double"}
    assert {"plain: swapped", "a read through a pointer table"} < with_status("conformance", "pass")


def test_a_wrong_checksum_fails():
    script(
        "fake/tests/conformance/conformance",
        '[ -z "$EBBTIDE_SPOOL" ] || salt=f; for i in $(seq 24); do echo step $i 0$salt; done',
    )
    Path("fake/bin").symlink_to(BUILD / "bin")
    gpu_check("conformance", status=1, env={"BUILD": str(Path("fake").resolve())})
    assert not with_status("conformance", "pass")
    assert "WRONG RESULT: step 1 0f" in rows("conformance")["plain: recorded"]["reason"]


# The other parts start torch some 25 times, so they are for when they have changed.
@pytest.mark.parametrize("part", os.environ.get("GPU_CHECK_PARTS", "vit").split())
@thorough
def test_a_part_that_trains_passes_only_what_a_double_can_show(part):
    gpu_check(part, env=cudart_env())
    passed, skipped = with_status(part, "pass"), with_status(part, "skip")
    assert passed | skipped == set(rows(part))
    assert not any("results" in item or "slowdown" in item for item in passed)
    if part != "vit":
        return
    assert passed == {
        "recorded: whole",
        "swapped: the plan",
        *(f"{kind}: steps on plan" for kind in ("validated", "swapped", "placed")),
        *(f"{kind}: footprint, predicted and measured" for kind in ("swapped", "placed")),
    }
    names = {path.name for path in Path("out").iterdir()}
    assert names == {"results.txt", "results.json", "logs.tar.gz", "traces-1.tar"}
    run("tar", "-xf", "out/traces-1.tar")
    assert document("info", "traces/vit/vit.db.gz")["steps"] == 6
    assert "logs/vit/commands.log" in run("tar", "-tf", "out/logs.tar.gz").stdout


def judged(monkeypatch, **changes):
    """The rows for a model on a GPU, from made-up runs that meet every target by a little."""
    runs = {
        "stock": {"step_ns": 1000, "bytes": 1000},
        "expandable": {"step_ns": 1000, "bytes": 950},
        "recorded": {"step_ns": 1049, "bytes": 1000},
        "placed": {"step_ns": 1004, "bytes": 909},
        "validated": {"step_ns": 5000, "bytes": 750},
        "swapped": {"step_ns": 1019, "bytes": 750},
    }

    def train(job, how, *_, **__):
        usual = {"loss": "1.5", "predicted_step_ns": 1000, "steps_on_plan": 21, "fault": None}
        made = usual | {"peak_bytes": runs[how]["bytes"]} | runs[how] | changes.get(how, {})
        figures = {"step_ns": [made["step_ns"]] * 24, "reserved_bytes": made["bytes"]}
        summary = made | {"predicted_bytes": runs[how]["bytes"], "steps_off_plan": 3}
        figures |= {"device_bytes": 2000, "weights": "a"}
        return Trained(how, [made["loss"]], figures, summary | {"off_plan_because": None})

    plan = {"swaps": [{}], "moved_bytes": 1, "placement_only_because": None}
    monkeypatch.setattr(Job, "train", train)
    monkeypatch.setattr(Job, "under", train)
    monkeypatch.setattr(Job, "plan", lambda *_: plan)
    monkeypatch.setattr(Job, "info", lambda _: {"steps": 24, "peak_load_bytes": 900})
    monkeypatch.setattr(Job, "recording", lambda _: Mock())
    seen = []
    models.check(Part("vit", Path(), 60, False, False, seen.append))
    return {row.item: row.status for row in seen}


@pytest.mark.parametrize(
    ("how", "change", "missed"),
    [
        ("recorded", {"step_ns": 1051}, {"recorded: slowdown"}),
        ("placed", {"step_ns": 1006}, {"placed: slowdown"}),
        ("placed", {"peak_bytes": 908}, {"placed: footprint, predicted and measured"}),
        (
            "placed",
            {"peak_bytes": 910},
            {"placed: footprint, predicted and measured", "placed: efficiency"},
        ),
        ("validated", {"fault": "CUDA_ERROR_ILLEGAL_ADDRESS"}, {"validated: steps on plan"}),
        ("swapped", {"steps_on_plan": 20}, {"swapped: steps on plan"}),
        ("swapped", {"predicted_step_ns": 960}, {"swapped: step, predicted and measured"}),
        ("swapped", {"step_ns": 1021}, {models.SAVING}),
        ("swapped", {"bytes": 751}, {models.SAVING}),
        ("swapped", {"loss": "1.6"}, {"swapped: results as stock's", models.SAVING}),
    ],
)
def test_each_target_can_be_missed(monkeypatch, how, change, missed):
    met, changed = judged(monkeypatch), judged(monkeypatch, **{how: change})
    assert set(met.values()) == {"pass", "info"}
    assert {item for item in met if changed[item] != met[item]} == missed
    assert all(met[item] == "pass" for item in missed)


def test_one_model_that_saves_enough_suffices():
    def verdict(*statuses):
        pairs = zip(models.MODELS, statuses, strict=False)
        return models.verdict([Row(name, models.SAVING, s, "figure") for name, s in pairs]).status

    assert verdict("info", "pass") == "pass"
    assert verdict("info", "info") == "skip"
    assert verdict("info", "info", "info", "info") == "fail"


def test_results_are_the_same_only_if_they_are_numbers_and_the_weights_agree():
    def trained(losses, weights="a"):
        return Trained("run", losses, {"weights": weights}, {})

    stock = trained(["1.5", "1.25"])
    assert not trained(["1.5", "1.25"]).difference(stock)
    assert "step 1" in trained(["1.5", "1.2500001"]).difference(stock)
    assert "weights" in trained(["1.5", "1.25"], "b").difference(stock)
    assert "nan" in trained(["nan"]).difference(trained(["nan"]))


def test_traces_are_packed_into_a_few_small_files(tmp_path, monkeypatch):
    monkeypatch.setattr(pack, "FILE_BYTES", 100)
    traces = [tmp_path / f"{i}.db.gz" for i in range(6)]
    for trace, size in zip(traces, (60, 101, 60, 60, 60, 40), strict=True):
        trace.write_bytes(random.Random(0).randbytes(size))
    assert pack.pack_traces(traces, tmp_path) == [traces[1], traces[4]]
    with tarfile.open("traces-1.tar") as archive:
        assert [Path(name).name for name in archive.getnames()] == ["0.db.gz", "5.db.gz"]
    assert not pack.pack_traces(traces[:1], tmp_path)
    assert [path.name for path in tmp_path.glob("*.tar")] == ["traces-1.tar"]


def sysroot_without(*prefixes):
    """This machine's headers and libraries, but for those whose names begin so."""
    root = Path("sysroot").resolve()
    libraries = Path("/usr/lib", run("cc", "-print-multiarch").stdout.strip())
    for directory in (Path("/usr/include"), libraries):
        copy = root / directory.relative_to("/")
        copy.mkdir(parents=True)
        for path in directory.iterdir():
            if not path.name.removeprefix("lib").startswith(prefixes):
                (copy / path.name).symlink_to(path)
    (root / "lib").symlink_to("usr/lib")
    (root / "lib64").symlink_to("/lib64")
    return root


@thorough
def test_the_bundle_builds_the_tree_on_a_bare_machine():
    tree = Path("tree").resolve()
    shutil.copytree(ROOT, tree, ignore=shutil.ignore_patterns(".*", "build", "__pycache__"))
    bundle = tree / "build" / "gpu-bundle"
    run("make", "-C", ROOT, "gpu-bundle", f"GPU_BUNDLE={bundle}", env={"MAKEFLAGS": ""})
    assert sum(path.stat().st_size for path in bundle.rglob("*")) < 32 << 20

    root = sysroot_without("sqlite3", "yajl", "csv", "zlib", "zconf", "z.", "check")
    tools = script("tools/apt-get", "echo Error: no network >&2; exit 1").parent
    script("tools/sudo", 'exec "$@"')
    env = {
        **driver_env(),
        "PATH": f"{tools}:{os.environ['PATH']}",
        "OUT": str(Path("out").resolve()),
        "CC": f"cc --sysroot={root}",
        "CFLAGS": "-O0",
        "CUDA_HOME": "/absent",
        "BUILD": "build",
        "MAKEFLAGS": "",
    }
    make = ["make", "-C", tree, "gpu-check", f"PYTHON={sys.executable}", "GPU_FLAGS=--limit 900"]
    run(*make, "PART=build", "GPU_BUNDLE=absent", status=2, env=env)
    assert "make gpu-bundle" in rows("build")["the tree builds"]["reason"]

    run(*make, "PART=driver", env=env)
    assert with_status("build", "pass") and rows("driver")
    needed = run("readelf", "-d", tree / "build" / "bin" / "ebbtide").stdout
    assert "libc.so" in needed and not any(x in needed for x in ("sqlite", "yajl", "csv", "libz"))
