/* Takes: short recordings that a process makes for its own planning. Each is a file in memory with
 * no name, which holds its chunks end to end, so no ending can leave one behind. One thread at a
 * time begins and ends them. */
#ifndef EBB_RECORD_TAKE_H
#define EBB_RECORD_TAKE_H

#include <stdbool.h>
#include <stdint.h>

/* In place of ebb_recorder_start. Between takes, nothing is recorded. */
void ebb_recorder_stand_by(uint64_t page_bytes);

/* Records into an empty file, which it borrows until the take is closed. It stops by itself, and
 * says nothing, if the file would pass `most_bytes`. */
void ebb_take_begin(int fd, uint64_t most_bytes);
bool ebb_take_is_full(void);

/* After the first, only what CUPTI still owes is written; after the second, nothing. */
void ebb_take_end(void);
void ebb_take_close(void);

#endif
