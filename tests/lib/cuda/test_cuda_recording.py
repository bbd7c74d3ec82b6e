"""From a program on the driver double to a recording, a plan and a run. Times are the double's."""

import gzip
import os
import random
import re
import shutil
from pathlib import Path

import pytest

import support
from support import (
    BUILD,
    EBBTIDE,
    MLP,
    ROOT,
    document,
    doubles,
    ebbtide,
    refused,
    require_cuda,
    run,
    summary,
)
from support.doubles import DOUBLES

PROGRAM = BUILD / "tests" / "programs" / "cuda" / "forward_backward"
LIBRARY = support.LIBRARY.resolve()
BARE = PROGRAM.with_name("forward_backward-bare")
BLOCKS, BLOCK_BYTES, STEPS, LAUNCHES, LAYER_NS = 10, 8 << 20, 7, 18, 20_000_000
SWAPPING = ("--budget", "75%", "--swap", "doa")

require_cuda()


def driver_env(**settings):
    """Each recording times the link by copying a thousand pages, so these are small."""
    return doubles.driver_env(**{"granularity": 1 << 18, **settings})


def record(*ways, options=(), program=PROGRAM, status=0, env=None, **settings):
    words = ("record", "-f", "-o", "gpu.db", *options, "--", program, *ways)
    return ebbtide(*words, status=status, env={**driver_env(**settings), **(env or {})})


def apply(*ways, options=(), status=0):
    words = ("run", "-f", "--plan", "plan.db", "--summary", "summary.json", *options)
    return ebbtide(*words, "--", PROGRAM, *ways, status=status, env=driver_env())


def plain(*ways):
    return run(PROGRAM, *ways, env=driver_env()).stdout


def plan(*options):
    return document("plan", "gpu.db", "-f", "-o", "plan.db", *options)


def query(sql, path="gpu.db"):
    return support.query(path, sql)


def is_validated():
    return bool(query("SELECT value FROM meta WHERE key = 'validated'", "plan.db"))


def uses(block):
    return [op for (op,) in query(f"SELECT op FROM cycle_uses WHERE block = {block}", "plan.db")]


@pytest.mark.parametrize("seed", range(3))
def test_each_kernel_is_stored_with_its_op(seed):
    assert record("marks", "framework", seed=seed).stdout == plain()
    info = document("info", "gpu.db")
    gpu = info["gpu"]
    assert (info["source"], info["steps"], info["steps_kind"]) == ("cuda", STEPS, "marked")
    assert (info["kernels"], info["ops"]) == (STEPS * LAUNCHES, STEPS * LAUNCHES + BLOCKS + 1)
    assert info["peak_load_bytes"] == info["peak_reserved_bytes"] == BLOCKS * BLOCK_BYTES
    assert (gpu["gaps"], gpu["complete"], gpu["stream_count"]) == ([], True, 1)
    assert gpu["kernel_ns"] == gpu["top_kernels"][0]["total_ns"] == STEPS * LAUNCHES * LAYER_NS
    # The copies that measured the link are ours, and are left out.
    assert [(c["name"], c["total_bytes"]) for c in gpu["copies"]] == [("device to host", 8)]
    assert [(s["name"], s["count"]) for s in gpu["peak_sites"]] == [
        ("model.c:1", BLOCKS - 1),
        ("data.c:1", 1),
    ]
    joined = "SELECT o.name FROM activities a JOIN ops o USING (timeline, op) ORDER BY start_ns"
    step = ["forward"] * (LAUNCHES // 2) + ["backward"] * (LAUNCHES // 2)
    assert [name for (name,) in query(joined)] == ["fill"] * BLOCKS + step * STEPS + ["fetch"]


def test_ops_last_as_long_as_their_kernels():
    """The double's kernels take no real time, so the host is always far ahead of them."""
    record("marks")
    planned = plan("--swap", "none")
    assert document("info", "gpu.db")["step_ns"] == planned["step_ns"] == LAUNCHES * LAYER_NS
    assert query("SELECT DISTINCT duration_ns FROM cycle_ops", "plan.db") == [(LAYER_NS,)]


def test_the_device_brings_its_pages_and_its_link():
    record("marks", granularity=1 << 22, link_bytes_per_s=10**9)
    planned, gpu = plan("--swap", "none"), document("info", "gpu.db")["gpu"]
    assert planned["page_bytes"] == gpu["page_bytes"] == 1 << 22
    assert planned["link"] == gpu["link"] and gpu["link"]["origin"] == "measured"
    assert query("SELECT out_bytes_per_s FROM timelines WHERE source = 'host'") == [(0,)]


def test_the_profile_as_text():
    record("marks", "framework", "nvtx")
    text = ebbtide("info", "gpu.db").stdout
    for words in ("GPU memory", "Device       0, ", "both at once"):
        assert words in text
    assert re.search(r"% +9  weights +model\.c:1", text)
    assert f" {STEPS * LAUNCHES}  layer(unsigned long*, unsigned long*)" in text
    assert f" {STEPS}  <step>" in text


@pytest.mark.parametrize("seed", range(3))
def test_nvtx_ranges_hold_their_steps(seed):
    record("marks", "nvtx", seed=seed)
    inside = """SELECT count(*) FROM ranges r JOIN ops o USING (timeline)
        WHERE o.begin_ns BETWEEN r.begin_ns AND r.end_ns GROUP BY r.rowid"""
    assert query(inside) == [(LAUNCHES,)] * STEPS


def test_host_and_gpu_events_never_mix():
    record("marks", "framework", "host")
    on_gpu, on_host = document("info", "gpu.db"), document("info", "gpu.db", "--device", "cpu")
    assert on_gpu == document("info", "gpu.db", "--device", "0")
    assert (on_gpu["source"], on_gpu["allocations"], on_gpu["steps"]) == ("cuda", BLOCKS, STEPS)
    assert (on_host["source"], on_host["ops"], on_host["steps"]) == ("host", STEPS, STEPS)
    assert on_host["gpu"] is None and "--pid" not in ebbtide("info", "gpu.db").stdout
    assert "no recording of GPU 1" in refused("info", "gpu.db", "--device", "1")
    assert "give cpu" in ebbtide("info", "gpu.db", "--device", "cuda", status=2).stderr
    assert "--device cpu -o plan.db" in ebbtide("report", "gpu.db", "--device", "cpu").stdout


def test_a_frameworks_plan_swaps_without_validation_or_a_swap_file(monkeypatch):
    ways = ("marks", "framework", "host")
    record(*ways)
    planned = plan(*SWAPPING)
    assert planned["swaps"] and not planned["swaps_scanned"]
    assert query("SELECT count(*) FROM cycle_blocks WHERE shared", "plan.db") == [(0,)]
    monkeypatch.setenv("EBBTIDE_SWAP_DIR", "absent")
    monkeypatch.setenv("CUDA_DOUBLE_CONTEXT_BYTES", str(64 << 20))
    assert apply(*ways).stdout == plain()
    done = summary()
    assert (done["steps_on_plan"], done["processes"], done["fault"]) == (STEPS - 1, 1, None)
    assert done["peak_bytes"] <= done["predicted_bytes"] < BLOCKS * BLOCK_BYTES
    assert done["host_bytes"] > 0 and done["outside_bytes"] == 64 << 20 and done["stale_hits"] == 0


def test_a_plain_program_gets_placement_until_it_asks_for_more():
    record()
    info = document("info", "gpu.db")
    assert (info["steps"], info["steps_kind"]) == (STEPS, "repeated")
    assert "--swap-scanned" in refused("plan", "gpu.db", *SWAPPING, status=1)
    planned = plan()
    assert not planned["swaps"] and "--swap-scanned" in planned["placement_only_because"]
    assert planned["kept_scanned_bytes"] == BLOCKS * BLOCK_BYTES
    assert apply().stdout == plain() and summary()["steps_on_plan"] == STEPS - 1
    report = ebbtide("report", "gpu.db", "--swap-scanned", *SWAPPING).stdout
    assert "--swap-scanned -o plan.db" in report and "run --validate" in report


def test_a_plan_that_swaps_scanned_blocks_runs_once_it_is_validated():
    record()
    assert plan("--swap-scanned", *SWAPPING)["swaps_scanned"]
    Path("plan.db").chmod(0o640)
    line = refused("run", "--plan", "plan.db", "--", "touch", "ran", status=125)
    assert line.endswith("ebbtide run --validate --plan plan.db -- touch ran")
    alone = {**driver_env(), "EBBTIDE_PLAN": "plan.db", "LD_PRELOAD": str(LIBRARY)}
    assert "run --validate" in run(PROGRAM, env=alone, status=125).stderr

    assert "is validated" in apply(options=["--validate"]).stderr
    assert Path("plan.db").stat().st_mode & 0o777 == 0o640
    assert apply().stdout == plain()
    assert summary()["steps_on_plan"] == STEPS - 1 and summary()["moved_bytes"]

    query("UPDATE swaps SET out_by = out_after + 1", "plan.db")
    assert "run --validate" in run(PROGRAM, env=alone, status=125).stderr


def test_validation_catches_a_use_through_device_memory():
    record("table")
    plan("--swap-scanned", *SWAPPING)
    done = apply("table", options=["--validate"], status=1)
    assert "not validated: the GPU faulted" in done.stderr
    assert "ILLEGAL_ADDRESS" in summary()["fault"] and not is_validated()


@pytest.mark.parametrize(
    ("command", "status", "words"),
    [
        ([PROGRAM, "fail"], 3, "the program exited with status 3"),
        ([PROGRAM, "structs"], 1, "validation needs 2 steps on plan, and the program ran 0"),
        (["true"], 1, "validation needs 2 steps on plan, and the program ran 0"),
        (["sh", "-c", f'"{PROGRAM}" && touch -d 2001-01-01 plan.db'], 1, "changed while"),
    ],
)
def test_validation_that_proves_nothing_does_not_validate_the_plan(command, status, words):
    record()
    plan("--swap-scanned", *SWAPPING)
    validate = ("run", "--validate", "--plan", "plan.db", "--")
    assert words in ebbtide(*validate, *command, status=status, env=driver_env()).stderr
    assert not is_validated() and set(os.listdir()) == {"gpu.db", "plan.db"}


def test_what_cannot_be_validated_never_starts():
    record()
    plan("--swap-scanned", *SWAPPING)
    Path("plan.gz").write_bytes(gzip.compress(Path("plan.db").read_bytes()))
    Path("host.db").write_bytes(
        gzip.decompress((ROOT / "tests/formats/v1/mlp.plan.gz").read_bytes())
    )
    for options, words in {
        ("--validate", "--plan", "plan.gz"): "gunzip it first",
        ("--validate", "--plan", "host.db"): "--validate is for a GPU",
        ("--budget", "auto", "--plan", "host.db"): "--budget auto is for a GPU",
        ("--validate", "--budget", "1GiB"): "needs --plan",
    }.items():
        assert words in refused("run", *options, "--", "touch", "ran", status=125)


def test_a_stale_word_neither_breaks_the_step_nor_is_lost():
    record("marks", "structs")
    assert query("SELECT count(*) FROM hits") == [(2 * STEPS * LAUNCHES + 1,)]
    assert "Note" not in ebbtide("info", "gpu.db").stdout
    assert plan("--swap-scanned", *SWAPPING)["swaps"]
    assert uses(3) == [2, 3, 14, 15] and uses(2) == [1, 2, 8, 15, 16]
    assert apply("marks", "structs", options=["--validate"]).stdout == plain()
    assert summary()["steps_on_plan"] == STEPS - 1


@pytest.mark.parametrize(
    ("kernel", "hits"),
    [
        ("_ZN2at6native13reduce_kernelILi128ELi4E", 0),
        ("_ZN13pytorch_flash16flash_fwd_kernelI23Flash_fwd_kernel_traits", 0),
        ("_Z39fmha_cutlassF_f32_aligned_64x64_rf_sm80N22PyTorchMemEffAttention", 0),
        ("_ZN14at_cuda_detail3cub6detail4scan16DeviceScanKernel", 0),
        ("_ZN5flash16flash_fwd_kernelI23Flash_fwd_kernel_traits", 1),
    ],
)
def test_only_atens_own_kernels_have_their_stale_words_ignored(kernel, hits):
    record("marks", "framework", "structs", "plain", env={"KERNEL": kernel})
    assert query("SELECT count(*) FROM hits") == [(hits,)]


def test_two_integers_do_not_read_as_a_blocks_address():
    ways = ("marks", "framework", "structs", "integers")
    record(*ways, options=["--budget", "1GiB"])
    assert query("SELECT count(*) FROM ops")[0][0] > STEPS * LAUNCHES
    assert query("SELECT count(*) FROM hits") == [(0,)]


def test_swaps_leave_no_address_for_an_uninitialized_struct():
    record("marks", "framework")
    assert plan(*SWAPPING)["swaps"]
    assert apply("marks", "framework", "residue").stdout == plain()
    assert summary()["steps_on_plan"] == STEPS - 1


def test_a_thread_with_a_small_stack_can_swap():
    record("marks", "framework")
    assert plan(*SWAPPING)["swaps"]
    assert apply("marks", "framework", "small_stack").stdout == plain()
    assert summary()["steps_on_plan"] == STEPS - 1


def test_a_block_that_was_fetched_early_does_not_validate_its_swap():
    ways = ("marks", "framework", "structs", "table", "inverted")
    record(*ways)
    assert "0" in {swap["block"] for swap in plan("--swap-scanned", *SWAPPING)["swaps"]}
    done = apply(*ways, "masking", options=["--validate"], status=1)
    assert done.stdout == plain(*ways) and summary()["steps_on_plan"] == STEPS - 1
    assert "needing a block early" in done.stderr and not is_validated()


def test_no_swap_blocks_are_never_swapped():
    record("marks", "graph")
    assert query("SELECT block FROM holds WHERE reason = 'graph' ORDER BY 1") == [(0,), (1,)]
    swapped = {swap["block"] for swap in plan("--swap-scanned", "--swap", "doa")["swaps"]}
    assert swapped and not swapped & {"0", "1"}


@pytest.mark.parametrize(
    ("way", "settings", "words"),
    [
        ("direct", {}, "stray bypassed the interposer"),
        ("unseen", {}, "stray bypassed the interposer"),
        ("", {"cupti_drop": 50}, "CUPTI dropped"),
        ("", {"cupti_zero": 50}, "CUPTI reported no times for"),
        ("", {"cupti_version": 130600}, "CUPTI has version 130600"),
        ("", {"cupti_version": 21}, "CUPTI has version 21"),
        ("", {"cupti_taken": 1}, "one user, and another tool is using it"),
        ("early", {}, "one user, and early bird is using it"),
        ("subscribe", {}, "forward_backward called cuptiSubscribe"),
        ("register", {}, "forward_backward called cuptiActivityRegisterCallbacks"),
        ("dlsym", {}, "forward_backward called cuptiActivityRegisterCallbacks"),
    ],
)
def test_missing_data_is_named_and_yields_placement_only(way, settings, words):
    done = record("marks", way, **settings)
    assert words in done.stderr and done.stdout == plain(way)
    assert words in document("info", "gpu.db")["gpu"]["gaps"][0]
    assert words in ebbtide("info", "gpu.db").stdout
    assert words in refused("plan", "gpu.db", "--swap-scanned", *SWAPPING, status=1)
    planned = plan("--swap-scanned")
    assert not planned["swaps"] and words in planned["placement_only_because"]


def test_an_incomplete_record_ends_a_buffer_and_is_not_missing_data():
    assert "warning" not in record("marks", cupti_incomplete=1).stderr
    assert not document("info", "gpu.db")["gpu"]["gaps"]
    assert plan("--swap-scanned", *SWAPPING)["swaps"]


def test_a_bypass_inside_a_frameworks_op_is_timed_and_only_noted():
    assert "warning" not in record("marks", "framework", "direct").stderr
    gpu = document("info", "gpu.db")["gpu"]
    assert not gpu["gaps"] and "stray bypassed the interposer" in gpu["notes"][0]
    owner = "SELECT o.name FROM kernels k JOIN ops o USING (timeline, op) WHERE k.name = 'stray'"
    assert query(owner) == [("backward",)]
    assert plan(*SWAPPING)["swaps"]


def test_cupti_is_found_where_it_is_said_to_be():
    for path in (DOUBLES, DOUBLES / "libcupti.so.13"):
        record("marks", program=BARE, env={"EBBTIDE_CUPTI": str(path)})
        assert document("info", "gpu.db")["kernels"] == STEPS * LAUNCHES
    done = record("marks", program=BARE, env={"EBBTIDE_CUPTI": "/absent/libcupti.so.13"})
    assert "cannot load CUPTI from EBBTIDE_CUPTI: /absent" in done.stderr
    info = document("info", "gpu.db")
    assert info["kernels"] is None and info["gpu"]["gaps"] and info["steps"] == STEPS
    assert "at which the CPU launched the work" in ebbtide("info", "gpu.db").stdout


@pytest.mark.parametrize("way", ["subscribe", "register", "dlsym", "nvtx"])
def test_cupti_is_the_programs_own_when_nothing_is_recorded(way):
    done = ebbtide("run", "--budget", "auto", "-q", "--", PROGRAM, way, env=driver_env())
    assert (done.stdout, done.stderr) == (plain(), "")


@pytest.mark.parametrize("seed", range(3))
def test_stopping_early_keeps_the_last_steps_kernels(seed):
    record("marks", "nvtx", options=["--steps", "3"], seed=seed)
    info = document("info", "gpu.db")
    assert (info["steps"], info["kernels"], info["gpu"]["gaps"]) == (3, 3 * LAUNCHES, [])
    assert info["gpu"]["ranges"][0]["count"] == 3


def test_a_forked_child_adds_nothing():
    record("marks", "fork")
    info = document("info", "gpu.db")
    assert (info["kernels"], info["gpu"]["gaps"]) == (STEPS * LAUNCHES, [])


def test_a_killed_program_is_timed_by_the_steps_that_cupti_delivered():
    counts = []
    for seed in range(1, 7):  # which decides how far the GPU has got
        record("marks", "kill", status=137, ready_percent=0, seed=seed)
        info = document("info", "gpu.db")
        assert info["steps"] == STEPS and not info["gpu"]["complete"] and not info["gpu"]["gaps"]
        assert plan("--swap", "none")["step_ns"] >= LAUNCHES * LAYER_NS
        counts.append(info["kernels"])
    assert 3 * LAUNCHES <= min(counts) < STEPS * LAUNCHES


def test_a_job_too_big_for_the_device_is_recorded_with_an_automatic_budget():
    small = {"device_bytes": BLOCKS * BLOCK_BYTES * 3 // 4}
    run(PROGRAM, env=driver_env(**small), status=1)
    assert record("marks", options=["--budget", "auto"], **small).stdout == plain()
    info = document("info", "gpu.db")
    assert info["peak_reserved_bytes"] < small["device_bytes"] < info["peak_load_bytes"]
    assert not info["gpu"]["gaps"] and len(info["gpu"]["copies"]) == 1


def test_a_gpus_timeline_survives_import_and_export():
    record("marks", "framework", "structs", "nvtx", "graph", "direct", "table")
    ebbtide("import", "gpu.db", "-o", "copy.db")
    assert document("info", "copy.db") == document("info", "gpu.db")
    options = ("--swap-scanned", "--swap", "doa")
    assert document("plan", "copy.db", *options) == document("plan", "gpu.db", *options)
    ebbtide("export", "gpu.db", "-o", "gpu.csv")
    assert document("info", "gpu.csv")["peak_load_bytes"] == BLOCKS * BLOCK_BYTES


@pytest.mark.parametrize(
    "statement",
    [
        "DELETE FROM gpus",
        "UPDATE gpus SET name = 999",
        "UPDATE activities SET op = 99999",
        "UPDATE activities SET name = -1",
        "UPDATE activities SET kind = 'dance'",
        "UPDATE activities SET end_ns = 0",
        "UPDATE hits SET block = 10",
        "UPDATE hits SET op = NULL",
        "UPDATE holds SET block = 10",
        "UPDATE holds SET reason = ''",
        "UPDATE blocks SET site = 999",
        "DROP TABLE usage",
    ],
)
def test_a_damaged_recording_is_refused(statement):
    record("marks", "structs")
    query(statement)
    assert "damaged" in refused("info", "gpu.db")


def test_random_damage_to_a_recording_never_crashes():
    record("marks", "structs", "nvtx")
    rng, whole = random.Random(0), Path("gpu.db").read_bytes()
    spots = [i for i, byte in enumerate(whole) if byte]
    for command in ["info", "plan"] * 40:
        damaged = bytearray(whole)
        damaged[rng.choice(spots)] = rng.choice([0, 1, 2, 9, 127, 255])
        Path("damaged").write_bytes(damaged)
        status = run("sh", "-c", '"$@" >&2; echo $?', "sh", EBBTIDE, command, "damaged").stdout
        assert status in ("0\n", "2\n")


def test_the_programs_own_settings_are_kept():
    show = ("sh", "-c", 'echo "$LD_PRELOAD $ASAN_OPTIONS $NVTX_INJECTION64_PATH"')
    own = {"LD_PRELOAD": "libm.so.6", "ASAN_OPTIONS": "a=1", "NVTX_INJECTION64_PATH": "own.so"}
    kept = ebbtide("record", "--", *show, env=own).stdout.split()
    assert kept == [f"{LIBRARY}:libm.so.6", "verify_asan_link_order=0:a=1", "own.so"]
    assert ebbtide("record", "-f", "--", *show).stdout.split()[2] == str(LIBRARY)
    assert len(ebbtide("run", "--budget", "1GiB", "--", *show).stdout.split()) == 2


@pytest.mark.parametrize("name", ["a b", "a:b", "$LIB"])
def test_an_unusual_install_path(name):
    for part in ("bin", "lib"):
        shutil.copytree(BUILD / part, Path(name, part))
    command, ways = Path(name, "bin/ebbtide").resolve(), (PROGRAM, "marks", "framework", "nvtx")
    run(command, "record", "-o", "gpu.db", "--", *ways, env=driver_env())
    gpu = document("info", "gpu.db")["gpu"]
    assert gpu["ranges"] and not gpu["gaps"]
    plan(*SWAPPING)
    done = run(command, "run", "--plan", "plan.db", "--", *ways, env=driver_env())
    assert f"{STEPS - 1} steps on plan" in done.stderr


def test_a_run_on_the_host_has_no_gpu_figures():
    ebbtide("run", "--budget", "1GiB", "--summary", "summary.json", "--", MLP)
    assert {summary()[key] for key in ("host_bytes", "outside_bytes", "stale_hits")} == {None}


@pytest.mark.parametrize(
    "version", sorted((ROOT / "tests" / "formats").iterdir()), ids=lambda p: p.name
)
def test_a_gpu_plan_of_every_format_version_is_followed(version):
    shutil.copy(version / "double.plan.gz", "plan.db")
    assert apply("marks", "structs").stdout == plain()
    assert summary()["steps_on_plan"] == STEPS - 1 and summary()["moved_bytes"]


def test_a_stored_escape_keeps_a_block_for_the_kernel_that_reads_its_table():
    stored = ROOT / "tests" / "formats" / "v3" / "escaped.db.gz"
    assert document("plan", stored, *SWAPPING, "-o", "plan.db")["swaps"]
    ways = ("marks", "framework", "table")
    assert apply(*ways).stdout == plain(*ways)
    assert summary()["steps_on_plan"] == STEPS - 1
