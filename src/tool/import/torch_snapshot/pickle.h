/* Reads a Python pickle of plain data, protocols 2 to 5. Nothing in it is run: an opcode that names
 * a class or function is refused. The memo can refer to any earlier object, so the whole pickle is
 * kept in memory, but a dict keeps only the requested keys and equal lists share storage. */
#ifndef EBB_TOOL_IMPORT_TORCH_SNAPSHOT_PICKLE_H
#define EBB_TOOL_IMPORT_TORCH_SNAPSHOT_PICKLE_H

#include "base/string_table.h"
#include "tool/import/common/file_reader.h"

#include <stdbool.h>

#define EBB_PICKLE_KEYS 32

typedef uint64_t ebb_pickle_value; /* 0 is None, or absent */

typedef struct {
    const ebb_pickle_value *at;
    size_t count;
} ebb_pickle_list;

typedef struct {
    uint32_t first; /* index in `values`, or for a long list in `long_lists` */
    uint32_t shape; /* a list's length, or a bit for each key that a dict has */
} ebb_pickle_container;

typedef EBB_VEC(ebb_pickle_value) ebb_pickle_values;

typedef struct {
    ebb_pickle_value root;
    uint64_t opcodes;
    ebb_names texts;
    EBB_VEC(ebb_pickle_container) containers;
    ebb_pickle_values values;
    EBB_VEC(ebb_pickle_values) long_lists;
} ebb_pickle;

bool ebb_is_pickle(const ebb_file_reader *input);

/* `words` get the first text numbers, in order, and the first key_count of them are the dict keys
 * to keep. Free the pickle even if this fails. */
ebb_status ebb_pickle_read(ebb_file_reader *input, const char *const *words, size_t word_count,
                           size_t key_count, ebb_pickle *pickle, ebb_error *err);
void ebb_pickle_free(ebb_pickle *pickle);

/* A value of the wrong type gives an empty result. Tuples and sets are lists, and booleans are
 * numbers. */
ebb_pickle_value ebb_pickle_get(const ebb_pickle *pickle, ebb_pickle_value dict, unsigned key);
ebb_pickle_list ebb_pickle_items(const ebb_pickle *pickle, ebb_pickle_value list);
uint32_t ebb_pickle_text(ebb_pickle_value value); /* its number among the texts, or EBB_NONE */
int64_t ebb_pickle_number(ebb_pickle_value value, int64_t otherwise); /* within 60 bits */

#endif
