/* The allocations that a job would make without ebbtide, in a form that a simulation can edit, and
 * the memory that they need. */
#ifndef EBB_TOOL_ALTERNATIVES_LIFETIMES_H
#define EBB_TOOL_ALTERNATIVES_LIFETIMES_H

#include "tool/trace/trace.h"

/* A moment is one of the trace's events, or a numbered place just before one. */
typedef uint64_t ebb_moment;

static inline ebb_moment ebb_before_event(uint32_t event, uint32_t place) {
    return (uint64_t)event << 32 | place;
}

static inline ebb_moment ebb_at_event(uint32_t event) {
    return ebb_before_event(event, UINT32_MAX);
}

typedef struct {
    uint64_t size_bytes;
    ebb_moment birth, death;
    uint32_t stream;
} ebb_lifetime;

typedef EBB_VEC(ebb_lifetime) ebb_lifetimes;

/* One for each block, in order. If ebbtide split the optimizer's steps, the temporaries of all the
 * chunks are live together, as in plain PyTorch. Release `at` with free. */
ebb_lifetimes ebb_stock_lifetimes(const ebb_trace *trace);

typedef struct {
    const ebb_trace *trace; /* for its device and allocator settings */
    uint64_t budget_bytes;  /* or 0 */
    bool expandable;        /* with expandable_segments:True */
} ebb_stock_allocator;

typedef struct {
    uint64_t load_bytes; /* the peak */
    /* On a GPU, what PyTorch's allocator reserves, which is within the budget if emptying its cache
     * is enough. On the CPU, the load. */
    uint64_t footprint_bytes;
} ebb_stock_memory;

/* For the lifetimes that begin before an event. */
ebb_stock_memory ebb_memory_of_lifetimes(const ebb_stock_allocator *allocator,
                                         const ebb_lifetimes *lifetimes, size_t end_event);

/* The same for the trace as it is. */
ebb_stock_memory ebb_memory_of_trace(const ebb_stock_allocator *allocator);

static inline bool ebb_is_on_gpu(const ebb_trace *trace) {
    return trace->origin.source != EBB_SOURCE_HOST && !ebb_is_profiled_host(trace);
}

#endif
