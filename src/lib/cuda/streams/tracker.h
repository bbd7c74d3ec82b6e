/* Tracks the work queued on each of a GPU's streams, so that the waits that we add cannot deadlock.
 *
 * A host dependency is queued work that may not finish until the host does something more: a
 * collective, cuStreamWaitValue, a host function, or a kernel launched outside any framework op.
 * One of our waits can hang only if it makes a stream, or the host, wait for a host dependency that
 * it did not have already.
 *
 * So each stream keeps the set of host dependencies that precede its next work, and we record a
 * fence (a CUDA event of ours) on it before it gains another. All the work between two fences has
 * the same set. With no host dependencies, a stream has at most one fence, recorded when something
 * waits for it.
 *
 * Times (fields that end in _at or _through) are on a logical clock that the host advances. */
#ifndef EBB_LIB_CUDA_STREAMS_TRACKER_H
#define EBB_LIB_CUDA_STREAMS_TRACKER_H

#include "base/alloc.h"
#include "lib/cuda/driver/driver.h"

#include <stdatomic.h>

enum { EBB_STREAM_BITS = 64 };

typedef uint64_t ebb_stream_set; /* a bit for each entry, modulo 64 */
#define EBB_ALL_STREAMS UINT64_MAX

static inline ebb_stream_set ebb_stream_bit(uint32_t entry) {
    return UINT64_C(1) << (entry % EBB_STREAM_BITS);
}

typedef struct {
    CUcontext context;
    CUstream handle; /* never NULL: that becomes CU_STREAM_LEGACY */
    uint64_t thread; /* its owner, for CU_STREAM_PER_THREAD; otherwise 0 */
} ebb_stream_key;

/* The key of a stream as the calling thread names it. `per_thread` says whether NULL means the
 * per-thread stream or the legacy one. */
ebb_stream_key ebb_stream_key_of(CUcontext context, CUstream stream, bool per_thread);

/* A set of host dependencies, as a vector clock: for each stream bit, the time of the latest
 * one. */
typedef struct {
    uint64_t at[EBB_STREAM_BITS];
} ebb_host_deps;

typedef struct {
    CUevent event;
    uint64_t recorded_at;
    uint64_t through; /* it covers the stream's uses up to this time */
    bool recorded;    /* false if the driver failed; whoever needs it drains instead */
    bool exact;       /* no launch was in progress, so it really comes after `deps` */
    bool timed_out;   /* the host has waited for it once, and given up */
    bool fixed;       /* it shows when `deps` finish, so it is never recorded again later */
    ebb_host_deps deps;
} ebb_fence;

typedef struct {
    ebb_stream_key key; /* zeroed if the entry is unused; no handle once destroyed */
    uint32_t number;
    uint32_t open_ops;  /* and peer launches; each may queue work at any moment */
    uint64_t opened_at; /* when the earliest of those began */
    uint64_t completed_through, work_count;
    uint64_t freed_at, waits_updated_at, waits_complete_at, launched_at;
    bool has_unfenced_work;  /* it may have work after its last fence */
    bool deps_changed;       /* it has gained a host dependency since then */
    bool after_host_dep;     /* no other work has followed its last unmerged host dependency */
    bool blocked;            /* the host's last wait for its work timed out */
    bool is_peer;            /* another GPU's; it uses our blocks only through the launch hook */
    bool blocking;           /* it synchronizes implicitly with the legacy stream */
    bool has_flags;          /* `blocking` has been read from the driver */
    bool skipped_copy_waits; /* it has not waited for every awaited copy */
    EBB_VEC(ebb_fence *) fences; /* not known to be complete, oldest first */
    EBB_VEC(ebb_fence *) spare_fences;
    struct {
        uint64_t after;      /* they are its only work since this time; or 0 */
        uint64_t work_count; /* as of the latest one */
    } collectives;           /* those whose ops declare all their buffers */
    ebb_host_deps deps;
    uint64_t awaited_fences[EBB_STREAM_BITS]; /* by stream, the last one's recorded_at */
} ebb_stream_state;

typedef struct {
    EBB_VEC(ebb_stream_state) streams;
    uint32_t next_number, program_streams;
    uint32_t busiest; /* the entry that has had the most work */
    uint64_t clock;
    bool has_pending_deps; /* some host dependency is not known to have finished */
    ebb_host_deps queued_deps, completed_deps;
    atomic_uint launches_in_progress[EBB_STREAM_BITS]; /* prepared, and not yet queued */
} ebb_stream_tracker;

/* Whether any GPU of the process has had a host dependency. */
extern _Atomic bool ebb_any_host_dep;

/* Adds or removes a stream. `ours` is for our copy streams. */
uint32_t ebb_tracker_add(ebb_stream_tracker *tracker, ebb_stream_key key, bool ours);
void ebb_tracker_remove(ebb_stream_tracker *tracker, ebb_stream_state *stream, bool ours);

/* Finds out whether the stream is blocking, unless it is being captured. Asking then would
 * invalidate the capture, and no work runs on the stream until that ends. */
void ebb_tracker_read_flags(ebb_stream_state *stream);

/* Work is about to be queued on the stream. */
void ebb_tracker_begin_work(ebb_stream_tracker *tracker, ebb_stream_state *stream);

/* Work may have been queued on it without our knowledge. Makes no driver call. */
void ebb_tracker_assume_work(const ebb_stream_tracker *tracker, ebb_stream_state *stream);

/* Its next work is a host dependency. With `merging`, that may share a fence with the previous
 * one. */
void ebb_tracker_add_host_dep(ebb_stream_tracker *tracker, ebb_stream_state *stream, bool merging);

/* Its next work is the first since a host dependency. A fence here lets the host see the dependency
 * finish without waiting for that work too. */
void ebb_tracker_fence_host_dep(ebb_stream_tracker *tracker, ebb_stream_state *stream);

/* Its next work comes after these host dependencies. */
void ebb_tracker_inherit_deps(ebb_stream_tracker *tracker, ebb_stream_state *stream,
                              const ebb_host_deps *deps);

/* Returns a fence after all of the stream's work so far, or NULL if that has finished. The second
 * also clears has_unfenced_work, unless the stream has an open op. */
ebb_fence *ebb_tracker_record_fence(ebb_stream_tracker *tracker, ebb_stream_state *stream);
ebb_fence *ebb_tracker_fence_all_work(ebb_stream_tracker *tracker, ebb_stream_state *stream);

/* The host dependencies of the stream's work at this time, or NULL if that work has finished. */
const ebb_host_deps *ebb_tracker_deps_of_use(const ebb_stream_state *stream, uint64_t at);

/* Whether the waiter (NULL for the host) already comes after all of these that have not
 * finished. */
bool ebb_tracker_has_deps(const ebb_stream_tracker *tracker, const ebb_stream_state *waiter,
                          const ebb_host_deps *deps);

/* Whether the host has given up on this fence, or on one whose dependencies this one has too. */
bool ebb_tracker_has_timed_out(const ebb_stream_tracker *tracker, const ebb_fence *fence);

/* The stream's latest fence that adds no host dependency to the waiter, or NULL. It is recorded if
 * necessary. */
ebb_fence *ebb_tracker_safe_fence(ebb_stream_tracker *tracker, const ebb_stream_state *waiter,
                                  ebb_stream_state *stream);

/* The host has seen the stream's oldest fence complete; or all work. */
void ebb_tracker_complete_oldest(ebb_stream_tracker *tracker, ebb_stream_state *stream);
void ebb_tracker_complete_all(ebb_stream_tracker *tracker);

/* Queries the oldest fence, and retires it if it is complete. */
bool ebb_tracker_poll(ebb_stream_tracker *tracker, ebb_stream_state *stream);

#endif
