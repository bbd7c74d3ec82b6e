#include "tool/store/cycle_tables.h"

#include "tool/plan/rebuild_list.h"
#include "tool/store/part_tables.h"

static const char schema[] =
    "CREATE TABLE @cycle (source INTEGER, kind INTEGER, alignment_bytes INTEGER,"
    " page_bytes INTEGER, widest_op_bytes INTEGER, step_ns INTEGER, ticks INTEGER, turns INTEGER,"
    " marks_before INTEGER, lengths_vary INTEGER, has_recipes INTEGER, flexible INTEGER);"
    "CREATE TABLE @cycle_ops (id INTEGER PRIMARY KEY, duration_ns INTEGER, span_tick INTEGER,"
    " begin_tick INTEGER, end_tick INTEGER, name TEXT, read_bytes INTEGER,"
    " uploaded_bytes INTEGER, opaque INTEGER, replayable INTEGER, repeats INTEGER);"
    "CREATE TABLE @cycle_blocks (id INTEGER PRIMARY KEY, size_bytes INTEGER, birth_tick INTEGER,"
    " death_tick INTEGER, ordinal INTEGER, life INTEGER, shared INTEGER, scanned INTEGER,"
    " label TEXT, shares_pages INTEGER, escaped INTEGER, stands_for INTEGER,"
    " dropped_after INTEGER, size_varies INTEGER);"
    "CREATE TABLE @cycle_uses (block INTEGER, op INTEGER, flags INTEGER, PRIMARY KEY (block, op))"
    " WITHOUT ROWID;"
    "CREATE TABLE @cycle_marks (tick INTEGER PRIMARY KEY);";

/* Returns a new array: each of the program's ops' number among all. */
static uint32_t *save_ops(ebb_db *db, uint32_t part, const ebb_plan *plan) {
    const ebb_cycle *cycle = ebb_original_cycle(plan);
    uint32_t *positions = EBB_NEW(uint32_t, cycle->ops.count), next = 0;
    sqlite3_stmt *own = ebb_part_prepare(
        db, part, "INSERT INTO @cycle_ops VALUES (?1,?2,?3,?4,?5,?10,?6,?7,?8,?9,NULL)");
    sqlite3_stmt *replay = ebb_part_prepare(
        db, part, "INSERT INTO @cycle_ops (id, duration_ns, repeats, name) VALUES (?,?,?,?)");
    for (uint32_t id = 0; id < plan->cycle->ops.count; id++) {
        const char *name = ebb_name(&cycle->names, plan->cycle->ops.at[id].name);
        if (ebb_is_replay(plan->rebuilds, id)) {
            ebb_db_bind_text(replay, 4, name);
            EBB_DB_PUT(db, replay, id, plan->cycle->ops.at[id].duration_ns,
                       plan->rebuilds->op_origins.at[id].op);
            continue;
        }
        const ebb_cycle_op *op = &cycle->ops.at[next];
        positions[next++] = id;
        ebb_db_bind_text(own, 10, name);
        EBB_DB_PUT(db, own, id, op->duration_ns, op->span, op->begin, op->end,
                   op->copied_bytes[EBB_OUT], op->copied_bytes[EBB_IN], op->opaque, op->replayable);
    }
    return positions;
}

static void save_blocks(ebb_db *db, uint32_t part, const ebb_plan *plan,
                        const uint32_t *positions) {
    const ebb_cycle *cycle = ebb_original_cycle(plan);
    sqlite3_stmt *blocks = ebb_part_prepare(
        db, part,
        "INSERT INTO @cycle_blocks VALUES (?1,?2,?3,?4,?5,?6,?7,?8,?12,?9,?10,NULL,NULL,?11)");
    sqlite3_stmt *uses = ebb_part_prepare(db, part, "INSERT INTO @cycle_uses VALUES (?,?,?)");
    size_t count = cycle->ops.count;
    EBB_EACH (block, cycle->blocks) {
        int64_t id = block - cycle->blocks.at;
        ebb_db_bind_text(blocks, 12, ebb_name(&cycle->names, block->label));
        EBB_DB_PUT(db, blocks, id, block->size_bytes, block->birth_tick, block->death_tick,
                   block->ordinal, block->life, block->unswappable, block->scanned,
                   block->shares_pages, block->escaped, block->size_varies);
        for (uint32_t use = block->first_use; count && use < block->first_use + block->use_count;
             use++) {
            uint32_t op = cycle->uses.at[use];
            EBB_DB_PUT(db, uses, id, op / count * plan->cycle->ops.count + positions[op % count],
                       use < cycle->use_flags.count ? cycle->use_flags.at[use] : 0);
        }
    }
}

static void save_added_blocks(ebb_db *db, uint32_t part, const ebb_rebuilds *rebuilds) {
    ebb_rebuild_list list = ebb_rebuild_list_of(rebuilds);
    sqlite3_stmt *blocks = ebb_part_prepare(
        db, part,
        "INSERT INTO @cycle_blocks (id, size_bytes, stands_for, dropped_after, label)"
        " VALUES (?,?,?,nullif(?, " EBB_SQL_NONE "),?)");
    size_t id = rebuilds->original->blocks.count;
    EBB_EACH (added, list.blocks) {
        ebb_db_bind_text(blocks, 5, ebb_name(&list.names, added->label));
        EBB_DB_PUT(db, blocks, id, rebuilds->cycle.blocks.at[id].size_bytes, added->original,
                   added->dropped_after);
        id++;
    }
    sqlite3_stmt *uses = ebb_part_prepare(db, part, "INSERT INTO @cycle_uses VALUES (?,?,NULL)");
    EBB_EACH (use, list.uses)
        EBB_DB_PUT(db, uses, use->block, use->op);
    ebb_rebuild_list_free(&list);
}

void ebb_cycle_tables_save(ebb_db *db, uint32_t part, const ebb_plan *plan) {
    const ebb_cycle *cycle = ebb_original_cycle(plan);
    char *tables = ebb_with_part_prefix(part, schema);
    ebb_db_execute(db, tables);
    free(tables);
    EBB_DB_PUT(db,
               ebb_part_prepare(db, part, "INSERT INTO @cycle VALUES (?,?,?,?,?,?,?,?,?,?,?,?)"),
               cycle->source, cycle->kind, cycle->alignment_bytes, cycle->page_bytes,
               cycle->widest_op_bytes, cycle->step_ns, cycle->tick_count, cycle->buffer_copies,
               cycle->marks_before, cycle->lengths_vary, cycle->has_recipes, cycle->flexible);
    uint32_t *positions = save_ops(db, part, plan);
    save_blocks(db, part, plan, positions);
    free(positions);
    if (plan->rebuilds)
        save_added_blocks(db, part, plan->rebuilds);
    sqlite3_stmt *marks = ebb_part_prepare(db, part, "INSERT INTO @cycle_marks VALUES (?)");
    EBB_EACH (mark, cycle->marks)
        EBB_DB_PUT(db, marks, *mark);
}

typedef struct {
    ebb_db *db;
    uint32_t part;
    ebb_cycle *cycle;
    ebb_rebuild_list list;
    EBB_VEC(uint32_t) own_ops; /* by op: its number among the program's, or EBB_NONE for a replay */
} cycle_loader;

/* Format 4 added these columns. */
static bool has_value(const ebb_db *db, sqlite3_stmt *row, int column) {
    return db->version > 3 && sqlite3_column_type(row, column) != SQLITE_NULL;
}

static bool flag_at(ebb_db *db, sqlite3_stmt *row, int column) {
    return db->version > 3 && ebb_db_number(db, row, column, 1);
}

static void load_op(cycle_loader *l, sqlite3_stmt *row) {
    ebb_db *db = l->db;
    uint32_t id = (uint32_t)l->own_ops.count;
    if (ebb_db_position(db, row, 0) != id)
        ebb_db_fail_damaged(db, "an op is missing");
    int64_t duration_ns = ebb_db_number(db, row, 1, EBB_MAX_TIME_NS);
    if (has_value(db, row, 10)) {
        EBB_PUSH(l->list.replays, {id, ebb_db_position(db, row, 10), duration_ns});
        EBB_PUSH(l->own_ops, EBB_NONE);
        return;
    }
    ebb_cycle_op op = {duration_ns,
                       ebb_names_add(&l->cycle->names, ebb_db_text(row, 5)),
                       ebb_db_position(db, row, 2),
                       ebb_db_position(db, row, 3),
                       ebb_db_position(db, row, 4),
                       .opaque = flag_at(db, row, 8),
                       .replayable = flag_at(db, row, 9)};
    for (int direction = EBB_OUT; db->version > 2 && direction <= EBB_IN; direction++)
        op.copied_bytes[direction] = ebb_db_number(db, row, 6 + direction, EBB_MAX_BLOCK_BYTES);
    EBB_PUSH(l->own_ops, (uint32_t)l->cycle->ops.count);
    EBB_PUSH(l->cycle->ops, op);
}

/* Returns whether it is one of the program's, which come first. */
static bool load_block(cycle_loader *l, sqlite3_stmt *row) {
    ebb_db *db = l->db;
    ebb_cycle *cycle = l->cycle;
    if (l->list.blocks.count || has_value(db, row, 11)) {
        EBB_PUSH(l->list.blocks,
                 {ebb_names_add(&l->list.names, ebb_db_text(row, 8)), ebb_db_position(db, row, 11),
                  has_value(db, row, 12) ? ebb_db_position(db, row, 12) : EBB_NONE});
        return false;
    }
    ebb_cycle_block block = {
        .size_bytes = ebb_db_number(db, row, 1, EBB_MAX_BLOCK_BYTES),
        .birth_tick = ebb_db_position(db, row, 2),
        .death_tick = ebb_db_position(db, row, 3),
        .ordinal = ebb_db_position(db, row, 4),
        .life = (uint8_t)ebb_db_number(db, row, 5, EBB_LIFE_KINDS - 1),
        .unswappable = ebb_db_number(db, row, 6, 1),
        .scanned = ebb_db_number(db, row, 7, 1),
        .label = ebb_names_add(&cycle->names, ebb_db_text(row, 8)),
        .shares_pages = flag_at(db, row, 9),
        .escaped = flag_at(db, row, 10),
        .size_varies = db->version > 4 && flag_at(db, row, 13),
        .first_use = (uint32_t)cycle->uses.count,
    };
    EBB_PUSH(cycle->blocks, block);
    return true;
}

static void load_use(cycle_loader *l, sqlite3_stmt *row, uint32_t block, bool is_programs) {
    ebb_cycle *cycle = l->cycle;
    uint32_t op = ebb_db_position(l->db, row, 1), count = (uint32_t)l->own_ops.count;
    uint32_t own = count ? l->own_ops.at[op % count] : 0;
    if (own == EBB_NONE || !is_programs) {
        EBB_PUSH(l->list.uses, {op, block});
        return;
    }
    EBB_PUSH(cycle->uses, count ? op / count * (uint32_t)cycle->ops.count + own : op);
    EBB_PUSH(cycle->use_flags,
             l->db->version > 3 ? (uint8_t)ebb_db_number(l->db, row, 2, EBB_USE_FLAGS) : 0);
    cycle->blocks.at[block].use_count++;
}

static void load_blocks(cycle_loader *l) {
    ebb_db *db = l->db;
    sqlite3_stmt *row = ebb_part_prepare(db, l->part, "SELECT * FROM @cycle_blocks ORDER BY id");
    sqlite3_stmt *use =
        ebb_part_prepare(db, l->part, "SELECT * FROM @cycle_uses ORDER BY block, op");
    bool more = ebb_db_next(db, use);
    for (uint32_t block = 0; ebb_db_next(db, row); block++) {
        if (ebb_db_position(db, row, 0) != block)
            ebb_db_fail_damaged(db, "a block is missing");
        bool is_programs = load_block(l, row);
        for (; more && ebb_db_position(db, use, 0) == block; more = ebb_db_next(db, use))
            load_use(l, use, block, is_programs);
    }
}

static void load_rows(cycle_loader *l) {
    ebb_db *db = l->db;
    sqlite3_stmt *row = ebb_part_only_row(db, l->part, "SELECT * FROM @cycle");
    if (!row)
        return;
    *l->cycle = (ebb_cycle){
        .source = (ebb_source)ebb_db_number(db, row, 0, EBB_SOURCES - 1),
        .kind = (ebb_steps_kind)ebb_db_number(db, row, 1, EBB_STEPS_KINDS - 1),
        .alignment_bytes = ebb_db_number(db, row, 2, EBB_MAX_BLOCK_BYTES),
        .page_bytes = ebb_db_number(db, row, 3, EBB_MAX_BLOCK_BYTES),
        .widest_op_bytes = ebb_db_number(db, row, 4, EBB_MAX_PLAN_BYTES),
        .step_ns = ebb_db_number(db, row, 5, INT64_MAX),
        .tick_count = ebb_db_position(db, row, 6),
        .buffer_copies = ebb_db_position(db, row, 7),
        .marks_before = ebb_db_position(db, row, 8),
        .lengths_vary = db->version > 2 && ebb_db_number(db, row, 9, 1),
        .has_recipes = flag_at(db, row, 10),
        .flexible = db->version > 4 && flag_at(db, row, 11),
    };
    for (row = ebb_part_prepare(db, l->part, "SELECT * FROM @cycle_ops ORDER BY id");
         ebb_db_next(db, row);)
        load_op(l, row);
    for (row = ebb_part_prepare(db, l->part, "SELECT * FROM @cycle_marks ORDER BY tick");
         ebb_db_next(db, row);)
        EBB_PUSH(l->cycle->marks, ebb_db_position(db, row, 0));
    load_blocks(l);
}

ebb_rebuilds *ebb_cycle_tables_load(ebb_db *db, uint32_t part, ebb_cycle *cycle) {
    *cycle = (ebb_cycle){0};
    cycle_loader l = {db, part, .cycle = cycle};
    load_rows(&l);
    ebb_error err;
    ebb_rebuilds *rebuilds = NULL;
    bool listed = l.list.replays.count || l.list.blocks.count;
    if (listed && !cycle->has_recipes)
        ebb_db_fail_damaged(db, "it replays ops that have no recipes");
    if (db->status == EBB_OK &&
        (ebb_cycle_check(cycle, &err) != EBB_OK ||
         (listed && ebb_rebuilds_make(cycle, &l.list, &rebuilds, &err) != EBB_OK)))
        ebb_db_fail_damaged(db, err.message);
    ebb_rebuild_list_free(&l.list);
    free(l.own_ops.at);
    return rebuilds;
}
