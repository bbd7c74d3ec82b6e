#include "base/numbers.h"

#include <stdlib.h>

int ebb_compare_u32(const void *a, const void *b) {
    return EBB_COMPARE(*(const uint32_t *)a, *(const uint32_t *)b);
}

static int compare_i64(const void *a, const void *b) {
    return EBB_COMPARE(*(const int64_t *)a, *(const int64_t *)b);
}

int64_t ebb_median(int64_t *values, size_t count) {
    qsort(values, count, sizeof *values, compare_i64);
    return values[count / 2];
}
