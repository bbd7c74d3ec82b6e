/* Running within a budget with no plan given. A pilot watches its runtime's steps in a take, has
 * the command plan for them, hands the runtime the script, and starts over when the steps change
 * for good. Whatever goes wrong here, the runtime goes on paging. */
#ifndef EBB_LIB_AUTOPLAN_AUTOPLAN_H
#define EBB_LIB_AUTOPLAN_AUTOPLAN_H

#include "lib/autoplan/background_planner.h"
#include "lib/autoplan/repeat_detector.h"
#include "lib/runtime/runtime.h"

#define EBB_OPS_PER_POLL 16

typedef struct ebb_autoplan ebb_autoplan;

/* What differs between host memory and a GPU's. */
typedef struct {
    /* The runtime's lock. False, with nothing locked, if its plan may not be changed just now. */
    bool (*lock)(ebb_autoplan *pilot);
    void (*unlock)(ebb_autoplan *pilot);

    /* Under the lock. A take begins with the blocks that are alive, as if they were new. */
    void (*record_block)(ebb_autoplan *pilot, void *address, uint64_t size_bytes);

    /* The rest may be NULL. Under the lock: */
    void (*recording_begun)(ebb_autoplan *pilot); /* before its first block */
    void (*plan_changed)(ebb_autoplan *pilot);

    /* Not under the lock, for a device that has a clock of its own. */
    void (*time_work)(ebb_autoplan *pilot, bool on);
    void (*collect_times)(ebb_autoplan *pilot);
} ebb_autoplan_hooks;

typedef enum {
    EBB_AUTOPLAN_BACKOFF,
    EBB_AUTOPLAN_RECORDING,
    EBB_AUTOPLAN_PLANNING,
    EBB_AUTOPLAN_APPLYING,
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
    bool waits; /* the program stands still while the planner works */

    /* Under the runtime's lock. */
    uint64_t beats; /* ops and marks so far */
    uint64_t births;
    bool listening; /* the cadence is being kept */
    ebb_repeat_detector cadence;

    /* Under the lock that all pilots share. */
    _Atomic ebb_autoplan_state state;
    ebb_background_planner consult;
    ebb_autoplan_request question;
    ebb_compiled_plan *script; /* the latest, which is set aside while watching */
    bool marked;               /* the program has marked a step */
    bool outdated;             /* it did so only after the planner had been asked */
    uint64_t first_beats;      /* up to that mark */
    struct {
        uint64_t beats, births; /* when it began */
        uint64_t marks, due_marks, asked_beats;
    } take;
    ebb_map markers;       /* the threads that have marked a step in it */
    uint64_t watch_marks;  /* how many the next take waits for */
    uint64_t patience;     /* so many steps off plan in a row are a change for good */
    uint64_t due_beats;    /* the end of a rest */
    uint64_t rested_bytes; /* paged when it began */
    uint64_t last_on_beats;
    uint64_t taker_turns, idle_marks; /* how long another's take has stood still */
    unsigned failures, refinements;
    ebb_step_counts applied, last_on, window; /* the summary's counts at those moments */
};

/* The runtime has a budget and no script, and has made no block yet. */
void ebb_autoplan_init(ebb_autoplan *pilot, ebb_runtime *runtime, const ebb_autoplan_hooks *hooks,
                       void *context, int device, bool waits);

/* Under the lock, as an op ends. Returns whether to steer. */
static inline bool ebb_autoplan_note_op(ebb_autoplan *p, uint64_t name_hash) {
    if (!p->runtime)
        return false;
    if (p->listening)
        EBB_PUSH(p->cadence.beats, (uint32_t)ebb_mix(name_hash + p->runtime->births - p->births));
    p->births = p->runtime->births;
    return ++p->beats % EBB_OPS_PER_POLL == 0;
}

/* Not under the lock. At a mark, call it between recording the mark and the runtime's step. */
void ebb_autoplan_poll(ebb_autoplan *pilot, bool at_mark);

/* Not under the lock: the runtime has gone, or has nothing more to do. */
void ebb_autoplan_disable(ebb_autoplan *pilot);

#endif
