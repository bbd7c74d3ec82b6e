/* Keeps the arena's frames consecutive, for a backend that remaps. Each run of consecutive frames
 * costs a system call whenever it is mapped. Paging scatters them before a plan is attached, and a
 * flexible plan a little more in every step, since it lends frames to the pager (idle_frames.h). */
#ifndef EBB_LIB_RUNTIME_FRAME_ORDER_H
#define EBB_LIB_RUNTIME_FRAME_ORDER_H

#include "lib/runtime/arena.h"

/* Call after each step on plan. A sort is due after the first, when the arena has all its frames,
 * and again once the gaps have cost as much as a sort does. */
void ebb_frame_order_note_step(ebb_arena *arena, bool is_first);

/* Call with no op open. Gives consecutive frames to the pages that hold nothing, and makes each
 * page's frame its home (home_frames.h). Under a flexible plan, windows are swapped out meanwhile.
 */
void ebb_arena_sort_frames(ebb_arena *arena);

#endif
