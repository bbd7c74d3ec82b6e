/* What is known of the work that is queued on each of a GPU's streams.
 *
 * A blocker is work that may wait for something that the host has yet to do: a collective, a wait
 * for a value, a host function, or a kernel that nothing vouches for. A wait of ours can hang only
 * if it puts a stream, or the host, behind a blocker that it was not behind already. So each stream
 * knows the blockers that it comes after, and is marked with an event before it gains another. The
 * work between two marks is behind the same blockers. With no blockers, a stream has one mark at
 * most, made when it is waited for.
 *
 * Times are those of the timeline's clock, which counts what the host has done. */
#ifndef EBB_LIB_CUDA_STREAMS_TRACKER_H
#define EBB_LIB_CUDA_STREAMS_TRACKER_H

#include "base/alloc.h"
#include "lib/cuda/driver/driver.h"

#include <stdatomic.h>

enum { EBB_STREAM_BITS = 64 };

typedef uint64_t ebb_stream_set; /* a bit for each entry, shared beyond 64 */
#define EBB_ALL_STREAMS UINT64_MAX

static inline ebb_stream_set ebb_stream_bit(uint32_t entry) {
    return UINT64_C(1) << (entry % EBB_STREAM_BITS);
}

typedef struct {
    CUcontext context;
    CUstream handle; /* never NULL, but CU_STREAM_LEGACY */
    uint64_t thread; /* whose it is, if it is CU_STREAM_PER_THREAD; else 0 */
} ebb_stream_key;

/* A stream of the calling thread's, as an entry point that takes NULL for the legacy stream, or for
 * the thread's own, means it. */
ebb_stream_key ebb_stream_key_of(CUcontext context, CUstream stream, bool per_thread);

/* By each stream's bit, the time of its latest blocker that something comes after. */
typedef struct {
    uint64_t at[EBB_STREAM_BITS];
} ebb_host_deps;

typedef struct {
    CUevent event;
    uint64_t recorded_at;
    uint64_t through; /* it follows the stream's uses up to this time */
    bool recorded;    /* false if the driver refused; whoever needs it drains */
    bool exact;       /* no call was on its way to the driver, so it does follow its blockers */
    bool timed_out;   /* the host has waited for it once, and given up */
    bool fixed;       /* it shows when its blockers end, so it is not moved behind later work */
    ebb_host_deps deps;
} ebb_fence;

typedef struct {
    ebb_stream_key key; /* all zeros when the entry is unused; no handle once it is destroyed */
    uint32_t number;
    uint32_t open_ops;  /* and a guest's calls; each may queue work at any moment */
    uint64_t opened_at; /* the earliest of those */
    uint64_t completed_through, work_count;
    uint64_t freed_at, waits_updated_at, waits_complete_at, launched_at;
    bool has_unfenced_work; /* it may have work after its last mark */
    bool deps_changed;      /* it has gained a blocker since then */
    bool after_host_dep;    /* it has had no other work since it gained one that was not merged */
    bool blocked;           /* the host could not wait for all of its work, when it last tried */
    bool is_peer;  /* it is another GPU's, and only work that passed the gate used our blocks */
    bool blocking; /* it takes turns with its context's legacy stream */
    bool skipped_copy_waits; /* it has not followed every copy that is due */
    EBB_VEC(ebb_fence *) fences,
        spare_fences; /* the first are not known to have ended; oldest first */
    struct {
        uint64_t after;      /* its only work since this time; 0 if other work has followed */
        uint64_t work_count; /* as of the latest of them */
    } collectives;           /* whose ops name all their buffers */
    ebb_host_deps deps;
    uint64_t awaited_fences[EBB_STREAM_BITS]; /* the mark of each other that it last waited for */
} ebb_stream_state;

typedef struct {
    EBB_VEC(ebb_stream_state) streams;
    uint32_t next_number, program_streams;
    uint32_t busiest; /* the entry that has had the most work */
    uint64_t clock;
    bool has_pending_deps; /* some blocker is not known to have ended */
    ebb_host_deps queued_deps, completed_deps;
    atomic_uint launches_in_progress[EBB_STREAM_BITS]; /* calls that have passed the gate, and
                                                          queued nothing */
} ebb_stream_tracker;

/* When some bytes were last used on each stream. With many streams, some times are too late. */
enum { EBB_USE_GROUPS = 4 };
typedef struct {
    struct {
        ebb_stream_set streams;
        uint64_t at;
    } groups[EBB_USE_GROUPS];
} ebb_use_times;

void ebb_use_times_add_slow(ebb_use_times *uses, ebb_stream_set streams, uint64_t at);

static inline void ebb_use_times_add(ebb_use_times *uses, ebb_stream_set streams, uint64_t at) {
    if (uses->groups[0].streams & ~streams || uses->groups[0].at > at) {
        ebb_use_times_add_slow(uses, streams, at);
        return;
    }
    uses->groups[0].streams = streams;
    uses->groups[0].at = at;
}

/* Uses that are behind no blocker may be dropped, since every wait covers them. */
void ebb_use_times_merge(const ebb_stream_tracker *timeline, ebb_use_times *uses,
                         const ebb_use_times *others);
uint64_t ebb_use_times_latest(const ebb_use_times *uses, uint32_t entry); /* 0 for none */

/* Whether any GPU of the process has had a blocker. */
extern _Atomic bool ebb_any_host_dep;

/* Adds one of the program's streams, or one of ours; and gives an entry up. */
uint32_t ebb_tracker_add(ebb_stream_tracker *timeline, ebb_stream_key key, bool ours);
void ebb_tracker_remove(ebb_stream_tracker *timeline, ebb_stream_state *stream, bool ours);

/* Work is about to be queued on the stream. */
void ebb_tracker_begin_work(ebb_stream_tracker *timeline, ebb_stream_state *stream);

/* Work may have been queued on it unseen. Nothing is called. */
void ebb_tracker_assume_work(const ebb_stream_tracker *timeline, ebb_stream_state *stream);

/* Its next work is a blocker. If `merging`, that may share a mark with the blocker before. */
void ebb_tracker_add_host_dep(ebb_stream_tracker *timeline, ebb_stream_state *stream, bool merging);

/* Its next work is the first since a blocker. A mark here lets the host see the blocker end without
 * waiting for that work too. */
void ebb_tracker_fence_host_dep(ebb_stream_tracker *timeline, ebb_stream_state *stream);

/* Its next work comes after these. */
void ebb_tracker_inherit_deps(ebb_stream_tracker *timeline, ebb_stream_state *stream,
                              const ebb_host_deps *blockers);

/* A mark after all of its work so far, or NULL if that has ended. With the second, it is no longer
 * busy, unless it has an open op. */
ebb_fence *ebb_tracker_record_fence(ebb_stream_tracker *timeline, ebb_stream_state *stream);
ebb_fence *ebb_tracker_fence_all_work(ebb_stream_tracker *timeline, ebb_stream_state *stream);

/* The blockers ahead of a use, or NULL if it has ended. */
const ebb_host_deps *ebb_tracker_deps_of_use(const ebb_stream_state *stream, uint64_t at);

/* Whether the waiter, which is NULL for the host, comes after all of these that have not ended. */
bool ebb_tracker_has_deps(const ebb_stream_tracker *timeline, const ebb_stream_state *waiter,
                          const ebb_host_deps *blockers);

/* Whether the host has given up on this mark, or on one whose blockers it is behind too. */
bool ebb_tracker_has_timed_out(const ebb_stream_tracker *timeline, const ebb_fence *mark);

/* The latest mark that the waiter can wait for, or NULL. It is made if need be. */
ebb_fence *ebb_tracker_safe_fence(ebb_stream_tracker *timeline, const ebb_stream_state *waiter,
                                  ebb_stream_state *stream);

/* The host has seen the end of the stream's oldest mark; or of all work. */
void ebb_tracker_complete_oldest(ebb_stream_tracker *timeline, ebb_stream_state *stream);
void ebb_tracker_complete_all(ebb_stream_tracker *timeline);

/* Asks the driver whether the oldest mark has ended, and passes it if so. */
bool ebb_tracker_poll(ebb_stream_tracker *timeline, ebb_stream_state *stream);

#endif
