/* PyTorch's profiler links these, and carries on when they fail. They read no arguments, so they
 * are declared here without any. */
#include "../observer.h"

#include <cupti_result.h>

#define UNMODELLED(name)                                                                           \
    DBL_EXPORT CUptiResult name(void) {                                                            \
        return CUPTI_ERROR_NOT_SUPPORTED;                                                          \
    }

UNMODELLED(cuptiActivityEnableCudaEventDeviceTimestamps)
UNMODELLED(cuptiActivityEnableRuntimeApi)
UNMODELLED(cuptiActivityPopExternalCorrelationId)
UNMODELLED(cuptiActivityPushExternalCorrelationId)
UNMODELLED(cuptiActivitySetAttribute)
