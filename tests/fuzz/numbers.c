/* A custom libFuzzer mutator for text formats. Random byte changes mostly fail in the syntax, so
 * half of all mutations replace a whole number, with another from the text or one near a power of
 * two. */
#include "base/numbers.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

size_t LLVMFuzzerMutate(uint8_t *bytes, size_t count, size_t capacity);
size_t LLVMFuzzerCustomMutator(uint8_t *bytes, size_t count, size_t capacity, unsigned seed);

typedef struct {
    size_t begin, end;
    uint64_t value;
} number;

/* Empty if there is none after the place that is drawn. */
static number draw_number(const uint8_t *bytes, size_t count, uint64_t *state) {
    number found = {.begin = ebb_random(state) % (count + 1)};
    while (found.begin < count && !isdigit(bytes[found.begin]))
        found.begin++;
    while (found.begin && isdigit(bytes[found.begin - 1]))
        found.begin--;
    for (found.end = found.begin; found.end < count && isdigit(bytes[found.end]); found.end++)
        found.value = 10 * found.value + bytes[found.end] - '0';
    return found;
}

static size_t replace_number(uint8_t *bytes, size_t count, size_t capacity, uint64_t *state) {
    number old = draw_number(bytes, count, state);
    uint64_t choices[] = {old.value, draw_number(bytes, count, state).value,
                          UINT64_C(1) << ebb_random(state) % 64};
    uint64_t value = choices[ebb_random(state) % 3];
    char text[24];
    size_t length =
        (size_t)snprintf(text, sizeof text, "%" PRIu64, value + ebb_random(state) % 3 - 1);
    size_t total = count - (old.end - old.begin) + length;
    if (old.begin == old.end || total > capacity)
        return count;
    memmove(bytes + old.begin + length, bytes + old.end, count - old.end);
    memcpy(bytes + old.begin, text, length);
    return total;
}

size_t LLVMFuzzerCustomMutator(uint8_t *bytes, size_t count, size_t capacity, unsigned seed) {
    uint64_t state = seed;
    if (ebb_random(&state) % 2)
        return LLVMFuzzerMutate(bytes, count, capacity);
    for (uint64_t left = 1 + ebb_random(&state) % 4; left; left--)
        count = replace_number(bytes, count, capacity, &state);
    return count;
}
