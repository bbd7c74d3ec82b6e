#include "tool/import/common/json_reader.h"

#include "base/alloc.h"
#include "base/numbers.h"
#include "base/yajl_allocator.h"

#include <assert.h>
#include <ctype.h>
#include <inttypes.h>
#include <string.h>
#include <yajl/yajl_parse.h>

enum {
    MAX_DEPTH = 64,
    MAX_ITEM_MIB = 64,
    MAX_ITEM_VALUES = 1 << 22,
    KEY_SLOTS = 2 * EBB_JSON_MAX_KEYS,
};

typedef struct {
    ebb_json_format format;
    ebb_json_visitor *visit;
    void *context;
    ebb_file_reader *file;
    yajl_handle yajl;
    ebb_error *err;
    ebb_status status;
    struct {
        uint8_t key, length; /* the length is 0 in an empty slot */
    } slots[KEY_SLOTS];      /* a hash table of the format's keys */

    /* The item being built. */
    EBB_VEC(ebb_json_value) values;
    EBB_VEC(char) texts;
    EBB_VEC(uint32_t) text_starts; /* by value */
    EBB_VEC(uint64_t) value_lines; /* by value, if the format is strict */
    uint32_t open[MAX_DEPTH];      /* by depth: the array or object that is open there */
    uint8_t member_key;

    /* A depth is the number of arrays and objects that are open. */
    size_t depth;
    size_t member_depth; /* of top-level members: 1, or 0 if the file is not an object */
    size_t item_depth;   /* the same, or one more inside a top-level array */
    size_t skip_depth;   /* just inside the outermost skipped value, or 0 */
    uint8_t next_key;
    bool skip_next;
    bool saw_token; /* in the file's current buffer */

    const char *buffer; /* what yajl is given: a piece of the file, after any filter */
    size_t buffer_bytes;
    uint64_t buffer_offset; /* in the file */
    EBB_VEC(char) held;     /* for the filter: the unfinished line of the file's last buffer */
    uint64_t line;          /* at `counted_bytes` in the current buffer */
    size_t counted_bytes;
    uint64_t bad_value_line; /* or 0 */
} parser;

/* How far into the current buffer yajl has read. */
static size_t parsed_bytes(const parser *p) {
    return EBB_MIN(yajl_get_bytes_consumed(p->yajl), p->buffer_bytes);
}

static uint64_t advance_line(parser *p, size_t to_bytes) {
    const char *at = p->buffer + p->counted_bytes, *end = p->buffer + to_bytes;
    for (; at < end && (at = memchr(at, '\n', (size_t)(end - at))); at++)
        p->line++;
    p->counted_bytes = EBB_MAX(p->counted_bytes, to_bytes);
    return p->line;
}

static size_t find_slot(const parser *p, const unsigned char *text, size_t length) {
    size_t slot = length ? (length * 37 + (size_t)text[0] * 11 + text[length - 1]) % KEY_SLOTS : 0;
    while (p->slots[slot].length && (p->slots[slot].length != length ||
                                     memcmp(p->format.keys[p->slots[slot].key], text, length) != 0))
        slot = (slot + 1) % KEY_SLOTS;
    return slot;
}

static int on_key(void *context, const unsigned char *text, size_t length) {
    parser *p = context;
    p->saw_token = true;
    if (!p->skip_depth) {
        size_t slot = find_slot(p, text, length);
        p->next_key = p->slots[slot].key;
        p->skip_next = !p->slots[slot].length;
    }
    return true;
}

static bool visit_item(parser *p) {
    for (size_t i = 0; i < p->values.count; i++)
        p->values.at[i].text = p->texts.at + p->text_starts.at[i];
    ebb_json_item item = {p->member_key, p->item_depth > p->member_depth, .value = p->values.at};
    p->status = p->visit(p->context, &item, p->err);
    if (item.bad_value && p->format.strict)
        p->bad_value_line = p->value_lines.at[item.bad_value - p->values.at];
    p->values.count = p->texts.count = p->text_starts.count = p->value_lines.count = 0;
    return p->status == EBB_OK;
}

static bool add_value(parser *p, ebb_json_type type, const void *text, size_t length) {
    if (p->values.count == MAX_ITEM_VALUES || p->texts.count > MAX_ITEM_MIB * EBB_MIB) {
        p->status = ebb_fail(p->err, EBB_BAD_INPUT,
                             "one item is over the limit of %d values or %d MiB of text",
                             MAX_ITEM_VALUES, MAX_ITEM_MIB);
        return false;
    }
    if (p->format.strict) {
        if (memchr(text, '\0', length)) {
            p->status = ebb_fail(p->err, EBB_BAD_INPUT, "a string holds a null character");
            return false;
        }
        EBB_PUSH(p->value_lines, advance_line(p, parsed_bytes(p)));
    }
    if (p->depth == p->member_depth)
        p->member_key = p->next_key;
    EBB_PUSH(p->values, {NULL, 1, (uint8_t)type, p->next_key});
    EBB_PUSH(p->text_starts, (uint32_t)p->texts.count);
    EBB_RESERVE(p->texts, p->texts.count + length + 1);
    memcpy(p->texts.at + p->texts.count, text, length);
    p->texts.count += length;
    p->texts.at[p->texts.count++] = 0;
    return true;
}

static void reset_key(parser *p) {
    p->saw_token = true;
    p->skip_next = false;
    p->next_key = EBB_JSON_NO_KEY;
}

static int on_scalar(parser *p, ebb_json_type type, const void *text, size_t length) {
    bool ok = p->skip_depth || p->skip_next ||
              (add_value(p, type, text, length) && (p->depth > p->item_depth || visit_item(p)));
    reset_key(p);
    return ok;
}

static int on_null(void *context) {
    return on_scalar(context, EBB_JSON_NULL, "", 0);
}

static int on_boolean(void *context, int value) {
    (void)value;
    return on_scalar(context, EBB_JSON_BOOLEAN, "", 0);
}

static int on_number(void *context, const char *text, size_t length) {
    return on_scalar(context, EBB_JSON_NUMBER, text, length);
}

static int on_string(void *context, const unsigned char *text, size_t length) {
    return on_scalar(context, EBB_JSON_STRING, text, length);
}

static int on_open(parser *p, ebb_json_type type) {
    if (p->depth == MAX_DEPTH) {
        p->status = ebb_fail(p->err, EBB_BAD_INPUT,
                             "values nest deeper than the limit of %d levels", MAX_DEPTH);
        return false;
    }
    bool ok = true;
    if (p->skip_depth || p->skip_next) {
        p->skip_depth = p->skip_depth ? p->skip_depth : p->depth + 1;
    } else if (!p->depth && type == EBB_JSON_OBJECT) {
        p->member_depth = p->item_depth = 1;
    } else if (p->depth == p->member_depth && type == EBB_JSON_ARRAY) {
        ok = add_value(p, type, "", 0) && visit_item(p);
        p->item_depth++;
    } else {
        p->open[p->depth] = (uint32_t)p->values.count;
        ok = add_value(p, type, "", 0);
    }
    p->depth++;
    reset_key(p);
    return ok;
}

static int on_object(void *context) {
    return on_open(context, EBB_JSON_OBJECT);
}

static int on_array(void *context) {
    return on_open(context, EBB_JSON_ARRAY);
}

static int on_close(void *context) {
    parser *p = context;
    p->saw_token = true;
    p->depth--;
    if (p->skip_depth) {
        p->skip_depth = p->depth < p->skip_depth ? 0 : p->skip_depth;
        return true;
    }
    if (p->depth < p->item_depth) {
        p->item_depth = p->member_depth;
        return true;
    }
    p->values.at[p->open[p->depth]].span = (uint32_t)p->values.count - p->open[p->depth];
    return p->depth > p->item_depth || visit_item(p);
}

/* Returns 0 past the end of the buffer. */
static char next_nonspace(const ebb_file_reader *file, size_t *at) {
    while (*at < file->count && isspace((unsigned char)file->bytes[*at]))
        ++*at;
    return *at < file->count ? file->bytes[(*at)++] : (char)0;
}

/* The second character rules out a CSV file whose title is in brackets. */
bool ebb_is_json(const ebb_file_reader *file) {
    size_t at = ebb_utf8_bom_bytes(file);
    char first = next_nonspace(file, &at), second = next_nonspace(file, &at);
    return (first == '{' && strchr("\"'}", second)) || (first == '[' && strchr("{[]", second));
}

/* Reports our own failure, or else yajl's, at a position in the current buffer. */
static ebb_status fail_at(parser *p, size_t bytes) {
    if (p->status == EBB_OK) {
        char *why = (char *)yajl_get_error(p->yajl, false, NULL, 0);
        p->status =
            ebb_fail(p->err, EBB_BAD_INPUT, "not valid JSON: %.*s%s", (int)strcspn(why, "\n"), why,
                     strstr(why, "lexical error") ? p->format.lexical_hint : "");
        yajl_free_error(p->yajl, (unsigned char *)why);
    }
    if (p->bad_value_line)
        return ebb_fail(p->err, p->status, "%s, line %" PRIu64 ": %s", p->file->path,
                        p->bad_value_line, p->err->message);
    return ebb_fail(p->err, p->status, "%s, line %" PRIu64 ", byte %" PRIu64 ": %s", p->file->path,
                    advance_line(p, bytes), p->buffer_offset + bytes, p->err->message);
}

/* Tokens are limited because yajl rescans an unfinished one with every new buffer. */
static ebb_status check_limits(parser *p, uint64_t token_bytes) {
    const ebb_json_format *format = &p->format;
    if (token_bytes > format->max_token_mib * EBB_MIB)
        p->status = ebb_fail(p->err, EBB_BAD_INPUT,
                             "a string, number or run of spaces is over the limit of %u MiB",
                             format->max_token_mib);
    else if (format->max_file_gib && p->buffer_offset > (uint64_t)format->max_file_gib << 30)
        p->status = ebb_fail(p->err, EBB_BAD_INPUT, "the file is over the limit of %u GiB",
                             format->max_file_gib);
    return p->status == EBB_OK ? EBB_OK : fail_at(p, p->counted_bytes);
}

static ebb_status parse_piece(parser *p, const char *text, size_t count) {
    if (!count)
        return EBB_OK;
    p->buffer_bytes = count;
    p->buffer = p->format.filter
                    ? p->format.filter(p->format.filter_context, text, &p->buffer_bytes)
                    : text;
    if (yajl_parse(p->yajl, (const unsigned char *)p->buffer, p->buffer_bytes) != yajl_status_ok)
        return fail_at(p, parsed_bytes(p));
    advance_line(p, p->buffer_bytes);
    p->counted_bytes = 0;
    p->buffer_offset += count;
    return EBB_OK;
}

static void hold(parser *p, const char *begin, const char *end) {
    EBB_RESERVE(p->held, p->held.count + (size_t)(end - begin));
    memcpy(p->held.at + p->held.count, begin, (size_t)(end - begin));
    p->held.count += (size_t)(end - begin);
}

/* Joins the line that two buffers share. */
static ebb_status parse_lines(parser *p, const char *text, size_t count) {
    const char *end = text + count, *first = memchr(text, '\n', count);
    const char *middle = first ? first + 1 : end;
    const char *tail = first ? (const char *)memrchr(text, '\n', count) + 1 : end;
    hold(p, text, middle);
    EBB_TRY(parse_piece(p, p->held.at, p->held.count));
    p->held.count = 0;
    hold(p, tail, end);
    return parse_piece(p, middle, (size_t)(tail - middle));
}

static ebb_status parse(parser *p) {
    ebb_file_reader *file = p->file;
    uint64_t token_bytes = 0;
    for (size_t skip = p->buffer_offset = ebb_utf8_bom_bytes(file); file->count; skip = 0) {
        p->saw_token = false;
        EBB_TRY((p->format.filter ? parse_lines : parse_piece)(p, file->bytes + skip,
                                                               file->count - skip));
        token_bytes = p->saw_token ? 0 : token_bytes + file->count;
        EBB_TRY(check_limits(p, token_bytes));
        EBB_TRY(ebb_file_reader_next(file, p->err));
    }
    EBB_TRY(parse_piece(p, p->held.at, p->held.count));
    if (p->depth)
        return ebb_fail(p->err, EBB_BAD_INPUT,
                        "%s is truncated: its JSON stops after %" PRIu64
                        " bytes; did the program exit while writing it?",
                        file->path, p->buffer_offset);
    return yajl_complete_parse(p->yajl) == yajl_status_ok ? EBB_OK : fail_at(p, 0);
}

ebb_status ebb_json_read(ebb_file_reader *file, const ebb_json_format *format,
                         ebb_json_visitor *visit, void *context, ebb_error *err) {
    static const yajl_callbacks callbacks = {on_null,   on_boolean, NULL,      NULL,
                                             on_number, on_string,  on_object, on_key,
                                             on_close,  on_array,   on_close};
    parser p = {*format,      visit,    context, file, .err = err, .next_key = format->root_key,
                .buffer = "", .line = 1};
    assert(format->key_count <= EBB_JSON_MAX_KEYS);
    for (size_t key = 0; key < format->key_count; key++) {
        size_t length = strlen(format->keys[key]);
        size_t slot = find_slot(&p, (const unsigned char *)format->keys[key], length);
        p.slots[slot].key = (uint8_t)key;
        p.slots[slot].length = (uint8_t)length;
    }
    p.yajl = yajl_alloc(&callbacks, EBB_YAJL_ALLOCATOR, &p);
    yajl_config(p.yajl, yajl_dont_validate_strings, !format->strict);
    ebb_status status = parse(&p);
    yajl_free(p.yajl);
    free(p.held.at);
    free(p.values.at);
    free(p.texts.at);
    free(p.text_starts.at);
    free(p.value_lines.at);
    return status;
}

int64_t ebb_json_scaled_int(const ebb_json_value *value, int shift, int64_t otherwise) {
    const int64_t limit = INT64_C(1) << 62;
    if (!value)
        return otherwise;
    const char *digit = value->text + (*value->text == '-'), *point = digit, *end;
    while (*point >= '0' && *point <= '9')
        point++;
    for (end = point + (*point == '.'); *end >= '0' && *end <= '9';)
        end++;
    if (point == digit || (*end && *end != 'e' && *end != 'E'))
        return otherwise;
    long exponent = *end ? strtol(end + 1, NULL, 10) : 0;
    if (exponent < -400 || exponent > 400)
        return otherwise;
    int64_t result = 0;
    for (long left = point - digit + shift + exponent; left > 0; left--) {
        digit += *digit == '.' && digit < end;
        if (result >= limit / 10)
            return otherwise;
        result = 10 * result + (digit < end ? *digit++ - '0' : 0);
    }
    return *value->text == '-' ? -result : result;
}
