/* The lineage of one step: the ops that may be replayed, the version of each block that they read,
 * and which blocks are in memory. It is built from what the program really does, so it tells what
 * can be rebuilt even when the plan is wrong.
 *
 * A block that is wanted and not in memory *claims* the ops that wrote it. A claimed op is a
 * *reader* of each of its sources, and that makes the source wanted too. A source with readers must
 * not be written. */
#ifndef EBB_LIB_RECOMPUTE_LINEAGE_H
#define EBB_LIB_RECOMPUTE_LINEAGE_H

#include "base/btree.h"
#include "base/hash_map.h"
#include "ebbtide/ebbtide.h"
#include "protocol/extent.h"

#define EBB_NOT_HELD UINT64_MAX

typedef enum { EBB_AS_SOURCE, EBB_AS_UPDATED, EBB_AS_RESULT, EBB_AS_TEMPORARY } ebb_operand_role;

typedef struct {
    ebb_extent extent; /* where the op found it */
    uint32_t slot;     /* that it had in the plan, or EBB_NONE */
    uint32_t block;    /* EBB_NONE for a temporary */
    uint32_t version;
    uint8_t role;
    bool allocated; /* by the op; such operands are in the order of allocation */
} ebb_replay_operand;

typedef struct {
    ebb_recipe recipe; /* all zeros if the op has not been captured */
    uint64_t name_hash;
    uint32_t first_operand, operand_count;
    uint32_t stream; /* a GPU's */
    uint32_t claims;
    bool replayed;
} ebb_captured_op;

typedef struct {
    ebb_extent extent;         /* where the program has it, or had it */
    uint64_t held_at;          /* where its bytes are now, or EBB_NOT_HELD */
    EBB_VEC(uint32_t) writers; /* its last whole overwrite, and the updates since */
    uint32_t done;             /* how many of those the held bytes have been through */
    uint32_t claimed;          /* how many of the last it claims */
    uint32_t version;          /* rises with each write */
    uint32_t readers;
    uint32_t unreplayed; /* how many captured ops that read it have yet to be replayed */
    uint32_t visited;
    ebb_mode allowed; /* what the program may do to it unseen; 0 for nothing */
    bool live;        /* the program has not freed it */
    bool described;   /* its writers account for its contents */
    bool kept;        /* the plan holds it until a later instruction */
    bool in_use;      /* by the replay that is running */
    void *original;   /* a copy of its contents, while a rebuild is to be checked */
} ebb_tracked_block;

/* All zeros is empty. */
typedef struct {
    EBB_VEC(ebb_captured_op) ops; /* by their number in the plan, which is the program's order */
    EBB_VEC(ebb_replay_operand) operands;
    EBB_VEC(ebb_tracked_block) blocks;
    ebb_tree live;             /* (offset, block) */
    ebb_map held;              /* blocks that are held but not live, by `held_at` */
    EBB_VEC(uint32_t) changed; /* blocks whose claims are yet to be updated */
    uint32_t visit;
} ebb_lineage;

#define EBB_EACH_REPLAY_OPERAND(operand, lineage, op)                                              \
    for (const ebb_replay_operand *(operand) = (lineage)->operands.at + (op)->first_operand,       \
                                  *end_of_##operand = (operand) + (op)->operand_count;             \
         (operand) < end_of_##operand; (operand)++)

/* Whether its present contents are in memory. */
static inline bool ebb_is_complete(const ebb_tracked_block *block) {
    return block->held_at != EBB_NOT_HELD && block->done == block->writers.count;
}

static inline bool ebb_is_wanted(const ebb_tracked_block *block) {
    return block->live || block->readers;
}

/* The live block that holds a byte, and the first that overlaps some; or NULL. Adding a block moves
 * the others. */
ebb_tracked_block *ebb_lineage_find(const ebb_lineage *lineage, uint64_t offset_bytes);
ebb_tracked_block *ebb_lineage_first_in(const ebb_lineage *lineage, ebb_extent bytes);
ebb_tracked_block *ebb_lineage_add(ebb_lineage *lineage, ebb_extent extent);
void ebb_lineage_note_free(ebb_lineage *lineage, ebb_tracked_block *block);

/* Says where a block's bytes are, before any of its writers has been replayed there. */
void ebb_lineage_hold(ebb_lineage *lineage, ebb_tracked_block *block, uint64_t held_at);

/* Whether a complete block could be made again from others. */
bool ebb_lineage_can_rebuild(ebb_lineage *lineage, ebb_tracked_block *block);

/* Whether the op has a recipe, and all that it reads is in memory as the op found it. */
bool ebb_lineage_can_replay(const ebb_lineage *lineage, uint32_t number);

/* Call after any change to a block, and then ebb_lineage_update_claims until it returns NULL. That
 * returns each freed block whose memory nothing needs. The caller releases it and says so with
 * ebb_lineage_hold. */
void ebb_lineage_note_change(ebb_lineage *lineage, const ebb_tracked_block *block);
ebb_tracked_block *ebb_lineage_update_claims(ebb_lineage *lineage);

/* Returns a new array, by op: whether it must be replayed to complete the block. */
bool *ebb_lineage_ops_for(const ebb_lineage *lineage, const ebb_tracked_block *block);

/* The caller must release the recipes and the blocks' memory first. Leaves it empty. */
void ebb_lineage_free(ebb_lineage *lineage);

#endif
