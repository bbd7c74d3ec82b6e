/* What the CUDA test programs share: the words of their command line, and checked calls. */
#ifndef EBB_TESTS_CUDA_PROGRAM_H
#define EBB_TESTS_CUDA_PROGRAM_H

#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define CHECK(call) check(call, #call)

static char **words; /* main sets it */

static inline bool wants(const char *word) {
    for (char **given = words; *given; given++)
        if (strcmp(*given, word) == 0)
            return true;
    return false;
}

static inline void check(int result, const char *call) {
    if (!result)
        return;
    fprintf(stderr, "%s gave %d\n", call, result);
    exit(1);
}

#endif
