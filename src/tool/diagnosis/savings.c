#include "tool/diagnosis/savings.h"

#include <string.h>

enum { AS_IS, HALF_BATCH, CHECKPOINTED, SMALL_STATE, IN_PLACE, SCENARIOS };
typedef enum { FIXED, ACTIVATION, PASS_TEMPORARY, STATE, UPDATE_TEMPORARY, CLASSES } block_class;

/* The share of each class that each scenario keeps. */
static const double kept[CLASSES][SCENARIOS] = {
    [FIXED] = {1, 1, 1, 1, 1},
    [ACTIVATION] = {1, 0.5, 0, 1, 1},
    [PASS_TEMPORARY] = {1, 0.5, 1, 1, 1},
    [STATE] = {1, 1, 1, 0.25, 1},
    [UPDATE_TEMPORARY] = {1, 1, 1, 1, 0},
};

static bool is_weight(ebb_tensor_role role) {
    return role == EBB_ROLE_WEIGHTS || role == EBB_ROLE_BEFORE_TRACE;
}

static uint32_t count_of(const ebb_map *counts, uint64_t key) {
    return ebb_map_get(counts, key) == EBB_NONE ? 0 : ebb_map_get(counts, key);
}

/* Counts by size the large weights that are live at the peak, or else the forward passes' blocks.
 */
static ebb_map count_sizes(const ebb_trace *trace, const uint8_t *roles, bool weights) {
    ebb_map counts = {0};
    EBB_EACH (block, trace->blocks) {
        ebb_tensor_role role = roles[block - trace->blocks.at];
        bool counted = weights ? is_weight(role) && ebb_is_live_at_peak(trace, block)
                               : role == EBB_ROLE_ACTIVATIONS || block->phase == EBB_PHASE_FORWARD;
        if (counted && block->size_bytes >= (weights ? EBB_MIB / 4 : EBB_MIB / 8))
            ebb_map_put(&counts, block->size_bytes, count_of(&counts, block->size_bytes) + 1);
    }
    return counts;
}

/* Under autocast, the forward pass copies each weight at half its size. */
static bool casts_weights(const ebb_trace *trace, const uint8_t *roles, const ebb_map *weights) {
    ebb_map activations = count_sizes(trace, roles, false);
    size_t all = 0, cast = 0;
    for (size_t i = 0; i < weights->capacity; i++) {
        const ebb_map_entry *entry = &weights->entries[i];
        if (entry->value == EBB_NONE)
            continue;
        all += entry->value;
        cast += EBB_MIN(entry->value, count_of(&activations, entry->key / 2));
    }
    ebb_map_free(&activations);
    return all && 4 * cast >= 3 * all;
}

static bool has_half_kernels(const ebb_trace *trace) {
    static const char *const words[] = {"bf16", "bfloat16",  "f16",
                                        "fp16", "c10::Half", "N3c104Half"};
    for (uint32_t i = 0; trace->gpu.work.count && i < trace->names.starts.count; i++)
        for (size_t k = 0; k < EBB_LENGTH(words); k++)
            if (strcasestr(ebb_name(&trace->names, i), words[k]))
                return true;
    return false;
}

/* A temporary of a weight's size belongs to that weight, and does not grow with the batch. */
static block_class class_of(const ebb_block *block, ebb_tensor_role role, const ebb_map *weights) {
    if (role == EBB_ROLE_ACTIVATIONS)
        return ACTIVATION;
    if (role == EBB_ROLE_OPTIMIZER)
        return STATE;
    if (role != EBB_ROLE_WORKSPACE || block->free_event == EBB_NONE ||
        block->phase == EBB_PHASE_SETUP)
        return FIXED;
    if (block->phase == EBB_PHASE_OPTIMIZER)
        return UPDATE_TEMPORARY;
    return count_of(weights, block->size_bytes) ? FIXED : PASS_TEMPORARY;
}

typedef struct {
    double load[SCENARIOS], peak[SCENARIOS];
} loads;

static void add_load(loads *l, block_class class, double bytes) {
    for (size_t i = 0; i < SCENARIOS; i++) {
        l->load[i] += kept[class][i] * bytes;
        l->peak[i] = EBB_MAX(l->peak[i], l->load[i]);
    }
}

static void add_failed_request(const ebb_diagnosis *d, loads *l) {
    ebb_phase phase = ebb_phase_at(&d->roles, EBB_MAX(d->oom.change->event, 1) - 1);
    block_class class = phase == EBB_PHASE_SETUP       ? FIXED
                        : phase == EBB_PHASE_OPTIMIZER ? STATE
                                                       : PASS_TEMPORARY;
    add_load(l, class, (double)d->oom.change->size_bytes);
    add_load(l, class, -(double)d->oom.change->size_bytes);
}

ebb_savings ebb_estimate_savings(const ebb_trace *trace, const ebb_diagnosis *d) {
    if (!ebb_can_classify_roles(&d->roles) || trace->blocks.count == trace->history.initial_blocks)
        return (ebb_savings){0};
    uint8_t *roles = EBB_NEW(uint8_t, trace->blocks.count);
    bool trains = d->roles.backward_passes.count;
    for (uint32_t i = 0; i < trace->blocks.count; i++) {
        roles[i] = (uint8_t)ebb_role_of(&d->roles, i);
        trains |= trace->blocks.at[i].phase >= EBB_PHASE_BACKWARD;
    }
    ebb_map weights = count_sizes(trace, roles, true);
    loads l = {0};
    for (size_t i = 0; i <= trace->events.count; i++) {
        if (d->oom.change && d->oom.change->event == i)
            add_failed_request(d, &l);
        const ebb_event *event = &trace->events.at[i];
        if (i < trace->events.count && event->kind <= EBB_EVENT_FREE)
            add_load(&l,
                     class_of(&trace->blocks.at[event->subject], roles[event->subject], &weights),
                     (double)ebb_load_change(trace, event));
    }
    ebb_savings savings = {(int64_t)l.peak[AS_IS],
                           (int64_t)(l.peak[AS_IS] - l.peak[HALF_BATCH]),
                           (int64_t)(l.peak[AS_IS] - l.peak[CHECKPOINTED]),
                           (int64_t)(l.peak[AS_IS] - l.peak[SMALL_STATE]),
                           (int64_t)(l.peak[AS_IS] - l.peak[IN_PLACE]),
                           trains,
                           has_half_kernels(trace) || casts_weights(trace, roles, &weights)};
    ebb_map_free(&weights);
    free(roles);
    return savings;
}
