#include "lib/cuda/driver/stack_clearing.h"

#include <string.h>

enum { CLEARED_BYTES = 32 << 10 };

_Thread_local bool ebb_stack_needs_clearing;

__attribute__((noinline)) void ebb_clear_stack(void) {
    char below[CLEARED_BYTES];
    explicit_bzero(below, sizeof below);
    ebb_stack_needs_clearing = false;
}
