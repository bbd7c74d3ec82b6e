/* Takes: short recordings that a process makes for its own planning. Each is a file in memory with
 * no name, which holds its chunks end to end, so no ending can leave one behind. One thread at a
 * time begins and ends them. */
#ifndef EBB_LIB_RECORDER_MEMORY_RECORDING_H
#define EBB_LIB_RECORDER_MEMORY_RECORDING_H

#include "base/error.h"

#include <stdbool.h>
#include <stdint.h>

/* In place of ebb_recorder_start. Between takes, nothing is recorded. */
void ebb_recorder_start_in_memory(uint64_t page_bytes);

/* It stops by itself, and says nothing, if its file would pass `most_bytes`. */
ebb_status ebb_memory_recording_begin(uint64_t most_bytes, ebb_error *err);
bool ebb_memory_recording_is_full(void);
unsigned ebb_memory_recording_id(void);         /* each has another, and none has 0 */
uint64_t ebb_memory_recording_last_order(void); /* the number of its latest record */

/* A new descriptor of the file, which may be read while it grows; or -1 with errno set. */
int ebb_memory_recording_dup(void);

/* Gives its memory back. Whoever is reading it must have finished. */
void ebb_memory_recording_end(void);

#endif
