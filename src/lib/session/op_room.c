#include "lib/session/op_room.h"

#include "lib/session/events.h"
#include "lib/session/op_notes.h"

static ebb_map mapped_sizes; /* under the lock */

void ebb_host_note_mapped_size(uint64_t size_bytes) {
    ebb_map_put(&mapped_sizes, size_bytes, 0);
}

/* Leaves the blocks that must stay in memory beside the request, and returns what all that needs.
 */
static uint64_t keep_needed(ebb_op_blocks *blocks, size_t allocated_count, uint64_t request_bytes) {
    uint64_t allocated_bytes = request_bytes;
    for (size_t i = 0; i < allocated_count; i++)
        allocated_bytes += blocks->at[i].size_bytes;
    uint64_t need_bytes = allocated_bytes;
    size_t kept = allocated_count;
    for (size_t i = allocated_count; i < blocks->count; i++) {
        ebb_extent input = blocks->at[i];
        if (ebb_map_get(&mapped_sizes, input.size_bytes) != EBB_NONE ||
            (input.size_bytes > allocated_bytes && blocks->count > allocated_count + 1))
            continue;
        need_bytes += input.size_bytes;
        blocks->at[kept++] = input;
    }
    blocks->count = kept;
    return need_bytes;
}

/* If not, the system has refused the memory, and the budget has not. */
static bool may_overfill(const ebb_runtime *r, const ebb_op_blocks *blocks,
                         uint64_t request_bytes) {
    uint64_t padding_bytes = 2 * r->pager.backend->page_bytes,
             bytes = request_bytes + padding_bytes;
    EBB_EACH (block, *blocks)
        bytes += block->size_bytes + padding_bytes;
    return bytes > r->stats->limit_bytes;
}

/* Unpins the inputs that need not stay. False if that would not help. */
static bool make_room(ebb_runtime *r, const ebb_op_notes *notes, uint64_t request_bytes) {
    ebb_op_blocks blocks = {0};
    ebb_list_op_blocks(r, notes->allocated.at, notes->allocated.count, &blocks);
    size_t allocated_count = blocks.count;
    ebb_list_op_blocks(r, notes->blocks.at, notes->blocks.count, &blocks);
    bool fits = request_bytes <= r->stats->limit_bytes &&
                (notes->made_room || may_overfill(r, &blocks, request_bytes)) &&
                keep_needed(&blocks, allocated_count, request_bytes) <= r->stats->limit_bytes;
    r->pager.epoch += fits;
    for (size_t i = 0; fits && i < blocks.count; i++)
        ebb_pager_pin(&r->pager, ebb_pager_known_range(&r->pager, blocks.at[i].offset_bytes,
                                                       blocks.at[i].size_bytes));
    free(blocks.at);
    return fits;
}

void *ebb_host_alloc_making_room(uint64_t size_bytes) {
    ebb_host_session *s = &ebb_the_host;
    ebb_runtime *r = &s->session.runtime;
    ebb_open_op *op = &ebb_the_host_thread.op;
    if (!op->open || ebb_replaying)
        return ebb_session_alloc(&s->session, op, size_bytes);
    /* Once the op has lost its pins, the runtime refuses it nothing, so the sizes decide first. */
    ebb_op_notes *notes = ebb_own_op_notes();
    void *block = notes->made_room ? NULL : ebb_session_alloc(&s->session, op, size_bytes);
    if (block)
        return block;
    ebb_host_lock(s);
    bool fits = r->strict ? make_room(r, notes, size_bytes) : notes->made_room;
    ebb_host_unlock(s);
    block = fits ? ebb_session_alloc(&s->session, op, size_bytes) : NULL;
    if (!block)
        return NULL;
    notes->made_room = true;
    ebb_host_lock(s);
    ebb_runtime_warn_op_too_large(r);
    ebb_host_unlock(s);
    return block;
}
