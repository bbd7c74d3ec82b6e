"""The pager moves blocks beside the program's work, and no way of writing one meanwhile is lost."""

import pytest

from support import EBBTIDE, THOROUGH, require_cuda, summary, thorough
from support.changed_library import CUDA, build
from support.edge_cases import BLOCK, PINNED
from support.overlapped_moves import ARRIVING, LEAVING, OPS, SMALL, SURPRISES, small, surprised

require_cuda()

HASTY = {"CUDA_DOUBLE_DEADLOCK_MS": "100"}
BYPASSING = surprised("bypass", late=True)


def test_most_pages_are_copied_ahead_and_none_in_vain():
    assert surprised().fault() is None
    assert summary()["paged_bytes"] == 4 * 2 * 4 * BLOCK  # 4 blocks go out and in, in each step
    assert summary()["paged_ahead_bytes"] > summary()["paged_bytes"] / 2


@pytest.mark.parametrize("env", [PINNED, {"EBBTIDE_COPY_AHEAD": "0"}], ids=["pinned", "off"])
def test_every_move_can_drain_the_device(env):
    assert surprised(**env).fault() is None
    assert summary()["paged_bytes"] and not summary()["paged_ahead_bytes"]
    assert "deadlock" in small("beside-a-long-kernel", **env, **HASTY).fault()


@pytest.mark.parametrize("late", [False, True], ids=["mapped", "unmapped"])
@pytest.mark.parametrize("how", SURPRISES)
def test_a_write_to_blocks_in_flight(how, late):
    for at in [None, *(range(OPS) if THOROUGH else (LEAVING, ARRIVING))]:
        assert surprised(how, at, late).fault() is None, at
        assert late or summary()["paged_ahead_bytes"]


@pytest.mark.parametrize("name", SMALL)
def test_small_cases(name):
    assert small(name).fault() is None


def test_nothing_overlaps_once_a_watched_step_has_bypassed_the_interposer():
    assert BYPASSING.fault() is None


def in_flight(how):
    return [surprised(how, LEAVING), surprised(how, ARRIVING), surprised(how, LEAVING, late=True)]


SEEN = "backend/seen_pages.c"
SETTLE, SETTLE_BLOCK = "ebb_overlapped_moves_settle(g);", "ebb_overlapped_moves_settle_block("

# The file, the text, what takes its place, and cases that must then all fail.
GUARDS = [
    ("launch/prepare_launch.c", SETTLE, "", in_flight("foreign")),
    ("tracking/escaped_blocks.c", SETTLE_BLOCK, "(void)(", in_flight("escaped")),
    ("tracking/no_swap.c", SETTLE_BLOCK, "(void)(", in_flight("kept")),
    ("tracking/graph_capture.c", SETTLE, "", [*in_flight("graph"), surprised("unknown", LEAVING)]),
    ("tracking/peer_access.c", SETTLE, "", in_flight("peer")),
    ("tracking/ops.c", f"{SETTLE} /*", "/*", [surprised("large", 11, late=True)]),
    ("tracking/ops.c", "fence->fixed = true;", ";", [small("beside-a-long-kernel", **HASTY)]),
    ("tracking/ops.c", "timed = block->declared", "timed = true", [small("unnamed")]),
    ("tracking/blocks.c", "ebb_seen_pages_note_free(", "(void)(", [small("freed-workspace")]),
    (SEEN, "block->timed &&", "block->declared &&", [small("unnamed")]),
    (SEEN, "&& !block->kept &&", "&&", [small("named-workspace")]),
    (SEEN, "block->escaped_at ||", "", [surprised("escaped")]),
    (SEEN, "block->scanned ||", "", [small("unseen-after-a-scan")]),
    (SEEN, "!ebb_cupti_has_seen_bypass()", "true", [BYPASSING]),
    (
        "tracking/ops.c",
        "ebb_cupti_has_seen_bypass()",
        "false",
        [surprised("bypass", 11, late=True)],
    ),
    (SEEN, "&& !g->peers", "", [surprised("peer")]),
    (SEEN, "&& !g->captures.count", "", [surprised("graph")]),
    (SEEN, "!g->sync.tracker.has_pending_deps &&", "", [surprised("blocked", **HASTY)]),
    (SEEN, "|| may_be_in_open_op(g, block)", "", [small("evicted-from-an-open-op")]),
    (SEEN, "page->exposed_until = now", "(void)0", [small("freed-after-an-escape")]),
]


def test_each_guard_is_still_in_the_source():
    for file, text, _, _ in GUARDS:
        assert (CUDA / file).read_text().count(text) == 1, text


@thorough
@pytest.mark.parametrize(("file", "text", "replacement", "cases"), GUARDS)
def test_a_guard_cannot_be_removed(file, text, replacement, cases):
    command = build(file, (CUDA / file).read_text().replace(text, replacement))
    assert [bool(case.fault(command)) for case in cases] == [True] * len(cases)
    assert [case.fault(EBBTIDE) for case in cases] == [None] * len(cases)
