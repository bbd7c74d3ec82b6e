/* The state of recomputation in one memory, and what it needs from that kind of memory.
 *
 * The session's lock guards the state. Replays run without it, since they call back into the
 * library. A second lock, taken before the first, lets one thread at a time drop and replay. */
#ifndef EBB_LIB_RECOMPUTE_STATE_H
#define EBB_LIB_RECOMPUTE_STATE_H

#include "base/string_table.h"
#include "lib/recompute/lineage.h"
#include "lib/runtime/runtime.h"

#include <pthread.h>

typedef struct ebb_recompute ebb_recompute;

/* All but `lock` are called under the session's lock. */
typedef struct {
    void (*lock)(ebb_recompute *rc);
    void (*unlock)(ebb_recompute *rc);

    /* Sets aside any op that the thread has open, and opens one by ebb_runtime_replay_begin. The
     * second ends that op and brings the other back. */
    ebb_open_op *(*begin_replay)(ebb_recompute *rc, uint32_t stream);
    void (*end_replay)(ebb_recompute *rc);

    /* For the open replay, as ebb_runtime_alloc, ebb_runtime_restore and ebb_runtime_use. */
    void *(*alloc)(ebb_recompute *rc, uint64_t size_bytes);
    bool (*restore)(ebb_recompute *rc, void *block);
    void (*use)(ebb_recompute *rc, const ebb_extent *blocks, size_t count);

    /* Releases scratch, or a block that has been kept past its free. */
    void (*free)(ebb_recompute *rc, void *block);

    /* Whether something may use the block at any time without notice. */
    bool (*is_exposed)(ebb_recompute *rc, ebb_extent block);

    /* Copies a block to slow memory, or returns NULL. The second says whether the block equals that
     * copy, and makes it so. */
    void *(*save)(ebb_recompute *rc, ebb_extent block);
    bool (*check)(ebb_recompute *rc, ebb_extent block, void *copy);
    void (*discard)(ebb_recompute *rc, void *copy);

    /* The rest may be NULL. */
    bool (*can_drop)(ebb_recompute *rc, ebb_extent block);
    void (*dropping)(ebb_recompute *rc, void *block); /* its memory is about to be reused */

    /* From now on, an unseen access beyond `allowed` (0 for none) must be passed to
     * ebb_recompute_guard first. A block is given 0 just after it is dropped, and replays then find
     * it at the address that the second returns. */
    void (*protect)(ebb_recompute *rc, ebb_extent block, ebb_mode allowed);
    void *(*hidden_address)(ebb_recompute *rc, ebb_extent block);

    /* For a block that may only be read: whether a write has got past that protection. The second
     * undoes such writes in `bytes`, which is the block or a copy of it. */
    bool (*was_written)(ebb_recompute *rc, ebb_extent block);
    void (*undo_writes)(ebb_recompute *rc, ebb_extent block, void *bytes);

    void (*banned)(ebb_recompute *rc); /* a recipe has been, so a new plan is needed */
} ebb_recompute_hooks;

/* A block that the op being captured has named or allocated. */
typedef struct {
    ebb_extent extent; /* its size is known only if it is `allocated` */
    uint32_t slot;
    unsigned mode;
    bool allocated, freed;
    bool described; /* by the lineage, before the op wrote it */
} ebb_captured_use;

/* A block as the running replay sees it. */
typedef struct {
    ebb_replay_operand operand;
    uint64_t at;
    char *memory;     /* where the recipe finds it */
    bool is_copy;     /* that is a copy of a source, from malloc */
    bool fills_block; /* and not scratch that nothing reads */
    bool given, returned;
} ebb_replay_place;

/* All zeros does nothing. */
struct ebb_recompute {
    ebb_runtime *runtime;
    const ebb_recompute_hooks *hooks;
    void *context;
    pthread_mutex_t replay_lock;
    bool busy; /* a thread holds that lock */

    ebb_lineage lineage;
    size_t dropped_count;                 /* live blocks that are not complete */
    uint64_t ops_left;                    /* off plan: after this many ops, all are rebuilt */
    bool plan_keeps_blocks;               /* some may be `kept` */
    bool bans_all;                        /* this process cannot drop blocks safely */
    bool replay_failed;                   /* so blocks come back from their originals instead */
    EBB_VEC(ebb_recipe) spent;            /* to be released without the lock */
    ebb_map banned;                       /* hashes of op names */
    ebb_map blamed_steps, last_blamed_in; /* by those hashes; see bans.h */
    ebb_map name_numbers;                 /* by those hashes too */
    ebb_names names;

    struct {
        const ebb_open_op *op; /* or NULL */
        EBB_VEC(ebb_captured_use) uses;
        ebb_recipe recipe;
        uint32_t stream;
    } capture;

    EBB_VEC(ebb_replay_place) places; /* of the running replay */
};

/* The memory for which this thread is replaying an op, or NULL. */
extern _Thread_local ebb_recompute *ebb_replaying __attribute__((tls_model("initial-exec")));

/* Borrows its arguments. */
void ebb_recompute_init(ebb_recompute *rc, ebb_runtime *runtime, const ebb_recompute_hooks *hooks,
                        void *context);

/* Without the lock. Dropped blocks are not rebuilt, and held ones are left to the runtime. */
void ebb_recompute_free(ebb_recompute *rc);

/* Whether the program's events must be passed on. Under the lock. */
static inline bool ebb_recompute_is_active(const ebb_recompute *rc) {
    return rc->runtime && (rc->runtime->replays || rc->runtime->has_lineage);
}

/* The rest are for this folder, and are called under the session's lock. */

static inline ebb_worker *ebb_recompute_worker(const ebb_recompute *rc) {
    return rc->runtime->workers.at[0];
}

static inline uint64_t ebb_recompute_offset(const ebb_recompute *rc, const void *address) {
    return (uintptr_t)address - (uintptr_t)rc->runtime->pager.backend->base;
}

static inline void *ebb_recompute_address(const ebb_recompute *rc, uint64_t offset_bytes) {
    return rc->runtime->pager.backend->base + offset_bytes;
}

/* Take and give up the second lock. The first lets go of the session's lock meanwhile. */
void ebb_recompute_begin_turn(ebb_recompute *rc);
void ebb_recompute_end_turn(ebb_recompute *rc);

/* A freed block loses its protection instead, once no replay is using it. */
void ebb_recompute_protect(ebb_recompute *rc, ebb_tracked_block *block, ebb_mode allowed);

/* Whether it has been written unseen, and not been given a new version. */
static inline bool ebb_recompute_was_written(ebb_recompute *rc, const ebb_tracked_block *block) {
    return block->allowed == EBB_READ && rc->hooks->was_written &&
           rc->hooks->was_written(rc, block->extent);
}

/* Releases the memory of a block that the program has freed. */
void ebb_recompute_release(ebb_recompute *rc, ebb_tracked_block *block);

/* Follows up every change to the lineage, and releases what nothing needs. */
void ebb_recompute_update(ebb_recompute *rc);

void ebb_recompute_discard_original(ebb_recompute *rc, ebb_tracked_block *block);

/* Releases the blocks that were held for the plan alone. */
void ebb_recompute_stop_keeping(ebb_recompute *rc);

/* Empties the lineage. No block may be dropped. */
void ebb_recompute_forget(ebb_recompute *rc);

/* Lets go of the lock meanwhile. */
void ebb_recompute_release_recipes(ebb_recompute *rc);

#endif
