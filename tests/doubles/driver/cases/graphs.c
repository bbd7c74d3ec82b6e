/* Cases for stream capture and graph launches. */
#include "cases.h"

#include <pthread.h>

static void begin(CUstream stream) {
    OK(cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
}

static void expect_end(CUstream stream, CUresult wanted) {
    CUgraph graph;
    EQUAL(cuStreamEndCapture(stream, &graph), wanted);
}

CASE(a_graph_runs_only_when_launched) {
    CUgraph graph;
    CUgraphExec executable;
    begin(one);
    OK(add(one, x, x));
    order(one, two);
    OK(add(two, x, x));
    order(two, one);
    OK(cuStreamEndCapture(one, &graph));
    OK(cuGraphInstantiate(&executable, graph, 0));
    OK(cuGraphDestroy(graph));
    EQUAL(word_at(x), 0);
    OK(cuGraphLaunch(executable, two));
    OK(cuGraphLaunch(executable, two));
    OK(cuGraphExecDestroy(executable));
    EQUAL(word_at(x), 4);
}

static void *end_elsewhere(void *unused) {
    expect_end(one, CUDA_ERROR_STREAM_CAPTURE_WRONG_THREAD);
    return unused;
}

CASE(errors_of_capture) {
    CUstreamCaptureMode mode = CU_STREAM_CAPTURE_MODE_RELAXED;
    CUevent outside = mark(two);
    CUstream blocking;
    pthread_t thread;
    OK(cuStreamCreate(&blocking, CU_STREAM_DEFAULT));
    EQUAL(cuStreamBeginCapture(NULL, mode), CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);

    begin(one);
    OK(cuThreadExchangeStreamCaptureMode(&mode));
    OK(cuMemAlloc(&y, 4));
    OK(cuThreadExchangeStreamCaptureMode(&mode));
    OK(add(one, x, x));
    EQUAL(cuMemAlloc(&y, 4), CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
    EQUAL(add(one, x, x), CUDA_ERROR_STREAM_CAPTURE_INVALIDATED);
    expect_end(one, CUDA_ERROR_STREAM_CAPTURE_INVALIDATED);

    begin(one);
    begin(two);
    EQUAL(cuStreamWaitEvent(two, mark(one), 0), CUDA_ERROR_STREAM_CAPTURE_MERGE);
    expect_end(one, CUDA_ERROR_STREAM_CAPTURE_INVALIDATED);
    expect_end(two, CUDA_ERROR_STREAM_CAPTURE_INVALIDATED);

    begin(one);
    order(one, two);
    expect_end(two, CUDA_ERROR_STREAM_CAPTURE_UNMATCHED);
    expect_end(one, CUDA_ERROR_STREAM_CAPTURE_INVALIDATED);

    begin(one);
    order(one, two);
    OK(add(two, x, x));
    OK(pthread_create(&thread, NULL, end_elsewhere, NULL));
    OK(pthread_join(thread, NULL));
    expect_end(one, CUDA_ERROR_STREAM_CAPTURE_UNJOINED);

    begin(blocking);
    EQUAL(cuStreamWaitEvent(blocking, outside, 0), CUDA_ERROR_STREAM_CAPTURE_ISOLATION);
    EQUAL(add(NULL, x, x), CUDA_ERROR_STREAM_CAPTURE_IMPLICIT);
    EQUAL(cuEventQuery(mark(blocking)), CUDA_ERROR_CAPTURED_EVENT);
    expect_end(blocking, CUDA_ERROR_STREAM_CAPTURE_INVALIDATED);
    EQUAL(word_at(x), 0);
}
