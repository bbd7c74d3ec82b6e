/* Records the kernels, copies and NVTX ranges that CUPTI reports. Thread-safe. Implemented in
 * gpu_allocs_and_ops.c. */
#ifndef EBB_LIB_RECORDER_GPU_ACTIVITY_H
#define EBB_LIB_RECORDER_GPU_ACTIVITY_H

#include "protocol/gpu.h"
#include "protocol/spool_format.h"

bool ebb_record_is_in_device_op(void); /* this thread */

/* This thread is making a driver call that may queue work. The program's work is attributed to the
 * thread's open op; ebbtide's own is left out. False once recording has stopped. */
bool ebb_record_driver_call(uint32_t correlation, bool is_programs);

/* Dropped if `recording_id`, from ebb_memory_recording_id, is out of date: a later recording lacks
 * the work's driver call, so the work would seem to have bypassed the interposer. */
void ebb_record_work(unsigned recording_id, const char *name, const ebb_spooled_work *work);

void ebb_record_marker(const char *name, const ebb_spooled_marker *marker);
void ebb_record_work_complete(void);

/* As ebb_record_missing_data, but also after recording has stopped. */
void ebb_record_late_missing_data(const char *what);

/* A note for the trace that does not prevent swapping. Stored once for each text, and not
 * printed. */
void ebb_record_device_note(const char *what);

#endif
