/* JSON of any size, read an item at a time. The file is an object of lists, or one bare list. */
#ifndef EBB_TOOL_IMPORT_COMMON_JSON_READER_H
#define EBB_TOOL_IMPORT_COMMON_JSON_READER_H

#include "tool/import/common/file_reader.h"

#include <stdbool.h>
#include <stdint.h>

/* The keys that are read from PyTorch's traces; what any other holds is skipped. */
// clang-format off
#define EBB_KEY_LIST(X)                                                                            \
    X(EVENTS, "traceEvents") X(DEVICES, "deviceProperties") X(NODES, "nodes")                      \
    X(ID, "id") X(NAME, "name") X(CAPACITY, "totalGlobalMem") X(PH, "ph") X(CAT, "cat")            \
    X(PID, "pid") X(TID, "tid") X(TS, "ts") X(DUR, "dur") X(ARGS, "args") X(DEVICE, "device")      \
    X(STREAM, "stream") X(CORRELATION, "correlation") X(COPIED, "bytes") X(BYTES, "Bytes")         \
    X(ADDRESS, "Addr") X(ALLOCATED, "Total Allocated") X(RESERVED, "Total Reserved")               \
    X(DEVICE_TYPE, "Device Type") X(DEVICE_ID, "Device Id") X(STACK, "Call stack")                 \
    X(FUNCTION_ID, "Record function id") X(DIMS, "Input Dims")                                     \
    X(PARENT, "parent") X(CTRL_DEPS, "ctrl_deps") X(RF_ID, "rf_id") X(SCHEMA, "op_schema")         \
    X(INPUTS, "inputs") X(OUTPUTS, "outputs") X(VALUES, "values") X(SHAPES, "shapes")              \
    X(STRIDES, "strides") X(ATTRS, "attrs") X(VALUE, "value")
// clang-format on

#define EBB_AS_KEY(name, text) EBB_KEY_##name,
typedef enum { EBB_KEY_LIST(EBB_AS_KEY) EBB_KEYS } ebb_profiler_key;

extern const char *const ebb_profiler_key_names[EBB_KEYS];

typedef enum { EBB_JSON_OTHER, EBB_JSON_NUMBER, EBB_JSON_STRING, EBB_JSON_ARRAY } ebb_json_type;

/* A value, followed in memory by all that it holds. Every function takes NULL for one that is
 * absent. */
typedef struct {
    const char *text; /* of a string, or a number as written; else empty */
    uint32_t span;    /* 1, and 1 for each value inside */
    uint8_t type, key;
} ebb_json_value;

/* Takes an item of the list under a key; a bare list counts as EBB_KEY_EVENTS. The item is gone
 * after the call. */
typedef ebb_status (*ebb_json_visitor)(void *context, ebb_profiler_key list,
                                       const ebb_json_value *item, ebb_error *err);

bool ebb_is_json(const ebb_file_reader *stream);
ebb_status ebb_json_read(ebb_file_reader *stream, ebb_json_visitor take, void *context,
                         ebb_error *err);

/* A number times 10 to the power of `shift`, without its fraction and with no loss on the way; or
 * `otherwise` if it is no number or needs over 62 bits. It may be written as a string. */
int64_t ebb_json_scaled_int(const ebb_json_value *datum, int shift, int64_t otherwise);

/* The member of a list or an object that follows `member`, or with NULL the first. */
static inline const ebb_json_value *ebb_json_next(const ebb_json_value *whole,
                                                  const ebb_json_value *member) {
    if (!whole)
        return NULL;
    member = member ? member + member->span : whole + 1;
    return member < whole + whole->span ? member : NULL;
}

#define EBB_JSON_EACH(member, whole)                                                               \
    for (const ebb_json_value *(member) = NULL; ((member) = ebb_json_next(whole, member));)

static inline const ebb_json_value *ebb_json_get(const ebb_json_value *object,
                                                 ebb_profiler_key key) {
    EBB_JSON_EACH (member, object)
        if (member->key == key)
            return member;
    return NULL;
}

static inline const char *ebb_json_get_text(const ebb_json_value *object, ebb_profiler_key key) {
    const ebb_json_value *member = ebb_json_get(object, key);
    return member ? member->text : "";
}

static inline int64_t ebb_json_get_int(const ebb_json_value *object, ebb_profiler_key key,
                                       int64_t otherwise) {
    return ebb_json_scaled_int(ebb_json_get(object, key), 0, otherwise);
}

#endif
