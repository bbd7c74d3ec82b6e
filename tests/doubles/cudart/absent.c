/* What torch imports and the double leaves out. Each fails, rather than reach the real runtime that
 * torch also loads. */
enum { NOT_SUPPORTED = 801 };

#define ABSENT(name)                                                                               \
    __attribute__((visibility("default"))) int name(void) {                                        \
        return NOT_SUPPORTED;                                                                      \
    }

ABSENT(cudaDeviceGetDefaultMemPool)
ABSENT(cudaDeviceGetPCIBusId)
ABSENT(cudaFreeAsync)
ABSENT(cudaGetSymbolAddress)
ABSENT(cudaGraphDebugDotPrint)
ABSENT(cudaGraphNodeGetDependencies)
ABSENT(cudaIpcCloseMemHandle)
ABSENT(cudaIpcGetEventHandle)
ABSENT(cudaIpcGetMemHandle)
ABSENT(cudaIpcOpenEventHandle)
ABSENT(cudaIpcOpenMemHandle)
ABSENT(cudaMallocAsync)
ABSENT(cudaMemPoolGetAttribute)
ABSENT(cudaMemPoolSetAccess)
ABSENT(cudaMemPoolSetAttribute)
ABSENT(cudaMemPoolTrimTo)
ABSENT(cudaMemcpyToSymbol)
ABSENT(cudaProfilerStart)
ABSENT(cudaProfilerStop)
ABSENT(cudaStreamAddCallback)
