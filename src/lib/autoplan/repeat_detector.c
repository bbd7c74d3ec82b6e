#include "lib/autoplan/repeat_detector.h"

enum { MIN_OPS = 32, REPEATS = 3 };

/* Knuth-Morris-Pratt borders of the reversed sequence: a suffix's shortest period is its length
 * minus its longest border. */
static bool ends_in_repeats(const uint32_t *op_hashes, size_t count) {
    const uint32_t *last = op_hashes + count - 1;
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

bool ebb_detect_repeats(ebb_repeat_detector *detector) {
    size_t count = detector->op_hashes.count;
    if (count < MIN_OPS || count < detector->next_check)
        return false;
    bool found = ends_in_repeats(detector->op_hashes.at, count);
    detector->next_check = count + count / (found ? 2 : 8);
    return found;
}
