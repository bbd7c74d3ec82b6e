#include "tool/allocators/registry.h"

const ebb_allocator *const ebb_allocators[] = {&ebb_allocator_torch,
                                               &ebb_allocator_torch_expandable, &ebb_allocator_bfc,
                                               &ebb_allocator_cnmem, NULL};
