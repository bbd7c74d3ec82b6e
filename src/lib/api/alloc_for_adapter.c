/* Lets the PyTorch adapter copy a tensor of any size out of a mapped file. */
#include "lib/session/events.h"
#include "lib/session/host_startup.h"
#include "lib/session/op_room.h"

/* As ebb_alloc, but a block that is larger than the budget is made in the swap file. One of any
 * size goes there if an op that uses it needs the room. */
EBB_API void *ebb_alloc_any_size(size_t size_bytes);

static bool exceeds_budget(const ebb_runtime *r, uint64_t size_bytes) {
    return r->strict && size_bytes + 2 * r->pager.backend->page_bytes > r->stats->limit_bytes;
}

void *ebb_alloc_any_size(size_t size_bytes) {
    ebb_host_session *s = ebb_host_session_get();
    if (!s->session.has_runtime)
        return ebb_alloc(size_bytes);
    ebb_host_lock(s);
    ebb_host_update_limit(s);
    ebb_host_note_mapped_size(size_bytes);
    bool exceeds = exceeds_budget(&s->session.runtime, size_bytes);
    void *block = exceeds ? ebb_runtime_alloc_slow(&s->session.runtime, size_bytes) : NULL;
    ebb_host_unlock(s);
    if (block)
        ebb_session_record_alloc(&s->session, (uintptr_t)block, size_bytes, 0);
    return exceeds ? block : ebb_alloc(size_bytes);
}
