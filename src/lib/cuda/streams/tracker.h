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
} ebb_blockers;

typedef struct {
    CUevent event;
    uint64_t made_at;
    uint64_t through; /* it follows the stream's uses up to this time */
    bool recorded;    /* false if the driver refused; whoever needs it drains */
    bool exact;       /* no call was on its way to the driver, so it does follow its blockers */
    bool overdue;     /* the host has waited for it once, and given up */
    bool fixed;       /* it shows when its blockers end, so it is not moved behind later work */
    ebb_blockers behind;
} ebb_mark;

typedef struct {
    ebb_stream_key key; /* all zeros when the entry is unused; no handle once it is destroyed */
    uint32_t number;
    uint32_t open_ops;  /* and a guest's calls; each may queue work at any moment */
    uint64_t opened_at; /* the earliest of those */
    uint64_t ended_through, work_count;
    uint64_t gave_at, caught_up_at, followed_all_at, launched_at;
    bool busy;          /* it may have work after its last mark */
    bool changed;       /* it has gained a blocker since then */
    bool after_blocker; /* it has had no other work since it gained one that was not merged */
    bool stuck;         /* the host could not wait for all of its work, when it last tried */
    bool guest;    /* it is another GPU's, and only work that passed the gate used our blocks */
    bool blocking; /* it takes turns with its context's legacy stream */
    bool lagging;  /* it has not followed every copy that is due */
    EBB_VEC(ebb_mark *) marks, spare; /* the first are not known to have ended; oldest first */
    struct {
        uint64_t after;      /* its only work since this time; 0 if other work has followed */
        uint64_t work_count; /* as of the latest of them */
    } collectives;           /* whose ops name all their buffers */
    ebb_blockers behind;
    uint64_t followed[EBB_STREAM_BITS]; /* the mark of each other that it last waited for */
} ebb_stream;

typedef struct {
    EBB_VEC(ebb_stream) streams;
    uint32_t numbered, program_streams;
    uint32_t busiest; /* the entry that has had the most work */
    uint64_t clock;
    bool blocked; /* some blocker is not known to have ended */
    ebb_blockers queued, ended;
    atomic_uint
        launching[EBB_STREAM_BITS]; /* calls that have passed the gate, and queued nothing */
} ebb_timeline;

/* When some bytes were last used on each stream. With many streams, some times are too late. */
enum { EBB_USE_GROUPS = 4 };
typedef struct {
    struct {
        ebb_stream_set streams;
        uint64_t at;
    } groups[EBB_USE_GROUPS];
} ebb_uses;

void ebb_uses_add_any(ebb_uses *uses, ebb_stream_set streams, uint64_t at);

static inline void ebb_uses_add(ebb_uses *uses, ebb_stream_set streams, uint64_t at) {
    if (uses->groups[0].streams & ~streams || uses->groups[0].at > at) {
        ebb_uses_add_any(uses, streams, at);
        return;
    }
    uses->groups[0].streams = streams;
    uses->groups[0].at = at;
}

/* Uses that are behind no blocker may be dropped, since every wait covers them. */
void ebb_uses_merge(const ebb_timeline *timeline, ebb_uses *uses, const ebb_uses *others);
uint64_t ebb_uses_latest(const ebb_uses *uses, uint32_t entry); /* 0 for none */

/* Whether any GPU of the process has had a blocker. */
extern _Atomic bool ebb_any_blocker;

/* Adds one of the program's streams, or one of ours; and gives an entry up. */
uint32_t ebb_timeline_add(ebb_timeline *timeline, ebb_stream_key key, bool ours);
void ebb_timeline_forget(ebb_timeline *timeline, ebb_stream *stream, bool ours);

/* Work is about to be queued on the stream. */
void ebb_timeline_resume(ebb_timeline *timeline, ebb_stream *stream);

/* Work may have been queued on it unseen. Nothing is called. */
void ebb_timeline_suspect(const ebb_timeline *timeline, ebb_stream *stream);

/* Its next work is a blocker. If `merging`, that may share a mark with the blocker before. */
void ebb_timeline_block(ebb_timeline *timeline, ebb_stream *stream, bool merging);

/* Its next work is the first since a blocker. A mark here lets the host see the blocker end without
 * waiting for that work too. */
void ebb_timeline_mark_blockers_end(ebb_timeline *timeline, ebb_stream *stream);

/* Its next work comes after these. */
void ebb_timeline_follow(ebb_timeline *timeline, ebb_stream *stream, const ebb_blockers *blockers);

/* A mark after all of its work so far, or NULL if that has ended. With the second, it is no longer
 * busy, unless it has an open op. */
ebb_mark *ebb_timeline_mark(ebb_timeline *timeline, ebb_stream *stream);
ebb_mark *ebb_timeline_seal(ebb_timeline *timeline, ebb_stream *stream);

/* The blockers ahead of a use, or NULL if it has ended. */
const ebb_blockers *ebb_timeline_ahead_of(const ebb_stream *stream, uint64_t at);

/* Whether the waiter, which is NULL for the host, comes after all of these that have not ended. */
bool ebb_timeline_is_behind(const ebb_timeline *timeline, const ebb_stream *waiter,
                            const ebb_blockers *blockers);

/* Whether the host has given up on this mark, or on one whose blockers it is behind too. */
bool ebb_timeline_is_overdue(const ebb_timeline *timeline, const ebb_mark *mark);

/* The latest mark that the waiter can wait for, or NULL. It is made if need be. */
ebb_mark *ebb_timeline_safe_mark(ebb_timeline *timeline, const ebb_stream *waiter,
                                 ebb_stream *stream);

/* The host has seen the end of the stream's oldest mark; or of all work. */
void ebb_timeline_pass(ebb_timeline *timeline, ebb_stream *stream);
void ebb_timeline_pass_all(ebb_timeline *timeline);

/* Asks the driver whether the oldest mark has ended, and passes it if so. */
bool ebb_timeline_poll(ebb_timeline *timeline, ebb_stream *stream);

#endif
