/* The public API that allocates and frees blocks of host memory. */
#include "lib/session/alloc_failure.h"
#include "lib/session/events.h"
#include "lib/session/host_startup.h"
#include "lib/session/op_notes.h"
#include "lib/session/op_room.h"

#include <errno.h>

void *ebb_alloc(size_t size_bytes) {
    ebb_host_session *s = ebb_host_session_get();
    void *block = NULL;
    if (!size_bytes)
        return NULL;
    if (s->session.has_runtime && !s->settings->device_has_budget) {
        block = ebb_host_alloc_making_room(size_bytes);
        if (!block) {
            ebb_host_explain_alloc_failure(size_bytes);
            ebb_log("out of memory: %s", ebb_alloc_failure_text());
        } else if (ebb_the_host_thread.depth && !ebb_replaying) {
            ebb_host_note_op_alloc(block);
        }
    } else if (posix_memalign(&block, EBB_ALIGNMENT, size_bytes) != 0) {
        block = NULL;
        ebb_explain_system_failure(NULL, size_bytes);
    }
    if (!block)
        errno = ENOMEM;
    else
        ebb_session_record_alloc(&s->session, (uintptr_t)block, size_bytes, 0);
    return block;
}

const char *ebb_alloc_error(void) {
    return ebb_alloc_failure_text();
}

void ebb_free(void *block) {
    ebb_host_session *s = ebb_host_session_get();
    /* A replay's result may lie outside the runtime's range. */
    if (ebb_session_is_replaying(&s->session) && ebb_replay_free(&s->session.recompute, block))
        return;
    if (block)
        ebb_session_record_free(&s->session, (uintptr_t)block);
    if ((uintptr_t)block - s->base >= s->reserved_bytes)
        free(block);
    else if (s->session.has_runtime && !ebb_session_free(&s->session, (uintptr_t)block))
        ebb_log("warning: ignored a free of %p, which is not a live block", block);
}
