/* Shared memory through which child processes report to their parent. The parent creates an
 * anonymous file of equal slots, each descendant maps one, and the parent can read a slot even if
 * its owner crashed. */
#ifndef EBB_BASE_SHM_SLOTS_H
#define EBB_BASE_SHM_SLOTS_H

#include <stdbool.h>
#include <stddef.h>

/* Returns a descriptor that children inherit, or -1 with errno set. */
int ebb_shm_slots_create(void);

/* A string by which a descendant finds the file; release with free. */
char *ebb_shm_slots_address(int file);

/* A new slot of zeros, mapped until the process exits. NULL if the file is gone or cannot grow. */
void *ebb_shm_slots_claim(const char *address, size_t slot_bytes);

/* Copies a slot, counted from 0. False past the last. */
bool ebb_shm_slots_read(int file, size_t index, void *slot, size_t slot_bytes);

#endif
