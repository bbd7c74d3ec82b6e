#include "lib/runtime/attach.h"

#include "lib/runtime/heap_slots.h"

static int by_size_then_age(const void *left, const void *right) {
    const ebb_heap_block *a = *(ebb_heap_block *const *)left, *b = *(ebb_heap_block *const *)right;
    EBB_ORDER_BY(a->size_bytes, b->size_bytes);
    return EBB_COMPARE(a->alloc_order, b->alloc_order);
}

typedef struct {
    const ebb_live_in_block *live_ins;
    ebb_heap_block **matches; /* by live-in block */
    size_t count, persistent_count;
    ebb_heap_block **live; /* of the same size, oldest first; those matched become NULL */
    size_t live_count;
} class_match;

/* After the first step, allocation order misleads: optimizer state is younger than gradients that
 * it will outlive. But if the program allocates as it did when recorded, each persistent block is
 * identified by its ordinal: how many blocks of its size came before it. */
static bool match_by_ordinal(class_match *m, bool commit) {
    size_t found = 0;
    for (size_t i = 0; i < m->live_count && found < m->persistent_count; i++) {
        if (m->live[i]->ordinal != m->live_ins[found].ordinal)
            continue;
        if (commit) {
            m->matches[found] = m->live[i];
            m->live[i] = NULL;
        }
        found++;
    }
    return found == m->persistent_count;
}

/* Whether the ordinals show a persistent block to be younger than a transient one. */
static bool order_misleads(class_match *m) {
    return m->persistent_count && match_by_ordinal(m, false) &&
           m->live[m->persistent_count - 1]->ordinal !=
               m->live_ins[m->persistent_count - 1].ordinal;
}

/* If the ordinals do not match, the oldest blocks are taken as persistent and the youngest as the
 * rest. But a first batch of another length may shift the ordinals of one size, while other sizes
 * show that the order misleads. Then the weights came before the shift, and the optimizer state
 * came last. Returns how many persistent blocks matched. */
static size_t match_class(class_match *m, bool misleading) {
    size_t matched = EBB_MIN(m->persistent_count, m->live_count), skipped = 0;
    if (match_by_ordinal(m, false))
        match_by_ordinal(m, true);
    else
        for (size_t i = 0; i < matched; i++) {
            if (misleading && !skipped && m->live[i]->ordinal != m->live_ins[i].ordinal)
                skipped = m->live_count - matched;
            m->matches[i] = m->live[i + skipped];
            m->live[i + skipped] = NULL;
        }
    for (size_t i = m->live_count, next = m->count; i-- > 0 && next > m->persistent_count;)
        if (m->live[i])
            m->matches[--next] = m->live[i];
    return matched;
}

/* The optimizer state of an expert that has been idle so far does not exist yet. */
static size_t count_required(const ebb_arena *arena, const class_match *m) {
    size_t count = 0;
    for (size_t i = 0; i < m->persistent_count; i++)
        count += !arena->plan->flexible ||
                 ebb_planned_slot(arena, m->live_ins[i].slot)->role == EBB_SLOT_WEIGHT;
    return count;
}

/* Returns whether nine tenths of the required bytes were found. */
static bool match_all(const ebb_arena *arena, int thread, bool first_step,
                      ebb_heap_block **matches) {
    const ebb_heap *heap = arena->heap;
    const ebb_live_in_block *live_ins = ebb_compiled_live_ins(arena->plan);
    EBB_VEC(ebb_heap_block *) live = {0};
    EBB_RESERVE(live, heap->blocks.count);
    EBB_EACH (block, heap->blocks)
        if (block->size_bytes && (!thread || block->thread == thread))
            live.at[live.count++] = block;
    EBB_SORT(live, by_size_then_age);
    EBB_VEC(class_match) classes = {0};
    bool misleading = false;
    size_t end = 0;
    for (uint32_t next = 0; next < arena->plan->live_in_count;) {
        class_match m = {&live_ins[next], &matches[next], .count = 0};
        uint64_t size_bytes = m.live_ins->size_bytes;
        for (; next < arena->plan->live_in_count && live_ins[next].size_bytes == size_bytes;
             next++, m.count++)
            m.persistent_count += live_ins[next].ordinal != EBB_NONE;
        while (end < live.count && live.at[end]->size_bytes < size_bytes)
            end++;
        for (m.live = &live.at[end]; end < live.count && live.at[end]->size_bytes == size_bytes;
             end++)
            m.live_count++;
        misleading |= first_step && order_misleads(&m);
        EBB_PUSH(classes, m);
    }
    uint64_t wanted_bytes = 0, found_bytes = 0;
    EBB_EACH (m, classes) {
        size_t required = count_required(arena, m), found = match_class(m, misleading);
        found_bytes += m->live_ins->size_bytes * EBB_MIN(found, required);
        wanted_bytes += m->live_ins->size_bytes * required;
    }
    free(classes.at);
    free(live.at);
    return found_bytes >= wanted_bytes - wanted_bytes / 10;
}

/* A block that is pinned for I/O stays in the heap, and its slot stays empty. */
static bool is_io_pinned(const ebb_arena *arena, const ebb_heap_block *block) {
    return ebb_pager_is_io_pinned(
        arena->pager, ebb_pager_known_range(arena->pager, block->offset_bytes, block->held_bytes));
}

static void adopt_all(ebb_arena *arena, ebb_heap_block **matches, bool swapped) {
    for (uint32_t i = 0; i < arena->plan->live_in_count; i++) {
        const ebb_live_in_block *live_in = &ebb_compiled_live_ins(arena->plan)[i];
        if (matches[i] && live_in->slot != EBB_NONE &&
            ebb_planned_slot(arena, live_in->slot)->window_pages &&
            (live_in->residency == EBB_SWAPPED) == swapped && !is_io_pinned(arena, matches[i]) &&
            ebb_arena_adopt(arena, live_in, matches[i]))
            matches[i] = NULL;
    }
}

static void bind_persistent(ebb_arena *arena, ebb_heap_block **matches) {
    for (uint32_t i = 0; i < arena->plan->live_in_count; i++) {
        const ebb_live_in_block *live_in = &ebb_compiled_live_ins(arena->plan)[i];
        if (matches[i] && live_in->ordinal != EBB_NONE)
            (arena->flexible ? ebb_heap_slot_bind : ebb_heap_slot_bind_later)(arena, live_in->slot,
                                                                              matches[i]);
    }
}

const char *ebb_attach(ebb_arena *arena, int thread, bool first_step) {
    ebb_heap_block **matches = EBB_NEW(ebb_heap_block *, arena->plan->live_in_count);
    const char *failure = NULL;
    if (!match_all(arena, thread, first_step, matches)) {
        failure = "the persistent tensors do not match the plan; is it for another model?";
    } else if (!ebb_arena_open(arena)) {
        failure = "no address range was free for the plan";
    } else {
        adopt_all(arena, matches, true); /* first, since it frees frames */
        adopt_all(arena, matches, false);
        if (arena->plan->has_uses)
            bind_persistent(arena, matches);
    }
    free(matches);
    return failure;
}
