/* Pauses, resumes and stops the recorder, on request or at a given step. Thread-safe, but not for
 * use in a forked child. */
#ifndef EBB_LIB_RECORDER_RECORDER_CONTROL_H
#define EBB_LIB_RECORDER_RECORDER_CONTROL_H

#include "protocol/control/message.h"

/* For ebb_recorder_start. Borrows the spool's path, which is NULL for memory recordings. */
void ebb_recorder_control_init(const char *spool, int64_t began_ns, uint64_t step_limit);

/* Carries out a request, or puts the reason for failure in the reply. */
void ebb_recorder_handle_request(const ebb_ctl_request *request, ebb_ctl_reply *reply);

/* Pauses before the first event, for `steps` marks, or with 0 until resumed. */
void ebb_recorder_skip_steps(uint64_t steps);

/* Sets a callback that runs, with no recorder lock held, before the spool is read. */
void ebb_recorder_on_flush(void (*flush)(void));

#endif
