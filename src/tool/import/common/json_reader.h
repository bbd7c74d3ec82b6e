/* Streams a JSON file of any size through yajl, holding one item in memory at a time. An item is a
 * member of the top-level object or, if that member is an array, one of its elements. Values under
 * keys that the caller did not list are skipped. */
#ifndef EBB_TOOL_IMPORT_COMMON_JSON_READER_H
#define EBB_TOOL_IMPORT_COMMON_JSON_READER_H

#include "tool/import/common/file_reader.h"

#include <stdbool.h>
#include <stdint.h>

enum { EBB_JSON_MAX_KEYS = 128, EBB_JSON_NO_KEY = UINT8_MAX };

typedef enum {
    EBB_JSON_NULL,
    EBB_JSON_BOOLEAN,
    EBB_JSON_NUMBER,
    EBB_JSON_STRING,
    EBB_JSON_ARRAY,
    EBB_JSON_OBJECT,
} ebb_json_type;

/* A value, followed in memory by everything nested in it. The functions below accept NULL for a
 * value that is absent. */
typedef struct {
    const char *text; /* a string's contents, or a number as written; otherwise empty */
    uint32_t span;    /* 1, plus 1 for each nested value */
    uint8_t type;
    uint8_t key; /* an index in the format's keys, or EBB_JSON_NO_KEY */
} ebb_json_value;

typedef struct {
    unsigned key; /* of the top-level member */
    /* An array is visited first as an empty array with this false, then once for each element. */
    bool is_element;
    const ebb_json_value *value;     /* valid only during the visit */
    const ebb_json_value *bad_value; /* a failing visitor may set this; see `strict` */
} ebb_json_item;

/* The reader adds the path and position to the message of a failure. */
typedef ebb_status ebb_json_visitor(void *context, ebb_json_item *item, ebb_error *err);

/* Gets the text before the parser does, in pieces that end with a line unless the line is over
 * 64 KiB. Returns the text to parse, and updates its length. */
typedef const char *ebb_json_filter(void *context, const char *lines, size_t *count);

typedef struct {
    const char *const *keys; /* the keys to keep, at any depth */
    size_t key_count;        /* at most EBB_JSON_MAX_KEYS */
    uint8_t root_key;        /* a file that is not an object counts as the member with this key */
    unsigned max_token_mib;
    unsigned max_file_gib; /* 0 for no limit */
    /* Strings must be UTF-8 with no null character, and an error gives the line of `bad_value`. */
    bool strict;
    const char *lexical_hint; /* appended to the message for a malformed token */
    ebb_json_filter *filter;  /* may be NULL */
    void *filter_context;
} ebb_json_format;

/* Whether the first buffer looks like an object, or an array of objects or arrays. */
bool ebb_is_json(const ebb_file_reader *file);

ebb_status ebb_json_read(ebb_file_reader *file, const ebb_json_format *format,
                         ebb_json_visitor *visit, void *context, ebb_error *err);

/* A number, or a string that holds one, times 10^shift and truncated to an integer, with no
 * floating-point rounding. Returns `otherwise` if it is not a number or needs over 62 bits. */
int64_t ebb_json_scaled_int(const ebb_json_value *value, int shift, int64_t otherwise);

/* The child of an array or object after `child`, or the first if `child` is NULL. */
static inline const ebb_json_value *ebb_json_next(const ebb_json_value *parent,
                                                  const ebb_json_value *child) {
    if (!parent)
        return NULL;
    child = child ? child + child->span : parent + 1;
    return child < parent + parent->span ? child : NULL;
}

#define EBB_JSON_EACH(child, parent)                                                               \
    for (const ebb_json_value *(child) = NULL; ((child) = ebb_json_next(parent, child));)

static inline const ebb_json_value *ebb_json_get(const ebb_json_value *object, unsigned key) {
    EBB_JSON_EACH (member, object)
        if (member->key == key)
            return member;
    return NULL;
}

static inline const char *ebb_json_get_text(const ebb_json_value *object, unsigned key) {
    const ebb_json_value *member = ebb_json_get(object, key);
    return member ? member->text : "";
}

static inline int64_t ebb_json_get_int(const ebb_json_value *object, unsigned key,
                                       int64_t otherwise) {
    return ebb_json_scaled_int(ebb_json_get(object, key), 0, otherwise);
}

#endif
