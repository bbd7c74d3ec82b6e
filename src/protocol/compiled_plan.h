/* A plan as the runtime follows it: one flat buffer, holding a header and then the slots, extents,
 * survivors and cues, for each of its parts. It passes between the command and the library of one
 * build and is never stored. */
#ifndef EBB_PROTOCOL_COMPILED_PLAN_H
#define EBB_PROTOCOL_COMPILED_PLAN_H

#include "base/units.h"
#include "protocol/extent.h"

#include <inttypes.h>
#include <stddef.h>

#define EBB_SCRIPT_MAGIC UINT64_C(0x0174706972637365)

/* What an op uses. The first two may be left out of a step, the second only as a last resort. */
typedef enum { EBB_SLIGHT, EBB_PASSING, EBB_TRUNK } ebb_weight; /* small, transient, persistent */

/* Cues at the same tick come in this order. */
typedef enum {
    EBB_CUE_FREE, /* the slot's block should be gone by now */
    EBB_CUE_OUT_START,
    EBB_CUE_OUT_WAIT,
    EBB_CUE_IN_START,
    EBB_CUE_IN_WAIT,
    EBB_CUE_ALLOC, /* slot is EBB_NONE for a block that is never freed, and goes to the heap */
    EBB_CUE_OP,    /* slot is its ebb_weight */
    EBB_CUE_OP_END,
    EBB_CUE_STEP, /* the last cue is always one of these */
} ebb_cue_kind;

typedef struct {
    uint64_t value; /* an allocation's size, or the hash of an op's name */
    uint32_t kind, slot;
} ebb_cue;

/* A place in the arena. Persistent blocks that are never swapped have none: they stay in the heap.
 */
typedef struct {
    uint64_t offset_bytes; /* of its address: in the arena, or in a window past the arena's end */
    uint32_t first_extent, extent_count;
    uint32_t window_pages; /* 0 unless it is swapped or stitched */
    uint32_t persistent;   /* its block brings its own address */
} ebb_script_slot;

typedef enum { EBB_EMPTY, EBB_PRESENT, EBB_LEAVING, EBB_ABSENT, EBB_ARRIVING } ebb_presence;

/* A block that is alive when the script begins. They are listed by size, then birth. */
typedef struct {
    uint64_t size_bytes;
    uint32_t slot;    /* or EBB_NONE */
    uint32_t ordinal; /* of a persistent block, among the allocations of its size; else EBB_NONE */
    uint32_t presence;
    uint32_t
        whole_pages; /* some survivor of this size needs a window, so all get their own pages */
} ebb_survivor;

typedef enum {
    EBB_BEGINS_AT_MARK,
    EBB_BEGINS_AFTER_OPS, /* when the last op_count names hash to ops_hash */
    EBB_BEGINS_AT_START,  /* and is followed once */
} ebb_beginning;

/* The first part's total_bytes, footprint_bytes and swaps_scanned speak for all. */
typedef struct {
    uint64_t magic, total_bytes, part_bytes; /* the total is of this part and those after it */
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
    uint32_t beginning, op_count;
    uint32_t marks_per_cycle, mark_phase; /* it begins when marks % marks_per_cycle == mark_phase */
    uint32_t slot_count, extent_count, survivor_count, cue_count;
} ebb_script;

static inline const ebb_script *ebb_next_part(const ebb_script *part) {
    return part->part_bytes < part->total_bytes
               ? (const ebb_script *)((const char *)part + part->part_bytes)
               : NULL;
}

#define EBB_EACH_PART(part, script)                                                                \
    for (const ebb_script *(part) = (script); (part); (part) = ebb_next_part(part))

static inline const ebb_script_slot *ebb_script_slots(const ebb_script *script) {
    return (const ebb_script_slot *)(script + 1);
}

static inline const ebb_extent *ebb_script_extents(const ebb_script *script) {
    return (const ebb_extent *)(ebb_script_slots(script) + script->slot_count);
}

static inline const ebb_survivor *ebb_script_survivors(const ebb_script *script) {
    return (const ebb_survivor *)(ebb_script_extents(script) + script->extent_count);
}

static inline const ebb_cue *ebb_script_cues(const ebb_script *script) {
    return (const ebb_cue *)(ebb_script_survivors(script) + script->survivor_count);
}

/* A budget of 0 is none. */
static inline ebb_status ebb_script_check_budget(const ebb_script *script, uint64_t budget_bytes,
                                                 ebb_error *err) {
    if (!budget_bytes || script->footprint_bytes <= budget_bytes)
        return EBB_OK;
    return ebb_fail(err, EBB_NO_FIT,
                    "the plan does not fit in %s; the lowest possible budget for it is %" PRIu64
                    " bytes (%s)",
                    ebb_size_text(budget_bytes).text, script->footprint_bytes,
                    ebb_size_text(script->footprint_bytes).text);
}

#endif
