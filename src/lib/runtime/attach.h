#ifndef EBB_LIB_RUNTIME_ATTACH_H
#define EBB_LIB_RUNTIME_ATTACH_H

#include "lib/runtime/arena.h"

/* At a step's beginning, matches the heap's blocks with the script's survivors, opens the arena,
 * and adopts those that the plan swaps. Returns NULL, or why the plan does not suit the program.
 * A wrong match is safe: it shows as a mismatch later. Unless thread is 0, only its blocks count.
 * `first_step` says that the program has made only one. */
const char *ebb_attach(ebb_arena *arena, int thread, bool first_step);

#endif
