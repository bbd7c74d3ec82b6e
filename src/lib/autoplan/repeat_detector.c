#include "lib/autoplan/repeat_detector.h"

enum { FEWEST_BEATS = 32, REPEATS = 3 };

/* Knuth, Morris and Pratt's borders, of the beats read backwards: an ending of some length with a
 * border has the difference as its shortest period. */
static bool ends_in_repeats(const uint32_t *beats, size_t count) {
    const uint32_t *last = beats + count - 1;
    uint32_t *borders = EBB_NEW(uint32_t, count);
    bool found = false;
    for (size_t i = 1, border = 0; !found && i < count; i++) {
        while (border && *(last - i) != *(last - border))
            border = borders[border - 1];
        border += *(last - i) == *(last - border);
        borders[i] = (uint32_t)border;
        found = 2 * (i + 1) >= count && i + 1 > REPEATS * (i + 1 - border);
    }
    free(borders);
    return found;
}

bool ebb_detect_repeats(ebb_repeat_detector *c) {
    size_t count = c->beats.count;
    if (count < FEWEST_BEATS || count < c->next_look)
        return false;
    bool found = ends_in_repeats(c->beats.at, count);
    c->next_look = count + count / (found ? 2 : 8);
    return found;
}
