/* A plan in the form that the runtime executes: one flat buffer. It has one part for each variant
 * of the step or kind of training thread. A part is a header, then slots, extents, live-in blocks,
 * instructions and uses. It passes from the command to the library of the same build, and is never
 * stored. */
#ifndef EBB_PROTOCOL_COMPILED_PLAN_H
#define EBB_PROTOCOL_COMPILED_PLAN_H

#include "base/units.h"
#include "protocol/extent.h"

#include <inttypes.h>
#include <stddef.h>

#define EBB_COMPILED_PLAN_MAGIC UINT64_C(0x0174706972637365)

/* The longest-lived kind of block that an op uses. When matching a step, ops on small blocks may be
 * skipped freely, ops on transient blocks only to avoid leaving the plan, and ops on persistent
 * blocks never. */
typedef enum { EBB_OP_SMALL, EBB_OP_TRANSIENT, EBB_OP_PERSISTENT } ebb_op_class;

/* Up to EBB_INSTR_STEP, instructions at the same tick come in this order. */
typedef enum {
    EBB_INSTR_FREE, /* the slot's block should have been freed */
    EBB_INSTR_OUT_START,
    EBB_INSTR_OUT_WAIT,
    EBB_INSTR_IN_START,
    EBB_INSTR_IN_WAIT,
    EBB_INSTR_ALLOC,  /* slot is EBB_NONE for a block that is never freed, and goes to the heap */
    EBB_INSTR_OP,     /* slot is its ebb_op_class */
    EBB_INSTR_OP_END, /* slot is the op's number among those that are replayed, or EBB_NONE */
    EBB_INSTR_STEP,   /* the last instruction is always one of these */

    /* The rest are for recomputation. They lie between ops, and lib/recompute runs them. */
    EBB_INSTR_DROP,
    EBB_INSTR_REPLAY,  /* value is the op's number, and its outputs follow */
    EBB_INSTR_OUTPUT,  /* the block that the op made in slot `value` is made again in `slot` */
    EBB_INSTR_RELEASE, /* of scratch, or of a block that has been kept past its free */
    EBB_INSTR_FORGET,  /* the step's last replay is over */
} ebb_instr_kind;

typedef struct {
    uint64_t value; /* an allocation's size, or the hash of an op's name */
    uint32_t kind, slot;
} ebb_plan_instr;

/* What a slot's block says about an op that uses it, in a flexible plan. */
typedef enum {
    EBB_SLOT_OTHER,
    EBB_SLOT_RESULT, /* an op allocates it */
    EBB_SLOT_WEIGHT, /* it is persistent, and a step begins by reading it */
    EBB_SLOT_STATE,  /* it is persistent and swapped, and a step begins by writing it */
} ebb_slot_role;

/* A block's place in the arena. Persistent blocks that are never swapped stay in the heap. Only a
 * plan with uses has slots for blocks in the heap, and those have no extents. */
typedef struct {
    uint64_t offset_bytes; /* of its address: in the arena, or in a window past the arena's end */
    uint64_t size_bytes;   /* the most that it holds; for a persistent block, its size */
    uint32_t first_extent, extent_count;
    uint32_t window_pages; /* 0 unless it is swapped or stitched */
    uint8_t persistent;    /* its block keeps the address that it had in the heap */
    uint8_t kept_longer;   /* a replay reads its block after the program has freed it */
    uint8_t role;
    uint32_t first_use, use_count; /* if the plan has uses; each is an op's instruction, in order */
} ebb_plan_slot;

typedef enum {
    EBB_SLOT_EMPTY,
    EBB_RESIDENT,
    EBB_SWAPPING_OUT,
    EBB_SWAPPED,
    EBB_SWAPPING_IN,
    EBB_DROPPED
} ebb_residency;

/* A block that is live at the step boundary. They are sorted by size, then oldest first. */
typedef struct {
    uint64_t size_bytes;
    uint32_t slot;    /* or EBB_NONE */
    uint32_t ordinal; /* of a persistent block, among the allocations of its size; else EBB_NONE */
    uint32_t residency;
    uint32_t whole_pages; /* if one live-in of a size needs a window, all get whole pages */
} ebb_live_in_block;

typedef enum {
    EBB_BEGINS_AT_MARK,
    EBB_BEGINS_AFTER_OPS, /* when the last op_count names hash to ops_hash */
    EBB_BEGINS_AT_START,  /* and runs once */
} ebb_step_boundary;

/* The first part's total_bytes, footprint_bytes and swaps_scanned apply to all. */
typedef struct {
    uint64_t magic, total_bytes, part_bytes; /* the total includes later parts */
    uint64_t workers; /* threads that each execute this part; 0 for the whole program */
    uint64_t first_mark, mark_distance; /* of an occasional step: first seen, and how often */
    uint64_t page_bytes, alignment_bytes;
    uint64_t footprint_bytes, budget_bytes, spare_bytes;
    uint64_t arena_bytes, windows_bytes; /* whole pages */
    uint64_t packed_bytes;               /* of persistent blocks that share pages */
    uint64_t ops_hash;
    int64_t step_ns;        /* predicted, from mark to mark */
    uint64_t lengths_vary;  /* step_ns is for the shortest step */
    uint64_t swaps_scanned; /* it swaps blocks whose uses are known only by argument scan */
    uint64_t on_device;     /* the plan is for a GPU, and not for host memory */
    uint64_t swap_none;     /* its strategy for swaps is `none` */
    uint32_t has_recipes;   /* it was recorded from a program that called ebb_use_recipes */
    uint32_t replay_count;  /* of ops that a step replays */
    uint32_t boundary, op_count;
    uint32_t marks_per_cycle, mark_phase; /* it begins when marks % marks_per_cycle == mark_phase */
    uint32_t slot_count, extent_count, live_in_count, instr_count;
    uint16_t flexible;  /* the recorded steps differed in their sizes */
    uint16_t has_uses;  /* so it is flexible, or can become so when a step outgrows it */
    uint32_t use_count; /* even, so that the next part is aligned */
} ebb_compiled_plan;

static inline const ebb_compiled_plan *ebb_next_compiled_part(const ebb_compiled_plan *part) {
    return part->part_bytes < part->total_bytes
               ? (const ebb_compiled_plan *)((const char *)part + part->part_bytes)
               : NULL;
}

#define EBB_EACH_COMPILED_PART(part, plan)                                                         \
    for (const ebb_compiled_plan *(part) = (plan); (part); (part) = ebb_next_compiled_part(part))

static inline const ebb_plan_slot *ebb_compiled_slots(const ebb_compiled_plan *plan) {
    return (const ebb_plan_slot *)(plan + 1);
}

static inline const ebb_extent *ebb_compiled_extents(const ebb_compiled_plan *plan) {
    return (const ebb_extent *)(ebb_compiled_slots(plan) + plan->slot_count);
}

static inline const ebb_live_in_block *ebb_compiled_live_ins(const ebb_compiled_plan *plan) {
    return (const ebb_live_in_block *)(ebb_compiled_extents(plan) + plan->extent_count);
}

static inline const ebb_plan_instr *ebb_compiled_instrs(const ebb_compiled_plan *plan) {
    return (const ebb_plan_instr *)(ebb_compiled_live_ins(plan) + plan->live_in_count);
}

static inline const uint32_t *ebb_compiled_uses(const ebb_compiled_plan *plan) {
    return (const uint32_t *)(ebb_compiled_instrs(plan) + plan->instr_count);
}

/* A budget of 0 is none. */
static inline ebb_status ebb_compiled_plan_check_budget(const ebb_compiled_plan *plan,
                                                        uint64_t budget_bytes, ebb_error *err) {
    if (!budget_bytes || plan->footprint_bytes <= budget_bytes)
        return EBB_OK;
    return ebb_fail(err, EBB_NO_FIT,
                    "the plan does not fit in %s; the lowest possible budget for it is %" PRIu64
                    " bytes (%s)",
                    ebb_size_text(budget_bytes).text, plan->footprint_bytes,
                    ebb_size_text(plan->footprint_bytes).text);
}

#endif
