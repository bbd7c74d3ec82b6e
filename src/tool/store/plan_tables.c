#include "tool/store/plan_tables.h"

#include "tool/steps/step_and_worker_kinds.h"
#include "tool/store/cycle_tables.h"
#include "tool/store/part_tables.h"

#include <inttypes.h>
#include <string.h>

/* Each plan of a set has a range of EBB_MAX_PARTS part numbers. */
static const char parts_schema[] =
    "CREATE TABLE parts (id INTEGER PRIMARY KEY, workers INTEGER,"
    " first_mark INTEGER, mark_distance INTEGER);"
    "CREATE TABLE ranks (rank INTEGER, part INTEGER, device INTEGER);";

/* Each part has these tables, and those of its cycle. */
static const char schema[] =
    "CREATE TABLE @plan (budget_bytes INTEGER, footprint_bytes INTEGER, spare_bytes INTEGER,"
    " load_bytes INTEGER, bound_bytes INTEGER, moved_bytes INTEGER, host_bytes INTEGER,"
    " step_ns INTEGER, stall_ns INTEGER, out_bytes_per_s INTEGER, in_bytes_per_s INTEGER,"
    " duplex_out_bytes_per_s INTEGER, duplex_in_bytes_per_s INTEGER, latency_ns INTEGER,"
    " swap TEXT, place TEXT);"
    "CREATE TABLE @extents (block INTEGER, turn INTEGER, part INTEGER, offset_bytes INTEGER,"
    " size_bytes INTEGER, PRIMARY KEY (block, turn, part)) WITHOUT ROWID;"
    "CREATE TABLE @swaps (id INTEGER PRIMARY KEY, block INTEGER, out_after INTEGER,"
    " out_by INTEGER, in_after INTEGER, in_by INTEGER);";

ebb_text ebb_plan_validation_hash(const ebb_plan *plan) {
    uint64_t hash = 0;
    EBB_EACH_PLAN (part, plan) {
        hash += part->cycle->ops.count;
        EBB_EACH (swap, part->swaps) {
            uint32_t words[] = {swap->block, swap->out_after, swap->out_by, swap->in_after,
                                swap->in_by};
            for (size_t i = 0; i < EBB_LENGTH(words); i++)
                hash = ebb_mix(hash + words[i] + 1);
        }
    }
    ebb_text hash_text;
    snprintf(hash_text.text, sizeof hash_text.text, "%016" PRIx64, hash);
    return hash_text;
}

static void save_part(ebb_db *db, uint32_t part, const ebb_plan *plan) {
    char *tables = ebb_with_part_prefix(part, schema);
    ebb_db_execute(db, tables);
    free(tables);
    const ebb_cycle_usage *usage = &plan->cycle->usage;
    EBB_DB_PUT(db, ebb_db_prepare(db, "INSERT INTO parts VALUES (?,?,?,?)"), part, usage->workers,
               usage->first_mark, usage->mark_distance);
    ebb_cycle_tables_save(db, part, plan);
    sqlite3_stmt *head =
        ebb_part_prepare(db, part, "INSERT INTO @plan VALUES (?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?)");
    ebb_db_bind_text(head, 15, plan->swap_name);
    ebb_db_bind_text(head, 16, plan->place_name);
    EBB_DB_PUT(db, head, plan->budget_bytes, plan->footprint_bytes, plan->spare_bytes,
               plan->load_bytes, plan->bound_bytes, plan->moved_bytes, plan->host_bytes,
               plan->step_ns, plan->stall_ns, EBB_LINK_VALUES(plan->link));
    sqlite3_stmt *extents = ebb_part_prepare(db, part, "INSERT INTO @extents VALUES (?,?,?,?,?)");
    EBB_EACH (place, plan->places)
        for (uint32_t i = 0; i < place->extent_count; i++) {
            const ebb_extent *extent = &plan->extents.at[place->first_extent + i];
            EBB_DB_PUT(db, extents, place->block, place->buffer_copy, i, extent->offset_bytes,
                       extent->size_bytes);
        }
    sqlite3_stmt *swaps = ebb_part_prepare(db, part, "INSERT INTO @swaps VALUES (NULL,?,?,?,?,?)");
    EBB_EACH (swap, plan->swaps)
        EBB_DB_PUT(db, swaps, swap->block, swap->out_after, swap->out_by, swap->in_after,
                   swap->in_by);
}

static void save_plan(ebb_db *db, uint32_t first, const ebb_plan *plan) {
    char *key = ebb_with_part_prefix(first, "@validated");
    if (plan->validated_by_run)
        ebb_db_set_meta(db, key, ebb_plan_validation_hash(plan).text);
    free(key);
    EBB_EACH_PLAN (part, plan)
        save_part(db, first++, part);
}

ebb_status ebb_plan_set_save(const ebb_plan_set *set, const ebb_output *out, ebb_error *err) {
    EBB_EACH (plan, set->plans)
        EBB_TRY(ebb_plan_check_runnable(plan, err));
    ebb_db db;
    ebb_db_create(&db, out, "plan", parts_schema);
    for (uint32_t i = 0; i < set->plans.count; i++)
        save_plan(&db, i * EBB_MAX_PARTS, &set->plans.at[i]);
    sqlite3_stmt *assignments_insert =
        ebb_db_prepare(&db, "INSERT INTO ranks VALUES (nullif(?, " EBB_SQL_NONE
                            "), ?, nullif(?, " EBB_SQL_NONE "))");
    EBB_EACH (assignment, set->assignments)
        EBB_DB_PUT(&db, assignments_insert, assignment->rank,
                   (int64_t)assignment->plan * EBB_MAX_PARTS, assignment->gpu);
    return ebb_db_close(&db, err);
}

static void load_places(ebb_db *db, uint32_t part, ebb_plan *plan) {
    const ebb_cycle *cycle = plan->cycle;
    sqlite3_stmt *row =
        ebb_part_prepare(db, part, "SELECT * FROM @extents ORDER BY block, turn, part");
    bool more = ebb_db_next(db, row);
    for (uint32_t block = 0; block < cycle->blocks.count; block++)
        for (uint32_t copy = 0; copy < ebb_block_buffer_copies(cycle, &cycle->blocks.at[block]);
             copy++) {
            ebb_place place = {block, copy, (uint32_t)plan->extents.count, 0};
            for (; more && ebb_db_position(db, row, 0) == block &&
                   ebb_db_position(db, row, 1) == copy;
                 more = ebb_db_next(db, row), place.extent_count++)
                EBB_PUSH(plan->extents, {ebb_db_number(db, row, 3, EBB_MAX_PLAN_BYTES),
                                         ebb_db_number(db, row, 4, EBB_MAX_PLAN_BYTES)});
            EBB_PUSH(plan->places, place);
        }
    if (more)
        ebb_db_fail_damaged(db, "an extent belongs to no block");
}

static void load_part(ebb_db *db, uint32_t part, ebb_cycle *cycle, ebb_plan *plan) {
    ebb_rebuilds *rebuilds = ebb_cycle_tables_load(db, part, cycle);
    *plan = (ebb_plan){.cycle = rebuilds ? &rebuilds->cycle : cycle, .rebuilds = rebuilds};
    sqlite3_stmt *row = ebb_part_only_row(db, part, "SELECT * FROM @plan");
    if (!row)
        return;
    *plan = (ebb_plan){
        .cycle = plan->cycle,
        .rebuilds = rebuilds,
        .budget_bytes = ebb_db_number(db, row, 0, INT64_MAX),
        .footprint_bytes = ebb_db_number(db, row, 1, EBB_MAX_PLAN_BYTES),
        .spare_bytes = ebb_db_number(db, row, 2, EBB_MAX_PLAN_BYTES),
        .load_bytes = ebb_db_number(db, row, 3, EBB_MAX_PLAN_BYTES),
        .bound_bytes = ebb_db_number(db, row, 4, EBB_MAX_PLAN_BYTES),
        .moved_bytes = ebb_db_number(db, row, 5, INT64_MAX),
        .host_bytes = ebb_db_number(db, row, 6, EBB_MAX_PLAN_BYTES),
        .step_ns = ebb_db_number(db, row, 7, INT64_MAX),
        .stall_ns = ebb_db_number(db, row, 8, INT64_MAX),
        .link = ebb_db_link(db, row, 9),
    };
    snprintf(plan->swap_name, sizeof plan->swap_name, "%s", ebb_db_text(row, 14));
    snprintf(plan->place_name, sizeof plan->place_name, "%s", ebb_db_text(row, 15));
    load_places(db, part, plan);
    for (row = ebb_part_prepare(db, part, "SELECT * FROM @swaps ORDER BY id");
         ebb_db_next(db, row);)
        EBB_PUSH(plan->swaps, {ebb_db_position(db, row, 1), ebb_db_position(db, row, 2),
                               ebb_db_position(db, row, 3), ebb_db_position(db, row, 4),
                               ebb_db_position(db, row, 5)});
    if (plan->swaps.count && !plan->link.bytes_per_s[EBB_OUT])
        ebb_db_fail_damaged(db, "it has swaps but no link speed");
}

static void load_further_parts(ebb_db *db, uint32_t first, ebb_cycle *cycle, ebb_plan *plan) {
    sqlite3_stmt *row = ebb_db_select(db, "SELECT * FROM parts WHERE id >= ? ORDER BY id", first);
    uint32_t part = first;
    for (; ebb_db_next(db, row) && ebb_db_position(db, row, 0) < first + EBB_MAX_PARTS; part++) {
        if (ebb_db_position(db, row, 0) != part)
            ebb_db_fail_damaged(db, "a part is missing");
        if (part > first) {
            plan = plan->next = EBB_NEW(ebb_plan, 1);
            load_part(db, part, cycle = EBB_NEW(ebb_cycle, 1), plan);
        }
        cycle->usage = (ebb_cycle_usage){ebb_db_index(db, row, 1, UINT16_MAX + 2),
                                         ebb_db_position(db, row, 2), ebb_db_position(db, row, 3)};
        if (plan->rebuilds)
            plan->rebuilds->cycle.usage = cycle->usage;
    }
    if (part == first)
        ebb_db_fail_damaged(db, "a part is missing");
}

static void load_plan(ebb_db *db, uint32_t first, ebb_plan *plan) {
    ebb_error err;
    ebb_cycle *cycle = EBB_NEW(ebb_cycle, 1);
    load_part(db, first, cycle, plan);
    if (db->version > 1)
        load_further_parts(db, first, cycle, plan);
    if (db->status != EBB_OK)
        return;
    char *key = ebb_with_part_prefix(first, "@validated"), *hash_text = ebb_db_meta(db, key);
    plan->validated_by_run =
        hash_text && strcmp(hash_text, ebb_plan_validation_hash(plan).text) == 0;
    free(hash_text);
    free(key);
    if (db->status == EBB_OK && ebb_plan_validate(plan, &err) != EBB_OK)
        ebb_db_fail_damaged(db, err.message);
}

static bool has_part_from(ebb_db *db, int64_t first) {
    return db->version > 1 &&
           ebb_db_next(db, ebb_db_select(db, "SELECT 1 FROM parts WHERE id >= ?", first));
}

void ebb_plan_set_load(ebb_db *db, ebb_plan_set *set) {
    uint32_t first = 0;
    do {
        EBB_PUSH(set->plans, {0});
        load_plan(db, first, &set->plans.at[set->plans.count - 1]);
        first += EBB_MAX_PARTS;
    } while (has_part_from(db, first));
    if (!ebb_db_has_table(db, "ranks"))
        return;
    for (sqlite3_stmt *row = ebb_db_prepare(db, "SELECT * FROM ranks"); ebb_db_next(db, row);)
        EBB_PUSH(set->assignments, {ebb_db_optional_index(db, row, 0, EBB_MAX_RANK + 1),
                                    ebb_db_optional_index(db, row, 2, EBB_HOST_ORDINAL),
                                    ebb_db_index(db, row, 1, first) / EBB_MAX_PARTS});
}
