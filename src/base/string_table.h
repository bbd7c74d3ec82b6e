/* A table of interned strings, numbered from 0 as they first appear. All zeros is empty. */
#ifndef EBB_BASE_STRING_TABLE_H
#define EBB_BASE_STRING_TABLE_H

#include "base/alloc.h"
#include "base/hash_map.h"

typedef struct {
    EBB_VEC(char) text;
    EBB_VEC(size_t) starts;
    ebb_map by_hash;
} ebb_names;

uint32_t ebb_names_add(ebb_names *names, const char *text);
uint32_t ebb_names_find(const ebb_names *names, const char *text); /* or EBB_NONE */
void ebb_names_free(ebb_names *names);

/* Valid until the next addition. */
static inline const char *ebb_name(const ebb_names *names, uint32_t index) {
    return names->text.at + names->starts.at[index];
}

#endif
