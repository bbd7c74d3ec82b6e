/* The one path by which allocations, frees, ops and steps reach the recorder, the runtime and
 * auto-planning, for host memory and for GPUs.
 *
 * The ebb_session_record_ functions do nothing unless the session is recorded. They are apart from
 * the runtime's half of an event, since a GPU orders its streams between the two.
 *
 * A GPU's callers hold its lock throughout. The host's callers hold none: its lock is taken here,
 * around the runtime alone, so that threads record in parallel. Everything is inline, and each
 * caller compiles to the code for its own kind of memory.
 *
 * Recomputation lets go of the lock to replay ops. So only the host's events reach it from here,
 * and a GPU calls it where that is safe. Nothing that a replay does is recorded. */
#ifndef EBB_LIB_SESSION_EVENTS_H
#define EBB_LIB_SESSION_EVENTS_H

#include "lib/recompute/bans.h"
#include "lib/recompute/capture.h"
#include "lib/recompute/guard.h"
#include "lib/recompute/planned.h"
#include "lib/recompute/replay.h"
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

static inline bool ebb_session_records(const ebb_session *s) {
    return s->recorded && !ebb_replaying;
}

static inline bool ebb_session_is_replaying(const ebb_session *s) {
    return ebb_replaying == &s->recompute;
}

/* Under the lock. */
static inline bool ebb_session_recomputes_on_host(const ebb_session *s) {
    return ebb_session_is_host(s) && ebb_recompute_is_active(&s->recompute);
}

/* The session must have a runtime. Returns NULL if there is no room. */
static inline void *ebb_session_alloc(ebb_session *s, ebb_open_op *op, uint64_t size_bytes) {
    void *block = NULL;
    if (ebb_session_is_host(s) && ebb_session_is_replaying(s) &&
        (block = ebb_replay_alloc(&s->recompute, size_bytes)))
        return block;
    ebb_session_enter_runtime(s);
    bool recomputes = ebb_session_recomputes_on_host(s);
    if (recomputes && !op->open)
        ebb_recompute_before_alloc(&s->recompute, size_bytes);
    if (ebb_session_is_host(s))
        s->runtime.rebuilding = ebb_session_is_replaying(s);
    block = ebb_runtime_alloc(&s->runtime, op, size_bytes);
    if (ebb_session_is_host(s))
        s->runtime.rebuilding = false;
    if (recomputes)
        ebb_capture_alloc(&s->recompute, op, block);
    ebb_session_leave_runtime(s);
    return block;
}

/* The session must have a runtime. Returns false if no block begins at the address. */
static inline bool ebb_session_free(ebb_session *s, uintptr_t address) {
    void *block = (void *)address;
    ebb_session_enter_runtime(s);
    bool known = (ebb_session_recomputes_on_host(s) && ebb_recompute_keeps(&s->recompute, block)) ||
                 ebb_runtime_release(&s->runtime, block);
    ebb_session_leave_runtime(s);
    return known;
}

/* Record an allocation after it and a free before it, so that an address has one owner at a time.
 * `stream` is the number of a GPU's stream. */
static inline void ebb_session_record_alloc(const ebb_session *s, uintptr_t address,
                                            uint64_t size_bytes, uint32_t stream) {
    if (!ebb_session_records(s))
        return;
    if (ebb_session_is_host(s))
        ebb_record_alloc((const void *)address, size_bytes);
    else
        ebb_record_device_alloc(s->device, address, size_bytes, stream);
}

static inline void ebb_session_record_free(const ebb_session *s, uintptr_t address) {
    if (!ebb_session_records(s))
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
    if (!ebb_session_is_host(s) && ebb_session_records(s))
        ebb_record_device_op(s->device, name, name_hash, site && *site ? site : NULL);
    if (s->has_runtime) {
        ebb_session_enter_runtime(s);
        if (ebb_session_is_host(s)) {
            ebb_host_update_limit(&ebb_the_host);
            op->operands = (ebb_operands){accesses, count};
        }
        if (s->runtime.replays)
            ebb_keep_op_name(&s->recompute, name_hash, name);
        if (ebb_session_recomputes_on_host(s)) {
            ebb_recompute_before_op(&s->recompute, op, name_hash);
            ebb_recompute_guard(&s->recompute, op, accesses, count);
        }
        if (ebb_session_is_replaying(s))
            ebb_runtime_replay_begin(&s->runtime, op);
        else
            ebb_runtime_op_begin(&s->runtime, op, name_hash, accesses, count);
        ebb_session_leave_runtime(s);
    }
    if (ebb_session_is_host(s) && ebb_session_records(s))
        ebb_record_op(name, name_hash, accesses, count);
}

/* The open op uses more blocks. A GPU knows where its blocks lie, so it calls ebb_runtime_use
 * instead. */
static inline void ebb_session_access(ebb_session *s, ebb_open_op *op, const ebb_access *accesses,
                                      size_t count) {
    if (!s->has_runtime || ebb_session_is_replaying(s))
        return;
    ebb_session_enter_runtime(s);
    if (ebb_session_is_host(s))
        ebb_host_update_limit(&ebb_the_host);
    if (ebb_session_recomputes_on_host(s))
        ebb_recompute_guard(&s->recompute, op, accesses, count);
    ebb_runtime_access(&s->runtime, op, accesses, count);
    ebb_session_leave_runtime(s);
}

static inline void ebb_session_record_accesses(const ebb_session *s, const ebb_access *accesses,
                                               size_t count) {
    if (!ebb_session_records(s))
        return;
    if (ebb_session_is_host(s))
        ebb_record_accesses(accesses, count);
    else
        ebb_record_device_accesses(s->device, accesses, count);
}

/* The open op could be replayed. Returns whether its recipe is wanted. */
static inline bool ebb_session_offer_recipe(ebb_session *s, const ebb_open_op *op) {
    bool banned = false, wanted = false;
    if (!ebb_uses_recipes || ebb_replaying)
        return false;
    if (s->has_runtime) {
        ebb_session_enter_runtime(s);
        banned = ebb_is_banned(&s->recompute, op->name_hash);
        wanted = ebb_capture_wants_recipe(&s->recompute, op);
        ebb_session_leave_runtime(s);
    }
    if (s->recorded && !banned)
        ebb_record_replayable(ebb_session_is_host(s) ? EBB_HOST_DEVICE : s->device);
    return wanted;
}

static inline void ebb_session_record_op_end(const ebb_session *s) {
    if (!ebb_session_records(s))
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
    if (!op->is_replay && s->recompute.capture.op)
        ebb_capture_op_end(&s->recompute, op);
    bool poll_due = !op->is_replay && ebb_autoplan_note_op(&s->autoplan, op->name_hash);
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

/* Call first at a step's end. A GPU's caller holds its lock, which may be let go meanwhile. */
static inline void ebb_session_before_step(ebb_session *s) {
    if (!s->has_runtime)
        return;
    ebb_session_enter_runtime(s);
    if (ebb_recompute_is_active(&s->recompute))
        ebb_recompute_before_step(&s->recompute);
    ebb_session_leave_runtime(s);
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
    if (ebb_session_records(s))
        ebb_record_device_scan_hit(s->device, address, is_direct_arg);
}

/* The open op makes a launch that may use any escaped block. */
static inline void ebb_session_record_foreign_launch(const ebb_session *s) {
    if (ebb_session_records(s))
        ebb_record_device_foreign_launch(s->device);
}

static inline void ebb_session_record_no_swap(const ebb_session *s, uint64_t address,
                                              ebb_no_swap_reason why) {
    if (ebb_session_records(s))
        ebb_record_device_no_swap(s->device, address, why);
}

#endif
