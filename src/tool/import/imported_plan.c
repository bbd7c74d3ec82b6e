#include "tool/import/imported_plan.h"

#include "tool/import/input.h"
#include "tool/steps/dataflow.h"

#include <ctype.h>
#include <math.h>
#include <string.h>

static uint32_t add_id(ebb_imported_plan *imported, const ebb_cycle *cycle, uint32_t block) {
    return ebb_names_add(&imported->ids, ebb_name(&cycle->names, cycle->blocks.at[block].label));
}

static void read_saved_rebuilds(const ebb_rebuilds *rebuilds, ebb_imported_plan *imported) {
    ebb_rebuild_list *list = &imported->rebuilds;
    *list = ebb_rebuild_list_of(rebuilds);
    EBB_EACH (added, list->blocks) {
        added->label = ebb_names_add(&imported->ids, ebb_name(&list->names, added->label));
        added->original = add_id(imported, &rebuilds->cycle, added->original);
    }
    EBB_EACH (use, list->uses)
        use->block = add_id(imported, &rebuilds->cycle, use->block);
}

static ebb_status read_saved(ebb_file_reader *input, ebb_imported_plan *imported, ebb_error *err) {
    ebb_plan_set set;
    EBB_TRY(ebb_input_read_plans(input, &set, err));
    const ebb_plan *plan = set.plans.at;
    const ebb_cycle *cycle = plan->cycle;
    EBB_EACH (place, plan->places) {
        char *id = ebb_place_id(cycle, place);
        EBB_PUSH(imported->places,
                 {ebb_names_add(&imported->ids, id), 0, place->first_extent, place->extent_count});
        free(id);
    }
    EBB_EACH (extent, plan->extents)
        EBB_PUSH(imported->extents, *extent);
    imported->swaps = ebb_swaps_copy(&plan->swaps);
    EBB_EACH (swap, imported->swaps)
        swap->block = add_id(imported, cycle, swap->block);
    if (plan->rebuilds)
        read_saved_rebuilds(plan->rebuilds, imported);
    ebb_plan_set_free(&set);
    return EBB_OK;
}

ebb_status ebb_imported_plan_read(const char *path, ebb_imported_plan *imported, ebb_error *err) {
    ebb_file_reader input;
    for (int i = 0; i < EBB_CLAIMS; i++)
        imported->claims[i] = NAN;
    ebb_status status = ebb_file_reader_open(&input, path, err);
    if (status == EBB_OK)
        status = ebb_is_database(&input) ? read_saved(&input, imported, err)
                                         : ebb_imported_plan_read_json(&input, imported, err);
    ebb_file_reader_close(&input);
    return status;
}

void ebb_imported_plan_free(ebb_imported_plan *imported) {
    ebb_names_free(&imported->ids);
    free(imported->places.at);
    free(imported->extents.at);
    free(imported->swaps.at);
    ebb_rebuild_list_free(&imported->rebuilds);
    *imported = (ebb_imported_plan){0};
}

typedef struct {
    const ebb_imported_plan *imported;
    const ebb_cycle *cycle;
    ebb_map block_of_label;
    const ebb_place **listed; /* by block, then buffer copy */
} plan_matcher;

/* Our JSON output writes the bytes of an id that is not UTF-8 as \xNN. */
static void unescape(char *text) {
    char *end = text;
    for (; *text; text++, end++) {
        *end = *text;
        if (text[0] == '\\' && text[1] == 'x' && isxdigit((unsigned char)text[2]) &&
            isxdigit((unsigned char)text[3])) {
            *end = (char)strtoul((char[]){text[2], text[3], '\0'}, NULL, 16);
            text += 3;
        }
    }
    *end = '\0';
}

static uint32_t find_block(const plan_matcher *m, const char *id, size_t length) {
    char *label = ebb_format("%.*s", (int)length, id);
    uint32_t block = ebb_map_get(&m->block_of_label, ebb_names_find(&m->cycle->names, label));
    if (block == EBB_NONE) {
        unescape(label);
        block = ebb_map_get(&m->block_of_label, ebb_names_find(&m->cycle->names, label));
    }
    free(label);
    return block;
}

static ebb_status refuse_id(const plan_matcher *m, const char *id, ebb_error *err) {
    bool is_whole_trace = m->cycle->kind == EBB_STEPS_NONE || m->cycle->kind == EBB_STEPS_SINGLE;
    return ebb_fail(
        err, EBB_BAD_INPUT, "block %.200s is not in the %s", id,
        is_whole_trace ? "input" : "planned step; 'ebbtide plan --json' lists that step's blocks");
}

/* An id with no "#N" gives one place to all the block's buffer copies. */
static ebb_status match_place(plan_matcher *m, const ebb_place *place, ebb_error *err) {
    const char *id = ebb_name(&m->imported->ids, place->block), *hash_sign = strrchr(id, '#');
    uint32_t block = find_block(m, id, strlen(id)), copy = 0, end = EBB_MAX_BUFFER_COPIES;
    if (block == EBB_NONE && hash_sign && isdigit((unsigned char)hash_sign[1]) && !hash_sign[2]) {
        block = find_block(m, id, (size_t)(hash_sign - id));
        copy = (uint32_t)(hash_sign[1] - '0');
        end = copy + 1;
    }
    if (block == EBB_NONE || copy >= ebb_block_buffer_copies(m->cycle, &m->cycle->blocks.at[block]))
        return refuse_id(m, id, err);
    for (; copy < end; copy++) {
        const ebb_place **slot = &m->listed[(size_t)block * EBB_MAX_BUFFER_COPIES + copy];
        if (*slot)
            return ebb_fail(err, EBB_BAD_INPUT, "block %.200s is listed twice", id);
        *slot = place;
    }
    return EBB_OK;
}

static ebb_status add_swap(const plan_matcher *m, ebb_swap swap, ebb_plan *plan, ebb_error *err) {
    const char *id = ebb_name(&m->imported->ids, swap.block);
    if ((swap.block = find_block(m, id, strlen(id))) == EBB_NONE)
        return refuse_id(m, id, err);
    /* A swap repeats every step, so its ops may be numbered from any step, unless its block lives
     * into the next one. */
    uint32_t ops = (uint32_t)m->cycle->ops.count;
    if (ops && m->cycle->blocks.at[swap.block].death_tick <= m->cycle->tick_count &&
        swap.out_after <= EBB_MIN(swap.out_by, EBB_MIN(swap.in_after, swap.in_by))) {
        uint32_t whole_steps_ops = swap.out_after / ops * ops;
        swap =
            (ebb_swap){swap.block, swap.out_after - whole_steps_ops, swap.out_by - whole_steps_ops,
                       swap.in_after - whole_steps_ops, swap.in_by - whole_steps_ops};
    }
    EBB_PUSH(plan->swaps, swap);
    return EBB_OK;
}

/* A block that is missing gets no place, which the validator reports. */
static void add_place(const plan_matcher *m, uint32_t block, uint32_t copy, ebb_plan *plan) {
    const ebb_place *listed = m->listed[(size_t)block * EBB_MAX_BUFFER_COPIES + copy];
    uint64_t size_bytes = m->cycle->blocks.at[block].size_bytes;
    if (size_bytes && !listed)
        return;
    uint32_t count = size_bytes ? listed->extent_count : 0;
    EBB_PUSH(plan->places, {block, copy, (uint32_t)plan->extents.count, count});
    for (uint32_t i = 0; i < count; i++) {
        ebb_extent extent = m->imported->extents.at[listed->first_extent + i];
        if (count == 1 && extent.size_bytes >= size_bytes) /* no block can begin in the padding */
            extent.size_bytes = ebb_round_up(extent.size_bytes, m->cycle->alignment_bytes);
        EBB_PUSH(plan->extents, extent);
    }
}

static plan_matcher make_matcher(const ebb_imported_plan *imported, const ebb_cycle *cycle) {
    plan_matcher m = {imported, .cycle = cycle};
    for (uint32_t block = 0; block < cycle->blocks.count; block++)
        ebb_map_put(&m.block_of_label, cycle->blocks.at[block].label, block);
    return m;
}

static ebb_status match_rebuilds(const plan_matcher *m, ebb_rebuild_list *list, ebb_error *err) {
    const ebb_names *ids = &m->imported->ids;
    EBB_EACH (added, m->imported->rebuilds.blocks) {
        const char *id = ebb_name(ids, added->label), *original_id = ebb_name(ids, added->original);
        uint32_t label = ebb_names_add(&list->names, id),
                 original = find_block(m, original_id, strlen(original_id));
        if (label != list->blocks.count || find_block(m, id, strlen(id)) != EBB_NONE)
            return ebb_fail(err, EBB_BAD_INPUT,
                            "block %.200s is rebuilt or scratch, so it needs an id of its own", id);
        if (original == EBB_NONE)
            return refuse_id(m, original_id, err);
        EBB_PUSH(list->blocks, {label, original, added->dropped_after});
    }
    EBB_EACH (use, m->imported->rebuilds.uses) {
        const char *id = ebb_name(ids, use->block);
        uint32_t added = ebb_names_find(&list->names, id);
        uint32_t block = added == EBB_NONE ? find_block(m, id, strlen(id))
                                           : (uint32_t)m->cycle->blocks.count + added;
        if (block == EBB_NONE)
            return refuse_id(m, id, err);
        EBB_PUSH(list->uses, {use->op, block});
    }
    return EBB_OK;
}

/* A replay takes the time that ebbtide's own plans are charged for it. */
static ebb_status apply_rebuilds(const ebb_imported_plan *imported, ebb_plan *plan,
                                 ebb_error *err) {
    const ebb_cycle *cycle = plan->cycle;
    ebb_rebuild_list list = {0};
    ebb_dataflow flow = ebb_dataflow_of(cycle);
    EBB_EACH (replay, imported->rebuilds.replays)
        EBB_PUSH(list.replays,
                 {replay->op, replay->repeats,
                  replay->repeats < cycle->ops.count ? flow.replay_ns[replay->repeats] : 0});
    plan_matcher m = make_matcher(imported, cycle);
    ebb_status status = match_rebuilds(&m, &list, err);
    if (status == EBB_OK)
        status = ebb_rebuilds_make(cycle, &list, &plan->rebuilds, err);
    if (status == EBB_OK)
        plan->cycle = &plan->rebuilds->cycle;
    ebb_map_free(&m.block_of_label);
    ebb_dataflow_free(&flow);
    ebb_rebuild_list_free(&list);
    return status;
}

ebb_status ebb_imported_plan_apply(const ebb_imported_plan *imported, ebb_plan *plan,
                                   ebb_error *err) {
    if (imported->rebuilds.replays.count || imported->rebuilds.blocks.count)
        EBB_TRY(apply_rebuilds(imported, plan, err));
    const ebb_cycle *cycle = plan->cycle;
    plan_matcher m = make_matcher(imported, cycle);
    m.listed = EBB_NEW(const ebb_place *, cycle->blocks.count *EBB_MAX_BUFFER_COPIES);
    ebb_status status = EBB_OK;
    for (size_t i = 0; status == EBB_OK && i < imported->places.count; i++)
        status = match_place(&m, &imported->places.at[i], err);
    for (size_t i = 0; status == EBB_OK && i < imported->swaps.count; i++)
        status = add_swap(&m, imported->swaps.at[i], plan, err);
    for (uint32_t block = 0; block < cycle->blocks.count; block++)
        for (uint32_t copy = 0; copy < ebb_block_buffer_copies(cycle, &cycle->blocks.at[block]);
             copy++)
            add_place(&m, block, copy, plan);
    ebb_map_free(&m.block_of_label);
    free(m.listed);
    return status;
}
