/* Paused recording. While paused, the recorder only tracks the net allocations and frees. On
 * resuming it writes the frees of older blocks and the allocations of new ones that are still live,
 * so every block in the trace has a complete lifetime. Private to the recorder. */
#ifndef EBB_LIB_RECORDER_PAUSE_H
#define EBB_LIB_RECORDER_PAUSE_H

#include "protocol/spool_format.h"

#include <stdbool.h>

extern _Atomic bool ebb_the_pause;

/* `memory` is 0 for the host, or 1 + a GPU's number. A bit for each: whether the thread's open op
 * there began during a pause. */
extern _Thread_local uint64_t ebb_in_skipped_op __attribute__((tls_model("initial-exec")));

/* The call site of such an op on a GPU, for its blocks that outlive the pause. */
extern _Thread_local uint64_t ebb_skipped_op_site __attribute__((tls_model("initial-exec")));

/* Call these alternately, from one thread at a time. `steps` is how many were skipped. */
void ebb_pause_begin(void);
void ebb_pause_end(uint64_t steps);

/* Each of the rest returns whether the event belongs to a pause, and so must not be written. */

/* An op is recorded with both its ends, or with neither. */
static inline bool ebb_pause_skips_op(unsigned memory) {
    bool skipped = ebb_the_pause;
    ebb_in_skipped_op |= (uint64_t)skipped << memory;
    return skipped;
}

static inline bool ebb_pause_skips_access(unsigned memory) {
    return ebb_the_pause || ebb_in_skipped_op >> memory & 1;
}

static inline bool ebb_pause_skips_op_end(unsigned memory) {
    bool skipped = ebb_in_skipped_op >> memory & 1;
    ebb_in_skipped_op &= ~(UINT64_C(1) << memory);
    return skipped;
}

/* Call these only if ebb_the_pause was set. They check it again under the lock. */
bool ebb_pause_defers_change(ebb_spooled_change change);
bool ebb_pause_defers_no_swap(unsigned memory, uint64_t address, unsigned reason);
bool ebb_pause_skips_call(uint32_t correlation);

static inline bool ebb_pause_defers_alloc(unsigned memory, uint64_t address, uint64_t size_bytes,
                                          uint32_t stream) {
    return ebb_the_pause && ebb_pause_defers_change((ebb_spooled_change){
                                address, size_bytes, .stream = stream, .kind = EBB_CHANGE_ALLOC,
                                .memory = (uint8_t)memory});
}

static inline bool ebb_pause_defers_free(unsigned memory, uint64_t address) {
    return ebb_the_pause && ebb_pause_defers_change((ebb_spooled_change){
                                address, .kind = EBB_CHANGE_FREE, .memory = (uint8_t)memory});
}

/* For CUPTI records, which may arrive long after the pause. */
bool ebb_pause_contains_call(uint32_t correlation);
bool ebb_pause_contains_time(int64_t time_ns);

#endif
