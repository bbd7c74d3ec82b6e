/* Keeps hold of the physical pages behind memory registered with cuMemHostRegister. */
#ifndef CUDA_DOUBLE_PINNED_H
#define CUDA_DOUBLE_PINNED_H

#include <stddef.h>

/* An address that stays on the same pages if the program's own is mapped elsewhere. Private memory
 * can have no second address, so it keeps the one it has. NULL if some page is not mapped, or is a
 * shared page of a file on disk, which the kernel will not pin for long. */
void *dbl_pin(void *address, size_t size);
void dbl_unpin(void *pinned, const void *address, size_t size);

#endif
