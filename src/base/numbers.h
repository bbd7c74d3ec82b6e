/* Small numeric helpers: rounding, comparison, hashing, seeded random numbers, the median and the
 * monotonic clock. */
#ifndef EBB_BASE_NUMBERS_H
#define EBB_BASE_NUMBERS_H

#include <stddef.h>
#include <stdint.h>
#include <time.h>

#define EBB_NONE UINT32_MAX /* no such index */
#define EBB_NAME_BYTES 255  /* an op's name is cut to this length */
#define EBB_KIB (UINT64_C(1) << 10)
#define EBB_MIB (UINT64_C(1) << 20)

/* These evaluate their arguments twice. */
#define EBB_MIN(a, b) ((a) < (b) ? (a) : (b))
#define EBB_MAX(a, b) ((a) > (b) ? (a) : (b))
#define EBB_COMPARE(a, b) (((a) > (b)) - ((a) < (b)))

/* For comparators: decides on this key unless it ties. */
#define EBB_ORDER_BY(a, b)                                                                         \
    do {                                                                                           \
        if ((a) != (b))                                                                            \
            return (a) < (b) ? -1 : 1;                                                             \
    } while (0)

static inline uint64_t ebb_divide_up(uint64_t value, uint64_t unit) {
    return (value + unit - 1) / unit;
}

static inline uint64_t ebb_round_up(uint64_t value, uint64_t unit) {
    return ebb_divide_up(value, unit) * unit;
}

/* The SplitMix64 finaliser. */
static inline uint64_t ebb_mix(uint64_t x) {
    x = (x ^ (x >> 30)) * UINT64_C(0xbf58476d1ce4e5b9);
    x = (x ^ (x >> 27)) * UINT64_C(0x94d049bb133111eb);
    return x ^ (x >> 31);
}

/* FNV-1a, of at most `max_bytes` bytes. */
static inline uint64_t ebb_hash_text(const char *text, size_t max_bytes) {
    uint64_t hash = UINT64_C(0xcbf29ce484222325);
    for (size_t i = 0; i < max_bytes && text[i]; i++)
        hash = (hash ^ (unsigned char)text[i]) * UINT64_C(0x100000001b3);
    return hash;
}

/* Appends a token to a polynomial hash, from which a prefix can be subtracted again. */
#define EBB_ROLLING_HASH_BASE UINT64_C(0x9e3779b97f4a7c15)
static inline uint64_t ebb_rolling_hash(uint64_t hash, uint64_t token) {
    return hash * EBB_ROLLING_HASH_BASE + token;
}

/* The factor that a token has gained once `length` more have been appended. */
static inline uint64_t ebb_rolling_hash_factor(size_t length) {
    uint64_t factor = 1;
    for (uint64_t base = EBB_ROLLING_HASH_BASE; length; length /= 2, base *= base)
        if (length % 2)
            factor *= base;
    return factor;
}

static inline uint64_t ebb_random(uint64_t *state) {
    return ebb_mix(*state += UINT64_C(0x9e3779b97f4a7c15));
}

/* In [0, 1). */
static inline double ebb_random_unit(uint64_t *state) {
    return (double)(ebb_random(state) >> 11) * 0x1p-53;
}

static inline int64_t ebb_now_ns(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (int64_t)now.tv_sec * 1000000000 + now.tv_nsec;
}

/* A page size for about `load_bytes` of memory, large enough that one mapping for each page stays
 * within the kernel's limit on mappings. */
static inline uint64_t ebb_page_for_load(uint64_t smallest_bytes, uint64_t load_bytes) {
    uint64_t page_bytes = EBB_MAX(smallest_bytes, 16 * EBB_KIB);
    while (load_bytes / page_bytes > 16384)
        page_bytes *= 2;
    return page_bytes;
}

int ebb_compare_u32(const void *a, const void *b);

/* The upper median of count > 0 values, which it sorts. */
int64_t ebb_median(int64_t *values, size_t count);

#endif
