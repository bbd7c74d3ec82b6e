/* Reads a plan in the JSON form that `plan --json` prints. Unknown keys are ignored. */
#include "tool/import/common/json_reader.h"
#include "tool/import/imported_plan.h"

#include <math.h>

enum { MAX_ENTRIES = 1 << 24 }; /* in each list */

/* The claims come first, so that their keys have the numbers of EBB_CLAIM_*. */
enum {
    LINK = EBB_CLAIMS,
    BLOCKS,
    SWAPS,
    REPLAYS,
    DROPS,
    SCRATCH,
    ID,
    EXTENTS,
    BLOCK,
    OUT_AFTER,
    OUT_BY,
    IN_AFTER,
    IN_BY,
    OP,
    REPEATS,
    USES,
    AFTER,
    REBUILT_AS,
    FOR,
    KEYS
};

static const char *const keys[KEYS] = {
    [EBB_CLAIM_FOOTPRINT] = "footprint_bytes",
    [EBB_CLAIM_STEP] = "step_ns",
    [EBB_CLAIM_OUT_RATE] = "out_bytes_per_s",
    [EBB_CLAIM_IN_RATE] = "in_bytes_per_s",
    [EBB_CLAIM_LATENCY] = "latency_ns",
    [LINK] = "link",
    [BLOCKS] = "blocks",
    [SWAPS] = "swaps",
    [ID] = "id",
    [EXTENTS] = "extents",
    [BLOCK] = "block",
    [OUT_AFTER] = "out_after",
    [OUT_BY] = "out_by",
    [IN_AFTER] = "in_after",
    [IN_BY] = "in_by",
    [REPLAYS] = "replays",
    [DROPS] = "drops",
    [SCRATCH] = "scratch",
    [OP] = "op",
    [REPEATS] = "repeats",
    [USES] = "uses",
    [AFTER] = "after",
    [REBUILT_AS] = "rebuilt_as",
    [FOR] = "for",
};

typedef struct {
    ebb_imported_plan *plan;
    bool has_list[KEYS];
    size_t index;        /* of the item in its list */
    ebb_json_item *item; /* being read */
    uint32_t id;         /* of the block that the item is about, or EBB_NONE */
    ebb_error *err;
} plan_reader;

static void describe_error(const plan_reader *r, const char *subject, const char *problem) {
    if (!r->item->is_element || r->item->key == EBB_JSON_NO_KEY)
        ebb_error_set(r->err, "%s %s", subject, problem);
    else if (r->id == EBB_NONE)
        ebb_error_set(r->err, "%s[%zu]: %s %s", keys[r->item->key], r->index, subject, problem);
    else
        ebb_error_set(r->err, "%s[%zu], block %.200s: %s %s", keys[r->item->key], r->index,
                      ebb_name(&r->plan->ids, r->id), subject, problem);
}

static ebb_status refuse(plan_reader *r, const ebb_json_value *value, const char *subject,
                         const char *problem) {
    r->item->bad_value = value;
    describe_error(r, subject, problem);
    return EBB_BAD_INPUT;
}

/* Finds a member that the current entry must have exactly once. */
static ebb_status require(plan_reader *r, unsigned key, const ebb_json_value **found) {
    *found = NULL;
    EBB_JSON_EACH (member, r->item->value) {
        if (member->key != key)
            continue;
        if (*found)
            return refuse(r, member, keys[key], "is given twice");
        *found = member;
    }
    return *found ? EBB_OK : refuse(r, r->item->value, keys[key], "is missing");
}

/* Solvers and data frames write whole numbers as 4096.0, which is exact up to 2^53. */
static ebb_status read_number(plan_reader *r, const ebb_json_value *value, const char *subject,
                              uint64_t max, uint64_t *out) {
    double number = value->type == EBB_JSON_NUMBER ? strtod(value->text, NULL) : -1;
    if (number < 0 || number != floor(number))
        return refuse(r, value, subject, "must be a whole number, 0 or more");
    if (number > (double)max)
        return refuse(r, value, subject, "is too large");
    *out = (uint64_t)number;
    return EBB_OK;
}

static ebb_status add_id(plan_reader *r, const ebb_json_value *value, const char *subject,
                         uint32_t *id) {
    if (value->type != EBB_JSON_STRING && value->type != EBB_JSON_NUMBER)
        return refuse(r, value, subject, "must be a string or a number");
    *id = ebb_names_add(&r->plan->ids, value->text);
    return EBB_OK;
}

static ebb_status read_id(plan_reader *r, unsigned key, uint32_t *id) {
    const ebb_json_value *value;
    EBB_TRY(require(r, key, &value));
    return add_id(r, value, keys[key], id);
}

static ebb_status read_op(plan_reader *r, unsigned key, uint32_t *op) {
    const ebb_json_value *value;
    uint64_t number = 0;
    EBB_TRY(require(r, key, &value));
    EBB_TRY(read_number(r, value, keys[key], INT32_MAX, &number));
    *op = (uint32_t)number;
    return EBB_OK;
}

static ebb_status read_extent(plan_reader *r, const ebb_json_value *pair) {
    if (pair->type != EBB_JSON_ARRAY)
        return refuse(r, pair, "extents", "must be a list of [offset, size]");
    const ebb_json_value *offset = ebb_json_next(pair, NULL), *size = ebb_json_next(pair, offset);
    if (!size || ebb_json_next(pair, size))
        return refuse(r, pair, "an extent", "must be [offset, size]");
    ebb_extent extent = {0};
    EBB_TRY(read_number(r, offset, "an offset", EBB_MAX_BLOCK_BYTES, &extent.offset_bytes));
    EBB_TRY(read_number(r, size, "a size", EBB_MAX_BLOCK_BYTES, &extent.size_bytes));
    EBB_PUSH(r->plan->extents, extent);
    return EBB_OK;
}

static ebb_status read_block(plan_reader *r) {
    ebb_imported_plan *plan = r->plan;
    const ebb_json_value *extents;
    EBB_TRY(read_id(r, ID, &r->id));
    EBB_TRY(require(r, EXTENTS, &extents));
    if (extents->type != EBB_JSON_ARRAY)
        return refuse(r, extents, "extents", "must be a list of [offset, size]");
    uint32_t first = (uint32_t)plan->extents.count;
    EBB_JSON_EACH (pair, extents)
        EBB_TRY(read_extent(r, pair));
    EBB_PUSH(plan->places, {r->id, 0, first, (uint32_t)plan->extents.count - first});
    return EBB_OK;
}

static ebb_status read_swap(plan_reader *r) {
    uint32_t ops[KEYS] = {0};
    EBB_TRY(read_id(r, BLOCK, &r->id));
    for (unsigned key = OUT_AFTER; key <= IN_BY; key++)
        EBB_TRY(read_op(r, key, &ops[key]));
    EBB_PUSH(r->plan->swaps, {r->id, ops[OUT_AFTER], ops[OUT_BY], ops[IN_AFTER], ops[IN_BY]});
    return EBB_OK;
}

static ebb_status read_replay(plan_reader *r) {
    ebb_listed_replay replay = {0};
    const ebb_json_value *uses;
    EBB_TRY(read_op(r, OP, &replay.op));
    EBB_TRY(read_op(r, REPEATS, &replay.repeats));
    EBB_TRY(require(r, USES, &uses));
    if (uses->type != EBB_JSON_ARRAY)
        return refuse(r, uses, "uses", "must be a list of ids");
    EBB_JSON_EACH (id, uses) {
        ebb_replay_use use = {replay.op, 0};
        EBB_TRY(add_id(r, id, "an id", &use.block));
        EBB_PUSH(r->plan->rebuilds.uses, use);
    }
    EBB_PUSH(r->plan->rebuilds.replays, replay);
    return EBB_OK;
}

static ebb_status read_drop(plan_reader *r) {
    ebb_added_block added = {0};
    EBB_TRY(read_id(r, BLOCK, &r->id));
    EBB_TRY(read_op(r, AFTER, &added.dropped_after));
    EBB_TRY(read_id(r, REBUILT_AS, &added.label));
    added.original = r->id;
    EBB_PUSH(r->plan->rebuilds.blocks, added);
    return EBB_OK;
}

static ebb_status read_scratch(plan_reader *r) {
    uint32_t original = 0;
    EBB_TRY(read_id(r, ID, &r->id));
    EBB_TRY(read_id(r, FOR, &original));
    EBB_PUSH(r->plan->rebuilds.blocks, {r->id, original, EBB_NONE});
    return EBB_OK;
}

static ebb_status read_entry(plan_reader *r) {
    static ebb_status (*const readers[])(plan_reader *) = {[BLOCKS] = read_block,
                                                           [SWAPS] = read_swap,
                                                           [REPLAYS] = read_replay,
                                                           [DROPS] = read_drop,
                                                           [SCRATCH] = read_scratch};
    const ebb_imported_plan *plan = r->plan;
    if (r->item->value->type != EBB_JSON_OBJECT)
        return refuse(r, r->item->value, "an entry", "must be an object");
    EBB_TRY(readers[r->item->key](r));
    r->index++;
    if (EBB_MAX(r->index, EBB_MAX(plan->extents.count, plan->rebuilds.uses.count)) > MAX_ENTRIES)
        return ebb_fail(
            r->err, EBB_BAD_INPUT,
            "the plan is over the limit of 16,777,216 blocks, extents, swaps or replays");
    return EBB_OK;
}

static ebb_status begin_list(plan_reader *r) {
    const ebb_json_value *list = r->item->value;
    unsigned key = r->item->key;
    bool *seen = &r->has_list[key];
    if (*seen)
        return refuse(r, list, keys[key], "is given twice");
    *seen = true;
    r->index = 0;
    if (list->type != EBB_JSON_ARRAY && (key == BLOCKS || list->type != EBB_JSON_NULL))
        return refuse(r, list, keys[key], "must be a list");
    return EBB_OK;
}

static void read_claim(plan_reader *r, const ebb_json_value *value, unsigned first, unsigned last) {
    if (value->key >= first && value->key <= last && value->type == EBB_JSON_NUMBER)
        r->plan->claims[value->key] = strtod(value->text, NULL);
}

static ebb_status read_item(void *context, ebb_json_item *item, ebb_error *err) {
    plan_reader *r = context;
    r->item = item;
    r->id = EBB_NONE;
    r->err = err;
    if (item->key == EBB_JSON_NO_KEY)
        return refuse(r, item->value, "a plan", "must be an object with blocks and swaps");
    if (item->key >= BLOCKS && item->key <= SCRATCH)
        return item->is_element ? read_entry(r) : begin_list(r);
    if (item->key == LINK && !item->is_element)
        EBB_JSON_EACH (member, item->value)
            read_claim(r, member, EBB_CLAIM_OUT_RATE, EBB_CLAIM_LATENCY);
    read_claim(r, item->value, EBB_CLAIM_FOOTPRINT, EBB_CLAIM_STEP);
    return EBB_OK;
}

ebb_status ebb_imported_plan_read_json(ebb_file_reader *input, ebb_imported_plan *imported,
                                       ebb_error *err) {
    static const ebb_json_format format = {
        .keys = keys,
        .key_count = KEYS,
        .root_key = EBB_JSON_NO_KEY,
        .max_token_mib = 1,
        .max_file_gib = 1,
        .strict = true,
        .lexical_hint = " A plan is UTF-8 JSON as 'ebbtide plan --json' prints, or a file saved by "
                        "'ebbtide plan -o'.",
    };
    plan_reader r = {.plan = imported};
    EBB_TRY(ebb_json_read(input, &format, read_item, &r, err));
    if (!r.has_list[BLOCKS])
        return ebb_fail(err, EBB_BAD_INPUT,
                        "%s is not a plan: it has no 'blocks'; see 'ebbtide plan --json' for the "
                        "format",
                        input->path);
    return EBB_OK;
}
