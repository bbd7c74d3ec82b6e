#include "cuda/events.h"

#include "cuda/gpu.h"
#include "cuda/hooks.h"

/* An event that has lost its place in the table, or is another GPU's, is taken for a blocker. */
enum { EVENT_BITS = 10 };

static ebb_recorded_event *place_of(ebb_gpu *g, CUevent event) {
    if (!g->events)
        g->events = EBB_NEW(ebb_recorded_event, 1 << EVENT_BITS);
    return &g->events[(uintptr_t)event * EBB_ROLL_BASE >> (64 - EVENT_BITS)];
}

typedef void stream_note(ebb_gpu *g, ebb_stream *stream, CUevent event);

static void note_record(ebb_gpu *g, ebb_stream *stream, CUevent event) {
    *place_of(g, event) = (ebb_recorded_event){event, stream->behind};
}

static void note_wait(ebb_gpu *g, ebb_stream *stream, CUevent event) {
    const ebb_recorded_event *recorded = event ? place_of(g, event) : NULL;
    if (recorded && recorded->event == event)
        ebb_timeline_follow(&g->order.line, stream, &recorded->behind);
    else
        ebb_timeline_block(&g->order.line, stream, false);
}

/* The call is counted as a launch is, so that no mark is taken to follow it before it does. */
static CUresult forward_noting(const ebb_hook *hook, const ebb_word *a, stream_note *note,
                               CUevent event) {
    CUstream handle = (CUstream)a[hook->stream];
    CUcontext context = NULL;
    atomic_uint *launching = NULL;
    if (!ebb_the_cuda.running || ebb_context_of(handle, &context) != CUDA_SUCCESS)
        return ebb_forward(hook, a);
    EBB_EACH_GPU (g, ebb_the_cuda.open) {
        if (g->order.context != context)
            continue;
        ebb_gpu_lock(g);
        if (g->open && !g->captures.count) {
            uint32_t entry = ebb_gpu_stream(g, context, handle, hook->per_thread);
            ebb_timeline_resume(&g->order.line, ebb_order_at(&g->order, entry));
            note(g, ebb_order_at(&g->order, entry), event);
            launching = &g->order.line.launching[entry % EBB_STREAM_BITS];
            atomic_fetch_add(launching, 1);
        }
        ebb_gpu_unlock(g);
    }
    CUresult result = ebb_forward(hook, a);
    if (launching)
        atomic_fetch_sub(launching, 1);
    return result;
}

CUresult ebb_on_event_record(const ebb_hook *hook, ebb_word *a) {
    return ebb_any_blocker ? forward_noting(hook, a, note_record, (CUevent)a[0])
                           : ebb_forward(hook, a);
}

CUresult ebb_on_event_wait(const ebb_hook *hook, ebb_word *a) {
    return ebb_any_blocker ? forward_noting(hook, a, note_wait, (CUevent)a[1])
                           : ebb_forward(hook, a);
}

CUresult ebb_on_blocker(const ebb_hook *hook, ebb_word *a) {
    return forward_noting(hook, a, note_wait, NULL);
}

void ebb_expect_blocker(CUstream stream) {
    CUcontext context = NULL;
    CUdevice device;
    if (!ebb_the_cuda.running || !ebb_the_cuda.started ||
        ebb_the_cuda.open == ebb_the_cuda.present ||
        ebb_context_of(stream, &context) != CUDA_SUCCESS || !context ||
        ebb_device_of(context, &device) != CUDA_SUCCESS)
        return;
    EBB_EACH_GPU (g, ebb_gpu_bit(device) & ~ebb_the_cuda.open) {
        ebb_gpu_lock(g);
        if (!g->open && !g->closed && !g->captures.count)
            ebb_gpu_adopt(g, context);
        ebb_gpu_unlock(g);
    }
}

CUresult ebb_on_wait_value(const ebb_hook *hook, ebb_word *a) {
    ebb_expect_blocker((CUstream)a[hook->stream]);
    return ebb_on_transfer(hook, a);
}
