/* What a GPU kernel's name tells of it. */
#ifndef EBB_BASE_KERNEL_NAMES_H
#define EBB_BASE_KERNEL_NAMES_H

#include <stdbool.h>

/* torch.compile's Inductor generated it. Such a kernel uses the pointers among its arguments and no
 * others, and keeps none. */
bool ebb_is_inductor_kernel(const char *name);

/* It takes arrays of pointers in a struct, whose unused slots keep those of earlier launches. */
bool ebb_has_stale_slots(const char *name);

/* It is one of ATen's own, whose structs have parts that nothing initialises. */
bool ebb_is_aten_kernel(const char *name);

#endif
