/* Loans (ebb_lend): pages that must not move because the kernel, in a system call, or a device is
 * using them. A lent page stays where it is, in a frame or in slow memory. If the plan would move
 * one, the runtime falls back to paging. ebb_pager_take_back ends a loan. */
#ifndef EBB_LIB_RUNTIME_LOANS_H
#define EBB_LIB_RUNTIME_LOANS_H

#include "lib/runtime/runtime.h"

/* Waits for any copy of the pages, and lends them where they are. */
void ebb_loans_begin(ebb_runtime *runtime, ebb_page_range range, bool to_call);

/* Call before a loan that may last long. Fetches the pages if that leaves room for ops, and
 * otherwise evicts them. Never detaches a plan. Returns whether it evicted any. */
bool ebb_loans_place(ebb_runtime *runtime, uint64_t offset_bytes, ebb_page_range range);

/* Makes lent pages resident, exceeding the limit if necessary. False if a page is still in slow
 * memory because a system call is using it there. */
bool ebb_loans_make_resident(ebb_runtime *runtime, ebb_page_range range);

/* Lends the whole block that contains an offset until it is freed. Repeated calls do nothing. */
void ebb_loans_begin_until_freed(ebb_runtime *runtime, uint64_t offset_bytes);

/* Whether a heap block has a lent page in a frame. */
bool ebb_loans_hold_frames(const ebb_runtime *runtime, const ebb_heap_block *block);

#endif
