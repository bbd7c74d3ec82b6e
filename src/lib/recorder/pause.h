/* While it is paused the recorder writes next to nothing, but keeps count of what changes. When it
 * resumes it writes the frees of the older blocks and the births of the new ones that still live,
 * so every block in the trace is whole. Private to the recorder. */
#ifndef EBB_LIB_RECORDER_PAUSE_H
#define EBB_LIB_RECORDER_PAUSE_H

#include "protocol/spool_format.h"

#include <stdbool.h>

extern _Atomic bool ebb_the_pause;

/* A memory is 0 for the host's, or 1 + a GPU's number. A bit for each: whether the thread's open op
 * there began in a pause. */
extern _Thread_local uint64_t ebb_in_unseen_op __attribute__((tls_model("initial-exec")));

/* The site of such an op on a device, which its blocks may carry out of the pause. */
extern _Thread_local uint64_t ebb_unseen_site __attribute__((tls_model("initial-exec")));

/* One thread at a time calls these, in turn. `steps` went by unrecorded. */
void ebb_pause_begin(void);
void ebb_pause_end(uint64_t steps);

/* Each of the rest says whether the pause has dealt with something, which is then not written. */

/* An op is recorded with both its ends, or with neither. */
static inline bool ebb_pause_takes_op(unsigned memory) {
    bool unseen = ebb_the_pause;
    ebb_in_unseen_op |= (uint64_t)unseen << memory;
    return unseen;
}

static inline bool ebb_pause_takes_access(unsigned memory) {
    return ebb_the_pause || ebb_in_unseen_op >> memory & 1;
}

static inline bool ebb_pause_takes_op_end(unsigned memory) {
    bool unseen = ebb_in_unseen_op >> memory & 1;
    ebb_in_unseen_op &= ~(UINT64_C(1) << memory);
    return unseen;
}

/* Call these only if ebb_the_pause was set. They look again, under the lock. */
bool ebb_pause_takes_change(ebb_spooled_change change);
bool ebb_pause_takes_hold(unsigned memory, uint64_t address, unsigned why);
bool ebb_pause_takes_call(uint32_t correlation);

static inline bool ebb_pause_takes_birth(unsigned memory, uint64_t address, uint64_t size_bytes,
                                         uint32_t stream) {
    return ebb_the_pause && ebb_pause_takes_change((ebb_spooled_change){
                                address, size_bytes, .stream = stream, .kind = EBB_CHANGE_ALLOC,
                                .memory = (uint8_t)memory});
}

static inline bool ebb_pause_takes_death(unsigned memory, uint64_t address) {
    return ebb_the_pause && ebb_pause_takes_change((ebb_spooled_change){
                                address, .kind = EBB_CHANGE_FREE, .memory = (uint8_t)memory});
}

/* For what CUPTI hands over, perhaps long after the pause. */
bool ebb_pause_took_call(uint32_t correlation);
bool ebb_pause_took_time(int64_t time_ns);

#endif
