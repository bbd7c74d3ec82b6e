#include "tool/planner/plan_reuse.h"

#include <string.h>

enum { MAX_SHRINK = 16 }; /* blocks this many times smaller mean a different workload */

static bool are_same(const uint32_t *a, const uint32_t *b, size_t count) {
    return !count || memcmp(a, b, count * sizeof *a) == 0;
}

static bool covers_block(const ebb_cycle_block *a, const ebb_cycle_block *b) {
    if (a->life != b->life || a->birth_tick != b->birth_tick || a->death_tick != b->death_tick ||
        a->first_use != b->first_use || a->use_count != b->use_count ||
        a->unswappable < b->unswappable || a->scanned < b->scanned || a->escaped < b->escaped)
        return false;
    if (a->life == EBB_LIFE_PERSISTENT)
        return a->size_bytes == b->size_bytes && a->ordinal == b->ordinal;
    return b->size_bytes <= a->size_bytes && b->size_bytes >= a->size_bytes / MAX_SHRINK;
}

static bool has_same_ops(const ebb_cycle *a, const ebb_cycle *b) {
    for (size_t i = 0; i < a->ops.count; i++) {
        const ebb_cycle_op *x = &a->ops.at[i], *y = &b->ops.at[i];
        if (x->begin != y->begin || x->end != y->end || x->replayable > y->replayable ||
            strcmp(ebb_name(&a->names, x->name), ebb_name(&b->names, y->name)) != 0)
            return false;
    }
    return true;
}

/* A replay must read and write the same blocks in both. */
static bool has_same_recipes(const ebb_cycle *a, const ebb_cycle *b) {
    return a->has_recipes == b->has_recipes &&
           (!a->has_recipes || !a->uses.count ||
            memcmp(a->use_flags.at, b->use_flags.at, a->uses.count) == 0);
}

static bool covers_cycle(const ebb_cycle *a, const ebb_cycle *b) {
    size_t marks = EBB_MAX(a->marks.count, 1);
    bool alike = a->kind == b->kind && a->tick_count == b->tick_count &&
                 a->ops.count == b->ops.count && a->blocks.count == b->blocks.count &&
                 a->uses.count == b->uses.count && a->marks.count == b->marks.count &&
                 a->marks_before % marks == b->marks_before % marks &&
                 a->usage.workers == b->usage.workers && a->widest_op_bytes >= b->widest_op_bytes &&
                 are_same(a->uses.at, b->uses.at, a->uses.count) &&
                 are_same(a->marks.at, b->marks.at, a->marks.count) && has_same_ops(a, b) &&
                 has_same_recipes(a, b);
    for (size_t i = 0; alike && i < a->blocks.count; i++)
        alike = covers_block(&a->blocks.at[i], &b->blocks.at[i]);
    return alike;
}

static bool covers_part(const ebb_analyzed_trace *planned, const ebb_analyzed_trace *other,
                        size_t index) {
    ebb_cycle a, b;
    ebb_part_build_cycle(&planned->trace, &planned->parts.list.at[index], &a);
    ebb_part_build_cycle(&other->trace, &other->parts.list.at[index], &b);
    bool covers = covers_cycle(&a, &b);
    ebb_cycle_free(&a);
    ebb_cycle_free(&b);
    return covers;
}

bool ebb_can_reuse_plan(const ebb_analyzed_trace *planned, const ebb_analyzed_trace *other) {
    bool covers =
        planned->trace.peak_load_bytes >= other->trace.peak_load_bytes &&
        planned->parts.list.count == other->parts.list.count &&
        !ebb_trace_missing_data(&planned->trace) == !ebb_trace_missing_data(&other->trace) &&
        covers_cycle(&planned->cycle, &other->cycle);
    for (size_t i = 0; covers && i < planned->parts.list.count; i++)
        covers = covers_part(planned, other, i);
    return covers;
}
