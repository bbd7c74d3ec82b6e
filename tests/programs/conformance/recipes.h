/* The conformance program's work that can be replayed, and its recipes for ebbtide. */
#ifndef CONFORMANCE_RECIPES_H
#define CONFORMANCE_RECIPES_H

#include "kernels.h"

#include <stdbool.h>

typedef struct {
    enum { FOLD_WORK, FILL_WORK, COPY_WORK } kind;
    fold_arguments arguments; /* a fill's value is the salt, and a copy is from `a` */
    CUstream stream;
} replayable_work;

/* Queues the work of the open op and, with --recipes, offers to replay it. `allocated` says that
 * the op has allocated its result. */
void run_replayable(const replayable_work *work, bool allocated);

#endif
