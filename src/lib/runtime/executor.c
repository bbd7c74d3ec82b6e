#include "lib/runtime/executor.h"

#include "lib/runtime/heap_slots.h"
#include "lib/runtime/op_matcher.h"
#include "lib/runtime/state_slots.h"
#include "lib/runtime/vacate.h"

/* An allocation may use a larger slot, as in a short batch, up to this many times its size. */
enum { MAX_SHRINK = 256 };

/* This many consecutive ops on small blocks may be missing, as when the recorded step logged its
 * loss. */
enum { MAX_SKIPPED_OPS = 32 };

/* When seeking, this many ops that use no persistent block may be missing, as when the recorded
 * step built a mask that this batch does not need. */
enum { MAX_SEEK_OPS = 256 };

/* In a flexible plan, an op whose blocks say nothing may skip this many small ops. */
enum { MAX_GUESSED_SKIPS = 4 };

/* There an allocation may also be this many times larger or smaller than planned. If it is off by
 * more than the second, a later one of the op that has just its size is preferred. */
enum { MAX_RATIO = 4096, LIKELY_RATIO = 4 };

/* A shared copy is short, since its first window waits for all of it. */
enum { MAX_WINDOWS_A_COPY = 64, MAX_SHARED_COPY_BYTES = 4 << 20 };

void ebb_executor_init(ebb_executor *e, const ebb_compiled_plan *plan, ebb_pager *pager,
                       ebb_heap *heap) {
    *e = (ebb_executor){.instrs = ebb_compiled_instrs(plan)};
    ebb_arena_init(&e->arena, plan, pager, heap);
    ebb_list_state_uses(e);
}

void ebb_executor_free(ebb_executor *e) {
    ebb_arena_free(&e->arena);
    free(e->late_free.at);
    free(e->pinned.at);
    free(e->state_uses.at);
}

static void find_own_step(ebb_executor *e) {
    for (e->step_begin = e->next;
         e->step_begin > e->instrs && e->step_begin[-1].kind != EBB_INSTR_STEP;)
        e->step_begin--;
    for (e->step_end = e->step_begin; e->step_end->kind != EBB_INSTR_STEP; e->step_end++)
        e->planned_bytes += e->step_end->kind == EBB_INSTR_ALLOC ? e->step_end->value : 0;
}

static void begin_step(ebb_executor *e) {
    e->planned_bytes = e->sent_out_bytes = e->outgrown_bytes = 0;
    e->used_early = e->left_window = false;
    if (ebb_executor_is_flexible(e))
        find_own_step(e);
}

void ebb_executor_rewind(ebb_executor *e) {
    e->next = e->instrs;
    e->late_free.count = e->pinned.count = 0;
    e->in_op = false;
    e->mismatch = NULL;
    begin_step(e);
}

static bool is_blocked(const ebb_executor *e, uint32_t slot) {
    EBB_EACH (other, e->late_free)
        if (ebb_arena_overlap(&e->arena, slot, *other))
            return true;
    return false;
}

static ebb_direction direction_of(const ebb_plan_instr *instr) {
    return instr->kind <= EBB_INSTR_OUT_WAIT ? EBB_OUT : EBB_IN;
}

/* Why a window may not be swapped now, or NULL. */
static const char *why_not_swap(const ebb_executor *e, const ebb_plan_instr *instr) {
    const ebb_slot *slot = &e->arena.slots[instr->slot];
    if (slot->no_swap)
        return EBB_NO_SWAP_MISMATCH;
    if (direction_of(instr) == EBB_OUT)
        return slot->pinned ? "another thread was using a block that the plan swaps out" : NULL;
    return slot->residency == EBB_SWAPPED && is_blocked(e, instr->slot) ? EBB_LATE_FREE_MISMATCH
                                                                        : NULL;
}

static bool can_start(const ebb_executor *e, const ebb_plan_instr *instr) {
    const ebb_slot *slot = &e->arena.slots[instr->slot];
    return ebb_slot_is_ready_to_copy(slot, direction_of(instr)) && !slot->late_free &&
           !why_not_swap(e, instr);
}

/* Starts one copy for this instruction and those like it that follow, as far as their windows are
 * neighbours. If that fails, each starts its own in its turn. */
static void start_with_neighbours(ebb_executor *e, const ebb_plan_instr *first) {
    uint32_t slots[MAX_WINDOWS_A_COPY];
    size_t count = 0;
    ebb_page_range all = ebb_arena_filled_pages(&e->arena, first->slot);
    all.end = all.first;
    for (const ebb_plan_instr *instr = first;
         count < EBB_LENGTH(slots) && instr->kind == first->kind && can_start(e, instr); instr++) {
        ebb_page_range own = ebb_arena_filled_pages(&e->arena, instr->slot);
        if (own.first != all.end ||
            (own.end - all.first) * e->arena.plan->page_bytes > MAX_SHARED_COPY_BYTES)
            break;
        all.end = own.end;
        slots[count++] = instr->slot;
    }
    if (count > 1)
        ebb_arena_start_together(&e->arena, slots, count, direction_of(first));
}

/* Returns why it cannot be done, or NULL. */
static const char *swap_window(ebb_executor *e, const ebb_plan_instr *instr) {
    bool waits = instr->kind == EBB_INSTR_OUT_WAIT || instr->kind == EBB_INSTR_IN_WAIT;
    const char *reason = why_not_swap(e, instr);
    if (reason)
        return reason;
    if (!waits && ebb_executor_is_flexible(e) && e->arena.pager->backend->remaps)
        start_with_neighbours(e, instr);
    if (!ebb_arena_start(&e->arena, instr->slot, direction_of(instr)) ||
        (waits && !ebb_arena_await(&e->arena, instr->slot)))
        return "a swap failed";
    return NULL;
}

static void swap(ebb_executor *e, const ebb_plan_instr *instr) {
    const ebb_slot *slot = &e->arena.slots[instr->slot];
    if (!slot->in_heap && (slot->residency == EBB_SLOT_EMPTY || slot->late_free))
        return;
    int64_t began_ns = ebb_now_ns();
    const char *failure = slot->in_heap ? NULL : swap_window(e, instr);
    if (failure && !ebb_executor_vacate(e, instr->slot))
        e->mismatch = failure;
    e->left_window |= slot->in_heap;
    if (slot->in_heap)
        e->sent_out_bytes += ebb_heap_slot_swap(&e->arena, instr);
    e->stall_ns += ebb_now_ns() - began_ns;
}

/* Allocations that did not happen are skipped. */
static inline bool run_up_to(ebb_executor *e, const ebb_plan_instr *end) {
    for (const ebb_plan_instr *instr = e->next; instr < end; instr++) {
        if (instr->kind == EBB_INSTR_FREE) {
            ebb_slot *slot = &e->arena.slots[instr->slot];
            if (slot->in_heap)
                ebb_heap_slot_unbind(&e->arena, instr->slot);
            if (slot->residency != EBB_SLOT_EMPTY && !slot->late_free) {
                slot->late_free = true;
                EBB_PUSH(e->late_free, instr->slot);
            }
        } else if (instr->kind < EBB_INSTR_ALLOC) {
            swap(e, instr);
            if (e->mismatch)
                return false;
        }
    }
    return true;
}

/* Runs the instructions before `matched`, and moves past it. */
static inline bool advance(ebb_executor *e, const ebb_plan_instr *matched) {
    if (!run_up_to(e, matched))
        return false;
    e->next = matched + 1 == e->instrs + e->arena.plan->instr_count ? e->instrs : matched + 1;
    if (e->next->kind <= EBB_INSTR_ALLOC && e->next->slot != EBB_NONE)
        __builtin_prefetch(&e->arena.slots[e->next->slot], 1);
    return true;
}

/* The last instruction ends a step, so every search stops there. */
static const ebb_plan_instr *first_from(const ebb_plan_instr *instr, ebb_instr_kind least) {
    while (instr->kind < least)
        instr++;
    return instr;
}

static bool is_within(uint64_t size_bytes, uint64_t planned_bytes, uint64_t ratio) {
    return size_bytes / ratio <= planned_bytes && planned_bytes / ratio <= size_bytes;
}

static bool matches(const ebb_executor *e, const ebb_plan_instr *instr, ebb_instr_kind kind,
                    uint64_t value) {
    if (instr->kind != kind || kind != EBB_INSTR_ALLOC)
        return instr->kind == kind && instr->value == value;
    if (ebb_executor_is_flexible(e))
        return is_within(value, instr->value, e->in_op ? MAX_RATIO : MAX_SHRINK);
    return value <= instr->value && value >= instr->value / MAX_SHRINK;
}

static bool is_for_recomputation(const ebb_plan_instr *instr) {
    return instr->kind > EBB_INSTR_STEP;
}

/* The next instruction that matches an event, skipping at most `skips` ops of class `skipped` or
 * lower, and with `passes_due` any for recomputation; or NULL. */
static inline const ebb_plan_instr *search(const ebb_executor *e, ebb_instr_kind kind,
                                           uint64_t value, int skips, ebb_op_class skipped,
                                           bool passes_due) {
    ebb_instr_kind least = EBB_MIN(kind, EBB_INSTR_OP);
    const ebb_plan_instr *instr = first_from(e->next, least);
    while (!matches(e, instr, kind, value)) {
        if (passes_due && is_for_recomputation(instr)) {
            instr = first_from(instr + 1, least);
            continue;
        }
        if (!skips-- || instr->kind != EBB_INSTR_OP || instr->slot > skipped)
            return NULL;
        instr = first_from(instr, EBB_INSTR_OP_END);
        instr = first_from(instr + (instr->kind == EBB_INSTR_OP_END), least);
    }
    return instr;
}

static inline const ebb_plan_instr *find(const ebb_executor *e, ebb_instr_kind kind, uint64_t value,
                                         int skips, ebb_op_class skipped) {
    return search(e, kind, value, skips, skipped, false);
}

static const ebb_plan_instr *first_due(const ebb_executor *e, const ebb_plan_instr *event) {
    for (const ebb_plan_instr *instr = e->next; instr < event; instr++)
        if (is_for_recomputation(instr))
            return instr;
    return NULL;
}

static bool can_hold(ebb_executor *e, uint32_t index, uint64_t size_bytes) {
    const ebb_slot *slot = &e->arena.slots[index];
    return size_bytes <= ebb_planned_slot(&e->arena, index)->size_bytes &&
           (!slot->window_lent || ebb_arena_reclaim_window(&e->arena, index));
}

static inline bool fill(ebb_executor *e, uint32_t index, uint64_t size_bytes,
                        uint64_t alloc_order) {
    ebb_slot *slot = &e->arena.slots[index];
    if (is_blocked(e, index) || (ebb_executor_is_flexible(e) && !can_hold(e, index, size_bytes)))
        return false;
    slot->size_bytes = size_bytes;
    if (!ebb_arena_is_ready(&e->arena, index) && !ebb_arena_map_slot(&e->arena, index)) {
        if (!ebb_executor_is_flexible(e))
            e->mismatch = "the planned blocks did not fit beside the unplanned ones";
        return false;
    }
    slot->residency = EBB_RESIDENT;
    slot->alloc_order = alloc_order;
    slot->pinned = slot->no_swap = false;
    ebb_map_put(&e->arena.slot_by_offset, slot->offset_bytes, index);
    return true;
}

bool ebb_executor_fill(ebb_executor *e, uint32_t index, uint64_t size_bytes, uint64_t alloc_order) {
    return fill(e, index, size_bytes, alloc_order);
}

static inline ebb_planned_alloc occupy_slot(ebb_executor *e, const ebb_plan_instr *instr,
                                            uint64_t size_bytes, uint64_t alloc_order) {
    if (!instr || !advance(e, instr))
        return EBB_UNPLANNED_ALLOC;
    bool placed = instr->slot != EBB_NONE && fill(e, instr->slot, size_bytes, alloc_order);
    return (ebb_planned_alloc){instr->slot, placed,
                               instr->slot == EBB_NONE || ebb_executor_is_flexible(e)};
}

static int max_skips(const ebb_executor *e, ebb_instr_kind kind, uint64_t value) {
    if (ebb_executor_is_flexible(e))
        return kind == EBB_INSTR_ALLOC ? 0 : MAX_GUESSED_SKIPS;
    return kind != EBB_INSTR_ALLOC || value >= e->arena.plan->page_bytes ? MAX_SKIPPED_OPS : 0;
}

/* The open op's next allocation of just this size, or NULL. */
static const ebb_plan_instr *find_same_size(const ebb_executor *e, uint64_t size_bytes) {
    for (const ebb_plan_instr *instr = e->next; e->in_op && instr->kind < EBB_INSTR_OP; instr++)
        if (instr->kind == EBB_INSTR_ALLOC && instr->value == size_bytes)
            return instr;
    return NULL;
}

/* Whether it is a larger form of one that the plan expects before the next op begins or ends. */
static bool has_grown(const ebb_executor *e, uint64_t size_bytes) {
    for (const ebb_plan_instr *instr = e->next; instr->kind < EBB_INSTR_OP; instr++)
        if (instr->kind == EBB_INSTR_ALLOC && size_bytes > instr->value &&
            is_within(size_bytes, instr->value, LIKELY_RATIO))
            return true;
    return false;
}

static bool can_become_flexible(const ebb_executor *e) {
    return !ebb_executor_is_flexible(e) && e->arena.plan->has_uses;
}

static void become_flexible(ebb_executor *e, uint64_t alloc_order) {
    e->arena.flexible = true;
    e->step_alloc_order = alloc_order; /* the blocks that grew before came from ops that matched */
    ebb_heap_slots_bind_waiting(&e->arena);
    find_own_step(e);
}

/* For an allocation that fits no slot. Returns whether it has made the plan flexible. */
static bool note_growth(ebb_executor *e, uint64_t size_bytes, uint64_t alloc_order) {
    if (!has_grown(e, size_bytes))
        return false;
    e->outgrown_bytes += size_bytes;
    if (!can_become_flexible(e) || !ebb_executor_is_outgrown(e))
        return false;
    become_flexible(e, alloc_order);
    return true;
}

ebb_planned_alloc ebb_executor_alloc(ebb_executor *e, uint64_t size_bytes, uint64_t alloc_order) {
    const ebb_plan_instr *instr = find(e, EBB_INSTR_ALLOC, size_bytes,
                                       max_skips(e, EBB_INSTR_ALLOC, size_bytes), EBB_OP_SMALL);
    if ((!instr || size_bytes > instr->value) && note_growth(e, size_bytes, alloc_order))
        instr = find(e, EBB_INSTR_ALLOC, size_bytes, 0, EBB_OP_SMALL);
    if (ebb_executor_is_flexible(e) &&
        !(instr && is_within(size_bytes, instr->value, LIKELY_RATIO))) {
        const ebb_plan_instr *same = find_same_size(e, size_bytes);
        instr = same ? same : instr;
    }
    return occupy_slot(e, instr, size_bytes, alloc_order);
}

ebb_planned_alloc ebb_executor_seek_alloc(ebb_executor *e, uint64_t size_bytes,
                                          uint64_t alloc_order) {
    for (const ebb_plan_instr *instr = e->next; instr->kind < EBB_INSTR_OP; instr++)
        if (matches(e, instr, EBB_INSTR_ALLOC, size_bytes))
            return occupy_slot(e, instr, size_bytes, alloc_order);
    return EBB_UNPLANNED_ALLOC;
}

/* Returns whether the block is the heap's to free. */
static bool leaves_to_heap(ebb_executor *e, uint64_t offset_bytes) {
    uint32_t index = ebb_map_get(&e->arena.slot_by_offset, offset_bytes);
    if (index != EBB_NONE &&
        (e->arena.slots[index].residency == EBB_RESIDENT ||
         e->arena.slots[index].residency == EBB_DROPPED || !ebb_executor_vacate(e, index)))
        return false;
    index = ebb_map_get(&e->arena.slot_by_heap_offset, offset_bytes);
    if (index != EBB_NONE)
        ebb_heap_slot_unbind(&e->arena, index);
    return true;
}

bool ebb_executor_release(ebb_executor *e, uint64_t offset_bytes) {
    if (ebb_executor_is_flexible(e) && leaves_to_heap(e, offset_bytes))
        return false;
    uint32_t index = ebb_map_take(&e->arena.slot_by_offset, offset_bytes);
    if (index == EBB_NONE)
        return false;
    ebb_slot *slot = &e->arena.slots[index];
    if (slot->residency == EBB_DROPPED)
        slot->residency = EBB_RESIDENT;
    /* Its swap-in may be scheduled for a small op that did not run. */
    for (int skips = MAX_SKIPPED_OPS;
         slot->residency != EBB_RESIDENT && skips && !e->in_op && !ebb_executor_is_flexible(e);
         skips--) {
        const ebb_plan_instr *op = first_from(e->next, EBB_INSTR_OP),
                             *end = first_from(op, EBB_INSTR_OP_END);
        if (op->kind != EBB_INSTR_OP || op->slot != EBB_OP_SMALL || end->kind != EBB_INSTR_OP_END)
            break;
        if (!advance(e, end))
            return false;
    }
    if (slot->residency != EBB_RESIDENT) {
        e->mismatch = "a block was freed while it was swapped out";
        return false;
    }
    ebb_executor_end_late_free(e, index);
    slot->residency = EBB_SLOT_EMPTY;
    if (slot->frames)
        ebb_arena_release_window(&e->arena, index);
    return true;
}

static inline bool enter_op(ebb_executor *e, uint64_t name_hash, int skips, ebb_op_class skipped) {
    const ebb_plan_instr *instr =
        e->in_op ? NULL : find(e, EBB_INSTR_OP, name_hash, skips, skipped);
    if (!instr)
        return false;
    return e->in_op = advance(e, instr);
}

/* A step may end early by up to half, as when its last experts were idle. */
static const ebb_plan_instr *find_flexibly(const ebb_executor *e, ebb_instr_kind kind,
                                           uint64_t value, ebb_operands operands) {
    if (kind == EBB_INSTR_STEP)
        return e->step_end - e->next <= e->next - e->step_begin ? e->step_end : NULL;
    const ebb_plan_instr *next =
        search(e, kind, value, max_skips(e, kind, value), EBB_OP_SMALL, true);
    return kind == EBB_INSTR_OP ? ebb_match_op(e, value, operands, next) : next;
}

/* The same, unless an instruction for recomputation comes first. */
static const ebb_plan_instr *find_reachable(const ebb_executor *e, ebb_instr_kind kind,
                                            uint64_t value, ebb_operands operands) {
    const ebb_plan_instr *instr = e->in_op ? NULL : find_flexibly(e, kind, value, operands);
    return instr && !first_due(e, instr) ? instr : NULL;
}

bool ebb_executor_op_begin(ebb_executor *e, uint64_t name_hash, ebb_operands operands) {
    if (!ebb_executor_is_flexible(e))
        return enter_op(e, name_hash, MAX_SKIPPED_OPS, EBB_OP_SMALL);
    const ebb_plan_instr *instr = find_reachable(e, EBB_INSTR_OP, name_hash, operands);
    if (!instr || !advance(e, instr))
        return false;
    ebb_identify_state(e, instr, operands);
    return e->in_op = true;
}

bool ebb_executor_seek_op(ebb_executor *e, uint64_t name_hash) {
    return !ebb_executor_is_flexible(e) && enter_op(e, name_hash, MAX_SEEK_OPS, EBB_OP_TRANSIENT);
}

void ebb_executor_op_end(ebb_executor *e) {
    const ebb_plan_instr *instr = first_from(e->next, EBB_INSTR_OP);
    e->in_op = false;
    if (instr->kind == EBB_INSTR_OP_END)
        advance(e, instr);
    else
        e->mismatch = "an op ended sooner than planned";
}

void ebb_executor_note_early_use(ebb_executor *e, uint64_t alloc_order) {
    e->used_early = true;
    if (can_become_flexible(e))
        become_flexible(e, alloc_order);
}

void ebb_executor_access(ebb_executor *e, uint32_t index, bool matched) {
    ebb_slot *slot = &e->arena.slots[index];
    if (ebb_executor_is_swapped(e, index) && !ebb_executor_vacate(e, index)) {
        e->mismatch = "an op used a block that the plan had swapped out";
    } else if (!matched && !slot->pinned) {
        slot->pinned = true;
        EBB_PUSH(e->pinned, index);
    }
}

void ebb_executor_unpin(ebb_executor *e) {
    EBB_EACH (index, e->pinned)
        e->arena.slots[*index].pinned = false;
    e->pinned.count = 0;
}

static const ebb_plan_instr *find_step(const ebb_executor *e, bool marked) {
    if (ebb_executor_is_flexible(e))
        return find_reachable(e, EBB_INSTR_STEP, 0, (ebb_operands){0});
    return find(e, EBB_INSTR_STEP, 0, marked ? MAX_SKIPPED_OPS : 0, EBB_OP_SMALL);
}

bool ebb_executor_expects_step(const ebb_executor *e) {
    return find_step(e, true);
}

bool ebb_executor_step(ebb_executor *e, bool marked) {
    const ebb_plan_instr *instr = find_step(e, marked);
    if (!instr || !advance(e, instr))
        return false;
    begin_step(e);
    return true;
}

const ebb_plan_instr *ebb_executor_find_beyond_due(const ebb_executor *e, ebb_instr_kind kind,
                                                   uint64_t value, ebb_operands operands) {
    if (e->in_op)
        return NULL;
    const ebb_plan_instr *event =
        ebb_executor_is_flexible(e)
            ? find_flexibly(e, kind, value, operands)
            : search(e, kind, value, max_skips(e, kind, value), EBB_OP_SMALL, true);
    return event && first_due(e, event) ? event : NULL;
}

const ebb_plan_instr *ebb_executor_reach_due(ebb_executor *e, const ebb_plan_instr *event) {
    const ebb_plan_instr *due = first_due(e, event);
    return due && run_up_to(e, due) ? e->next = due : NULL;
}

void ebb_executor_pass_due(ebb_executor *e) {
    do
        e->next++;
    while (e->next->kind == EBB_INSTR_OUTPUT);
}

uint32_t ebb_executor_replay_number(const ebb_executor *e) {
    const ebb_plan_instr *end = first_from(e->next, EBB_INSTR_OP);
    return end->kind == EBB_INSTR_OP_END ? end->slot : EBB_NONE;
}
