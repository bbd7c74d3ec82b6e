/* Advice on PYTORCH_CUDA_ALLOC_CONF: replays a trace under several settings to find one that avoids
 * running out of memory, or needs less. Except for the recorded peak, all figures are the model's
 * estimates. */
#ifndef EBB_TOOL_ALLOCATORS_TORCH_ADVICE_H
#define EBB_TOOL_ALLOCATORS_TORCH_ADVICE_H

#include "tool/trace/trace.h"

typedef struct {
    char *text; /* for PYTORCH_CUDA_ALLOC_CONF; "" is the default. Quote it for a shell */
    uint64_t reserved_bytes;     /* the peak, on a device without limit */
    uint64_t min_capacity_bytes; /* the smallest capacity found to work; 0 if not sought */
    bool fits;                   /* within the limit, including requests that failed */
    size_t flushes;              /* times it empties its cache to fit; each stalls the GPU */
    bool fits_with_margin;       /* with room to spare for the model's error */
} ebb_torch_setting;

typedef struct {
    uint64_t limit_bytes;                /* 0 if there is none */
    EBB_VEC(ebb_torch_setting) settings; /* the first is as recorded, or else the default */
    /* With a limit, the best setting that fits, which is the first if that fits. Without one, the
     * setting that needs least memory, if the saving is worthwhile. Else NULL. */
    const ebb_torch_setting *best;
    uint64_t load_bytes; /* peak load including failed requests: a lower bound */
    bool on_windows;     /* which has no expandable segments, so they are not tried */
    bool timed_out;
} ebb_advice;

/* If `limit_bytes` is 0 and the trace ran out of memory, the limit is the memory that it had then.
 * A trace that is not from a GPU, or shows too little of the program, gets no settings. After the
 * deadline, only the likeliest settings are tried. */
void ebb_advise(const ebb_trace *trace, uint64_t limit_bytes, int64_t deadline_ns,
                ebb_advice *advice);
void ebb_advice_free(ebb_advice *advice);

#endif
