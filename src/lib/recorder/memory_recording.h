/* Short in-memory recordings that a process makes for automatic planning. Each is a memfd that
 * holds spool chunks end to end, so a crash leaves no file behind. One thread at a time begins and
 * ends them. spool_writer.c holds their state. */
#ifndef EBB_LIB_RECORDER_MEMORY_RECORDING_H
#define EBB_LIB_RECORDER_MEMORY_RECORDING_H

#include "base/error.h"

#include <stdbool.h>
#include <stdint.h>

/* Call in place of ebb_recorder_start. Nothing is recorded between memory recordings. */
void ebb_recorder_start_in_memory(uint64_t page_bytes);

/* Recording stops silently when the file would exceed `max_bytes`. */
ebb_status ebb_memory_recording_begin(uint64_t max_bytes, ebb_error *err);
bool ebb_memory_recording_is_full(void);
unsigned ebb_memory_recording_id(void);         /* unique; 0 for a spool */
uint64_t ebb_memory_recording_last_order(void); /* the sequence number of its latest record */

/* A new descriptor of the file, which may be read while it grows; or -1 with errno set. */
int ebb_memory_recording_dup(void);

/* Frees its memory. Any reader must have finished. */
void ebb_memory_recording_end(void);

#endif
