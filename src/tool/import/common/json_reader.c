#include "tool/import/common/json_reader.h"

#include "base/alloc.h"
#include "base/numbers.h"
#include "base/yajl_allocator.h"

#include <ctype.h>
#include <inttypes.h>
#include <string.h>
#include <yajl/yajl_parse.h>

enum {
    MAX_DEPTH = 64,
    MAX_TOKEN_MIB = 4, /* yajl scans a token anew with each buffer that it runs into */
    MAX_ITEM_MIB = 64,
    MAX_ITEM_VALUES = 1 << 22,
    SLOTS = 256,
};

#define AS_TEXT(name, text) text,
const char *const ebb_profiler_key_names[] = {EBB_KEY_LIST(AS_TEXT)};

typedef struct {
    ebb_json_visitor take;
    void *context;
    ebb_error *err;
    ebb_status status;
    struct {
        uint8_t key, length; /* the length is 0 if it is vacant */
    } slots[SLOTS];
    EBB_VEC(ebb_json_value) item;
    EBB_VEC(char) texts;      /* of each value of the item in turn */
    EBB_VEC(uint32_t) starts; /* of those texts */
    uint32_t open[MAX_DEPTH]; /* by depth, within the item */
    size_t depth, item_depth;
    size_t skipped_from; /* the depth inside the outermost value that is skipped, or 0 */
    uint8_t key, list;   /* EBB_KEYS for none */
    bool unwanted;       /* the next value is */
    bool progressed;
    uint64_t offset, lines; /* before the stream's buffer */
} parser;

static size_t find_slot(const parser *p, const unsigned char *text, size_t length) {
    size_t slot = length ? (length * 37 + (size_t)text[0] * 11 + text[length - 1]) % SLOTS : 0;
    while (p->slots[slot].length &&
           (p->slots[slot].length != length ||
            memcmp(ebb_profiler_key_names[p->slots[slot].key], text, length) != 0))
        slot = (slot + 1) % SLOTS;
    return slot;
}

static int on_key(void *context, const unsigned char *text, size_t length) {
    parser *p = context;
    p->progressed = true;
    if (!p->skipped_from) {
        size_t slot = find_slot(p, text, length);
        p->key = p->slots[slot].key;
        p->unwanted = !p->slots[slot].length;
    }
    return true;
}

static int deliver(parser *p) {
    for (size_t i = 0; i < p->item.count; i++)
        p->item.at[i].text = p->texts.at + p->starts.at[i];
    p->status = p->take(p->context, p->list, p->item.at, p->err);
    p->item.count = p->texts.count = p->starts.count = 0;
    return p->status == EBB_OK;
}

static bool keep(parser *p, ebb_json_type type, const void *text, size_t length) {
    if (p->item.count == MAX_ITEM_VALUES || p->texts.count > MAX_ITEM_MIB * EBB_MIB) {
        p->status = ebb_fail(p->err, EBB_BAD_INPUT,
                             "one item is over the limit of %d values or %d MiB of text",
                             MAX_ITEM_VALUES, MAX_ITEM_MIB);
        return false;
    }
    EBB_PUSH(p->item, {NULL, 1, (uint8_t)type, p->key});
    EBB_PUSH(p->starts, (uint32_t)p->texts.count);
    EBB_RESERVE(p->texts, p->texts.count + length + 1);
    memcpy(p->texts.at + p->texts.count, text, length);
    p->texts.count += length;
    p->texts.at[p->texts.count++] = 0;
    return true;
}

static int on_scalar(parser *p, ebb_json_type type, const void *text, size_t length) {
    bool going = p->skipped_from || p->unwanted || p->depth < p->item_depth ||
                 (keep(p, type, text, length) && (p->depth > p->item_depth || deliver(p)));
    p->progressed = true;
    p->unwanted = false;
    p->key = EBB_KEYS;
    return going;
}

static int on_null(void *context) {
    return on_scalar(context, EBB_JSON_OTHER, "", 0);
}

static int on_boolean(void *context, int value) {
    (void)value;
    return on_null(context);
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
    if (!p->depth)
        p->item_depth = type == EBB_JSON_ARRAY ? 1 : 2;
    if (p->depth + 1 == p->item_depth) {
        p->list = p->depth ? p->key : EBB_KEY_EVENTS;
        p->unwanted |= type != EBB_JSON_ARRAY;
    }
    if (p->unwanted && !p->skipped_from)
        p->skipped_from = p->depth + 1;
    p->open[p->depth] = (uint32_t)p->item.count;
    bool going = p->skipped_from || p->depth < p->item_depth || keep(p, type, "", 0);
    p->depth++;
    p->progressed = true;
    p->unwanted = false;
    p->key = EBB_KEYS;
    return going;
}

static int on_object(void *context) {
    return on_open(context, EBB_JSON_OTHER);
}

static int on_list(void *context) {
    return on_open(context, EBB_JSON_ARRAY);
}

static int on_close(void *context) {
    parser *p = context;
    bool skipped = p->skipped_from;
    p->progressed = true;
    if (p->skipped_from == p->depth--)
        p->skipped_from = 0;
    if (skipped || p->depth < p->item_depth)
        return true;
    p->item.at[p->open[p->depth]].span = (uint32_t)p->item.count - p->open[p->depth];
    return p->depth > p->item_depth || deliver(p);
}

/* Past the buffer's end it is 0. */
static char next_letter(const ebb_file_reader *stream, size_t *at) {
    while (*at < stream->count && isspace((unsigned char)stream->bytes[*at]))
        ++*at;
    return *at < stream->count ? stream->bytes[(*at)++] : (char)0;
}

/* The second letter tells it from a table whose title is in brackets. */
bool ebb_is_json(const ebb_file_reader *stream) {
    size_t at = ebb_utf8_bom_bytes(stream);
    char first = next_letter(stream, &at), second = next_letter(stream, &at);
    return (first == '{' && strchr("\"'}", second)) || (first == '[' && strchr("{[]", second));
}

static uint64_t count_lines(const char *bytes, size_t count) {
    uint64_t lines = 0;
    for (const char *at = bytes; (at = memchr(at, '\n', count - (size_t)(at - bytes))); at++)
        lines++;
    return lines;
}

/* The fault is so many bytes into the stream's buffer. */
static ebb_status refuse(parser *p, yajl_handle yajl, const ebb_file_reader *stream, size_t bytes) {
    if (p->status == EBB_OK) {
        unsigned char *why = yajl_get_error(yajl, false, NULL, 0);
        /* Some versions of the profiler do not escape the names in Python's stacks. */
        const char *hint = strstr((char *)why, "lexical error")
                               ? " Mend a bare inf or nan there; for a name with a quote or a "
                                 "backslash, profile without with_stack=True."
                               : "";
        p->status = ebb_fail(p->err, EBB_BAD_INPUT, "not valid JSON: %.*s%s",
                             (int)strcspn((char *)why, "\n"), why, hint);
        yajl_free_error(yajl, why);
    }
    return ebb_fail(p->err, p->status, "%s, line %" PRIu64 ", byte %" PRIu64 ": %s", stream->path,
                    1 + p->lines + count_lines(stream->bytes, bytes), p->offset + bytes,
                    p->err->message);
}

static ebb_status parse(parser *p, yajl_handle yajl, ebb_file_reader *stream) {
    uint64_t idle_bytes = 0;
    for (size_t from = ebb_utf8_bom_bytes(stream); stream->count; from = 0) {
        p->progressed = false;
        if (yajl_parse(yajl, (unsigned char *)stream->bytes + from, stream->count - from))
            return refuse(p, yajl, stream,
                          EBB_MIN(from + yajl_get_bytes_consumed(yajl), stream->count));
        idle_bytes = p->progressed ? 0 : idle_bytes + stream->count;
        if (idle_bytes > MAX_TOKEN_MIB * EBB_MIB) {
            p->status = ebb_fail(p->err, EBB_BAD_INPUT,
                                 "a string, a number or a space is over the limit of %d MiB",
                                 MAX_TOKEN_MIB);
            return refuse(p, yajl, stream, 0);
        }
        p->offset += stream->count;
        p->lines += count_lines(stream->bytes, stream->count);
        EBB_TRY(ebb_file_reader_next(stream, p->err));
    }
    if (p->depth)
        return ebb_fail(p->err, EBB_BAD_INPUT,
                        "%s is truncated: its JSON stops after %" PRIu64
                        " bytes; did the program end before it had been written in full?",
                        stream->path, p->offset);
    return yajl_complete_parse(yajl) ? refuse(p, yajl, stream, 0) : EBB_OK;
}

ebb_status ebb_json_read(ebb_file_reader *stream, ebb_json_visitor take, void *context,
                         ebb_error *err) {
    static const yajl_callbacks callbacks = {on_null,   on_boolean, NULL,      NULL,
                                             on_number, on_string,  on_object, on_key,
                                             on_close,  on_list,    on_close};
    parser p = {take, context, err, .item_depth = 1, .key = EBB_KEYS};
    for (size_t key = 0; key < EBB_KEYS; key++) {
        size_t length = strlen(ebb_profiler_key_names[key]);
        size_t slot = find_slot(&p, (const unsigned char *)ebb_profiler_key_names[key], length);
        p.slots[slot].key = (uint8_t)key;
        p.slots[slot].length = (uint8_t)length;
    }
    yajl_handle yajl = yajl_alloc(&callbacks, EBB_YAJL_ALLOCATOR, &p);
    yajl_config(yajl, yajl_dont_validate_strings, 1); /* the profiler copies names byte for byte */
    ebb_status status = parse(&p, yajl, stream);
    yajl_free(yajl);
    free(p.item.at);
    free(p.texts.at);
    free(p.starts.at);
    return status;
}

int64_t ebb_json_scaled_int(const ebb_json_value *datum, int shift, int64_t otherwise) {
    const int64_t most = INT64_C(1) << 62;
    if (!datum)
        return otherwise;
    const char *digit = datum->text + (*datum->text == '-'), *point = digit, *end;
    while (*point >= '0' && *point <= '9')
        point++;
    for (end = point + (*point == '.'); *end >= '0' && *end <= '9';)
        end++;
    if (point == digit || (*end && *end != 'e' && *end != 'E'))
        return otherwise;
    long exponent = *end ? strtol(end + 1, NULL, 10) : 0;
    if (exponent < -400 || exponent > 400)
        return otherwise;
    int64_t value = 0;
    for (long left = point - digit + shift + exponent; left > 0; left--) {
        digit += *digit == '.' && digit < end;
        if (value >= most / 10)
            return otherwise;
        value = 10 * value + (digit < end ? *digit++ - '0' : 0);
    }
    return *datum->text == '-' ? -value : value;
}
