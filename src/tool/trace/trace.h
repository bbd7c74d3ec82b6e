/* A trace in memory: one process's allocations, frees, accesses and ops on one device, in order.
 * The load at an event is the total size of the blocks that are live then. */
#ifndef EBB_TOOL_TRACE_TRACE_H
#define EBB_TOOL_TRACE_TRACE_H

#include "base/error.h"
#include "base/link_speed.h"
#include "base/rank.h"
#include "base/split_marker.h"
#include "base/string_table.h"
#include "base/units.h"
#include "protocol/budget_failure.h"
#include "protocol/events.h"
#include "tool/trace/allocator_history.h"
#include "tool/trace/gpu_trace.h"
#include "tool/trace/pauses.h"

#include <stdbool.h>

#define EBB_NO_EVENTS_TEXT                                                                         \
    "ebbtide saw no GPU allocation, PyTorch CPU tensor or call to its C API. It does not see "     \
    "forked children, or a program whose recording is paused throughout"

#define EBB_MAX_BLOCK_BYTES (UINT64_C(1) << 50)
#define EBB_MAX_ADDRESS (INT64_C(1) << 59)
#define EBB_MAX_TIME_NS (INT64_C(1) << 62)
#define EBB_MAX_EVENTS (UINT32_C(1) << 28)

extern const char *const ebb_event_names[EBB_EVENT_KINDS];

/* What only a recording says about an event. These bits are stored in files. */
enum {
    EBB_EVENT_REPLAYABLE = 1,  /* an op's end: it offered a recipe, and named only blocks */
    EBB_EVENT_SIDE_EFFECT = 2, /* a write that the op's results do not depend on */
    EBB_EVENT_UNDECLARED = 4,  /* a write that is assumed from a launch's arguments */
    EBB_EVENT_FLAGS = 7
};

/* One more no-swap reason, which is never stored: the running program has other blocks in its
 * pages. */
enum { EBB_NO_SWAP_SHARES_PAGES = EBB_NO_SWAP_REASONS };

typedef struct {
    int64_t time_ns;
    uint32_t subject; /* a block, or an op's name */
    uint16_t thread;
    uint8_t kind, flags;
} ebb_event;

typedef struct {
    uint64_t size_bytes;
    uint32_t label;                   /* its id in the input file; EBB_NONE if that is its index */
    uint32_t alloc_event, free_event; /* free_event is EBB_NONE if it is never freed */
    uint32_t site;                    /* the source line that allocated it, or EBB_NONE */
    uint32_t stream;
    uint8_t no_swap_reasons; /* a bit for each of the EBB_NO_SWAP_REASONS */
    uint8_t phase;           /* an ebb_phase; only files from PyTorch have it */
} ebb_block;

typedef enum {
    EBB_SOURCE_HOST,      /* recorded by ebbtide, on the CPU */
    EBB_SOURCE_ACCESSES,  /* an access trace from a GPU */
    EBB_SOURCE_BUFFERS,   /* a list of buffers, whose times are only an order */
    EBB_SOURCE_CUDA,      /* recorded by ebbtide, on a GPU */
    EBB_SOURCE_SNAPSHOT,  /* a PyTorch memory snapshot */
    EBB_SOURCE_PROFILE,   /* a PyTorch profiler's trace, whose sizes are already rounded */
    EBB_SOURCE_EXECUTION, /* an execution trace merged with its profiler trace */
    EBB_SOURCES
} ebb_source;

extern const char *const ebb_source_names[EBB_SOURCES];

/* Where a trace came from: its format, device and process. */
typedef struct {
    ebb_source source;
    uint64_t alignment_bytes;
    uint64_t page_bytes; /* the device's smallest page; 0 if it cannot map pages */
    int64_t pid;         /* 0 when unknown */
    uint64_t lost_events;
    ebb_link link; /* as measured */
    ebb_rank rank;
    bool page_is_fixed; /* the program is running, so a plan must keep its page size */
    bool has_recipes;   /* the program called ebb_use_recipes */
} ebb_origin;

/* All zeros is empty. Blocks are numbered in allocation order. */
typedef struct {
    ebb_origin origin;
    char *title;            /* the input's path, or both of a pair */
    char *command, *ending; /* of a recording; else NULL */
    size_t sibling_count;   /* other processes in the same file */
    int64_t paging_ns;      /* time spent on paging, which the event times exclude */
    ebb_names names;
    EBB_VEC(ebb_event) events;
    EBB_VEC(ebb_block) blocks;
    size_t counts[EBB_EVENT_KINDS];
    uint64_t allocated_bytes, load_bytes, peak_load_bytes;
    size_t peak_event;             /* the first event after which the load is at its peak */
    ebb_gpu_trace gpu;             /* empty unless ebb_has_gpu_data */
    ebb_allocator_history history; /* empty unless ebb_is_from_torch */
    ebb_pauses pauses;
    ebb_budget_failure failure; /* a recording's last, under `record --budget` */
    size_t failure_event;       /* which it precedes; may be one past the last */
} ebb_trace;

typedef EBB_VEC(ebb_trace) ebb_traces;

/* These append an event, or fail if it is invalid. ebb_trace_alloc ignores the event's subject and
 * kind; the new block is the last. */
ebb_status ebb_trace_alloc(ebb_trace *trace, ebb_event event, uint64_t size_bytes, uint32_t label,
                           ebb_error *err);
ebb_status ebb_trace_add(ebb_trace *trace, ebb_event event, ebb_error *err);

/* Adds a note for reports: a sentence without its full stop. */
void ebb_trace_note(ebb_trace *trace, const char *text);

/* Checks that an allocator history read from a file is in order, and that its sums cannot
 * overflow. */
ebb_status ebb_check_history(const ebb_trace *trace, ebb_error *err);

void ebb_trace_free(ebb_trace *trace);
void ebb_traces_free(ebb_traces *traces);

/* The first note about data that the recording missed, or NULL. */
const char *ebb_trace_missing_data(const ebb_trace *trace);

/* Whether the program ended at an allocation that did not fit in its budget. */
bool ebb_trace_ends_in_failure(const ebb_trace *trace);

/* The block's id in the input. May be stored in scratch. */
const char *ebb_block_label(const ebb_trace *trace, uint32_t block, ebb_text *scratch);

/* The change in live bytes that an event makes. */
int64_t ebb_load_change(const ebb_trace *trace, const ebb_event *event);

static inline bool ebb_is_access(const ebb_event *event) {
    return event->kind == EBB_EVENT_READ || event->kind == EBB_EVENT_WRITE;
}

static inline bool ebb_refers_to_block(const ebb_event *event) {
    return event->kind <= EBB_EVENT_WRITE;
}

static inline bool ebb_is_live_at_peak(const ebb_trace *trace, const ebb_block *block) {
    return block->alloc_event <= trace->peak_event && block->free_event > trace->peak_event;
}

/* Both must be powers of two, and the page a multiple of the alignment or 0. */
static inline bool ebb_is_valid_alignment_and_page(uint64_t alignment_bytes, uint64_t page_bytes) {
    return alignment_bytes && !(alignment_bytes & (alignment_bytes - 1)) &&
           !(page_bytes & (page_bytes - 1)) && page_bytes % alignment_bytes == 0;
}

/* Whether ebbtide recorded it, and so can apply a plan to the same program. */
static inline bool ebb_is_recording(ebb_source source) {
    return source == EBB_SOURCE_HOST || source == EBB_SOURCE_CUDA;
}

static inline bool ebb_is_from_torch(ebb_source source) {
    return source >= EBB_SOURCE_SNAPSHOT;
}

static inline bool ebb_is_profiled_host(const ebb_trace *trace) {
    return trace->gpu.ordinal == EBB_HOST_ORDINAL;
}

static inline bool ebb_has_gpu_data(ebb_source source) {
    return source == EBB_SOURCE_CUDA || ebb_is_from_torch(source);
}

/* Such a snapshot shows only the blocks that were live when it was dumped. */
static inline bool ebb_is_snapshot_without_history(const ebb_trace *trace) {
    return trace->origin.source == EBB_SOURCE_SNAPSHOT &&
           trace->blocks.count == trace->history.initial_blocks;
}

/* Whether events have real times. A buffer list has only an order, and an old snapshot's times are
 * all 0. */
static inline bool ebb_is_timed(const ebb_trace *trace) {
    if (trace->origin.source == EBB_SOURCE_SNAPSHOT)
        return trace->events.count && trace->events.at[trace->events.count - 1].time_ns > 0;
    return trace->origin.source != EBB_SOURCE_BUFFERS;
}

/* Whether optimizer steps ran in chunks, whose temporaries are smaller than plain PyTorch's. */
static inline bool ebb_has_split_steps(const ebb_trace *trace) {
    return ebb_names_find(&trace->names, EBB_SPLIT_MARKER_OP) != EBB_NONE;
}

#endif
