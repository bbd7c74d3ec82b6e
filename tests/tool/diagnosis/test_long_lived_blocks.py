"""What a report says of blocks that live long: their roles, leaks, and uncertain lifetimes."""

from pathlib import Path

import pytest

from support import BUILD, document, ebbtide, run

MIB = 1 << 20
QUEUE = BUILD / "tests" / "programs" / "prefetch_queue"


@pytest.mark.parametrize("op_name", ["pool", "pool_backward"])
def test_a_forward_op_that_is_named_backward_begins_no_pass(op_name):
    rows, blocks = [], [f"{i},{MIB + 512 * i}" for i in range(30)]
    for i, block in enumerate(blocks):
        rows += [f"alloc,{block}", f"op,{op_name if i == 2 else i},0", f"write,{block}"]
    for i, block in reversed([*enumerate(blocks)]):
        rows += [f"op,{i}_backward,0", f"read,{block}", f"free,{block}"]
    lines = [f"{1000 * time},{row}\n" for time, row in enumerate(rows)]
    Path("in.csv").write_text("time_ns,event,block,size\n" + "".join(lines))
    assert [row["kind"] for row in document("info", "in.csv")["tables"]["kinds"]] == ["activations"]


def recorded(steps, depth, *kept):
    ebbtide("record", "-fo", "run.db", "--", QUEUE, steps, depth, *kept)
    return ebbtide("plan", "run.db", "--swap", "none", "-fo", "plan.db").stdout


@pytest.mark.parametrize(("steps", "depth"), [(3, 0), (3, 1), (3, 2), (3, 3), (4, 3), (8, 3)])
def test_a_recording_that_is_too_short_for_a_queue_says_so(steps, depth):
    warned = "record more steps" in recorded(steps, depth)
    assert warned == (depth >= steps)
    assert warned == (document("info", "run.db")["persistent_bytes"] > 0)  # none truly is


def test_a_run_that_is_mostly_off_plan_says_what_to_try():
    recorded(8, 0)
    for depth in (0, 3):
        done = ebbtide("run", "--plan", "plan.db", "--", QUEUE, 12, depth)
        assert done.stdout == run(QUEUE, 12, depth).stdout
        assert ("a recording of more steps" in done.stderr) == bool(depth)


def test_a_leak_is_certain_only_if_every_step_keeps_more():
    recorded(6, 0, 1, 2, 3, 4, 5)
    assert ebbtide("info", "run.db").stdout.startswith("Memory leaks: each step keeps 2.00 MiB")
    recorded(6, 0, 2, 4)
    assert ebbtide("info", "run.db").stdout.startswith("Memory may leak: it rose in 2 of 5 steps")
