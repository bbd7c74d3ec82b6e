/* Records the program's host allocations, ops and steps by appending to the spool. If writing
 * fails, it warns once and counts the lost events, so a trace is always a complete prefix of the
 * run, except for marked pauses. */
#ifndef EBB_LIB_RECORDER_RECORDER_H
#define EBB_LIB_RECORDER_RECORDER_H

#include "ebbtide/ebbtide.h"
#include "protocol/budget_failure.h"
#include "protocol/gpu.h"

#include <stdbool.h>
#include <stdint.h>

/* Stops after `steps` marks of the host or of any one GPU, unless that is 0. Creates no file until
 * the first event. */
void ebb_recorder_start(const char *directory, uint64_t steps, uint64_t page_bytes);

/* Whether a record would be written now. False between memory recordings. */
bool ebb_recorder_is_writing(void);

/* These are thread-safe. Record an allocation after making it and a free before making it, so that
 * an address has one owner at a time. */
void ebb_record_alloc(const void *address, uint64_t size_bytes);
void ebb_record_free(const void *address);
void ebb_record_op(const char *name, uint64_t name_hash, const ebb_access *accesses, size_t count);
void ebb_record_accesses(const ebb_access *accesses, size_t count); /* more, for the open op */
void ebb_record_io_pin_until_freed(const void *address); /* whose block no plan may swap */
void ebb_record_io_pin_change(const void *address, bool beginning); /* of any other I/O pin */
void ebb_record_op_end(void);
void ebb_record_step(ebb_gpu_set gpus); /* of the host, and of these */

/* The program has called ebb_use_recipes. It holds for this recording and all later ones, and may
 * be called whether or not the recorder has started. */
void ebb_record_uses_recipes(void);

/* The thread's open op on this GPU, or on the host if it is -1, has offered a recipe. */
void ebb_record_replayable(int device);

/* A host block's address has been given to other code, so no plan may drop the block. */
void ebb_record_host_escape(const void *address);

/* An allocation on this GPU, or on the host if it is -1, did not fit in the budget. */
void ebb_record_failure(int device, const ebb_budget_failure *failure);

/* This thread has waited for paging from then until now. Does nothing if there is no recorder. */
void ebb_record_paging(int64_t began_ns);

#endif
