#include "lib/runtime/executor.h"

/* A request may take a larger slot, as in a short batch; but not one this many times its size. */
enum { MAX_SHRINK = 256 };

/* So many slight ops in a row may fail to come, as when the recorded step logged its loss. */
enum { MAX_SKIPPED_OPS = 32 };

/* And so many of any but the trunk, as when it built a mask that this batch does not need. */
enum { MAX_SOUGHT_OPS = 256 };

void ebb_executor_init(ebb_executor *f, const ebb_compiled_plan *script, ebb_pager *pager,
                       ebb_heap *heap) {
    *f = (ebb_executor){.cues = ebb_compiled_instrs(script)};
    ebb_arena_init(&f->arena, script, pager, heap);
}

void ebb_executor_free(ebb_executor *f) {
    ebb_arena_free(&f->arena);
    free(f->overdue.at);
    free(f->pinned.at);
}

void ebb_executor_rewind(ebb_executor *f) {
    f->next = f->cues;
    f->overdue.count = f->pinned.count = 0;
    f->in_op = false;
    f->mismatch = NULL;
}

static bool is_blocked(const ebb_executor *f, uint32_t slot) {
    EBB_EACH (other, f->overdue)
        if (ebb_arena_overlap(&f->arena, slot, *other))
            return true;
    return false;
}

static void swap(ebb_executor *f, const ebb_plan_instr *cue) {
    const ebb_slot *slot = &f->arena.slots[cue->slot];
    ebb_direction way = cue->kind <= EBB_INSTR_OUT_WAIT ? EBB_OUT : EBB_IN;
    bool waits = cue->kind == EBB_INSTR_OUT_WAIT || cue->kind == EBB_INSTR_IN_WAIT;
    if (slot->presence == EBB_SLOT_EMPTY || slot->overdue)
        return;
    int64_t began_ns = ebb_now_ns();
    if (slot->anchored)
        f->mismatch = EBB_NO_SWAP_MISMATCH;
    else if (way == EBB_OUT && slot->pinned)
        f->mismatch = "another thread was using a block that was due to leave";
    else if (way == EBB_IN && slot->presence == EBB_SWAPPED && is_blocked(f, cue->slot))
        f->mismatch = "a block lived longer than planned";
    else if (!ebb_arena_start(&f->arena, cue->slot, way) ||
             (waits && !ebb_arena_await(&f->arena, cue->slot)))
        f->mismatch = "a swap could not be done";
    f->stall_ns += ebb_now_ns() - began_ns;
}

/* Acts on the cues ahead of `matched`, and passes it. Allocations that never came are skipped. */
static inline bool advance(ebb_executor *f, const ebb_plan_instr *matched) {
    for (const ebb_plan_instr *cue = f->next; cue < matched; cue++) {
        if (cue->kind == EBB_INSTR_FREE) {
            ebb_slot *slot = &f->arena.slots[cue->slot];
            if (slot->presence != EBB_SLOT_EMPTY && !slot->overdue) {
                slot->overdue = true;
                EBB_PUSH(f->overdue, cue->slot);
            }
        } else if (cue->kind < EBB_INSTR_ALLOC) {
            swap(f, cue);
            if (f->mismatch)
                return false;
        }
    }
    f->next = matched + 1 == f->cues + f->arena.script->instr_count ? f->cues : matched + 1;
    if (f->next->kind <= EBB_INSTR_ALLOC && f->next->slot != EBB_NONE)
        __builtin_prefetch(&f->arena.slots[f->next->slot], 1);
    return true;
}

/* The last cue is a step's end, which no search passes. */
static const ebb_plan_instr *first_from(const ebb_plan_instr *cue, ebb_instr_kind least) {
    while (cue->kind < least)
        cue++;
    return cue;
}

static bool suits(const ebb_plan_instr *cue, ebb_instr_kind kind, uint64_t value) {
    if (cue->kind != kind || kind != EBB_INSTR_ALLOC)
        return cue->kind == kind && cue->value == value;
    return value <= cue->value && value >= cue->value / MAX_SHRINK;
}

/* The next cue for an event, looking past some ops no heavier than `skipped`; or NULL. */
static inline const ebb_plan_instr *find(const ebb_executor *f, ebb_instr_kind kind, uint64_t value,
                                         int skips, ebb_op_class skipped) {
    ebb_instr_kind least = EBB_MIN(kind, EBB_INSTR_OP);
    const ebb_plan_instr *cue = first_from(f->next, least);
    for (; !suits(cue, kind, value); skips--) {
        if (!skips || cue->kind != EBB_INSTR_OP || cue->slot > skipped)
            return NULL;
        cue = first_from(cue, EBB_INSTR_OP_END);
        cue = first_from(cue + (cue->kind == EBB_INSTR_OP_END), least);
    }
    return cue;
}

static inline uint32_t take_slot(ebb_executor *f, const ebb_plan_instr *cue, uint64_t size_bytes,
                                 uint64_t birth, bool *foreseen) {
    if (!cue || !advance(f, cue))
        return EBB_NONE;
    *foreseen = cue->slot == EBB_NONE;
    if (*foreseen || is_blocked(f, cue->slot))
        return EBB_NONE;
    ebb_slot *slot = &f->arena.slots[cue->slot];
    if (!ebb_arena_is_ready(&f->arena, cue->slot) && !ebb_arena_map_slot(&f->arena, cue->slot)) {
        f->mismatch = "the arena did not fit beside the other blocks";
        return EBB_NONE;
    }
    slot->presence = EBB_RESIDENT;
    slot->size_bytes = size_bytes;
    slot->birth = birth;
    slot->anchored = false;
    ebb_map_put(&f->arena.occupants, slot->offset_bytes, cue->slot);
    return cue->slot;
}

uint32_t ebb_executor_alloc(ebb_executor *f, uint64_t size_bytes, uint64_t birth, bool *foreseen) {
    int skips = size_bytes >= f->arena.script->page_bytes ? MAX_SKIPPED_OPS : 0;
    const ebb_plan_instr *cue = find(f, EBB_INSTR_ALLOC, size_bytes, skips, EBB_OP_SMALL);
    return take_slot(f, cue, size_bytes, birth, foreseen);
}

uint32_t ebb_executor_seek_alloc(ebb_executor *f, uint64_t size_bytes, uint64_t birth,
                                 bool *foreseen) {
    for (const ebb_plan_instr *cue = f->next; cue->kind < EBB_INSTR_OP; cue++)
        if (suits(cue, EBB_INSTR_ALLOC, size_bytes))
            return take_slot(f, cue, size_bytes, birth, foreseen);
    return EBB_NONE;
}

bool ebb_executor_release(ebb_executor *f, uint64_t offset_bytes) {
    uint32_t index = ebb_map_take(&f->arena.occupants, offset_bytes);
    if (index == EBB_NONE)
        return false;
    ebb_slot *slot = &f->arena.slots[index];
    /* It may be due back only for a slight op that has not come. */
    for (int skips = MAX_SKIPPED_OPS; slot->presence != EBB_RESIDENT && skips && !f->in_op;
         skips--) {
        const ebb_plan_instr *op = first_from(f->next, EBB_INSTR_OP),
                             *end = first_from(op, EBB_INSTR_OP_END);
        if (op->kind != EBB_INSTR_OP || op->slot != EBB_OP_SMALL || end->kind != EBB_INSTR_OP_END)
            break;
        if (!advance(f, end))
            return false;
    }
    if (slot->presence != EBB_RESIDENT) {
        f->mismatch = "a block was freed while it was away";
        return false;
    }
    for (size_t i = 0; slot->overdue; i++)
        if (f->overdue.at[i] == index) {
            f->overdue.at[i] = f->overdue.at[--f->overdue.count];
            slot->overdue = false;
        }
    slot->presence = EBB_SLOT_EMPTY;
    if (slot->frames)
        ebb_arena_release_window(&f->arena, index);
    return true;
}

static inline bool enter_op(ebb_executor *f, uint64_t name_hash, int skips, ebb_op_class skipped) {
    const ebb_plan_instr *cue = f->in_op ? NULL : find(f, EBB_INSTR_OP, name_hash, skips, skipped);
    if (!cue)
        return false;
    return f->in_op = advance(f, cue);
}

bool ebb_executor_op_begin(ebb_executor *f, uint64_t name_hash) {
    return enter_op(f, name_hash, MAX_SKIPPED_OPS, EBB_OP_SMALL);
}

bool ebb_executor_seek_op(ebb_executor *f, uint64_t name_hash) {
    return enter_op(f, name_hash, MAX_SOUGHT_OPS, EBB_OP_TRANSIENT);
}

void ebb_executor_op_end(ebb_executor *f) {
    const ebb_plan_instr *cue = first_from(f->next, EBB_INSTR_OP);
    f->in_op = false;
    if (cue->kind == EBB_INSTR_OP_END)
        advance(f, cue);
    else
        f->mismatch = "an op ended sooner than planned";
}

void ebb_executor_access(ebb_executor *f, uint32_t index, bool matched) {
    ebb_slot *slot = &f->arena.slots[index];
    if (ebb_executor_is_swapped(f, index)) {
        f->mismatch = "an op used a block that the plan had sent away";
    } else if (!matched && !slot->pinned) {
        slot->pinned = true;
        EBB_PUSH(f->pinned, index);
    }
}

void ebb_executor_unpin(ebb_executor *f) {
    EBB_EACH (index, f->pinned)
        f->arena.slots[*index].pinned = false;
    f->pinned.count = 0;
}

bool ebb_executor_step(ebb_executor *f, bool marked) {
    const ebb_plan_instr *cue =
        find(f, EBB_INSTR_STEP, 0, marked ? MAX_SKIPPED_OPS : 0, EBB_OP_SMALL);
    return cue && advance(f, cue);
}
