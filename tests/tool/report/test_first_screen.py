"""What `report` shows a user first: the verdict, the source lines, and what to try."""

import re
import shlex
from pathlib import Path

import pytest

from support import MLP, ROOT, document, ebbtide, one_step, refused, shared, write_rows
from support.snapshots import MIB, OPTIMIZER, Device, dump, stack

BASELINES = ("smartpool", "cnmem", "bfc")
RECORDING = ROOT / "traces" / "resnet50.db.gz"


def trained(weight, activations, state=0, number=0):
    gpu = Device(number)
    gpu.alloc(weight * MIB, stack(1, "__init__"))
    for step in range(3):
        gpu.train(weight * MIB, [size * MIB for size in activations])
        for _ in range(state * (not step)):
            gpu.alloc(weight * MIB, OPTIMIZER)
    return gpu


def remedies(*words):
    return " ".join(document("report", *words)["remedies"])


def test_the_screen_has_the_verdict_the_lines_and_what_to_try_but_no_baselines():
    path = dump(trained(20, [100, 300] * 2))
    text, report = ebbtide("report", path, "-o", "page.html").stdout, document("report", path)
    order = [report["verdict"][0], "train.py:11", "train.py:10", *report["remedies"], "Next: "]
    assert sorted(order, key=text.index) == order and len(text.splitlines()) <= 24
    assert not any(name in text for name in BASELINES)
    assert all(name in ebbtide("report", path, "--all").stdout for name in BASELINES)
    header, rest = Path("page.html").read_text().split("</header>")
    assert "train.py:11" in header and "smaller batch" in header
    shown, folded = rest.split("<section id=research>")
    assert not any(name in shown for name in BASELINES)
    assert folded.index("<details>") < folded.index("cnmem")


def test_changes_to_the_script_follow_the_breakdown():
    said = remedies(dump(trained(20, [100, 300] * 2)))
    assert "half of it needs about 400.0 MiB less" in said and "optimizer" not in said
    assert "checkpointing" in said and "mixed precision" in said
    said = remedies(dump(trained(500, [20], state=2)))
    assert "8-bit optimizer, or shard its state over GPUs: about 750.0 MiB less" in said
    assert not any(words in said for words in ("batch", "checkpointing", "precision"))


def test_mixed_precision_is_not_advised_where_it_is_in_use():
    plain, mixed = (shared(f"data/snapshots/lm-{x}3steps-complete.pickle.gz") for x in ("", "amp-"))
    assert "mixed precision" in remedies(plain) and "mixed precision" not in remedies(mixed)


def test_checkpointing_is_not_advised_for_inference():
    said = remedies(shared("data/kineto/h100-qwen-inference-memory.json.gz"))
    assert "smaller batch" in said and "checkpointing" not in said and "gradients" not in said


@pytest.mark.parametrize(("other", "uneven"), [(100, True), (800, False)])
def test_an_imbalance_is_named_within_a_file_and_between_ranks(other, uneven):
    both = dump(trained(20, [other]), trained(20, [900], number=1))
    assert ("and GPU 0 at only 140.0 MiB" in remedies(both)) == uneven
    ranks = [dump(trained(20, [size]), path=f"{size}.pickle") for size in (other, 900)]
    assert (f"{other}.pickle at only" in remedies(*ranks, "--ranks", "all")) == uneven


def test_a_budget_that_only_a_recording_can_judge_is_unknown():
    path, budget = dump(trained(20, [100] * 4)), ("--budget", "200MiB")
    report = document("report", path, *budget, status=1)
    assert report["verdict"][0].startswith(
        "Whether it fits in 200.0 MiB is unknown until you record"
    )
    assert report["next"].startswith("ebbtide record")
    assert "unknown until you record" in refused("plan", path, *budget, status=1)
    assert "nothing fits" in refused("plan", path, *budget, "--swap", "none", status=1)


@pytest.mark.parametrize("budget", ["1%", "20%:100%:7%"])
def test_the_next_command_has_a_round_budget_that_works(budget):
    path, link = write_rows("in.csv", one_step(size=(4 << 20) + 12345)), ("--link", "5GB/s")
    report = document("report", path, *link, "--budget", budget, status=int(budget == "1%"))
    words = shlex.split(report["next"])
    assert re.fullmatch(r"\d\.?\d{0,2}\.?\d?MiB", words[words.index("--budget") + 1])
    plan = document(*words[1:])
    own = [r for r in report["results"] if not r["baseline"] and (r["fits"] or budget == "1%")]
    assert min(r["footprint_bytes"] for r in own) < plan["budget_bytes"] < report["peak_load_bytes"]
    if budget != "1%":
        assert plan["step_ns"] < max(r["step_ns"] for r in own if r["winner"])


def test_checkpointing_comes_before_a_plan_that_it_beats():
    words = ("--budget", "60%", "--swap", "search", "--time-limit", "300ms")
    first, second = document("report", RECORDING, *words)["remedies"]
    assert first.startswith("Use gradient checkpointing: it needs") and "under a plan" in second


@pytest.mark.parametrize("on_gpu", [False, True])
def test_a_recording_has_one_step_time(on_gpu):
    path = RECORDING if on_gpu else "run.db"
    if not on_gpu:
        ebbtide("record", "-o", path, "--", MLP)
    time = r"([\d.]+ [mun]?s)"
    shown = re.search(f"each taking {time}", ebbtide("info", path).stdout)[1]
    for command in (("plan",), ("report", "-o", "page.html")):
        text = ebbtide(*command, path, "--swap", "none", "--place", "search").stdout
        assert re.search(f"peak load .*, step {time}", text)[1] == shown
    assert f"<dt>Step</dt><dd><span class=whole>{shown}" in Path("page.html").read_text()
    plan = document("plan", path, "--swap", "none")
    assert document("info", path)["baseline_step_ns"] == plan["baseline_step_ns"] == plan["step_ns"]


def test_a_cpu_recording_names_the_ops_that_hold_the_memory():
    ebbtide("record", "-o", "run.db", "--", MLP)
    report = document("report", "run.db", "--swap", "none")
    rows = report["tables"]["operators"]
    assert sum(row["bytes"] for row in rows) == report["peak_load_bytes"]
    assert {row["site"] for row in rows} == {"random", "forward", "loss"}
    assert "by the op that made it" in ebbtide("report", "run.db", "--time-limit", "100ms").stdout


def test_steps_whose_sizes_trade_off_do_not_peak_above_the_trace():
    gpu = Device()
    for first in (100, 300, 100, 300, 200):
        gpu.train(20 * MIB, [first * MIB, (400 - first) * MIB])
    info = document("info", dump(gpu))
    assert info["step_peak_load_bytes"] == info["peak_load_bytes"] == 420 * MIB
