/* A runtime backend that stands in for a device on which mapping is expensive. A window stays
 * mapped to its frames while it is swapped out, so a missed wait or a wrong reuse of frames gives
 * wrong bytes. Each copy happens either as early or as late as is legal. */
#ifndef EBB_TESTS_STATIC_BACKEND_H
#define EBB_TESTS_STATIC_BACKEND_H

#include "lib/runtime/backend.h"

typedef struct {
    ebb_backend backend;
    int fds[2]; /* slow memory, and the frames */
    uint64_t random;
    uint32_t fail_one_in; /* calls; 0 for never */
    uint64_t mappings;    /* made or removed so far */
} static_backend;

void static_backend_open(static_backend *b, uint64_t page_bytes, uint64_t seed);
void static_backend_close(static_backend *b);

#endif
