#include "runtime/runtime.h"

#include "base/units.h"
#include "runtime/join.h"

#include <stdio.h>

/* Joining costs copies, so a plan that keeps failing is tried less often. */
enum { PATIENT_JOINS = 3, MAX_BOUNDARIES_SKIPPED = 16 };

static void note_reason(ebb_runtime *r, const char *reason) {
    snprintf(r->summary->reason, sizeof r->summary->reason, "%s", reason);
}

static void begin_step(ebb_runtime *r) {
    r->step_began_ns = ebb_now_ns();
    r->step_birth = r->births;
    r->stray_bytes = 0;
    r->follower.stall_ns = 0;
}

static void join(ebb_runtime *r) {
    if (r->open_strays) { /* the blocks that it uses could be sent away under it */
        note_reason(r, "an op was still open when a step ended");
        return;
    }
    if (r->boundaries_to_skip) {
        r->boundaries_to_skip--;
        return;
    }
    const char *refusal = ebb_join(&r->follower.arena);
    if (refusal) {
        note_reason(r, refusal);
        return;
    }
    ebb_follower_rewind(&r->follower);
    r->on_plan = true;
    r->summary->joins++;
    r->failed_joins++; /* until a step has ended */
    begin_step(r);
}

static void leave(ebb_runtime *r, const char *reason) {
    ebb_arena_close(&r->follower.arena);
    r->on_plan = false;
    r->open_strays += r->follower.in_op;
    if (r->failed_joins > PATIENT_JOINS)
        r->boundaries_to_skip = EBB_MIN(r->failed_joins - PATIENT_JOINS, MAX_BOUNDARIES_SKIPPED);
    r->left_because = reason;
    if (!r->summary->steps_on_plan && !r->summary->reason[0])
        note_reason(r, reason);
}

/* The reason waits for a step to end, since every program leaves the plan as it shuts down. */
static void count_step_off_plan(ebb_runtime *r) {
    ebb_summary_count_off_plan(r->summary);
    if (r->left_because)
        note_reason(r, r->left_because);
    r->left_because = NULL;
}

static inline void leave_on_mismatch(ebb_runtime *r) {
    if (r->on_plan && r->follower.mismatch)
        leave(r, r->follower.mismatch);
}

void ebb_runtime_init(ebb_runtime *r, ebb_backend *backend, const ebb_script *script,
                      uint64_t budget_bytes, ebb_summary *summary) {
    uint64_t limit_bytes = budget_bytes ? budget_bytes : script->footprint_bytes;
    *r = (ebb_runtime){script, summary, .strict = budget_bytes, .alarm_bytes = limit_bytes};
    summary->limit_bytes = limit_bytes;
    ebb_pager_init(&r->pager, backend, limit_bytes, summary);
    ebb_heap_init(&r->heap, script, backend->reserved_bytes, backend->page_bytes,
                  backend->alignment_bytes);
    if (!script)
        return;
    summary->predicted_bytes = script->footprint_bytes;
    summary->predicted_step_ns = script->step_ns;
    r->alarm_bytes = EBB_MAX(limit_bytes, script->budget_bytes);
    r->room_bytes =
        script->spare_bytes + limit_bytes - EBB_MIN(limit_bytes, script->footprint_bytes);
    ebb_follower_init(&r->follower, script, &r->pager, &r->heap);
    ebb_rhythm_init(&r->rhythm, script);
    if (script->beginning == EBB_BEGINS_AT_START)
        join(r);
}

void ebb_runtime_free(ebb_runtime *r) {
    if (r->on_plan)
        ebb_arena_close(&r->follower.arena);
    ebb_follower_free(&r->follower);
    ebb_rhythm_free(&r->rhythm);
    ebb_heap_free(&r->heap);
    ebb_pager_free(&r->pager);
    free(r->named.at);
}

static ebb_page_range pages_of(ebb_runtime *r, const ebb_heap_block *block) {
    return ebb_pager_range(&r->pager, block->offset_bytes, block->held_bytes);
}

/* The plan's frames are given up before the limit is. */
static bool fetch(ebb_runtime *r, ebb_page_range range) {
    if (r->on_plan && ebb_pager_fetch(&r->pager, range, false))
        return true;
    if (r->on_plan)
        leave(r, "an op needed more unplanned memory than the plan leaves free");
    bool fetched = ebb_pager_fetch(&r->pager, range, !r->strict);
    if (r->summary->peak_bytes > r->alarm_bytes) {
        ebb_say("warning: the program needs more than the plan's %s at once, and is being given "
                "it; --budget makes the limit strict",
                ebb_size_text(r->alarm_bytes).text);
        r->alarm_bytes = UINT64_MAX;
    }
    return fetched;
}

static void release(ebb_runtime *r, ebb_heap_block *block) {
    if (block->stray && block->birth >= r->step_birth)
        r->stray_bytes -= block->size_bytes;
    ebb_pager_release(&r->pager, pages_of(r, block));
    ebb_gaps_give(&r->heap.gaps, block->offset_bytes, block->held_bytes);
    ebb_heap_remove(&r->heap, block);
}

static void *alloc_off_plan(ebb_runtime *r, uint64_t size_bytes, uint64_t birth, bool foreseen) {
    leave_on_mismatch(r);
    if (size_bytes > (r->strict ? r->summary->limit_bytes : r->pager.backend->reserved_bytes))
        return NULL;
    if (r->on_plan && !foreseen && r->stray_bytes + size_bytes > r->room_bytes)
        leave(r, "the program asked for more than the plan foresaw");
    ebb_heap_block *block = ebb_heap_alloc(&r->heap, size_bytes, birth);
    if (!block)
        return NULL;
    block->stray = r->on_plan && !foreseen;
    r->stray_bytes += block->stray ? size_bytes : 0;
    uint64_t offset_bytes = block->offset_bytes; /* leaving the plan moves the records */
    ebb_pager_use(&r->pager, pages_of(r, block));
    if (!fetch(r, pages_of(r, block))) {
        release(r, ebb_heap_find(&r->heap, offset_bytes));
        return NULL;
    }
    r->summary->allocations_off_plan++;
    return r->pager.backend->base + offset_bytes;
}

static bool is_matched(const ebb_runtime *r, const ebb_open_op *op) {
    return r->on_plan && op->join == r->summary->joins;
}

void *ebb_runtime_alloc(ebb_runtime *r, const ebb_open_op *op, uint64_t size_bytes) {
    uint64_t birth = r->births++;
    bool foreseen = false;
    r->pager.epoch += !op->open;
    if (op->open ? is_matched(r, op) : r->on_plan) {
        uint32_t slot = ebb_follow_alloc(&r->follower, size_bytes, birth, &foreseen);
        if (slot != EBB_NONE) {
            r->summary->allocations_on_plan++;
            return r->pager.backend->base + r->follower.arena.slots[slot].offset_bytes;
        }
    }
    return alloc_off_plan(r, size_bytes, birth, foreseen);
}

static uint64_t offset_of(const ebb_runtime *r, const void *address) {
    return (uintptr_t)address - (uintptr_t)r->pager.backend->base;
}

bool ebb_runtime_release(ebb_runtime *r, void *address) {
    uint64_t offset_bytes = offset_of(r, address);
    if (r->on_plan && ebb_follow_free(&r->follower, offset_bytes))
        return true;
    leave_on_mismatch(r);
    ebb_heap_block *block = ebb_heap_find(&r->heap, offset_bytes);
    if (!block || block->offset_bytes != offset_bytes)
        return false;
    release(r, block);
    return true;
}

static inline const ebb_page *page_at(const ebb_runtime *r, uint64_t offset_bytes) {
    uint64_t page = offset_bytes >> r->pager.page_shift;
    return page < r->pager.pages.count ? &r->pager.pages.at[page] : NULL;
}

static inline void pass_gate(ebb_runtime *r, const ebb_open_op *op, uint64_t offset_bytes) {
    const ebb_page *page = page_at(r, offset_bytes);
    if (page && page->slot != EBB_NONE)
        ebb_follow_access(&r->follower, page->slot, is_matched(r, op));
}

/* Pins or fetches those of the blocks that are the heap's. Returns whether all are resident. */
static bool hold_blocks(ebb_runtime *r, const ebb_extent *blocks, size_t count, bool fetching) {
    bool all = true;
    for (size_t i = 0; i < count; i++) {
        const ebb_page *page = page_at(r, blocks[i].offset_bytes);
        if (!page || !page->users)
            continue;
        ebb_page_range range =
            ebb_pager_range(&r->pager, blocks[i].offset_bytes, blocks[i].size_bytes);
        all &= fetching ? fetch(r, range) : ebb_pager_pin(&r->pager, range);
    }
    return all;
}

/* All are pinned before any is fetched, so that none is evicted for another. A fetch may leave the
 * plan, which makes the heap's of blocks that were not, so it may take a second round. */
static bool hold_all(ebb_runtime *r, const ebb_extent *blocks, size_t count) {
    for (int round = 0; round < 2; round++) {
        if (hold_blocks(r, blocks, count, false))
            return true;
        if (!hold_blocks(r, blocks, count, true))
            break;
    }
    return hold_blocks(r, blocks, count, false);
}

bool ebb_runtime_use(ebb_runtime *r, const ebb_open_op *op, const ebb_extent *blocks,
                     size_t count) {
    for (size_t i = 0; r->on_plan && i < count; i++)
        pass_gate(r, op, blocks[i].offset_bytes);
    leave_on_mismatch(r);
    if (r->on_plan && !r->pager.slow_count && op->allocates_nothing) /* so nothing needs a pin */
        return true;
    return hold_all(r, blocks, count);
}

void ebb_runtime_warn_of_crowding(ebb_runtime *r) {
    if (r->alarm_bytes != UINT64_MAX)
        ebb_say("warning: an op's blocks do not fit in %s together; it works on some of them in "
                "slow memory",
                ebb_size_text(r->summary->limit_bytes).text);
    r->alarm_bytes = UINT64_MAX;
}

void ebb_runtime_access(ebb_runtime *r, const ebb_open_op *op, const ebb_access *accesses,
                        size_t count) {
    for (size_t i = 0; r->on_plan && i < count; i++)
        pass_gate(r, op, offset_of(r, accesses[i].address));
    leave_on_mismatch(r);
    r->named.count = 0;
    for (size_t i = 0; i < count; i++) {
        uint64_t offset_bytes = offset_of(r, accesses[i].address);
        const ebb_page *page = page_at(r, offset_bytes);
        const ebb_heap_block *block =
            page && page->users ? ebb_heap_find(&r->heap, offset_bytes) : NULL;
        if (block)
            EBB_PUSH(r->named, {block->offset_bytes, block->held_bytes});
    }
    if (!hold_all(r, r->named.at, r->named.count))
        ebb_runtime_warn_of_crowding(r);
}

void ebb_runtime_anchor(ebb_runtime *r, const void *address) {
    uint64_t offset_bytes = offset_of(r, address);
    uint32_t slot = r->on_plan ? ebb_map_get(&r->follower.arena.occupants, offset_bytes) : EBB_NONE;
    if (slot != EBB_NONE) {
        r->follower.arena.slots[slot].anchored = true;
        if (r->follower.arena.slots[slot].presence != EBB_PRESENT)
            leave(r, EBB_ANCHORED);
        return;
    }
    ebb_heap_block *block = ebb_heap_find(&r->heap, offset_bytes);
    if (block)
        block->anchored = true;
}

void ebb_runtime_leave(ebb_runtime *r, const char *reason) {
    if (r->on_plan)
        leave(r, reason);
}

void ebb_runtime_op_begin(ebb_runtime *r, ebb_open_op *op, uint64_t name_hash,
                          const ebb_access *accesses, size_t count) {
    r->pager.epoch++;
    bool matched = r->on_plan && ebb_follow_op(&r->follower, name_hash);
    *op = (ebb_open_op){name_hash, matched ? r->summary->joins : 0, .open = true};
    r->open_strays += !matched;
    if (count)
        ebb_runtime_access(r, op, accesses, count);
    else
        leave_on_mismatch(r);
}

/* Returns whether a step has ended on plan. */
static bool pass_boundary(ebb_runtime *r) {
    if (!ebb_follow_step(&r->follower, !r->rhythm.names)) {
        leave_on_mismatch(r);
        return false;
    }
    r->summary->steps_on_plan++;
    r->summary->on_plan_ns += ebb_now_ns() - r->step_began_ns;
    r->summary->stall_ns += r->follower.stall_ns;
    r->failed_joins = 0;
    begin_step(r);
    return true;
}

/* Without marks, the steps off plan can only be estimated, from the number of ops. */
static void keep_time(ebb_runtime *r, uint64_t name_hash, bool matched) {
    bool whole_step = ebb_rhythm_note(&r->rhythm, name_hash);
    if (matched && r->on_plan)
        pass_boundary(r);
    if (r->on_plan)
        return;
    if (!whole_step && ++r->ops_off_plan < 2 * (uint64_t)r->script->op_count)
        return;
    count_step_off_plan(r);
    r->ops_off_plan = whole_step ? 0 : r->script->op_count;
    if (whole_step)
        join(r);
}

void ebb_runtime_op_end(ebb_runtime *r, ebb_open_op *op) {
    bool matched = is_matched(r, op);
    if (matched)
        ebb_follow_op_end(&r->follower);
    else if (--r->open_strays == 0)
        ebb_follow_unpin(&r->follower);
    leave_on_mismatch(r);
    if (r->rhythm.names)
        keep_time(r, op->name_hash, matched);
    *op = (ebb_open_op){0};
}

void ebb_runtime_step(ebb_runtime *r) {
    const ebb_script *script = r->script;
    if (r->rhythm.names)
        return;
    r->marks++;
    if (r->on_plan && pass_boundary(r)) {
        if (script->beginning == EBB_BEGINS_AT_START && r->follower.next == r->follower.cues)
            leave(r, "the program went on past the end of what was recorded");
        return;
    }
    if (r->on_plan)
        leave(r, "a step's ops were not the plan's");
    count_step_off_plan(r);
    if (!script || script->beginning != EBB_BEGINS_AT_MARK)
        return;
    /* With several marks to a cycle, a stray one shifts the phase: try the next after a failure. */
    uint64_t shift = r->failed_joins / 2;
    if (r->marks % script->marks_per_cycle ==
        (script->mark_phase + shift) % script->marks_per_cycle)
        join(r);
}

void ebb_runtime_visit(ebb_runtime *r,
                       void (*visit)(ebb_backend *backend, ebb_page_range range, bool slow)) {
    ebb_arena *arena = &r->follower.arena;
    for (uint32_t slot = 0; r->on_plan && slot < r->script->slot_count; slot++)
        if (!ebb_arena_await(arena, slot))
            leave(r, "a swap could not be done");
    for (uint32_t slot = 0; r->on_plan && slot < r->script->slot_count; slot++)
        if (arena->slots[slot].presence != EBB_EMPTY)
            visit(r->pager.backend, ebb_arena_pages(arena, slot),
                  arena->slots[slot].presence == EBB_ABSENT);
    const ebb_page *pages = r->pager.pages.at;
    for (uint32_t first = 0, end; first < r->pager.pages.count; first = end) {
        bool slow = pages[first].frame == EBB_SLOW;
        for (end = first + 1; end < r->pager.pages.count &&
                              !pages[end].users == !pages[first].users &&
                              (pages[end].frame == EBB_SLOW) == slow;)
            end++;
        if (pages[first].users)
            visit(r->pager.backend, (ebb_page_range){first, end}, slow);
    }
}
