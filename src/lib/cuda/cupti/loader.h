/* Loads libcupti at run time, and checks that its records have the layout that we expect. */
#ifndef EBB_LIB_CUDA_CUPTI_LOADER_H
#define EBB_LIB_CUDA_CUPTI_LOADER_H

#include "base/error.h"

#include <cupti_activity.h>
#include <cupti_callbacks.h>
#include <cupti_version.h>
#include <stdbool.h>

// clang-format off
#define EBB_CUPTI_CALLS(X) \
    X(cuptiActivityDisable) X(cuptiActivityEnable) X(cuptiActivityFlushAll) \
    X(cuptiActivityGetNextRecord) X(cuptiActivityGetNumDroppedRecords) \
    X(cuptiActivityRegisterCallbacks) X(cuptiActivityRegisterTimestampCallback) \
    X(cuptiEnableCallback) X(cuptiGetCallbackName) X(cuptiGetResultString) X(cuptiGetVersion) \
    X(cuptiSubscribe) X(cuptiUnsubscribe)
// clang-format on

/* These came with CUDA 12.5 and 13.0, and are NULL before. */
#define EBB_CUPTI_NEWER_CALLS(X) X(cuptiActivityEnableDriverApi) X(cuptiSubscribe_v2)

#define EBB_CUPTI_FIELD(name) __typeof__(name) *name; // NOLINT(bugprone-macro-parentheses)
typedef struct {
    EBB_CUPTI_CALLS(EBB_CUPTI_FIELD)
    EBB_CUPTI_NEWER_CALLS(EBB_CUPTI_FIELD)
    int (*inject_nvtx)(void *get_export_table); /* may be NULL */
} ebb_cupti_calls;

extern ebb_cupti_calls ebb_cupti;

/* Fills ebb_cupti, once. Returns NULL, or the reason why no usable CUPTI was found. */
const char *ebb_cupti_load(void);

/* Fails with "CUPTI's NAME returned ERROR" unless the result is success. */
#define EBB_CUPTI(err, name, ...) ebb_cupti_check(#name, ebb_cupti.name(__VA_ARGS__), err)
ebb_status ebb_cupti_check(const char *name, CUptiResult result, ebb_error *err);

#endif
