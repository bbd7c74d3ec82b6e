"""Time that a recorded job spent on paging is kept from the planner."""

import bisect
import itertools
import random
import shutil
import sqlite3
from contextlib import closing

import pytest

from support import MLP, document, ebbtide, query, refused


def test_a_recording_under_a_budget_marks_its_paging():
    ebbtide("record", "--budget", "2MiB", "--", MLP)
    ((waited_ns,),) = query("ebbtide.db", "SELECT sum(end_ns - begin_ns) FROM paging")
    marks = [time for (time,) in query("ebbtide.db", "SELECT time_ns FROM events WHERE kind = 6")]
    within = "SELECT total(end_ns - begin_ns) FROM paging WHERE begin_ns BETWEEN {} AND {}"
    steps_ns = sorted(
        end - begin - query("ebbtide.db", within.format(begin, end))[0][0]
        for begin, end in itertools.pairwise(marks)
    )
    info = document("info", "ebbtide.db")
    assert info["paging_ns"] == waited_ns > 0
    assert info["step_ns"] == steps_ns[len(steps_ns) // 2]
    assert any("paging" in note for note in info["notes"])


@pytest.mark.parametrize("seed", range(3))
def test_waits_that_are_marked_change_no_plan(seed):
    """Some are marked twice over, as when two threads wait at once."""
    ebbtide("record", "-o", "plain.db", "--", MLP)
    shutil.copy("plain.db", "paged.db")
    draw = random.Random(seed)
    events = query("plain.db", "SELECT id, time_ns FROM events")
    moments = sorted(draw.sample(range(events[0][1], events[-1][1]), 200))
    before_ns, waits = [0], []
    for moment in moments:
        begin, length = moment + before_ns[-1], draw.randrange(2, 10**8)
        waits += [(begin, begin + length), (begin + 1, begin + length // 2)][: draw.randint(1, 2)]
        before_ns.append(before_ns[-1] + length)
    draw.shuffle(waits)
    later = [(time + before_ns[bisect.bisect_left(moments, time)], row) for row, time in events]
    with closing(sqlite3.connect("paged.db")) as database, database:
        database.executemany("INSERT INTO paging VALUES (0, ?, ?)", waits)
        database.executemany("UPDATE events SET time_ns = ? WHERE id = ?", later)

    assert document("info", "paged.db")["paging_ns"] == before_ns[-1]
    plain, paged = (
        document("plan", name, "--budget", "50%", "--swap", "doa", "--place", "smartpool")
        for name in ("plain.db", "paged.db")
    )
    for key in ("step_ns", "stall_ns", "swaps", "blocks"):
        assert paged[key] == plain[key]


def test_an_impossible_wait_is_refused():
    ebbtide("record", "--", MLP)
    query("ebbtide.db", "INSERT INTO paging VALUES (0, -5, 7)")
    assert "damaged" in refused("info", "ebbtide.db")
