/* Stream capture and graphs. A graph's nodes run in the order of their capture, which is one of
 * the legal orders, so a race between two of its branches goes unseen. */
#include "scheduler.h"

#include <pthread.h>

typedef struct {
    EBB_VEC(dbl_work *) nodes;
    uint32_t id;
} graph;

typedef struct capture {
    struct capture *next;
    uint64_t id;
    CUstreamCaptureMode mode;
    pthread_t thread;
    bool invalidated;
    CUstream streams[DBL_BRANCHES]; /* the first began it */
    uint32_t stream_count, nodes[DBL_BRANCHES];
    graph *graph;
    CUgraph handle;
} capture;

static capture *captures;
static _Thread_local CUstreamCaptureMode thread_mode = CU_STREAM_CAPTURE_MODE_GLOBAL;

static capture *find(uint64_t id) {
    capture *each = captures;
    while (each && each->id != id)
        each = each->next;
    return each;
}

static dbl_stream *member(const capture *of, uint32_t number) {
    return dbl_handle_find(DBL_A_STREAM, of->streams[number]);
}

CUresult dbl_invalidate_capture(uint64_t capture_id, CUresult code) {
    capture *found = find(capture_id);
    if (found)
        found->invalidated = true;
    return code;
}

CUresult dbl_check_unsafe_call(void) {
    if (thread_mode == CU_STREAM_CAPTURE_MODE_RELAXED)
        return CUDA_SUCCESS;
    for (const capture *each = captures; each; each = each->next)
        if (pthread_equal(each->thread, pthread_self())
                ? each->mode != CU_STREAM_CAPTURE_MODE_RELAXED
                : each->mode == CU_STREAM_CAPTURE_MODE_GLOBAL && thread_mode == each->mode)
            return dbl_invalidate_capture(each->id, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
    return CUDA_SUCCESS;
}

/* The id of a capture that holds one of the context's streams, or 0. */
static uint64_t capture_in(const dbl_context *context, bool only_blocking) {
    for (const capture *each = captures; each; each = each->next)
        for (uint32_t i = 0; i < each->stream_count; i++) {
            const dbl_stream *stream = member(each, i);
            if (stream && stream->context == context &&
                !(only_blocking && stream->flags & CU_STREAM_NON_BLOCKING))
                return each->id;
        }
    return 0;
}

CUresult dbl_check_implicit(const dbl_stream *stream) {
    uint64_t id = stream == stream->context->legacy ? capture_in(stream->context, true) : 0;
    return id ? dbl_invalidate_capture(id, CUDA_ERROR_STREAM_CAPTURE_IMPLICIT) : CUDA_SUCCESS;
}

CUresult dbl_check_no_capture(const dbl_context *context) {
    uint64_t id = capture_in(context, false);
    return id ? dbl_invalidate_capture(id, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED) : CUDA_SUCCESS;
}

CUresult dbl_capture_work(dbl_stream *stream, dbl_work *work) {
    capture *into = find(stream->branch.id);
    if (into->invalidated) {
        free(work);
        return CUDA_ERROR_STREAM_CAPTURE_INVALIDATED;
    }
    EBB_PUSH(into->graph->nodes, work);
    stream->branch.nodes[stream->branch_number] = ++into->nodes[stream->branch_number];
    return CUDA_SUCCESS;
}

static void add_member(capture *into, dbl_stream *stream) {
    stream->branch = (dbl_branch){.id = into->id};
    stream->branch_number = into->stream_count;
    into->streams[into->stream_count++] = stream->handle;
}

CUresult dbl_capture_wait(dbl_stream *stream, const dbl_branch *event) {
    capture *into = find(event->id);
    if (!into)
        return dbl_invalidate_capture(stream->branch.id, event->id
                                                             ? CUDA_ERROR_CAPTURED_EVENT
                                                             : CUDA_ERROR_STREAM_CAPTURE_ISOLATION);
    DBL_REQUIRE(!into->invalidated, STREAM_CAPTURE_INVALIDATED);
    if (stream == stream->context->legacy)
        return dbl_invalidate_capture(into->id, CUDA_ERROR_STREAM_CAPTURE_IMPLICIT);
    if (stream->branch.id && stream->branch.id != into->id)
        return dbl_invalidate_capture(
            into->id, dbl_invalidate_capture(stream->branch.id, CUDA_ERROR_STREAM_CAPTURE_MERGE));
    if (!stream->branch.id) {
        DBL_REQUIRE(into->stream_count < DBL_BRANCHES, OUT_OF_MEMORY);
        add_member(into, stream);
    }
    for (int i = 0; i < DBL_BRANCHES; i++)
        stream->branch.nodes[i] = EBB_MAX(stream->branch.nodes[i], event->nodes[i]);
    return CUDA_SUCCESS;
}

static CUresult destroy(dbl_kind kind, void *handle) {
    graph *found = dbl_handle_find(kind, handle);
    DBL_REQUIRE(found, INVALID_VALUE);
    EBB_EACH (node, found->nodes)
        free(*node);
    free(found->nodes.at);
    free(found);
    dbl_handle_drop(handle);
    return CUDA_SUCCESS;
}

DBL_STREAM_ENTRY(cuStreamBeginCapture_v2, _ptsz, 10010, DBL_INIT,
                 (CUstream handle, CUstreamCaptureMode mode), (handle, mode)) {
    static uint64_t begun;
    dbl_stream *stream;
    DBL_TRY(dbl_find_stream(handle, &stream));
    DBL_REQUIRE(mode <= CU_STREAM_CAPTURE_MODE_RELAXED, INVALID_VALUE);
    DBL_REQUIRE(stream != stream->context->legacy, STREAM_CAPTURE_UNSUPPORTED);
    DBL_REQUIRE(!stream->branch.id, ILLEGAL_STATE);
    capture *made = EBB_NEW(capture, 1);
    *made = (capture){captures, ++begun, mode, pthread_self(), .graph = EBB_NEW(graph, 1)};
    made->handle = dbl_handle_new(DBL_A_GRAPH, made->graph);
    captures = made;
    add_member(made, stream);
    return CUDA_SUCCESS;
}

DBL_STREAM_ENTRY(cuStreamEndCapture, _ptsz, 10000, DBL_INIT, (CUstream handle, CUgraph *made),
                 (handle, made)) {
    dbl_stream *stream;
    DBL_TRY(dbl_find_stream(handle, &stream));
    capture *ended = find(stream->branch.id), **link = &captures;
    DBL_REQUIRE(ended, ILLEGAL_STATE);
    if (stream->branch_number)
        return dbl_invalidate_capture(ended->id, CUDA_ERROR_STREAM_CAPTURE_UNMATCHED);
    DBL_REQUIRE(ended->mode == CU_STREAM_CAPTURE_MODE_RELAXED ||
                    pthread_equal(ended->thread, pthread_self()),
                STREAM_CAPTURE_WRONG_THREAD);
    CUresult result = ended->invalidated ? CUDA_ERROR_STREAM_CAPTURE_INVALIDATED
                      : memcmp(ended->nodes, stream->branch.nodes, sizeof ended->nodes) != 0
                          ? CUDA_ERROR_STREAM_CAPTURE_UNJOINED
                          : CUDA_SUCCESS;
    for (uint32_t i = 0; i < ended->stream_count; i++)
        if (member(ended, i))
            member(ended, i)->branch = (dbl_branch){0};
    if (made)
        *made = result ? NULL : ended->handle;
    if (result || !made)
        destroy(DBL_A_GRAPH, ended->handle);
    while (*link != ended)
        link = &(*link)->next;
    *link = ended->next;
    free(ended);
    return result;
}

static CUresult status_of(CUstream handle, CUstreamCaptureStatus *status, const capture **found) {
    dbl_stream *stream;
    DBL_REQUIRE(status, INVALID_VALUE);
    DBL_TRY(dbl_find_stream(handle, &stream));
    DBL_REQUIRE(stream != stream->context->legacy || !capture_in(stream->context, true),
                STREAM_CAPTURE_IMPLICIT);
    *found = find(stream->branch.id);
    *status = !*found                 ? CU_STREAM_CAPTURE_STATUS_NONE
              : (*found)->invalidated ? CU_STREAM_CAPTURE_STATUS_INVALIDATED
                                      : CU_STREAM_CAPTURE_STATUS_ACTIVE;
    return CUDA_SUCCESS;
}

DBL_STREAM_ENTRY(cuStreamIsCapturing, _ptsz, 10000, DBL_INIT,
                 (CUstream handle, CUstreamCaptureStatus *status), (handle, status)) {
    const capture *found;
    return status_of(handle, status, &found);
}

DBL_STREAM_ENTRY(cuStreamGetCaptureInfo_v3, _ptsz, 12030, DBL_INIT,
                 (CUstream handle, CUstreamCaptureStatus *status, cuuint64_t *id, CUgraph *so_far,
                  const CUgraphNode **nodes, const CUgraphEdgeData **edges, size_t *count),
                 (handle, status, id, so_far, nodes, edges, count)) {
    const capture *found;
    DBL_TRY(status_of(handle, status, &found));
    DBL_REQUIRE(!nodes && !edges && !count, NOT_SUPPORTED);
    if (found && id)
        *id = found->id;
    if (found && so_far)
        *so_far = found->handle;
    return CUDA_SUCCESS;
}

DBL_ENTRY(cuThreadExchangeStreamCaptureMode, 10010, DBL_INIT, (CUstreamCaptureMode * mode),
          (mode)) {
    DBL_REQUIRE(mode && *mode <= CU_STREAM_CAPTURE_MODE_RELAXED, INVALID_VALUE);
    CUstreamCaptureMode old = thread_mode;
    thread_mode = *mode;
    *mode = old;
    return CUDA_SUCCESS;
}

static dbl_work *copy_of(const dbl_work *node) {
    size_t size = sizeof *node + node->payload_bytes;
    return memcpy(ebb_calloc(1, size), node, size);
}

DBL_ENTRY(cuGraphInstantiateWithFlags, 11040, DBL_CONTEXT,
          (CUgraphExec * handle, CUgraph source, unsigned long long flags),
          (handle, source, flags)) {
    static uint32_t instantiated;
    const graph *found = dbl_handle_find(DBL_A_GRAPH, source);
    DBL_REQUIRE(handle && found && flags < 16, INVALID_VALUE);
    graph *made = EBB_NEW(graph, 1);
    made->id = ++instantiated;
    EBB_EACH (node, found->nodes)
        EBB_PUSH(made->nodes, copy_of(*node));
    *handle = dbl_handle_new(DBL_AN_EXECUTABLE, made);
    return CUDA_SUCCESS;
}

DBL_STREAM_ENTRY(cuGraphLaunch, _ptsz, 10000, DBL_CONTEXT, (CUgraphExec handle, CUstream on),
                 (handle, on)) {
    const graph *found = dbl_handle_find(DBL_AN_EXECUTABLE, handle);
    dbl_stream *stream;
    DBL_REQUIRE(found, INVALID_VALUE);
    DBL_TRY(dbl_find_stream(on, &stream));
    stream->overlap_from = 0;
    EBB_EACH (node, found->nodes) {
        dbl_work *work = copy_of(*node);
        work->record.graph = found->id;
        DBL_TRY(dbl_submit(stream, work));
    }
    stream->overlap_from = 0;
    return CUDA_SUCCESS;
}

DBL_ENTRY(cuGraphGetNodes, 10000, DBL_INIT, (CUgraph handle, CUgraphNode *nodes, size_t *count),
          (handle, nodes, count)) {
    const graph *found = dbl_handle_find(DBL_A_GRAPH, handle);
    DBL_REQUIRE(found && count, INVALID_VALUE);
    DBL_REQUIRE(!nodes, NOT_SUPPORTED);
    *count = found->nodes.count;
    return CUDA_SUCCESS;
}

DBL_ENTRY(cuGraphDestroy, 10000, DBL_INIT, (CUgraph handle), (handle)) {
    return destroy(DBL_A_GRAPH, handle);
}

DBL_ENTRY(cuGraphExecDestroy, 10000, DBL_INIT, (CUgraphExec handle), (handle)) {
    return destroy(DBL_AN_EXECUTABLE, handle);
}
