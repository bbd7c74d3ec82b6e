#include "sim/online.h"

const ebb_allocator *const ebb_allocators[] = {&ebb_allocator_cnmem, NULL};
