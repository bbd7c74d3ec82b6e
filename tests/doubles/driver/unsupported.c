/* Functions that torch looks up before it uses expandable segments, but calls only to share memory
 * with another process. Each one fails. */
#include "entry_points.h"

#define ABSENT(name, since, ...)                                                                   \
    static CUresult do_##name(void) {                                                              \
        return CUDA_ERROR_NOT_SUPPORTED;                                                           \
    }                                                                                              \
    DBL_EXPORTED(name, do_##name, since, DBL_INIT, false, (__VA_ARGS__), ())

#pragma GCC diagnostic ignored "-Wunused-parameter"

// NOLINTBEGIN(misc-unused-parameters)
ABSENT(cuMemExportToShareableHandle, 10020, void *shared, CUmemGenericAllocationHandle handle,
       CUmemAllocationHandleType type, unsigned long long flags)
ABSENT(cuMemImportFromShareableHandle, 10020, CUmemGenericAllocationHandle *handle, void *shared,
       CUmemAllocationHandleType type)
ABSENT(cuMemRetainAllocationHandle, 11000, CUmemGenericAllocationHandle *handle, void *address)
ABSENT(cuMemGetAllocationPropertiesFromHandle, 10020, CUmemAllocationProp *properties,
       CUmemGenericAllocationHandle handle)
// NOLINTEND(misc-unused-parameters)
