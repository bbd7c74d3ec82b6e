/* The one path by which allocations, frees, ops and steps reach the recorder, the runtime and
 * auto-planning, for host memory and for GPUs.
 *
 * The ebb_session_record_ functions do nothing unless the session is recorded. They are apart from
 * the runtime's half of an event, since a GPU orders its streams between the two.
 *
 * A GPU's callers hold its lock throughout. The host's callers hold none: its lock is taken here,
 * around the runtime alone, so that threads record in parallel. Everything is inline, and each
 * caller compiles to the code for its own kind of memory. */
#ifndef EBB_LIB_SESSION_EVENTS_H
#define EBB_LIB_SESSION_EVENTS_H

#include "lib/recorder/gpu_allocs_and_ops.h"
#include "lib/recorder/recorder.h"
#include "lib/session/host_session.h"

static inline bool ebb_session_is_host(const ebb_session *s) {
    return s == &ebb_the_host.session;
}

static inline void ebb_session_enter_runtime(const ebb_session *s) {
    if (ebb_session_is_host(s))
        ebb_host_lock(&ebb_the_host);
}

static inline void ebb_session_leave_runtime(const ebb_session *s) {
    if (ebb_session_is_host(s))
        ebb_host_unlock(&ebb_the_host);
}

/* The session must have a runtime. Returns NULL if there is no room. */
static inline void *ebb_session_alloc(ebb_session *s, ebb_open_op *op, uint64_t size_bytes) {
    ebb_session_enter_runtime(s);
    void *block = ebb_runtime_alloc(&s->runtime, op, size_bytes);
    ebb_session_leave_runtime(s);
    return block;
}

/* The session must have a runtime. Returns false if no block begins at the address. */
static inline bool ebb_session_free(ebb_session *s, uintptr_t address) {
    ebb_session_enter_runtime(s);
    bool known = ebb_runtime_release(&s->runtime, (void *)address);
    ebb_session_leave_runtime(s);
    return known;
}

/* Record an allocation after it and a free before it, so that an address has one owner at a time.
 * `stream` is the number of a GPU's stream. */
static inline void ebb_session_record_alloc(const ebb_session *s, uintptr_t address,
                                            uint64_t size_bytes, uint32_t stream) {
    if (!s->recorded)
        return;
    if (ebb_session_is_host(s))
        ebb_record_alloc((const void *)address, size_bytes);
    else
        ebb_record_device_alloc(s->device, address, size_bytes, stream);
}

static inline void ebb_session_record_free(const ebb_session *s, uintptr_t address) {
    if (!s->recorded)
        return;
    if (ebb_session_is_host(s))
        ebb_record_free((const void *)address);
    else
        ebb_record_device_free(s->device, address);
}

/* Only a GPU's op has a `site`, and only the host's comes with its accesses.
 *
 * A GPU's op is recorded before the runtime sees it, so that the copies which it starts fall
 * inside it. The host's is recorded after, so that its duration leaves out the paging. */
static inline void ebb_session_op_begin(ebb_session *s, ebb_open_op *op, const char *name,
                                        uint64_t name_hash, const char *site,
                                        const ebb_access *accesses, size_t count) {
    if (!ebb_session_is_host(s) && s->recorded)
        ebb_record_device_op(s->device, name, name_hash, site && *site ? site : NULL);
    if (s->has_runtime) {
        ebb_session_enter_runtime(s);
        if (ebb_session_is_host(s))
            ebb_host_update_limit(&ebb_the_host);
        ebb_runtime_op_begin(&s->runtime, op, name_hash, accesses, count);
        ebb_session_leave_runtime(s);
    }
    if (ebb_session_is_host(s) && s->recorded)
        ebb_record_op(name, name_hash, accesses, count);
}

/* The open op uses more blocks. A GPU knows where its blocks lie, so it calls ebb_runtime_use
 * instead. */
static inline void ebb_session_access(ebb_session *s, ebb_open_op *op, const ebb_access *accesses,
                                      size_t count) {
    if (!s->has_runtime)
        return;
    ebb_session_enter_runtime(s);
    if (ebb_session_is_host(s))
        ebb_host_update_limit(&ebb_the_host);
    ebb_runtime_access(&s->runtime, op, accesses, count);
    ebb_session_leave_runtime(s);
}

static inline void ebb_session_record_accesses(const ebb_session *s, const ebb_access *accesses,
                                               size_t count) {
    if (!s->recorded)
        return;
    if (ebb_session_is_host(s))
        ebb_record_accesses(accesses, count);
    else
        ebb_record_device_accesses(s->device, accesses, count);
}

static inline void ebb_session_record_op_end(const ebb_session *s) {
    if (!s->recorded)
        return;
    if (ebb_session_is_host(s))
        ebb_record_op_end();
    else
        ebb_record_device_op_end(s->device);
}

/* Returns whether to call ebb_session_poll_autoplan. */
static inline bool ebb_session_op_end(ebb_session *s, ebb_open_op *op) {
    if (!s->has_runtime || !op->open) /* it may have begun before ebb_enable */
        return false;
    ebb_session_enter_runtime(s);
    bool poll_due = ebb_autoplan_note_op(&s->autoplan, op->name_hash);
    ebb_runtime_op_end(&s->runtime, op);
    ebb_session_leave_runtime(s);
    return poll_due;
}

/* Call with no lock held, even for a GPU. At a step's end, call it between the next two. */
static inline void ebb_session_poll_autoplan(ebb_session *s, bool at_step) {
    if (ebb_session_is_host(s) && ebb_the_host.settings->device_has_budget)
        ebb_autoplan_disable(&s->autoplan); /* the budget was meant for the GPU */
    else
        ebb_autoplan_poll(&s->autoplan, at_step);
}

/* One record ends the step of the host and of these GPUs. */
static inline void ebb_session_record_step(ebb_gpu_set gpus) {
    if (ebb_the_host.session.recorded)
        ebb_record_step(gpus);
}

static inline void ebb_session_step(ebb_session *s) {
    if (!s->has_runtime)
        return;
    ebb_session_enter_runtime(s);
    ebb_runtime_step(&s->runtime);
    ebb_session_leave_runtime(s);
}

/* The rest are for a GPU only. */

/* A launch's arguments hold this address, which its op has not declared. */
static inline void ebb_session_record_scan_hit(const ebb_session *s, uint64_t address,
                                               bool is_direct_arg) {
    if (s->recorded)
        ebb_record_device_scan_hit(s->device, address, is_direct_arg);
}

/* The open op makes a launch that may use any escaped block. */
static inline void ebb_session_record_foreign_launch(const ebb_session *s) {
    if (s->recorded)
        ebb_record_device_foreign_launch(s->device);
}

static inline void ebb_session_record_no_swap(const ebb_session *s, uint64_t address,
                                              ebb_no_swap_reason why) {
    if (s->recorded)
        ebb_record_device_no_swap(s->device, address, why);
}

#endif
