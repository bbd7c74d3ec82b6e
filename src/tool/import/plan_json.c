/* A plan's JSON, streamed. Keys that it does not know are passed over. */
#include "tool/import/imported_plan.h"

#include "base/yajl_allocator.h"

#include <math.h>
#include <string.h>
#include <yajl/yajl_parse.h>

enum {
    MAX_DEPTH = 64,
    MAX_TOKEN_BYTES = 1 << 20,
    MAX_FILE_BYTES = 1 << 30,
    MAX_ENTRIES = 1 << 24, /* of blocks, of extents and of swaps */
};

/* How many objects and arrays are open round a value. */
enum { IN_PLAN = 1, IN_LIST, IN_ENTRY, IN_EXTENTS, IN_EXTENT };

enum { BLOCKS, SWAPS, ID, EXTENTS, BLOCK, OUT_AFTER, OUT_BY, IN_AFTER, IN_BY, OTHER };
static const char *const keys[] = {"blocks",    "swaps",  "id",       "extents", "block",
                                   "out_after", "out_by", "in_after", "in_by"};
static const struct {
    int first, end;
} members[] = {[BLOCKS] = {ID, BLOCK}, [SWAPS] = {BLOCK, OTHER}, [OTHER] = {BLOCKS, ID}};

typedef enum { OBJECT, ARRAY, TEXT, NUMBER, NOTHING, FLAG } value_kind;

typedef struct {
    ebb_imported_plan *listing;
    int depth, list, key; /* the keys of the plan and of the entry that the value is under */
    bool seen[OTHER];
    uint64_t values[OTHER], pair[2];
    size_t pair_count, entry_count;
    bool in_link;
    double *claim; /* that the next value makes, or NULL */
    size_t total_bytes;
    size_t silent_bytes; /* since the last token */
    ebb_error err;
} reader;

static int refuse(reader *r, const char *subject, const char *what) {
    if (r->depth < IN_LIST)
        ebb_error_set(&r->err, "%s %s", subject, what);
    else if (r->seen[members[r->list].first])
        ebb_error_set(&r->err, "%s[%zu], block %.200s: %s %s", keys[r->list], r->entry_count,
                      ebb_name(&r->listing->ids, (uint32_t)r->values[members[r->list].first]),
                      subject, what);
    else
        ebb_error_set(&r->err, "%s[%zu]: %s %s", keys[r->list], r->entry_count, subject, what);
    return 0;
}

/* Solvers and data frames write whole numbers as 4096.0, which is exact up to 2^53. */
static int take_number(reader *r, const char *subject, value_kind kind, const char *text,
                       double most, uint64_t *value) {
    double number = kind == NUMBER ? strtod(text, NULL) : -1;
    if (number < 0 || number != floor(number))
        return refuse(r, subject, "must be a whole number, not below 0");
    if (number > most)
        return refuse(r, subject, "is too large");
    *value = (uint64_t)number;
    return 1;
}

static int take_member(reader *r, value_kind kind, const char *text) {
    if (r->key == EXTENTS) {
        if (kind != ARRAY)
            return refuse(r, "extents", "must be a list of [offset, size]");
    } else if (r->key == ID || r->key == BLOCK) {
        if (kind != TEXT && kind != NUMBER)
            return refuse(r, keys[r->key], "must be a string or a number");
        r->values[r->key] = ebb_names_add(&r->listing->ids, text);
    } else if (!take_number(r, keys[r->key], kind, text, INT32_MAX, &r->values[r->key])) {
        return 0;
    }
    r->seen[r->key] = true;
    return 1;
}

static bool is_ignored(const reader *r) {
    return (r->depth >= IN_PLAN && r->list == OTHER) || (r->depth >= IN_ENTRY && r->key == OTHER);
}

static int take_value(reader *r, value_kind kind, const char *text) {
    switch (r->depth) {
    case 0:
        return kind == OBJECT || refuse(r, "a plan", "must be an object with blocks and swaps");
    case IN_PLAN:
        r->seen[r->list] = true;
        r->entry_count = 0;
        return kind == ARRAY || (kind == NOTHING && r->list == SWAPS) ||
               refuse(r, keys[r->list], "must be a list");
    case IN_LIST:
        r->values[EXTENTS] = r->listing->extents.count;
        return kind == OBJECT || refuse(r, "an entry", "must be an object");
    case IN_ENTRY:
        return take_member(r, kind, text);
    case IN_EXTENTS:
        r->pair_count = 0;
        return kind == ARRAY || refuse(r, "extents", "must be a list of [offset, size]");
    default:
        if (r->pair_count++ == 2)
            return refuse(r, "an extent", "must be [offset, size]");
        return take_number(r, r->pair_count == 1 ? "an offset" : "a size", kind, text,
                           (double)EBB_MAX_BLOCK_BYTES, &r->pair[r->pair_count - 1]);
    }
}

static int on_value(reader *r, value_kind kind, const void *bytes, size_t length) {
    double *claim = r->claim;
    r->claim = NULL;
    r->silent_bytes = 0;
    if (claim ? kind != NUMBER : is_ignored(r))
        return 1;
    if (memchr(bytes, '\0', length))
        return refuse(r, "a string", "holds a null character");
    char *text = ebb_format("%.*s", (int)length, (const char *)bytes);
    if (claim)
        *claim = strtod(text, NULL);
    int taken = claim || take_value(r, kind, text);
    free(text);
    return taken;
}

static int on_open(reader *r, value_kind kind) {
    if (r->depth == MAX_DEPTH) {
        ebb_error_set(&r->err, "it nests deeper than the limit of %d", MAX_DEPTH);
        return 0;
    }
    return on_value(r, kind, "", 0) && ++r->depth;
}

static int end_entry(reader *r) {
    ebb_imported_plan *listing = r->listing;
    const uint64_t *v = r->values;
    for (int key = members[r->list].first; key < members[r->list].end; key++)
        if (!r->seen[key])
            return refuse(r, keys[key], "is missing");
    if (r->list == BLOCKS)
        EBB_PUSH(listing->places, {(uint32_t)v[ID], 0, (uint32_t)v[EXTENTS],
                                   (uint32_t)(listing->extents.count - v[EXTENTS])});
    else
        EBB_PUSH(listing->swaps, {(uint32_t)v[BLOCK], (uint32_t)v[OUT_AFTER], (uint32_t)v[OUT_BY],
                                  (uint32_t)v[IN_AFTER], (uint32_t)v[IN_BY]});
    memset(&r->seen[ID], 0, (OTHER - ID) * sizeof *r->seen);
    r->entry_count++;
    return 1;
}

static int on_close(void *context) {
    reader *r = context;
    r->silent_bytes = 0;
    r->depth--;
    if (is_ignored(r))
        return 1;
    if (r->depth == IN_EXTENTS) {
        if (r->pair_count != 2)
            return refuse(r, "an extent", "must be [offset, size]");
        EBB_PUSH(r->listing->extents, {r->pair[0], r->pair[1]});
    }
    return r->depth != IN_LIST || end_entry(r);
}

static bool is_key(const char *key, const unsigned char *text, size_t length) {
    return strlen(key) == length && memcmp(key, text, length) == 0;
}

static void find_claim(reader *r, const unsigned char *text, size_t length) {
    static const char *const names[EBB_CLAIMS] = {"footprint_bytes", "step_ns", "out_bytes_per_s",
                                                  "in_bytes_per_s", "latency_ns"};
    if (r->depth == IN_PLAN)
        r->in_link = is_key("link", text, length);
    for (int i = 0; i < EBB_CLAIMS; i++)
        if ((i < EBB_CLAIM_OUT_RATE ? r->depth == IN_PLAN : r->depth == IN_LIST && r->in_link) &&
            is_key(names[i], text, length))
            r->claim = &r->listing->claims[i];
}

static int on_key(void *context, const unsigned char *text, size_t length) {
    reader *r = context;
    r->silent_bytes = 0;
    find_claim(r, text, length);
    if (r->depth != IN_PLAN && (r->depth != IN_ENTRY || r->list == OTHER))
        return 1;
    int owner = r->depth == IN_PLAN ? OTHER : r->list, found = OTHER;
    for (int key = members[owner].first; key < members[owner].end; key++)
        if (is_key(keys[key], text, length))
            found = key;
    *(r->depth == IN_PLAN ? &r->list : &r->key) = found;
    return found == OTHER || !r->seen[found] || refuse(r, keys[found], "is given twice");
}

static int on_null(void *r) {
    return on_value(r, NOTHING, "", 0);
}

static int on_flag(void *r, int flag) {
    (void)flag;
    return on_value(r, FLAG, "", 0);
}

static int on_number(void *r, const char *text, size_t length) {
    return on_value(r, NUMBER, text, length);
}

static int on_text(void *r, const unsigned char *text, size_t length) {
    return on_value(r, TEXT, text, length);
}

static int on_object(void *r) {
    return on_open(r, OBJECT);
}

static int on_array(void *r) {
    return on_open(r, ARRAY);
}

static ebb_status check_limits(const reader *r, const ebb_file_reader *stream, ebb_error *err) {
    const ebb_imported_plan *all = r->listing;
    const char *limit = NULL;
    if (r->silent_bytes > MAX_TOKEN_BYTES)
        limit = "1 MiB for one value";
    else if (r->total_bytes > MAX_FILE_BYTES)
        limit = "1 GiB for a plan";
    else if (EBB_MAX(all->places.count, EBB_MAX(all->extents.count, all->swaps.count)) >
             MAX_ENTRIES)
        limit = "16,777,216 blocks, extents or swaps";
    return limit ? ebb_fail(err, EBB_BAD_INPUT, "%s is over the limit of %s", stream->path, limit)
                 : EBB_OK;
}

static ebb_status parse(reader *r, yajl_handle parser, ebb_file_reader *stream, ebb_error *err) {
    size_t line = 1, skip = ebb_utf8_bom_bytes(stream);
    for (;; skip = 0) {
        const unsigned char *bytes = (const unsigned char *)stream->bytes + skip;
        size_t count = stream->count - skip;
        r->silent_bytes += count;
        r->total_bytes += count;
        yajl_status status =
            stream->count ? yajl_parse(parser, bytes, count) : yajl_complete_parse(parser);
        if (status != yajl_status_ok)
            count = EBB_MIN(count, yajl_get_bytes_consumed(parser));
        for (size_t i = 0; i < count; i++)
            line += bytes[i] == '\n';
        if (status == yajl_status_error) {
            char *why = (char *)yajl_get_error(parser, 0, NULL, 0);
            ebb_error_set(&r->err, "not a plan in UTF-8 JSON: %.*s", (int)strcspn(why, "\n"), why);
            yajl_free_error(parser, (unsigned char *)why);
        }
        if (status != yajl_status_ok)
            return ebb_fail(err, EBB_BAD_INPUT, "%s, line %zu: %s", stream->path, line,
                            r->err.message);
        if (!stream->count)
            return EBB_OK;
        EBB_TRY(check_limits(r, stream, err));
        EBB_TRY(ebb_file_reader_next(stream, err));
    }
}

ebb_status ebb_imported_plan_read_json(ebb_file_reader *stream, ebb_imported_plan *listing,
                                       ebb_error *err) {
    static const yajl_callbacks callbacks = {on_null,   on_flag,  NULL,      NULL,
                                             on_number, on_text,  on_object, on_key,
                                             on_close,  on_array, on_close};
    reader r = {.listing = listing, .list = OTHER, .key = OTHER};
    yajl_handle parser = yajl_alloc(&callbacks, EBB_YAJL_ALLOCATOR, &r);
    ebb_status status = parse(&r, parser, stream, err);
    yajl_free(parser);
    if (status == EBB_OK && !r.seen[BLOCKS])
        return ebb_fail(err, EBB_BAD_INPUT,
                        "%s is not a plan: it has no 'blocks', as 'ebbtide plan --json' prints",
                        stream->path);
    return status;
}
