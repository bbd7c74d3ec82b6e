/* Hooks for the driver functions that capture, build and launch CUDA graphs. */
#include "lib/cuda/device/process.h"
#include "lib/cuda/interpose/hooks.h"
#include "lib/cuda/tracking/graph_capture.h"

CUresult ebb_on_capture_begin(const ebb_hook *hook, ebb_word *a) {
    if (!ebb_capture_begin(ebb_hook_explicit_stream(hook, a)))
        return ebb_driver_alloc_error();
    CUresult result = ebb_forward(hook, a);
    if (result != CUDA_SUCCESS)
        ebb_capture_check_ended(ebb_hook_explicit_stream(hook, a), false);
    return result;
}

CUresult ebb_on_capture_end(const ebb_hook *hook, ebb_word *a) {
    CUresult result = ebb_forward(hook, a);
    ebb_capture_check_ended(ebb_hook_explicit_stream(hook, a), result == CUDA_SUCCESS);
    return result;
}

CUresult ebb_on_graph_node(const ebb_hook *hook, ebb_word *a) {
    ebb_the_cuda.built_graphs = true;
    return ebb_forward(hook, a);
}

CUresult ebb_on_launch_graph(const ebb_hook *hook, ebb_word *a) {
    return ebb_hook_launch(hook, a, &(ebb_gpu_launch){.kind = EBB_LAUNCH_GRAPH});
}
