/* Streams, events and graphs, whose handles are the driver's. */
#include "runtime.h"

cudaError_t cudaStreamCreateWithPriority(cudaStream_t *pStream, unsigned flags, int priority) {
    return DRIVER(cuStreamCreateWithPriority, pStream, flags, priority);
}

cudaError_t cudaStreamCreate(cudaStream_t *pStream) {
    return DRIVER(cuStreamCreate, pStream, CU_STREAM_DEFAULT);
}

cudaError_t cudaStreamDestroy(cudaStream_t stream) {
    return DRIVER(cuStreamDestroy, stream);
}

cudaError_t cudaStreamGetPriority(cudaStream_t hStream, int *priority) {
    return DRIVER(cuStreamGetPriority, hStream, priority);
}

cudaError_t cudaStreamQuery(cudaStream_t stream) {
    return DRIVER(cuStreamQuery, stream);
}

cudaError_t cudaStreamSynchronize(cudaStream_t stream) {
    return DRIVER(cuStreamSynchronize, stream);
}

cudaError_t cudaStreamWaitEvent(cudaStream_t stream, cudaEvent_t event, unsigned flags) {
    return DRIVER(cuStreamWaitEvent, stream, event, flags);
}

cudaError_t cudaEventCreateWithFlags(cudaEvent_t *event, unsigned flags) {
    return DRIVER(cuEventCreate, event, flags);
}

cudaError_t cudaEventCreate(cudaEvent_t *event) {
    return cudaEventCreateWithFlags(event, cudaEventDefault);
}

cudaError_t cudaEventDestroy(cudaEvent_t event) {
    return DRIVER(cuEventDestroy, event);
}

cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream) {
    return DRIVER(cuEventRecord, event, stream);
}

cudaError_t cudaEventRecordWithFlags(cudaEvent_t event, cudaStream_t stream, unsigned flags) {
    return DRIVER(cuEventRecordWithFlags, event, stream, flags);
}

cudaError_t cudaEventQuery(cudaEvent_t event) {
    return DRIVER(cuEventQuery, event);
}

cudaError_t cudaEventSynchronize(cudaEvent_t event) {
    return DRIVER(cuEventSynchronize, event);
}

cudaError_t cudaEventElapsedTime(float *ms, cudaEvent_t start, cudaEvent_t end) {
    return DRIVER(cuEventElapsedTime, ms, start, end);
}

cudaError_t cudaThreadExchangeStreamCaptureMode(enum cudaStreamCaptureMode *mode) {
    return DRIVER(cuThreadExchangeStreamCaptureMode, (CUstreamCaptureMode *)mode);
}

cudaError_t cudaStreamBeginCapture(cudaStream_t stream, enum cudaStreamCaptureMode mode) {
    return DRIVER(cuStreamBeginCapture, stream, (CUstreamCaptureMode)mode);
}

cudaError_t cudaStreamEndCapture(cudaStream_t stream, cudaGraph_t *pGraph) {
    return DRIVER(cuStreamEndCapture, stream, pGraph);
}

cudaError_t cudaStreamIsCapturing(cudaStream_t stream,
                                  enum cudaStreamCaptureStatus *pCaptureStatus) {
    return DRIVER(cuStreamIsCapturing, stream, (CUstreamCaptureStatus *)pCaptureStatus);
}

cudaError_t cudaStreamGetCaptureInfo(cudaStream_t stream,
                                     enum cudaStreamCaptureStatus *captureStatus_out,
                                     unsigned long long *id_out, cudaGraph_t *graph_out,
                                     const cudaGraphNode_t **dependencies_out,
#if CUDA_VERSION >= 13000
                                     const cudaGraphEdgeData **edgeData_out,
#endif
                                     size_t *numDependencies_out) {
#if CUDA_VERSION < 13000
    const cudaGraphEdgeData **edgeData_out = NULL;
#endif
    return RUNTIME_CALL("cuStreamGetCaptureInfo", __typeof__(cuStreamGetCaptureInfo_v3), 1, stream,
                        (CUstreamCaptureStatus *)captureStatus_out, (cuuint64_t *)id_out, graph_out,
                        dependencies_out, (const CUgraphEdgeData **)edgeData_out,
                        numDependencies_out);
}

cudaError_t cudaGraphGetNodes(cudaGraph_t graph, cudaGraphNode_t *nodes, size_t *numNodes) {
    return DRIVER(cuGraphGetNodes, graph, nodes, numNodes);
}

cudaError_t cudaGraphInstantiateWithFlags(cudaGraphExec_t *pGraphExec, cudaGraph_t graph,
                                          unsigned long long flags) {
    return DRIVER(cuGraphInstantiateWithFlags, pGraphExec, graph, flags);
}

cudaError_t cudaGraphLaunch(cudaGraphExec_t graphExec, cudaStream_t stream) {
    return DRIVER(cuGraphLaunch, graphExec, stream);
}

cudaError_t cudaGraphDestroy(cudaGraph_t graph) {
    return DRIVER(cuGraphDestroy, graph);
}

cudaError_t cudaGraphExecDestroy(cudaGraphExec_t graphExec) {
    return DRIVER(cuGraphExecDestroy, graphExec);
}
