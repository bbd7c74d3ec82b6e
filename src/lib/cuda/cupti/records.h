/* Turns what CUPTI reports into records: each driver call as it is made, and later the work that it
 * queued. Nothing here may call CUDA. */
#ifndef EBB_LIB_CUDA_CUPTI_RECORDS_H
#define EBB_LIB_CUDA_CUPTI_RECORDS_H

#include "base/error.h"

#include <cupti_activity.h>
#include <cupti_callbacks.h>
#include <stdbool.h>

/* Has CUPTI report the driver calls that can queue work. */
ebb_status ebb_cupti_enable_callbacks(CUpti_SubscriberHandle subscriber, ebb_error *err);

/* CUPTI's callbacks. They record nothing after ebb_cupti_ignore_records. */
void ebb_cupti_on_call(void *unused, CUpti_CallbackDomain domain, CUpti_CallbackId id,
                       const void *data);
void ebb_cupti_buffer_requested(uint8_t **buffer, size_t *size_bytes, size_t *most_records);
void ebb_cupti_buffer_completed(CUcontext context, uint32_t stream, uint8_t *buffer,
                                size_t size_bytes, size_t valid_bytes);

/* Records as missing data anything that CUPTI has dropped. */
void ebb_cupti_count_drops(CUcontext context, uint32_t stream);

void ebb_cupti_ignore_records(void);
void ebb_cupti_accept_records(void); /* resets the state for a new recording */

void ebb_cupti_note_started(void); /* every kind of record is enabled */

/* Whether a call outside any op has queued work without passing through the interposer. */
bool ebb_cupti_has_seen_bypass(void);

/* Whether recording has stopped and the GPU has finished the last recorded work. */
bool ebb_cupti_is_past_recording(void);

#endif
