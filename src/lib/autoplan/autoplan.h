/* Automatic planning, for a run with a budget and no plan. It records a few steps in memory, runs
 * the planner in a subprocess and installs the plan. It plans again if the steps change
 * permanently. After any failure the runtime keeps paging on demand.
 *
 * Under a saved plan it does nothing until an op that the plan replays is banned. */
#ifndef EBB_LIB_AUTOPLAN_AUTOPLAN_H
#define EBB_LIB_AUTOPLAN_AUTOPLAN_H

#include "lib/autoplan/background_planner.h"
#include "lib/autoplan/repeat_detector.h"
#include "lib/runtime/runtime.h"

#define EBB_OPS_PER_POLL 16

typedef struct ebb_autoplan ebb_autoplan;

/* What differs between host memory and a GPU's. */
typedef struct {
    /* Takes the runtime's lock. False, with nothing locked, if the plan may not be changed now. */
    bool (*lock)(ebb_autoplan *autoplan);
    void (*unlock)(ebb_autoplan *autoplan);

    /* Under the lock. A recording begins with an allocation for each live block. */
    void (*record_block)(ebb_autoplan *autoplan, void *address, uint64_t size_bytes);

    /* The rest may be NULL. Under the lock: */
    void (*recording_begun)(ebb_autoplan *autoplan); /* before its first block */
    void (*plan_changed)(ebb_autoplan *autoplan);

    /* Not under the lock. For a device whose work is timed separately from the host. */
    void (*time_work)(ebb_autoplan *autoplan, bool on);
    void (*collect_times)(ebb_autoplan *autoplan);
} ebb_autoplan_hooks;

typedef enum {
    EBB_AUTOPLAN_BACKOFF,
    EBB_AUTOPLAN_RECORDING,
    EBB_AUTOPLAN_PLANNING,
    EBB_AUTOPLAN_APPLYING,
    EBB_AUTOPLAN_STANDBY, /* a saved plan is in use */
    EBB_AUTOPLAN_DISABLED
} ebb_autoplan_state;

typedef struct {
    uint64_t on, off;
} ebb_step_counts;

/* All zeros does nothing. */
struct ebb_autoplan {
    ebb_runtime *runtime;
    const ebb_autoplan_hooks *hooks;
    void *context;
    int device; /* a GPU's ordinal, or -1 */
    bool waits; /* the program blocks while the planner runs */

    /* Under the runtime's lock. */
    uint64_t event_count; /* ops and marks so far */
    uint64_t alloc_count;
    _Atomic bool has_new_ban;
    bool detecting; /* ops are being added to the detector */
    ebb_repeat_detector detector;

    /* Under the lock that all instances share. */
    _Atomic ebb_autoplan_state state;
    ebb_background_planner planner;
    ebb_autoplan_request request;
    ebb_compiled_plan *plan; /* the latest; not in use while recording */
    bool marked;             /* the program has marked a step */
    bool outdated;           /* the first mark, or a ban, came after the planner had started */
    const ebb_compiled_plan *saved; /* that the run began with, or NULL */
    uint64_t first_mark_events;     /* up to that mark */
    struct {
        uint64_t event_count, alloc_count; /* when it began */
        uint64_t marks, due_marks, requested_events;
    } recording;
    ebb_map marking_threads;      /* the threads that have marked a step in the recording */
    uint64_t marks_to_record;     /* how many marks the next recording waits for */
    uint64_t miss_limit;          /* this many steps off plan in a row trigger replanning */
    uint64_t backoff_until;       /* when the backoff ends */
    uint64_t backoff_paged_bytes; /* paged bytes when the backoff began */
    uint64_t last_on_events;
    uint64_t owner_polls, idle_marks; /* how long another instance's recording has been idle */
    unsigned failures, refinements;
    ebb_step_counts applied, last_on, window; /* the run's step counts at those moments */
};

/* The runtime must have a budget or a saved plan, and no blocks yet. */
void ebb_autoplan_init(ebb_autoplan *autoplan, ebb_runtime *runtime,
                       const ebb_autoplan_hooks *hooks, void *context, int device, bool waits);

/* Call under the lock as an op ends. Returns whether it is time to poll. */
static inline bool ebb_autoplan_note_op(ebb_autoplan *a, uint64_t name_hash) {
    if (!a->runtime)
        return false;
    if (a->detecting)
        EBB_PUSH(a->detector.op_hashes,
                 (uint32_t)ebb_mix(name_hash + a->runtime->alloc_count - a->alloc_count));
    a->alloc_count = a->runtime->alloc_count;
    return ++a->event_count % EBB_OPS_PER_POLL == 0;
}

/* Call under the lock when an op has been banned. The next poll gives up the plan, saved or not,
 * and records for a new one. */
static inline void ebb_autoplan_note_ban(ebb_autoplan *a) {
    a->has_new_ban = true;
}

/* Advances the state machine. Not under the lock. At a step mark, call it after recording the mark
 * and before ebb_runtime_step. */
void ebb_autoplan_poll(ebb_autoplan *autoplan, bool at_mark);

/* Stops planning permanently. Not under the lock. */
void ebb_autoplan_disable(ebb_autoplan *autoplan);

#endif
