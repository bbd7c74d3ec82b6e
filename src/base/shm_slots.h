/* A board: a file of equal slots, in memory and with no name. A process makes one, its descendants
 * each map a slot, and it reads what they left there however they ended. */
#ifndef EBB_BASE_SHM_SLOTS_H
#define EBB_BASE_SHM_SLOTS_H

#include <stdbool.h>
#include <stddef.h>

/* Returns a descriptor that children inherit, or -1 with errno set. */
int ebb_shm_slots_create(void);

/* What a descendant needs to find it; release with free. */
char *ebb_shm_slots_address(int board);

/* A new slot of zeros, mapped for good. NULL if the board is gone or cannot grow. */
void *ebb_shm_slots_claim(const char *address, size_t slot_bytes);

/* Copies a slot, counted from 0. False past the last. */
bool ebb_shm_slots_read(int board, size_t index, void *slot, size_t slot_bytes);

#endif
