"""Removes each of the CUDA code's guards for rebuilds in turn. A named surprise must fail."""

import pytest

from support import EBBTIDE, require_cuda, thorough
from support.changed_library import CUDA, build
from support.gpu_rebuilds import SURPRISES, plans

require_cuda()

HOOKS, LAUNCH = "replay/recompute_hooks.c", "launch/guard_launch.c"
PREPARE, GUARD, OPS = "launch/prepare_launch.c", "tracking/guard.c", "api/ops.c"

# The surprise, the file, the text, and what takes its place.
GUARDS = [
    ("nested op reads the result, dropped", OPS, "ebb_gpu_guard(g, &op->planned,", "(void)("),
    ("named for a peer writes the source, dropped", OPS, "ebb_gpu_expose(", "(void)("),
    ("other memory", OPS, "left == open && address", "false"),
    ("none", "tracking/ops.c", "ebb_recompute_before_op(", "(void)("),
    ("none", "tracking/blocks.c", "ebb_recompute_before_alloc(", "(void)("),
    ("none", "tracking/blocks.c", "ebb_capture_alloc(", "(void)("),
    ("none", "tracking/blocks.c", "ebb_recompute_keeps(", "0 && ("),
    ("none", "api/allocator.c", "!is_replays && block->for_replays", "false"),
    ("kernel writes the source, dropped", LAUNCH, "ebb_gpu_guard(g, NULL,", "(void)("),
    ("new function reads the result, dropped", LAUNCH, "ebb_gpu_guard_all(", "(void)("),
    (
        "escaped writes the source, dropped",
        LAUNCH,
        "list_access(t, &g->blocks",
        "(void)(&g->blocks",
    ),
    ("pinned table reads the result, dropped", LAUNCH, "ebb_tables_search_pinned(", "(void)("),
    ("undeclared writes the source, dropped", LAUNCH, ": is_undeclared_use(", ": 0 && ("),
    ("peer kernel reads the result, dropped", LAUNCH, "? ebb_hit_is_peer_use(", "? 0 && ("),
    ("copy writes the source, dropped", LAUNCH, "writes |= ", "(void)0, "),
    ("library call reads the result, dropped", LAUNCH, "ebb_workspaces_save(", "(void)("),
    ("calls a hook", PREPARE, "!info->operands_declared || !info->uses_known", "false"),
    ("unnamed input", PREPARE, "undeclared && !block->workspace", "false"),
    ("two streams", PREPARE, "ebb_gpu_op_note_stream(", "(void)("),
    ("texture writes the source, dropped", "api/allocator.c", "    ebb_gpu_expose(", "(void)("),
    ("kept for a peer reads the result, dropped", GUARD, "ebb_gpu_guard(g, NULL,", "(void)("),
    (
        "other stream writes the source, rebuilt, held",
        GUARD,
        "ebb_block_uses_note_write(",
        "(void)(",
    ),
    ("read then written writes the source, rebuilt, held", GUARD, "noted_count = 0", "number"),
    (
        "lent to a peer writes the source, rebuilt, held",
        "api/allocator.c",
        "ebb_block_use_outside_op(",
        "(void)(",
    ),
    (
        "kept in a capture reads the result, dropped",
        "tracking/graph_capture.c",
        "ebb_gpu_guard_all(",
        "(void)(",
    ),
    ("destroyed stream", "interpose/context_hooks.c", "ebb_gpu_guard_stream(", "(void)("),
    ("value wait", "interpose/event_hooks.c", "ebb_gpus_guard_value_wait()", "0"),
    (
        "after a step reads the result, dropped",
        "lifecycle/step.c",
        "ebb_session_before_step(",
        "(void)(",
    ),
    ("reset", "lifecycle/gpu_context.c", "ebb_gpu_stop_recompute(", "(void)("),
    ("kept writes the source, first", HOOKS, "block->kept ||", ""),
    ("scanned writes the source, first", HOOKS, "block->scanned ||", ""),
    ("shown to a peer writes the source, first", HOOKS, "|| block->peer_accessed", ""),
    ("held reader", HOOKS, ".can_drop = can_drop,", ""),
    ("read while held", HOOKS, "block->dropped = true;", ""),
    ("busy pages", HOOKS, "!can_reuse_pages(g, block)", "false"),
    ("read elsewhere", HOOKS, "order_later_work(g);", ""),
    ("none on two streams", HOOKS, "ebb_sync_note_free(&g->sync, block->streams", "(void)(0"),
    ("held", HOOKS, "ebb_block_uses_note_free(", "(void)("),
    ("none", HOOKS, "ebb_the_caller = EBB_CALLER_NONE;", ""),
    ("differs while checking", "replay/originals.c", "found != EBB_EQUAL &&", "false &&"),
    ("differs while held while checking", "replay/originals.c", "= host_can_wait(", "= 1 || ("),
]


@pytest.fixture(scope="module")
def case_plans(tmp_path_factory):
    return plans(tmp_path_factory.mktemp("plans"))


def test_each_guard_is_still_in_the_source():
    for title, file, text, _ in GUARDS:
        assert title in SURPRISES and (CUDA / file).read_text().count(text) == 1, text


@thorough
@pytest.mark.parametrize(("title", "file", "text", "replacement"), GUARDS)
def test_a_guard_cannot_be_removed(case_plans, title, file, text, replacement):
    command = build(file, (CUDA / file).read_text().replace(text, replacement))
    hasty = {"CUDA_DOUBLE_DEADLOCK_MS": "100"}
    assert SURPRISES[title].fault(case_plans, command, **hasty)
    assert SURPRISES[title].fault(case_plans, EBBTIDE) is None
