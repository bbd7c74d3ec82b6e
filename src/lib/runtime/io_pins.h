/* I/O pins, as ebb_lend makes: pages that must not move because the kernel, in a system call, or a
 * device is using them. Such a page stays where it is, in a frame or in slow memory. If the plan
 * would move one, the runtime falls back to paging. ebb_pager_io_unpin ends a pin. */
#ifndef EBB_LIB_RUNTIME_IO_PINS_H
#define EBB_LIB_RUNTIME_IO_PINS_H

#include "lib/runtime/runtime.h"

/* Both wait for any copy of the pages. The second then pins them where they are. */
void ebb_io_pins_await_copies(ebb_runtime *runtime, ebb_page_range range);
void ebb_io_pins_begin(ebb_runtime *runtime, ebb_page_range range, bool to_call);

/* Call before a pin that may last long. Fetches the pages if that leaves room for ops, and
 * otherwise evicts them. Never detaches a plan. Returns whether it evicted any. */
bool ebb_io_pins_place(ebb_runtime *runtime, uint64_t offset_bytes, ebb_page_range range);

/* Makes I/O-pinned pages resident, exceeding the limit if necessary. False if a page is still in
 * slow memory because a system call is using it there. */
bool ebb_io_pins_make_resident(ebb_runtime *runtime, ebb_page_range range);

/* Pins the whole block that contains an offset until it is freed. Repeated calls do nothing. */
void ebb_io_pins_begin_until_freed(ebb_runtime *runtime, uint64_t offset_bytes);

/* Whether a heap block has an I/O-pinned page in a frame. */
bool ebb_io_pins_hold_frames(const ebb_runtime *runtime, const ebb_heap_block *block);

#endif
