/* A plan as the runtime follows it: one flat buffer, holding a header and then the slots, extents,
 * survivors and cues, for each of its parts. It passes between the command and the library of one
 * build and is never stored. */
#ifndef EBB_PROTOCOL_COMPILED_PLAN_H
#define EBB_PROTOCOL_COMPILED_PLAN_H

#include "base/units.h"
#include "protocol/extent.h"

#include <inttypes.h>
#include <stddef.h>

#define EBB_COMPILED_PLAN_MAGIC UINT64_C(0x0174706972637365)

/* What an op uses. The first two may be left out of a step, the second only as a last resort. */
typedef enum {
    EBB_OP_SMALL,
    EBB_OP_TRANSIENT,
    EBB_OP_PERSISTENT
} ebb_op_class; /* small, transient, persistent */

/* Cues at the same tick come in this order. */
typedef enum {
    EBB_INSTR_FREE, /* the slot's block should be gone by now */
    EBB_INSTR_OUT_START,
    EBB_INSTR_OUT_WAIT,
    EBB_INSTR_IN_START,
    EBB_INSTR_IN_WAIT,
    EBB_INSTR_ALLOC, /* slot is EBB_NONE for a block that is never freed, and goes to the heap */
    EBB_INSTR_OP,    /* slot is its ebb_op_class */
    EBB_INSTR_OP_END,
    EBB_INSTR_STEP, /* the last cue is always one of these */
} ebb_instr_kind;

typedef struct {
    uint64_t value; /* an allocation's size, or the hash of an op's name */
    uint32_t kind, slot;
} ebb_plan_instr;

/* A place in the arena. Persistent blocks that are never swapped have none: they stay in the heap.
 */
typedef struct {
    uint64_t offset_bytes; /* of its address: in the arena, or in a window past the arena's end */
    uint32_t first_extent, extent_count;
    uint32_t window_pages; /* 0 unless it is swapped or stitched */
    uint32_t persistent;   /* its block brings its own address */
} ebb_plan_slot;

typedef enum {
    EBB_SLOT_EMPTY,
    EBB_RESIDENT,
    EBB_SWAPPING_OUT,
    EBB_SWAPPED,
    EBB_SWAPPING_IN
} ebb_residency;

/* A block that is alive when the script begins. They are listed by size, then birth. */
typedef struct {
    uint64_t size_bytes;
    uint32_t slot;    /* or EBB_NONE */
    uint32_t ordinal; /* of a persistent block, among the allocations of its size; else EBB_NONE */
    uint32_t residency;
    uint32_t
        whole_pages; /* some survivor of this size needs a window, so all get their own pages */
} ebb_live_in_block;

typedef enum {
    EBB_BEGINS_AT_MARK,
    EBB_BEGINS_AFTER_OPS, /* when the last op_count names hash to ops_hash */
    EBB_BEGINS_AT_START,  /* and is followed once */
} ebb_step_boundary;

/* The first part's total_bytes, footprint_bytes and swaps_scanned speak for all. */
typedef struct {
    uint64_t magic, total_bytes, variant_bytes; /* the total is of this part and those after it */
    uint64_t workers; /* the threads that follow this part, each for itself; 0 for one program */
    uint64_t first_mark, mark_distance; /* of a further shape: when it was seen, and how often */
    uint64_t page_bytes, alignment_bytes;
    uint64_t footprint_bytes, budget_bytes, spare_bytes;
    uint64_t arena_bytes, windows_bytes; /* whole pages */
    uint64_t packed_bytes;               /* of persistent blocks that share pages */
    uint64_t ops_hash;
    int64_t step_ns;        /* predicted, from mark to mark */
    uint64_t lengths_vary;  /* and that for the shortest step */
    uint64_t swaps_scanned; /* it may swap blocks that only the argument scan vouches for */
    uint64_t on_device;     /* the plan is for a GPU, and not for host memory */
    uint32_t boundary, op_count;
    uint32_t marks_per_cycle, mark_phase; /* it begins when marks % marks_per_cycle == mark_phase */
    uint32_t slot_count, extent_count, live_in_count, instr_count;
} ebb_compiled_plan;

static inline const ebb_compiled_plan *ebb_next_compiled_variant(const ebb_compiled_plan *part) {
    return part->variant_bytes < part->total_bytes
               ? (const ebb_compiled_plan *)((const char *)part + part->variant_bytes)
               : NULL;
}

#define EBB_EACH_COMPILED_VARIANT(part, script)                                                    \
    for (const ebb_compiled_plan *(part) = (script); (part);                                       \
         (part) = ebb_next_compiled_variant(part))

static inline const ebb_plan_slot *ebb_compiled_slots(const ebb_compiled_plan *script) {
    return (const ebb_plan_slot *)(script + 1);
}

static inline const ebb_extent *ebb_compiled_extents(const ebb_compiled_plan *script) {
    return (const ebb_extent *)(ebb_compiled_slots(script) + script->slot_count);
}

static inline const ebb_live_in_block *ebb_compiled_live_ins(const ebb_compiled_plan *script) {
    return (const ebb_live_in_block *)(ebb_compiled_extents(script) + script->extent_count);
}

static inline const ebb_plan_instr *ebb_compiled_instrs(const ebb_compiled_plan *script) {
    return (const ebb_plan_instr *)(ebb_compiled_live_ins(script) + script->live_in_count);
}

/* A budget of 0 is none. */
static inline ebb_status ebb_compiled_plan_check_budget(const ebb_compiled_plan *script,
                                                        uint64_t budget_bytes, ebb_error *err) {
    if (!budget_bytes || script->footprint_bytes <= budget_bytes)
        return EBB_OK;
    return ebb_fail(err, EBB_NO_FIT,
                    "the plan does not fit in %s; the lowest possible budget for it is %" PRIu64
                    " bytes (%s)",
                    ebb_size_text(budget_bytes).text, script->footprint_bytes,
                    ebb_size_text(script->footprint_bytes).text);
}

#endif
