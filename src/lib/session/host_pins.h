/* The loans that the library makes for itself. */
#ifndef EBB_LIB_SESSION_HOST_PINS_H
#define EBB_LIB_SESSION_HOST_PINS_H

#include "lib/session/host_session.h"

/* Whether an address is in the runtime's range. Safe at any time, and it starts nothing. */
static inline bool ebb_is_in_runtime(const void *address) {
    uintptr_t reserved_bytes = ebb_the_session.reserved_bytes; /* which is set after the base */
    return (uintptr_t)address - ebb_the_session.base < reserved_bytes;
}

enum { EBB_CALL_BUFFERS = 16 };

/* The blocks' bytes that one system call is given. Only the counts and flags need be set. */
typedef struct {
    size_t count;
    bool lasting;  /* the kernel goes on using them after the call, so they are lent for life */
    bool deferred; /* they were not lent, and every move waits for the call instead */
    ebb_extent buffers[EBB_CALL_BUFFERS];
    ebb_page_range pages[EBB_CALL_BUFFERS];
} ebb_call_loan;

/* Adds a buffer in the runtime's range. Once the list is full, the nearest grows to include it. */
void ebb_call_loan_add(ebb_call_loan *loan, const void *address, size_t size_bytes);

/* These keep errno and are no points of cancellation. They may interrupt the library, or be called
 * by it. */
void ebb_call_loan_begin(ebb_call_loan *loan);
void ebb_call_loan_end(void *argument); /* the loan */

/* Records that the blocks now lent in frames stay there, so that a plan leaves room for them. */
void ebb_record_resident_loans(ebb_session *session);

#endif
