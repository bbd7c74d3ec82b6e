/* Takes back the frames that the arena has lent to the pager (idle_frames.h). A page gets the frame
 * that it had when they were last sorted, its home, so that they stay in order (frame_order.h). */
#ifndef EBB_LIB_RUNTIME_HOME_FRAMES_H
#define EBB_LIB_RUNTIME_HOME_FRAMES_H

#include "lib/runtime/arena.h"

/* For those of these pages that have no frame: gives each its home if that holds nothing, and frees
 * the frames of the pager's unused pages for the rest. */
void ebb_take_back_frames(ebb_arena *arena, ebb_page_range range);

#endif
