#include "lib/session/op_notes.h"

#include <string.h>

enum { MAX_NOTED_BLOCKS = 1 << 16 }; /* an op may stay open for ever */

/* Only a pointer, since the library's thread-local bytes must fit the loader's small reserve. */
static _Thread_local ebb_op_notes *own_notes __attribute__((tls_model("initial-exec")));
static pthread_key_t notes_key;

static void free_notes(void *argument) {
    ebb_op_notes *notes = argument;
    own_notes = NULL;
    free(notes->blocks.at);
    free(notes->allocated.at);
    free(notes);
}

static void make_key(void) {
    pthread_key_create(&notes_key, free_notes);
}

ebb_op_notes *ebb_own_op_notes(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    if (own_notes)
        return own_notes;
    pthread_once(&once, make_key);
    own_notes = EBB_NEW(ebb_op_notes, 1);
    pthread_setspecific(notes_key, own_notes);
    return own_notes;
}

void ebb_host_note_op_name(const char *name) {
    ebb_op_notes *notes = ebb_own_op_notes();
    *(char *)mempcpy(notes->op, name, strnlen(name, EBB_NAME_BYTES)) = '\0';
    notes->blocks.count = notes->allocated.count = 0;
    notes->made_room = false;
}

static void note(ebb_addresses *addresses, const void *address) {
    if (addresses->count < MAX_NOTED_BLOCKS)
        EBB_PUSH(*addresses, (uintptr_t)address);
}

void ebb_host_note_op_blocks(const ebb_access *accesses, size_t count) {
    ebb_op_notes *notes = ebb_own_op_notes();
    for (size_t i = 0; i < count; i++)
        note(&notes->blocks, accesses[i].address);
}

void ebb_host_note_op_alloc(const void *block) {
    ebb_op_notes *notes = ebb_own_op_notes();
    note(&notes->blocks, block);
    note(&notes->allocated, block);
}

void ebb_list_op_blocks(const ebb_runtime *r, const uintptr_t *addresses, size_t count,
                        ebb_op_blocks *blocks) {
    const ebb_backend *backend = r->pager.backend;
    ebb_map seen = {0};
    EBB_EACH (block, *blocks)
        ebb_map_put(&seen, block->offset_bytes, 0);
    for (size_t i = 0; i < count; i++) {
        uint64_t offset_bytes = addresses[i] - (uintptr_t)backend->base;
        if (offset_bytes >= backend->reserved_bytes)
            continue;
        ebb_extent block = ebb_runtime_find_block(r, offset_bytes).extent;
        if (!block.size_bytes || ebb_map_get(&seen, block.offset_bytes) != EBB_NONE)
            continue;
        ebb_map_put(&seen, block.offset_bytes, 0);
        EBB_PUSH(*blocks, block);
    }
    ebb_map_free(&seen);
}
