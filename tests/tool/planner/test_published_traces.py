"""Other people's real GPU traces, against the figures published with them."""

import json
import sys
from pathlib import Path

import pytest

from support import THOROUGH, document, ebbtide, run, shared

SELECTORS = ["doa", "aoa", "wdoa", "swdoa", "vote", "bayes", "search"]


@pytest.mark.parametrize(
    ("name", "period", "peak", "steps"),
    [
        ("vgg16_b100.csv", 3172, 679_196_724, 3),
        ("alexnet_b100_a.csv", 596, 187_565_804, 5),
        ("alexnet_b100_b.csv", 612, 187_565_804, 7),
        ("resnet20_b100.csv.gz", 4035, 202_944_468, 5),
        ("alexnet_b100_slowlog.csv.gz", 612, 187_565_804, 4),
        ("vgg16_b100_slowlog.csv.gz", 3172, 679_196_724, 4),
        ("resnet20_b100_slowlog.csv.gz", 4144, 204_803_420, 4),
    ],
)
def test_periods_and_peaks(name, period, peak, steps):
    info = document("info", shared(f"data/singa/access/{name}"))
    assert (info["period_events"], info["peak_load_bytes"], info["steps"]) == (period, peak, steps)


@pytest.mark.parametrize(
    ("name", "first_fit", "best_fit"),
    [
        ("alexnet_b100", 37_271_712, 37_271_712),
        ("alexnet_b1000", 369_123_312, 369_123_312),
        ("vgg16_b100", 445_517_344, 445_517_344),
        ("vgg16_b632", 2_258_674_864, 2_258_674_864),
        ("vgg16_b100_swapped", 346_234_400, 346_234_400),
        ("resnet20_b100", 199_491_872, 199_491_872),
        ("resnet20_b1764", 3_499_207_200, 3_499_207_456),
    ],
)
def test_smartpool_footprints(name, first_fit, best_fit):
    path = shared(f"data/singa/placement/{name}.csv")
    for place, expected in (("smartpool-first-fit", first_fit), ("smartpool", best_fit)):
        plan, figures = judged(path, ["--place", place])
        assert plan["footprint_bytes"] == figures["footprint_bytes"] == expected


def test_the_training_step_is_found_among_evaluation_and_cnmem_is_exact():
    path = shared("data/singa/runs/vgg16_b100_train_eval.csv.gz")
    assert document("info", path)["period_events"] == 1020
    (result,) = document("report", path, "--place", "cnmem")["results"]
    assert result["footprint_bytes"] == 747_236_352


def test_the_papers_saving_at_no_overhead():
    path = shared("data/singa/access/vgg16_b100.csv")
    plan = document("plan", path, "--link", "12.15GB/s,47us", "--max-slowdown", "0%")
    assert plan["stall_ns"] == 0
    assert plan["load_bytes"] <= (1 - 0.342) * 679_196_724
    assert plan["footprint_bytes"] <= 0.7 * 679_196_724


def judged(path, options, judge_options=()):
    Path("plan.json").write_text(ebbtide("plan", path, *options, "--json").stdout)
    verdict = run(sys.executable, shared("tools/judge.py"), path, "plan.json", *judge_options)
    return json.loads(Path("plan.json").read_text()), json.loads(verdict.stdout)


@pytest.mark.parametrize("swap", SELECTORS if THOROUGH else ["search"])
def test_the_judge_accepts_every_strategy(swap):
    paths = sorted(shared("data/access").glob("*.csv.gz"))
    assert len(paths) >= 9
    for path in paths:
        plan, figures = judged(
            path,
            [
                "--swap",
                swap,
                "--link",
                "12GB/s,10us",
                "--max-slowdown",
                "25%",
                "--time-limit",
                "1s",
            ],
            ["--link", "12e9", "10000", "--max-slowdown", "0.25"],
        )
        assert plan["swap"] == swap and plan["swaps"], path
        assert plan["footprint_bytes"] == figures["footprint_bytes"] < figures["peak_load_bytes"]
        assert figures["bound_bytes"] * 0.999 <= plan["bound_bytes"] <= plan["load_bytes"]
        slowdown = plan["stall_ns"] / (plan["step_ns"] - plan["stall_ns"])
        assert slowdown == pytest.approx(figures["slowdown"], abs=1e-4)
