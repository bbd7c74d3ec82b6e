/* When the recorder pauses, resumes and stops: on request, or at a step mark. Safe from any thread,
 * but not in a forked child. */
#ifndef EBB_LIB_RECORDER_RECORDER_CONTROL_H
#define EBB_LIB_RECORDER_RECORDER_CONTROL_H

#include "protocol/control/message.h"

/* For ebb_recorder_start. Borrows the spool's path, which is NULL for takes. */
void ebb_recorder_control_init(const char *spool, int64_t began_ns, uint64_t step_limit);

/* Obeys a request, or says in the reply why not. */
void ebb_recorder_handle_request(const ebb_ctl_request *request, ebb_ctl_reply *reply);

/* Pauses before the first event, until `steps` marks have gone by, or with 0 until asked. */
void ebb_recorder_skip_steps(uint64_t steps);

/* Called, under no lock of the recorder's, before someone reads the spool. */
void ebb_recorder_on_flush(void (*flush)(void));

#endif
