/* The recorder inside the program. It only appends records to the spool. If it cannot, it says so
 * once and counts what it loses, so a trace is always a true beginning of what happened. */
#ifndef EBB_LIB_RECORDER_RECORDER_H
#define EBB_LIB_RECORDER_RECORDER_H

#include "ebbtide/ebbtide.h"
#include "protocol/gpu.h"

#include <stdbool.h>

#include <stdint.h>

/* Stops by itself after `steps` marks of the host or of any one GPU, unless that is 0. Makes no
 * file until the first event. */
void ebb_recorder_start(const char *directory, uint64_t steps, uint64_t page_bytes);

/* Whether it would keep a record now. It keeps none between takes. */
bool ebb_recorder_is_writing(void);

/* These are safe from any thread. Record an allocation after it and a free before it, so that an
 * address has one owner at a time. */
void ebb_record_alloc(const void *address, uint64_t size_bytes);
void ebb_record_free(const void *address);
void ebb_record_op(const char *name, uint64_t name_hash, const ebb_access *accesses, size_t count);
void ebb_record_accesses(const ebb_access *accesses, size_t count); /* more, for the open op */
void ebb_record_loan(const void *address);                      /* whose block no plan may swap */
void ebb_record_loan_edge(const void *address, bool beginning); /* of any other loan */
void ebb_record_op_end(void);
void ebb_record_step(ebb_gpu_set gpus); /* of the host, and of these */

/* This thread has waited for paging from then until now. Does nothing if there is no recorder. */
void ebb_record_paging(int64_t began_ns);

#endif
