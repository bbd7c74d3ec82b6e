/* A set of small integers with fast successor and predecessor queries: a 64-ary tree of bits. */
#ifndef EBB_TOOL_PLACE_SUCCESSOR_SET_H
#define EBB_TOOL_PLACE_SUCCESSOR_SET_H

#include <stdint.h>

enum { EBB_SUCCESSOR_LEVELS = 6 }; /* of 64 ways each, which covers 32 bits */

typedef struct {
    uint64_t *words[EBB_SUCCESSOR_LEVELS]; /* a bit says that the word below it is not zero */
} ebb_successor_set;

ebb_successor_set ebb_successor_set_new(uint32_t largest);
void ebb_successor_set_free(ebb_successor_set *set);

void ebb_successor_set_add(ebb_successor_set *set, uint32_t value);
void ebb_successor_set_remove(ebb_successor_set *set, uint32_t value);

/* The nearest member strictly above or below the value. There must be one. */
uint32_t ebb_successor(const ebb_successor_set *set, uint32_t value);
uint32_t ebb_predecessor(const ebb_successor_set *set, uint32_t value);

#endif
