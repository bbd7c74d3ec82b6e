/* Attaches a plan to a running program, by matching its live blocks with those that the plan
 * expects. */
#ifndef EBB_LIB_RUNTIME_ATTACH_H
#define EBB_LIB_RUNTIME_ATTACH_H

#include "lib/runtime/arena.h"

/* Call at a step boundary. Matches the heap's blocks with the plan's live-in blocks, opens the
 * arena, and adopts those that the plan swaps. Returns NULL, or why the plan does not fit the
 * program. A wrong match is safe: it causes a mismatch later. Unless `thread` is 0, only that
 * thread's blocks count. `first_step` says that the program has run only one step. */
const char *ebb_attach(ebb_arena *arena, int thread, bool first_step);

#endif
