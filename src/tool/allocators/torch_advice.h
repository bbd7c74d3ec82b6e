/* Whether a setting of PyTorch's own allocator would do. All but the first figure are a model's
 * estimates. */
#ifndef EBB_TOOL_ALLOCATORS_TORCH_ADVICE_H
#define EBB_TOOL_ALLOCATORS_TORCH_ADVICE_H

#include "tool/trace/trace.h"

typedef struct {
    char *text; /* for PYTORCH_CUDA_ALLOC_CONF; "" is the default. Quote it for a shell */
    uint64_t reserved_bytes;     /* the peak, on a device without limit */
    uint64_t min_capacity_bytes; /* the least room found in which it finishes; 0 if not sought */
    bool fits;                   /* it finishes within the limit, requests that failed included */
    size_t flushes;              /* times that it empties its cache to do so; each stalls the GPU */
    bool fits_with_margin;       /* it also fits with room to spare for the model's error */
} ebb_torch_setting;

typedef struct {
    uint64_t limit_bytes;                /* 0 if there is none */
    EBB_VEC(ebb_torch_setting) settings; /* the first is as recorded, or else the default */
    /* With a limit, the one to use among those that fit, which is the first if that does. Without,
     * the one that needs least room, if it saves enough to be worth typing. Else NULL. */
    const ebb_torch_setting *best;
    uint64_t load_bytes; /* the peak with the requests that failed: no setting needs less */
    bool on_windows;     /* which has no expandable segments, so they are not tried */
    bool timed_out;
} ebb_advice;

/* With a limit of 0, a trace that ran out of memory is tried in the room that it had then. A trace
 * that is not of a GPU gets no settings. After the deadline, only the likeliest are tried. */
void ebb_advise(const ebb_trace *trace, uint64_t limit_bytes, int64_t deadline_ns,
                ebb_advice *advice);
void ebb_advice_free(ebb_advice *advice);

#endif
