"""The report's comparison with checkpointing, expandable segments and half the batch."""

import csv
import random
from dataclasses import replace
from pathlib import Path

import pytest

from support import ROOT, THOROUGH, document, ebbtide, one_step, shared, write_rows
from support.training_traces import Job

MIB = 1 << 20
NO_PLANNING = ("--swap", "none", "--place", "smartpool", "--budget", "1000%")
HALF = "half batch, twice"


def methods(report):
    return {row["method"]: row for row in report["tables"]["alternatives"]}


def simulate(trace):
    return methods(document("report", trace, *NO_PLANNING))


def duration(trace):
    return int(Path(trace).read_text().splitlines()[-1].split(",")[0])


def random_job(seed):
    pick = random.Random(seed).choice
    return Job(
        batch=pick([32, 48, 64]),
        length=pick([64, 256]),
        layers=pick([2, 3, 6]),
        weight_bytes=pick([1, 12, 40]) * MIB + 4096,
        steps=pick([1, 3]),
        passes=pick([1, 1, 2]),
        attention=pick([True, True, False]),
    )


@pytest.mark.parametrize("seed", range(60 if THOROUGH else 6))
def test_a_simulation_matches_the_trace_of_the_changed_job(seed):
    job = random_job(seed)
    simulated = simulate(job.write("plain.csv"))
    changes = {
        "checkpointing": replace(job, checkpoint=True),
        HALF: replace(job, batch=job.batch // 2, passes=2 * job.passes),
    }
    for method, changed in changes.items():
        real = document("info", changed.write("changed.csv"))
        row, slowdown = simulated[method], duration("changed.csv") / duration("plain.csv") - 1
        assert row["load_bytes"] == pytest.approx(real["peak_load_bytes"], rel=0.05), method
        assert row["slowdown"] == pytest.approx(slowdown, abs=0.02, rel=0.5 * (method == HALF))


@pytest.mark.parametrize(
    ("job", "layers", "stock_ms", "mib", "step_ms"),
    [
        ("llama", 16, 188.4, 20_434, 234.3),
        ("resnet50", 16, 64.7, 5_916, 90.8),
        ("gpt2", 12, 127.6, 13_200, 161.8),
    ],
)
def test_checkpointing_is_close_to_what_an_h100_measured(job, layers, stock_ms, mib, step_ms):
    ebbtide("report", shared(f"data/h100/{job}.db.gz"), *NO_PLANNING, "--tables", "out")
    with Path("out/alternatives.csv").open() as file:
        (row,) = (row for row in csv.DictReader(file) if row["method"] == "checkpointing")
    assert int(row["footprint_bytes"]) == pytest.approx(mib * MIB, rel=0.15)
    assert float(row["slowdown"]) == pytest.approx(step_ms / stock_ms - 1, abs=0.1)
    assert row["remark"] == f"{layers} layers"


def test_layers_are_found_in_a_chain_with_no_residual_branch():
    job = Job(batch=32, layers=5, attention=False, residual=False)
    row = simulate(job.write("plain.csv"))["checkpointing"]
    real = document("info", replace(job, checkpoint=True).write("changed.csv"))
    assert row["load_bytes"] == pytest.approx(real["peak_load_bytes"], rel=0.05)
    slowdown = duration("changed.csv") / duration("plain.csv") - 1
    assert row["slowdown"] == pytest.approx(slowdown, abs=0.02)


@pytest.mark.parametrize("job", [Job(), Job(attention=False, residual=False)])
def test_a_job_that_checkpoints_already_is_not_told_to(job):
    report = document("report", replace(job, checkpoint=True).write("job.csv"), *NO_PLANNING)
    assert "checkpointing" not in methods(report)
    assert any("may checkpoint them already" in line for line in report["missing"])


def test_a_trace_with_no_backward_pass_gets_no_comparison():
    report = document("report", write_rows("step.csv", one_step()), *NO_PLANNING)
    assert not report["tables"].get("alternatives")


@pytest.fixture
def deep():
    return Job(batch=32, layers=8, steps=1).write("job.csv")


def choose(trace, budget, link, status=0):
    options = ("--budget", budget, "--link", link, "--swap", "search", "--place", "search")
    report = document("report", trace, *options, "--time-limit", "0.2s", status=status)
    return " ".join(report["verdict"]), methods(report)


def test_the_verdict_names_checkpointing_only_when_it_is_faster(deep):
    verdict, rows = choose(deep, "40%", "1GB/s")
    assert "Gradient checkpointing is the better choice" in verdict
    assert "and swapping alone is" in verdict
    assert rows["checkpointing"]["remark"] == "better choice"
    assert rows["checkpointing"]["slowdown"] < rows["ebbtide"]["slowdown"]
    assert rows[HALF]["remark"] == "over budget"
    verdict, rows = choose(deep, "40%", "9000GB/s")
    assert "ebbtide beats gradient checkpointing" in verdict and "better choice" not in verdict


def test_an_alternative_is_named_only_when_it_fits_and_is_needed(deep):
    assert "accumulating is the better choice" in choose(deep, "75%", "1GB/s")[0]
    assert "checkpointing" not in choose(deep, "200%", "1GB/s")[0]
    verdict, rows = choose(deep, "1%", "1GB/s", status=1)
    assert "better choice" not in verdict and rows["ebbtide"]["remark"] == "over budget"


def test_what_to_try_agrees_with_the_table():
    options = ("--swap", "none", "--place", "smartpool", "--budget", "1%")
    report = document("report", ROOT / "traces" / "resnet50.db.gz", *options, status=1)
    rows = methods(report)
    saved = rows["plain PyTorch"]["load_bytes"] - rows["checkpointing"]["load_bytes"]
    said = f"Use gradient checkpointing: it needs about {saved / (1 << 30):.2f} GiB less."
    assert said in report["remedies"]


def test_half_the_batch_is_not_advised_with_batch_norm(deep):
    Path(deep).write_text(Path(deep).read_text().replace("layer_norm", "batch_norm"))
    verdict, rows = choose(deep, "75%", "1GB/s")
    assert rows[HALF]["remark"] == "changes batch norm" and "accumulating" not in verdict


def test_without_a_budget_ebbtide_is_planned_in_each_footprint_and_drawn(deep):
    options = ("--link", "30GB/s", "--time-limit", "0.4s")
    rows = methods(document("report", deep, *options, "--figures", "out", "--figure-format", "svg"))
    row = rows["checkpointing"]
    plan = document("plan", deep, *options, "--budget", row["footprint_bytes"])
    slowdown = plan["stall_ns"] / (plan["step_ns"] - plan["stall_ns"])
    assert 0 < slowdown == pytest.approx(row["ebbtide_slowdown"], rel=0.25)
    with Path("out/tradeoff.csv").open() as file:
        points = {p["swap"]: p for p in csv.DictReader(file) if p["series"] == "alternative"}
    assert points.keys() == rows.keys() - {"ebbtide"}
    picture = Path("out/tradeoff.svg").read_text()
    for method, point in points.items():
        assert int(point["footprint_bytes"]) == rows[method]["footprint_bytes"]
        assert method in picture
