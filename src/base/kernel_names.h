/* Recognising families of GPU kernels by name, to decide how far their arguments can be trusted to
 * show which memory they use. */
#ifndef EBB_BASE_KERNEL_NAMES_H
#define EBB_BASE_KERNEL_NAMES_H

#include <stdbool.h>

/* Whether torch.compile's Inductor generated the kernel. Such a kernel uses the pointers among its
 * arguments and no others, and keeps none. */
bool ebb_is_inductor_kernel(const char *name);

/* Whether it takes arrays of pointers in a struct, whose unused slots keep those of earlier
 * launches. */
bool ebb_has_stale_slots(const char *name);

/* Whether it is one of ATen's own, whose structs have parts that nothing initialises. That includes
 * ATen's copies of CUB, FlashAttention and the memory-efficient attention. */
bool ebb_is_aten_kernel(const char *name);

#endif
