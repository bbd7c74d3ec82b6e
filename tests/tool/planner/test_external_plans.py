"""`report --with`: a plan that the user supplies is validated, scored and ranked."""

import gzip
import json
import random
import shlex
import sys
from pathlib import Path

import pytest

from support import MLP, document, ebbtide, one_step, refused, run, shared, write_rows

MIB = 1 << 20
FIGURES = ("footprint_bytes", "load_bytes", "step_ns", "stall_ns", "moved_bytes", "host_bytes")
LINK = ("--link", "2GB/s,10us")
QUICK = ("--swap", "none", "--place", "smartpool")


def save(plan, path="mine.json"):
    Path(path).write_text(plan if isinstance(plan, str) else json.dumps(plan))
    return f"mine={path}"


def given(trace, plan, *options, status=0):
    report = document("report", trace, "--with", save(plan), *options, status=status)
    return [result for result in report["results"] if result["outside"]]


def stacked():
    """For one_step(3). x0 is swapped out while x2 has its pages."""
    places = {"w": [8 * MIB, 1000], "x0": [0, 4 * MIB], "x1": [4 * MIB] * 2, "x2": [0, 4 * MIB]}
    return {
        "blocks": [{"id": name, "extents": [extent]} for name, extent in places.items()],
        "swaps": [{"block": "x0", "out_after": 0, "out_by": 2, "in_after": 3, "in_by": 5}],
    }


def rotating(steps=6):
    """Each step's batch outlives it, and set-up needs more than a step does."""
    rows = [one_step()[0], (0, "alloc", "setup", 90 * MIB), (0, "free", "setup", 90 * MIB)]
    rows += [(0, "alloc", "w", 1000), (0, "alloc", "batch-1", 2 * MIB)]
    for step in range(steps):
        base = step * 16_000_000
        rows += [(base, "alloc", f"batch{step}", 2 * MIB)]
        for time, event, name, size in one_step()[2:]:
            rows += [(base + time, event, f"{name}.{step}" if name[0] == "x" else name, size)]
        rows += [(base + 16_000_000, "free", f"batch{step - 1}", 2 * MIB)]
    return rows


@pytest.fixture(autouse=True)
def _trace(_own_directory):
    write_rows("in.csv", one_step(3))


def test_the_numbers_are_computed_and_not_read_from_the_file():
    loose = {"footprint_bytes": 1e12, "stall_ns": 0, "link": None, "x": [{"id": [{"step_ns": 1}]}]}
    (mine,) = given("in.csv", loose | stacked(), "--budget", "9MiB", *LINK)
    stall = 2 * (10_000 + 4 * MIB // 2 - 1_000_000)  # each copy has one op to hide behind
    assert [mine[key] for key in FIGURES] == [
        *(8 * MIB + 1024, 8 * MIB + 1000, 6_000_000 + stall, stall, 8 * MIB, 4 * MIB)
    ]
    assert (mine["swap"], mine["place"], mine["fits"]) == ("mine", "given", True)
    assert mine["bound_bytes"] <= mine["footprint_bytes"] and mine["stall_bound_ns"] <= stall


def test_its_claims_are_checked_on_its_own_link_and_it_is_scored_on_the_reports():
    link = {"out_bytes_per_s": 2e9, "in_bytes_per_s": 2e9, "latency_ns": 10_000}
    true = stacked() | {"footprint_bytes": 8 * MIB + 1000, "step_ns": 8_214_304, "link": link}
    done = ebbtide("report", "in.csv", "--with", save(true), "--json")
    assert "mine was made for --link 2GB/s,10us" in done.stderr
    assert [r["stall_ns"] for r in json.loads(done.stdout)["results"] if r["outside"]] == [0]
    assert ebbtide("report", "in.csv", "--with", save(true), *LINK).stderr == ""
    for lie, words in [
        ({"footprint_bytes": 8 * MIB + 999}, "8389607 bytes but needs 8389608"),
        ({"step_ns": 8_200_000}, "8200000 ns per step but takes 8214304"),
        ({"link": link | {"in_bytes_per_s": 0}}, "link is out of range"),
    ]:
        assert words in refused("report", "in.csv", "--with", save(true | lie))


@pytest.mark.parametrize(
    ("options", "fits"),
    [
        (("--budget", 8 * MIB + 1024), True),
        (("--budget", 8 * MIB + 1023), False),
        (("--max-slowdown", "37%"), True),
        (("--max-slowdown", "36%"), False),
        ((), False),
        (("--budget", "1G", "--max-slowdown", "36%"), False),
        (("--budget", "1G", "--host-budget", "4MiB"), True),
        (("--budget", "1G", "--host-budget", "3MiB"), False),
    ],
)
def test_every_limit_applies_to_it(options, fits):
    assert [result["fits"] for result in given("in.csv", stacked(), *options, *LINK)] == [fits]


def test_it_is_ranked_at_every_budget_but_never_wins():
    words = ("report", "in.csv", "--budget", "7MiB:13MiB:3MiB", *LINK, *QUICK)
    words += ("--with", save(stacked()), "--with", "the other=mine.json")
    rows = document(*words)["results"]
    assert [(r["budget_bytes"] // MIB, r["swap"], r["fits"], r["winner"]) for r in rows] == [
        *((7, "mine", False, False), (7, "the other", False, False), (7, "none", False, False)),
        *((10, "mine", True, False), (10, "the other", True, False), (10, "none", False, False)),
        *((13, "none", True, True), (13, "mine", True, False), (13, "the other", True, False)),
    ]
    (command,) = [line for line in ebbtide(*words).stdout.splitlines() if "ebbtide plan" in line]
    assert "mine" not in command
    ebbtide(*shlex.split(command.split("ebbtide ")[1]))


@pytest.mark.parametrize(
    "options",
    [("--budget", "30MiB"), ("--swap", "none"), ("--budget", "30MiB", "--swap", "doa"), QUICK],
)
def test_our_plan_with_buffer_copies_scores_as_it_did(options):
    write_rows("in.csv", rotating())
    plan = document("plan", "in.csv", "-o", "plan.db", *options, *LINK)
    assert plan["turns"] == 2 and (plan["swaps"] or plan["footprint_bytes"] == 90 * MIB)
    Path("plan.gz").write_bytes(
        gzip.compress(b"\xef\xbb\xbf" + json.dumps(plan, indent=1).encode())
    )
    more = ("--with", "saved=plan.db", "--with", "packed=plan.gz")
    results = given("in.csv", plan, *more, *options, *LINK)
    assert [[r[key] for key in FIGURES] for r in results] == [[plan[key] for key in FIGURES]] * 3


def test_an_id_without_a_copy_number_has_one_place():
    write_rows("in.csv", rotating())
    plan = document("plan", "in.csv", *QUICK)
    blocks = [b for b in plan["blocks"] if not (b["id"][0] == "x" and b["id"].endswith("#1"))]
    for i, block in enumerate(blocks):
        block["id"] = block["id"].split("#")[0] if block["id"][0] == "x" else block["id"]
        block["extents"][0][0] = i * 4 * MIB
    assert given("in.csv", {"blocks": blocks}, *QUICK)[0]["fits"]
    batches = [block for block in blocks if block["id"].startswith("batch")]
    blocks.remove(batches[1])
    batches[0]["id"] = batches[0]["id"].split("#")[0]
    assert "overlap" in refused("report", "in.csv", "--with", save({"blocks": blocks}))


@pytest.mark.parametrize("options", [("--swap", "none"), ("--budget", "70%", "--swap", "doa")])
def test_a_recording_is_charged_its_spare_pages(options):
    ebbtide("record", "-o", "run.db", "--", MLP)
    plan = document("plan", "run.db", *options)
    (mine,) = given("run.db", plan, *options)
    assert [mine[key] for key in FIGURES] == [plan[key] for key in FIGURES]
    top = max(sum(extent) for block in plan["blocks"] for extent in block["extents"])
    assert mine["footprint_bytes"] > top


def test_ids_may_be_numbers_or_raw_bytes_and_empty_blocks_need_no_place():
    Path("in.csv").write_bytes(b"id,lower,upper,size\n7,0,2,5\n\xe9,1,3,4\nnil,0,3,0\n")
    blocks = [{"extents": [[4.0, 5]], "id": 7}, {"id": "\\xe9", "extents": [[0, 4]]}]
    assert given("in.csv", {"blocks": blocks, "swaps": None})[0]["footprint_bytes"] == 9
    swap = {"block": 7, "out_after": 0, "out_by": 1, "in_after": 1, "in_by": 2}
    line = refused("report", "in.csv", "--with", save({"blocks": blocks, "swaps": [swap]}))
    assert "block 7 cannot be swapped, because the trace has no accesses" in line


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ('"out_by": 2', '"out_by": 3', "blocks x0 and x2 overlap at op 2"),
        ('"out_by": 2', '"out_by": 4', "x0 has a swap whose ops are out of order (out_after 0,"),
        ('"in_by": 5', '"in_by": 6', "x0 has a swap outside its lifetime"),
        ('"block": "x0"', '"block": "w"', "w is used while it is swapped out"),
        ('"block": "x0"', '"block": "y"', "block y is not in the input"),
        ('"id": "x1"', '"id": "x1#1"', "block x1#1 is not in the input"),
        ('"id": "x1"', '"id": "x2"', "block x2 is listed twice"),
        ('{"id": "w", "extents": [[8388608, 1000]]}, ', "", "block w has no address"),
        ("8388608, 1000", "8388609, 1000", "block w is misaligned"),
        ("8388608, 1000", "8388608, 512", "block w is larger than its extents"),
        ("8388608, 1000", "8388608, 512], [9388032, 512", "block w is not on whole pages"),
        ("8388608, 1000", "-512, 1000", "blocks[0], block w: an offset must be a whole number"),
        ("8388608, 1000", "0, 1e99", "block w: a size is too large"),
        ("8388608, 1000", "0, 1, 2", "block w: an extent must be [offset, size]"),
        ("[[8388608, 1000]]", "[0, 1000]", "extents must be a list of [offset, size]"),
        ('"in_by": 5', '"in_by": "5"', "swaps[0], block x0: in_by must be a whole number"),
        ('"in_by": 5', '"in_by": 5, "in_by": 5', "in_by is given twice"),
        (', "in_by": 5', "", "swaps[0], block x0: in_by is missing"),
        ('"id": "x1", ', "", "blocks[2]: id is missing"),
        ('"blocks"', '"places"', "it has no 'blocks'"),
        ('"swaps": [', '\n\n"swaps": ([', "line 3, byte 197: not valid JSON"),
        ("}]}", "}]", "is truncated: its JSON stops after"),
        ('"id": "x1"', '"id": "x1\\u0000"', "a string holds a null character"),
        ('"id": "x1"', '"id": ["x1"]', "blocks[2]: id must be a string or a number"),
        ('"blocks": [', '"blocks": [7, ', "blocks[0]: an entry must be an object"),
        ('"swaps": [', '"swaps": {}, "x": [', "swaps must be a list"),
        ('"swaps"', '"blocks"', "blocks is given twice"),
        pytest.param('"swaps"', '"x": ' + "[" * 100_000, "limit of 64", id="deep"),
        pytest.param('"swaps"', '"' + "x" * 2 * MIB + '"', "limit of 1 MiB", id="long"),
    ],
)
def test_a_bad_plan_is_refused_with_the_reason(old, new, words):
    text = json.dumps(stacked())
    assert old in text
    line = refused("report", "in.csv", "--with", save(text.replace(old, new)), "-o", "page.html")
    assert "mine.json" in line and words in line


def test_a_bad_value_is_reported_at_its_own_line():
    plan = {"padding": list(range(20_000))} | stacked()
    plan["swaps"][0]["out_by"] = -7
    text = json.dumps(plan, indent=1)
    line = text[: text.index("-7")].count("\n") + 1
    assert f"line {line}: swaps[0], block x0: out_by" in refused(
        "report", "in.csv", "--with", save(text)
    )
    for text in ("[]", "7"):
        assert "a plan must be an object" in refused("report", "in.csv", "--with", save(text))


def test_bad_usage():
    save(stacked())
    assert "only 'report'" in refused("plan", "in.csv", "--with", "a=mine.json")
    for words, message in [
        (["mine.json"], "NAME=PLAN"),
        (["a=absent"], "No such file"),
        (["a'`b`=mine.json"], "letters"),
        (["a" * 32 + "=mine.json"], "at most 31"),
        (["a=mine.json", "--with", "a=mine.json"], "two plans are named 'a'"),
    ]:
        assert message in refused("report", "in.csv", "--with", *words)


def test_the_judge_agrees_on_plans_changed_at_random():
    sys.path.insert(0, str(shared("tools")))
    import judge

    rng, verdicts = random.Random(0), []
    step = judge.read_step(write_rows("in.csv", one_step(6)))
    ours = document("plan", "in.csv", "--budget", "70%", *LINK)
    for _ in range(120):
        plan = json.loads(json.dumps(ours))
        plan |= {key: 1 << 40 for key in ("footprint_bytes", "step_ns") if rng.random() < 0.8}
        swap, extent = rng.choice(plan["swaps"]), rng.choice(plan["blocks"])["extents"][0]
        rng.shuffle(plan["swaps"])
        if rng.random() < 0.2:
            swap |= {key: swap[key] + step.length for key in judge.SWAP_OPS}
        if rng.random() < 0.6:
            swap[rng.choice(judge.SWAP_OPS)] += rng.choice([-1, 1])
        else:
            extent[0] += rng.choice([-2 * MIB, 256, 512, 4 * MIB, 40 * MIB])
        try:
            figures = judge.judge(step, plan)
        except judge.BadPlan:
            figures = None
            refused("report", "in.csv", "--with", save(plan))
        verdicts.append(bool(figures))
        if figures:
            (mine,) = given("in.csv", plan, *LINK, *QUICK)
            assert mine["footprint_bytes"] == figures["footprint_bytes"]
            assert abs(mine["step_ns"] - 12e6 * (1 + figures["slowdown"])) <= 1
    assert 20 < sum(verdicts) < 100


def test_a_stitched_plan_of_a_real_trace_scores_as_it_did_and_as_it_is_judged():
    trace = shared("data/access/dtr-unet-b6.csv.gz")
    plan = document("plan", trace, "--budget", "90%", "--time-limit", "500ms")
    swapped = [b for b in plan["blocks"] if b["id"] in {swap["block"] for swap in plan["swaps"]}]
    moved = max(swapped, key=lambda block: block["extents"][-1][1])
    offset, size = moved["extents"].pop()
    moved["extents"] += [[offset + page, 2 * MIB] for page in range(0, size, 2 * MIB)][::-1]
    assert len(moved["extents"]) > 1
    (mine,) = given(trace, plan, *QUICK)
    assert [mine[key] for key in FIGURES] == [plan[key] for key in FIGURES]
    judged = json.loads(run(sys.executable, shared("tools/judge.py"), trace, "mine.json").stdout)
    assert judged["footprint_bytes"] == mine["footprint_bytes"]
    slowdown = mine["stall_ns"] / (mine["step_ns"] - mine["stall_ns"])
    assert judged["slowdown"] == pytest.approx(slowdown, abs=1e-6)
