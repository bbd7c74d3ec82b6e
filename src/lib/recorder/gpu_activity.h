/* Recording what CUPTI reports, for the device's timeline. Safe from any thread. */
#ifndef EBB_LIB_RECORDER_GPU_ACTIVITY_H
#define EBB_LIB_RECORDER_GPU_ACTIVITY_H

#include "protocol/gpu.h"
#include "protocol/spool_format.h"

bool ebb_record_is_in_device_op(void); /* this thread */

/* This thread is making a driver call that may queue work. The program's is timed with the thread's
 * open op, and any other is left out. False once the recording has stopped. */
bool ebb_record_driver_call(uint32_t correlation, bool is_programs);

void ebb_record_work(const char *name, const ebb_spooled_work *work);
void ebb_record_marker(const char *name, const ebb_spooled_marker *marker);
void ebb_record_work_complete(void);

/* A gap in what was recorded, which may come to light after recording has stopped. */
void ebb_record_late_missing_data(const char *what);

/* Something worth knowing that is not a gap. Kept once for each text, and not said. */
void ebb_record_device_note(const char *what);

#endif
