/* Internal declarations of the double of libcupti. */
#ifndef CUDA_DOUBLE_RECORDS_H
#define CUDA_DOUBLE_RECORDS_H

#include "../observer.h"
#include "base/alloc.h"
#include "base/numbers.h"

/* Whatever the header declares and we define is exported. */
#pragma GCC visibility push(default)
#include <cupti.h>
#pragma GCC visibility pop

typedef union {
    CUpti_ActivityKind kind;
    CUpti_ActivityKernel10 kernel;
    CUpti_ActivityMemcpy6 copy;
    CUpti_ActivityMemset4 set;
    CUpti_ActivityAPI call;
    CUpti_ActivityMarker2 marker;
} dbl_activity;

/* buffers.c. A record of unfinished work holds back its buffer until its token is finished. */
void dbl_add(const dbl_activity *record);
void *dbl_add_unfinished(const dbl_activity *record);
void dbl_finish(void *token, uint64_t start, uint64_t end);
void dbl_count_drop(void);

/* activity.c */
bool dbl_is_enabled(CUpti_ActivityKind kind);
uint64_t dbl_timestamp(void);
uint32_t dbl_correlation(uint32_t id); /* 0 while CUPTI would give none */
void dbl_attach(void);                 /* to the driver */

/* callbacks.c */
void dbl_call_back(dbl_call_note *note);
bool dbl_is_taken(void);

#endif
