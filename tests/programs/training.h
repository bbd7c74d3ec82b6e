/* A training step for the programs that test ebb_lend, and helpers that find which file backs an
 * address. */
#ifndef EBB_TESTS_TRAINING_H
#define EBB_TESTS_TRAINING_H

#include <ebbtide/ebbtide.h>

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { LAYERS = 8, LAYER_BYTES = 256 << 10 };

#define REQUIRE(condition) require(condition, #condition)

static inline void require(bool met, const char *condition) {
    if (met)
        return;
    fprintf(stderr, "not so: %s\n", condition);
    _exit(1);
}

static inline char *filled(size_t size_bytes, int value) {
    char *block = ebb_alloc(size_bytes);
    REQUIRE(block != NULL);
    return memset(block, value, size_bytes);
}

static inline bool is_all(const char *bytes, size_t size_bytes, int value) {
    return bytes[0] == (char)value && memcmp(bytes, bytes + 1, size_bytes - 1) == 0;
}

static inline void name_in_op(const void *block) {
    ebb_op_begin("name", &(ebb_access){block, EBB_READ}, 1);
    ebb_op_end();
}

static char *weights[LAYERS];

static inline void make_weights(void) {
    for (int i = 0; i < LAYERS; i++)
        weights[i] = filled(LAYER_BYTES, i);
}

/* Each op needs two blocks. `between` is called after each, if it is not NULL. */
static inline void train(int step, void (*between)(void)) {
    for (int i = 0; i < LAYERS; i++) {
        ebb_op_begin("layer", &(ebb_access){weights[i], EBB_READ_WRITE}, 1);
        char *scratch = filled(LAYER_BYTES, i + step + 1);
        REQUIRE(is_all(weights[i], LAYER_BYTES, i + step));
        memcpy(weights[i], scratch, LAYER_BYTES);
        ebb_free(scratch);
        ebb_op_end();
        if (between)
            between();
    }
    ebb_step();
}

typedef struct {
    uint64_t offset_bytes; /* in the file that is mapped */
    bool in_frames, shared;
} backing;

static inline backing backing_of(const void *address) {
    FILE *maps = fopen("/proc/self/maps", "re");
    char line[4096], *rest;
    backing found = {0};
    REQUIRE(maps != NULL);
    while (fgets(line, sizeof line, maps)) {
        uintptr_t first = strtoull(line, &rest, 16), end = strtoull(rest + 1, &rest, 16);
        if (first <= (uintptr_t)address && (uintptr_t)address < end)
            found = (backing){strtoull(rest + 6, NULL, 16) + ((uintptr_t)address - first),
                              strstr(rest, "memfd:ebbtide") != NULL, rest[4] == 's'};
    }
    fclose(maps);
    return found;
}

static inline bool is_on_disk(const void *address) {
    backing now = backing_of(address);
    return now.shared && !now.in_frames;
}

static inline bool has_stayed(const void *address, backing before) {
    backing now = backing_of(address);
    return now.in_frames == before.in_frames && now.shared == before.shared &&
           (!now.shared || now.offset_bytes == before.offset_bytes);
}

#endif
