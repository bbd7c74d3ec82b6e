/* The GPU-specific part of a trace: kernel and copy timings, memory usage samples and notes. Names
 * are indices into the trace's names. Ops are numbered from 0 in the order they began. */
#ifndef EBB_TOOL_TRACE_GPU_TRACE_H
#define EBB_TOOL_TRACE_GPU_TRACE_H

#include "base/alloc.h"
#include "protocol/gpu.h"

#include <stdbool.h>
#include <stdint.h>

#define EBB_HOST_ORDINAL 256 /* in a profiler's trace, the CPU is one more device */

extern const char *const ebb_work_names[EBB_WORK_KINDS];
extern const char *const ebb_no_swap_names[EBB_NO_SWAP_REASONS];

typedef struct {
    int64_t start_ns, end_ns; /* on the GPU */
    uint64_t size_bytes;      /* 0 for a kernel */
    uint32_t name, stream;
    uint32_t op; /* the op that launched it, or EBB_NONE */
    uint8_t kind;
} ebb_gpu_work;

typedef struct {
    int64_t begin_ns, end_ns; /* on the host */
    uint32_t name, thread;
} ebb_gpu_range;

/* A word in a launch's arguments that pointed into a block; it may have been a stale value. If
 * `block` is EBB_NONE, the launch came from outside the framework, and may have used any block
 * whose address had escaped. */
typedef struct {
    uint32_t op, block;
} ebb_scan_hit;

/* The bytes that one of the program's own ops copied between host and device. */
typedef struct {
    uint32_t event;    /* at which the op begins */
    uint64_t bytes[2]; /* by ebb_direction */
} ebb_gpu_transfer;

typedef struct {
    uint32_t text;
    bool is_gap; /* the recording missed something, so nothing may be swapped */
} ebb_gpu_note;

typedef struct {
    uint32_t ordinal;
    uint64_t peak_bytes;
} ebb_gpu_peak;

typedef struct {
    uint32_t ordinal, name;
    uint32_t others;     /* the other GPUs that its process used */
    bool complete;       /* CUPTI delivered all its records */
    size_t timed_events; /* if not, events from this index on have only host times */
    EBB_VEC(ebb_gpu_work) work;
    EBB_VEC(ebb_gpu_range) ranges;
    EBB_VEC(ebb_gpu_usage) usage;
    EBB_VEC(ebb_scan_hit) hits;
    EBB_VEC(ebb_gpu_note) notes;
    EBB_VEC(ebb_gpu_peak)
    other_peaks; /* of the GPUs in its file that were not chosen; not stored */
    /* Computed by ebb_trace_correct_times, and never stored. */
    EBB_VEC(int64_t) corrected_ns; /* by event */
    EBB_VEC(ebb_gpu_transfer) transfers;
} ebb_gpu_trace;

#endif
