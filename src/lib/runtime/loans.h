/* Lending pages to code that a move would harm: the kernel, in a system call, or a device. A lent
 * page stays where it is, in a frame or in slow memory. A plan that wants to move one is left.
 * Loans end by ebb_pager_take_back. */
#ifndef EBB_LIB_RUNTIME_LOANS_H
#define EBB_LIB_RUNTIME_LOANS_H

#include "lib/runtime/runtime.h"

/* Ends any copy of the pages that is in flight, and lends them where they are. */
void ebb_loans_begin(ebb_runtime *runtime, ebb_page_range range, bool to_call);

/* Before a loan that may be long: fetches the pages if ops will still have room, and otherwise
 * sends them to slow memory. It never leaves a plan. Returns whether it sent any. */
bool ebb_loans_place(ebb_runtime *runtime, uint64_t offset_bytes, ebb_page_range range);

/* Puts lent pages in frames, beyond the limit if need be. False if some page is still in slow
 * memory, as it is while a system call uses it there. */
bool ebb_loans_make_resident(ebb_runtime *runtime, ebb_page_range range);

/* Lends the whole block that holds a byte, once, until it is freed. */
void ebb_loans_begin_until_freed(ebb_runtime *runtime, uint64_t offset_bytes);
void ebb_loans_end_at_free(ebb_runtime *runtime, uint64_t block_offset_bytes);

/* Whether a heap block has a lent page in a frame. */
bool ebb_loans_hold_frames(const ebb_runtime *runtime, const ebb_heap_block *block);

#endif
