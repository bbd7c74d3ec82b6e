"""Plans of several parts: threads that train side by side, and variants of the step."""

import sys

import pytest

from support import BUILD, ROOT, document, ebbtide, query, refused, run, shared, summary, thorough

HOGWILD = BUILD / "tests" / "programs" / "hogwild"
VARIANTS = BUILD / "tests" / "programs" / "step_variants"
SUMMARY = ("--summary", "summary.json", "--force")
WORKERS, STEPS = 4, 12
WORKER_BYTES = 12 * (128 << 10)


def sanitized(how):
    return pytest.param(how, marks=pytest.mark.threads)


def variants(path):
    return document("info", path)["tables"]["shapes"]


def plan_for(*command, budget=WORKERS * WORKER_BYTES * 6 // 10):
    ebbtide("record", "-o", "run.db", "--", *command)
    return document("plan", "run.db", "--budget", budget, "--time-limit", "1s", "-o", "plan.db")


def run_planned(*command):
    done = ebbtide("run", "--plan", "plan.db", *SUMMARY, "--", *command)
    assert done.stdout == run(*command).stdout
    return summary()


@pytest.mark.parametrize(
    "how", [*map(sanitized, ["", "handing", "unmarked late"]), "late idle", "unmarked"]
)
def test_each_thread_follows_the_plan_by_itself(how):
    plan = plan_for(HOGWILD, *how.split())
    assert plan["threads"] == WORKERS and plan["swaps"] and plan["parts"] == []
    assert document("info", "run.db")["leaked_bytes"] == 0
    ran = run_planned(HOGWILD, *how.split())
    warm_up = 2 if "unmarked" in how else 1
    assert ran["steps_on_plan"] >= WORKERS * (STEPS - warm_up)
    assert ran["peak_bytes"] <= plan["footprint_bytes"] <= plan["budget_bytes"]


def test_threads_that_were_recorded_in_lockstep_need_not_run_so():
    assert plan_for(HOGWILD, "unmarked", "lockstep")["threads"] == WORKERS
    assert run_planned(HOGWILD, "unmarked")["steps_on_plan"] >= WORKERS * (STEPS - 2)


@pytest.mark.threads
def test_threads_with_different_models_get_a_part_each():
    plan = plan_for(HOGWILD, "mixed")
    assert [part["threads"] for part in (plan, *plan["parts"])] == [WORKERS - 1, 1]
    assert [row["peak_load_bytes"] for row in variants("run.db")] == [WORKER_BYTES, 7 * (128 << 10)]
    ran = run_planned(HOGWILD, "mixed")
    assert ran["steps_on_plan"] >= WORKERS * (STEPS - 2)
    assert ran["peak_bytes"] <= plan["footprint_bytes"]


@pytest.mark.threads
def test_a_thread_that_has_ended_leaves_its_memory_to_the_next():
    plan = plan_for(HOGWILD, "waves")
    ran = run_planned(HOGWILD, "waves")
    assert plan["threads"] == WORKERS and ran["steps_on_plan"] == 3 * WORKERS * (STEPS - 1)
    assert ran["peak_bytes"] <= plan["footprint_bytes"]


@pytest.mark.parametrize("how", [sanitized("handing"), "mixed", "unmarked"])
def test_threads_that_deviate_from_the_recording_get_the_same_results(how):
    plan = plan_for(HOGWILD)
    assert run_planned(HOGWILD, how)["peak_bytes"] <= plan["footprint_bytes"]


@thorough
def test_pytorch_threads_on_shared_parameters():
    script = [sys.executable, ROOT / "tests" / "scripts" / "training_threads.py"]
    plan = plan_for(*script, budget="32MiB")
    assert plan["threads"] == 3 and plan["swaps"]
    ran = run_planned(*script)
    assert ran["steps_on_plan"] >= 3 * 6 and ran["peak_bytes"] <= 32 << 20


def test_a_report_on_threads_says_whose_times_it_gives():
    ebbtide("record", "-o", "run.db", "--", HOGWILD, "mixed")
    text = ebbtide("report", "run.db", "--budget", "4MiB", "--time-limit", "1s").stdout
    assert "4 training threads" in text
    curve = document(
        "report", "run.db", "--budget", "50%:100%:25%", "--time-limit", "1s", "-o", "page.html"
    )
    assert all(r["footprint_bytes"] <= r["budget_bytes"] for r in curve["results"] if r["fits"])


@pytest.mark.parametrize(
    "damage",
    [
        "DELETE FROM parts WHERE id = 0",
        "DROP TABLE part1_swaps",
        "UPDATE parts SET workers = 0 WHERE id = 1",
        "UPDATE part1_extents SET offset_bytes = 0",
    ],
)
def test_every_part_of_a_stored_plan_is_checked(damage):
    plan_for(HOGWILD, "mixed")
    query("plan.db", damage)
    assert "plan.db" in refused("run", "--plan", "plan.db", "--", "true", status=125)


@pytest.mark.parametrize(
    ("recorded", "played", "off_plan"),
    [
        ("t" * 9 + "f" * 5, "t" * 9 + "f" * 5, [0]),
        ("t" * 9 + "f" * 5, "tttffftttfff", [0, 3, 6, 9]),
        (("t" * 39 + "e") * 2 + "tt", ("t" * 39 + "e") * 3, [0]),
        (("t" * 39 + "e") * 2 + "tt", "tttte" * 5, [0, 4, 9, 14]),
    ],
    ids=["phases", "other phases", "a longer step", "at another distance"],
)
def test_a_step_variant_runs_on_plan_once_it_can_be_predicted(recorded, played, off_plan):
    plan = plan_for(VARIANTS, recorded, budget="60%")
    assert len(plan["parts"]) == 1
    ran = run_planned(VARIANTS, played)
    assert ran["off_plan_steps"] == off_plan
    assert ran["peak_bytes"] <= plan["footprint_bytes"] <= plan["budget_bytes"]


def test_the_reason_for_leaving_the_plan_names_the_event():
    plan_for(VARIANTS, "tttt", budget="60%")
    ran = run_planned(VARIANTS, "ttettltt")
    reasons = dict(zip(ran["off_plan_steps"], ran["off_plan_reasons"], strict=True))
    assert reasons[2].startswith("a step ran 23 extra ops, as for an evaluation")
    assert reasons[5].startswith("a step allocated 50% more, as for a larger batch")
    assert ran["off_plan_because"] == reasons[5]


def test_a_batch_longer_than_any_recorded_stays_on_a_plan_for_steps_that_were_alike():
    plan = plan_for(VARIANTS, "tttt", budget="60%")
    assert query("plan.db", "SELECT flexible FROM cycle") == [(0,)] and plan["swaps"]
    ran = run_planned(VARIANTS, "ttmtmmtt")
    assert ran["off_plan_steps"] == [0] and ran["peak_bytes"] <= plan["footprint_bytes"]


@pytest.mark.parametrize(("later", "plans"), [("mtttt" + "t" * 10, 1), ("m" * 15, 2)])
def test_a_bare_budget_plans_again_only_if_longer_batches_go_on(later, plans):
    steps = "t" * 6 + later
    options = ("--budget", "2200KiB", "--planning", "wait", *SUMMARY)
    done = ebbtide("run", *options, "--", VARIANTS, steps)
    assert done.stdout == run(VARIANTS, steps).stdout
    assert summary()["plans_made"] == plans and 6 not in summary()["off_plan_steps"]


def test_a_real_trace_of_training_and_evaluation_has_both_variants():
    trace = shared("data/singa/runs/vgg16_b100_train_eval.csv.gz")
    assert [row["period_events"] for row in variants(trace)] == [1020, 232]
    plan = document("plan", trace, "--time-limit", "1s", "-o", "plan.db")
    (evaluation,) = plan["parts"]
    assert evaluation["footprint_bytes"] < plan["footprint_bytes"]
