/* The public C API for host memory, ops and steps. Each call becomes an event of the host's
 * session. */
#include "base/units.h"
#include "lib/cuda/gpus.h"
#include "lib/recorder/recorder.h"
#include "lib/session/host_autoplan.h"
#include "lib/session/host_pins.h"

#include <errno.h>

void *ebb_alloc(size_t size_bytes) {
    ebb_host_session *s = ebb_host_session_get();
    void *block = NULL;
    if (!size_bytes)
        return NULL;
    if (s->running && !s->settings->device_has_budget) {
        ebb_host_lock(s);
        block = ebb_runtime_alloc(&s->runtime, &ebb_the_host_thread.op, size_bytes);
        ebb_host_unlock(s);
        if (!block)
            ebb_log("out of memory: no room for a block of %s within %s, beside what its op uses",
                    ebb_size_text(size_bytes).text,
                    ebb_size_text(s->runtime.stats->limit_bytes).text);
    } else if (posix_memalign(&block, EBB_ALIGNMENT, size_bytes) != 0) {
        block = NULL;
    }
    if (!block)
        errno = ENOMEM;
    else if (s->recording)
        ebb_record_alloc(block, size_bytes);
    return block;
}

void ebb_free(void *block) {
    ebb_host_session *s = ebb_host_session_get();
    if (block && s->recording)
        ebb_record_free(block);
    if ((uintptr_t)block - s->base >= s->reserved_bytes) {
        free(block);
    } else if (s->running) {
        ebb_host_lock(s);
        bool known = ebb_runtime_release(&s->runtime, block);
        ebb_host_unlock(s);
        if (!known)
            ebb_log("warning: ignored a free of %p, which is not a live block", block);
    }
}

void ebb_op_begin(const char *name, const ebb_access *accesses, size_t count) {
    ebb_host_session *s = ebb_host_session_get();
    bool outermost = ebb_the_host_thread.depth++ == 0;
    if (!s->running && !s->recording)
        return;
    name = name ? name : "op";
    uint64_t name_hash = outermost ? ebb_hash_text(name, EBB_NAME_BYTES) : 0;
    if (s->running) {
        ebb_host_lock(s);
        ebb_host_update_limit(s);
        if (outermost)
            ebb_runtime_op_begin(&s->runtime, &ebb_the_host_thread.op, name_hash, accesses, count);
        else
            ebb_runtime_access(&s->runtime, &ebb_the_host_thread.op, accesses, count);
        ebb_host_unlock(s);
    }
    if (s->recording && outermost)
        ebb_record_op(name, name_hash, accesses, count);
    else if (s->recording)
        ebb_record_accesses(accesses, count);
}

void ebb_op_end(void) {
    ebb_host_session *s = ebb_host_session_get();
    if (!ebb_the_host_thread.depth || --ebb_the_host_thread.depth)
        return;
    if (s->recording)
        ebb_record_op_end();
    if (s->running && ebb_the_host_thread.op.open) { /* it may have begun before ebb_enable */
        ebb_host_lock(s);
        bool steering = ebb_autoplan_note_op(&s->autoplan, ebb_the_host_thread.op.name_hash);
        ebb_runtime_op_end(&s->runtime, &ebb_the_host_thread.op);
        ebb_host_unlock(s);
        if (steering)
            ebb_host_poll_autoplan(s, false);
    }
}

void ebb_step(void) {
    ebb_host_session *s = ebb_host_session_get();
    ebb_gpu_set gpus = ebb_gpus_ending_step();
    if (s->recording && s->running)
        ebb_host_record_resident_pins(s);
    if (s->recording)
        ebb_record_step(gpus);
    if (s->running) {
        ebb_host_poll_autoplan(s, true);
        ebb_host_lock(s);
        ebb_runtime_step(&s->runtime);
        ebb_host_unlock(s);
    }
    ebb_gpus_step(gpus);
}

int ebb_is_active(void) {
    return ebb_host_session_get()->active;
}

int ebb_active_memories(void) {
    const ebb_host_session *s = ebb_host_session_get();
    if (!s->active)
        return 0;
    return (s->recording || s->running ? EBB_FOR_HOST : 0) |
           (s->recording || s->settings->for_device ? EBB_FOR_GPU : 0);
}
