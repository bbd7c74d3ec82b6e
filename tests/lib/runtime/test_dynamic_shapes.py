"""Jobs whose sizes and ops depend on their data stay on plan, with a plain run's results."""

import sys

import pytest

from support import BUILD, ROOT, document, ebbtide, query, run, summary

EXPERTS = BUILD / "tests" / "programs" / "experts"
RECORDING = ROOT / "tests" / "formats" / "v5" / "experts.db.gz"  # so that plans do not vary
SUMMARY = ("--summary", "summary.json", "--force")
LINK = ("--link", "1GB/s,10us")
EVICTIONS = {
    "swaps": ("--recompute", "none"),
    "rebuilds": ("--swap", "none", "--recompute", "search"),
}


def plan_for(recording, directory, *options):
    plan = directory / "plan.db"
    return plan, document("plan", recording, *options, *LINK, "--time-limit", "1s", "-o", plan)


@pytest.fixture(scope="module", params=EVICTIONS)
def planned(request, tmp_path_factory):
    directory = tmp_path_factory.mktemp("experts")
    plan, made = plan_for(RECORDING, directory, "--budget", "75%", *EVICTIONS[request.param])
    assert bool(made["swaps"]) == (request.param == "swaps") != bool(made["recomputed_bytes"])
    return plan, made


def run_same(options, seed, steps):
    done = ebbtide("run", *options, *SUMMARY, "--", EXPERTS, seed, steps)
    assert done.stdout == run(EXPERTS, seed, steps).stdout
    return summary()


@pytest.mark.parametrize("seed", [2, 3])
def test_other_routing_stays_on_plan_and_pages_little(planned, seed):
    plan, made = planned
    warm_up = run_same(("--plan", plan), seed, "t" * 4)
    s = run_same(("--plan", plan), seed, "t" * 14)
    assert s["off_plan_steps"] == [0] and s["peak_bytes"] <= made["footprint_bytes"]
    planned_bytes = made["moved_bytes"] + made["recomputed_bytes"]
    assert s["paged_bytes"] - warm_up["paged_bytes"] < 10 * planned_bytes / 5
    assert s["moved_bytes"] + s["recomputed_bytes"] > 13 * planned_bytes / 2


def test_a_longer_batch_stays_on_plan_and_far_more_work_does_not(planned):
    s = run_same(("--plan", planned[0]), 2, "tttlttLttett")
    assert s["off_plan_steps"] == [0, 6, 9]
    assert "evaluation" in s["off_plan_because"]


def test_a_bare_budget_records_eight_steps_and_then_stays_on_plan():
    budget_bytes = 14 << 20  # of about 17 MiB
    s = run_same(("--budget", budget_bytes, "--planning", "wait"), 4, "t" * 20)
    assert s["plans_made"] == 1 and s["off_plan_steps"] == list(range(8))
    assert s["peak_bytes"] <= budget_bytes


def test_the_experts_activations_share_room_that_is_sized_for_their_sum(tmp_path):
    plan, made = plan_for(RECORDING, tmp_path, "--swap", "none")
    assert query(
        plan, "SELECT flexible, (SELECT sum(size_varies) > 50 FROM cycle_blocks) FROM cycle"
    ) == [(1, 1)]
    assert made["footprint_bytes"] < 1.25 * made["peak_load_bytes"]


def test_plan_says_how_many_recorded_steps_it_holds_and_counts_the_rest(tmp_path):
    steps = "tttettttett"
    options = ("--budget", "75%", *EVICTIONS["swaps"])
    ebbtide("record", "-o", "run.db", "--", EXPERTS, 1, steps)
    plan, made = plan_for("run.db", tmp_path, *options)
    s = run_same(("--plan", plan), 1, steps)
    assert (made["recorded_steps"], made["recorded_steps_on_plan"]) == (10, s["steps_on_plan"])
    assert s["steps_on_plan"] == 8 and made["mean_step_ns"] > made["step_ns"]
    text = ebbtide("plan", "run.db", *options, *LINK, "--time-limit", "1s").stdout
    assert "8 of the 10 recorded steps" in text and "no slowdown" not in text


def test_pytorch_with_idle_experts(tmp_path):
    script = [sys.executable, ROOT / "bench" / "dynamic_models.py", "experts64"]
    script += ["--width", 96, "--batch", 1, "--steps", 8]

    def results(done):
        return [line.partition(" |")[0] for line in done.stdout.splitlines()]

    recorded = ebbtide("record", "-o", "run.db", "--", *script)
    made = document("plan", "run.db", "--budget", "70%", *LINK, "--time-limit", "1s", "-o", "p.db")
    assert results(ebbtide("run", "--plan", "p.db", *SUMMARY, "--", *script)) == results(recorded)
    assert summary()["steps_on_plan"] == made["recorded_steps_on_plan"] == 7
