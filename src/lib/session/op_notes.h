/* The name and the blocks of each thread's open op on host memory, which the runtime does not keep.
 * They are needed only once an allocation fails. */
#ifndef EBB_LIB_SESSION_OP_NOTES_H
#define EBB_LIB_SESSION_OP_NOTES_H

#include "lib/session/session.h"

typedef EBB_VEC(uintptr_t) ebb_addresses;

typedef struct {
    char op[EBB_NAME_BYTES + 1];
    ebb_addresses blocks;    /* named or allocated; they may repeat, or lie in no block */
    ebb_addresses allocated; /* some may have been freed */
    bool made_room;          /* see op_room.h */
    ebb_error explanation;   /* of the thread's last failure, on any kind of memory */
} ebb_op_notes;

/* The calling thread's. They are made on first use, and freed when it ends. */
ebb_op_notes *ebb_own_op_notes(void);

/* Call the first as the outermost op begins, and the others for each block that it names or
 * allocates. */
void ebb_host_note_op_name(const char *name);
void ebb_host_note_op_blocks(const ebb_access *accesses, size_t count);
void ebb_host_note_op_alloc(const void *block);

typedef EBB_VEC(ebb_extent) ebb_op_blocks;

/* Adds the blocks in which the addresses lie, but for those already listed. Under the lock. */
void ebb_list_op_blocks(const ebb_runtime *runtime, const uintptr_t *addresses, size_t count,
                        ebb_op_blocks *blocks);

#endif
