#include "lib/cuda/device/process.h"

ebb_cuda_process ebb_the_cuda = {
    .first = -1, .bounds.lowest = UINT64_MAX, .pinned.lowest = UINT64_MAX};
