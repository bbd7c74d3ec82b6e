/* A set of small integers that finds a value's neighbours in a few steps. */
#ifndef EBB_TOOL_PLACE_SUCCESSOR_SET_H
#define EBB_TOOL_PLACE_SUCCESSOR_SET_H

#include <stdint.h>

enum { EBB_MARK_LEVELS = 6 }; /* of 64 ways each, which covers 32 bits */

typedef struct {
    uint64_t *words[EBB_MARK_LEVELS]; /* a bit says that the word below it is not zero */
} ebb_marks;

ebb_marks ebb_marks_new(uint32_t largest);
void ebb_marks_free(ebb_marks *marks);

void ebb_marks_add(ebb_marks *marks, uint32_t value);
void ebb_marks_remove(ebb_marks *marks, uint32_t value);

/* The nearest mark strictly above or below the value. There must be one. */
uint32_t ebb_marks_above(const ebb_marks *marks, uint32_t value);
uint32_t ebb_marks_below(const ebb_marks *marks, uint32_t value);

#endif
