/* Streams, including the legacy and per-thread default streams. */
#include "scheduler.h"

#include <pthread.h>

/* This thread's own stream in each context, dropped when the thread ends. */
typedef EBB_VEC(CUstream) own_streams;
static pthread_key_t own_key;

dbl_stream *dbl_stream_new(dbl_context *context, unsigned flags, bool implicit) {
    static uint32_t made = 6; /* CUPTI calls the first legacy stream 7 */
    dbl_stream *stream = EBB_NEW(dbl_stream, 1);
    *stream = (dbl_stream){
        .context = context, .id = ++made, .lane = EBB_NONE, .flags = flags, .implicit = implicit};
    stream->handle = dbl_handle_new(DBL_A_STREAM, stream);
    dbl_count.streams += !implicit;
    return stream;
}

/* Its queued work still runs. */
static void drop(dbl_stream *stream) {
    dbl_invalidate_capture(stream->branch.id, CUDA_SUCCESS);
    dbl_count.streams -= !stream->implicit;
    dbl_lane_release(stream->lane);
    dbl_handle_drop(stream->handle);
    free(stream);
}

void dbl_drop_streams(const dbl_context *context) {
    void *handle = NULL;
    for (dbl_stream *stream; (stream = dbl_handle_next(DBL_A_STREAM, &handle));)
        if (stream->context == context)
            drop(stream);
}

static void drop_own(void *value) {
    own_streams *own = value;
    dbl_lock();
    EBB_EACH (handle, *own) {
        dbl_stream *stream = dbl_handle_find(DBL_A_STREAM, *handle);
        if (stream)
            drop(stream);
    }
    dbl_unlock();
    free(own->at);
    free(own);
}

__attribute__((constructor)) static void make_own_key(void) {
    pthread_key_create(&own_key, drop_own);
}

static dbl_stream *own_stream(dbl_context *context) {
    own_streams *own = pthread_getspecific(own_key);
    if (!own)
        pthread_setspecific(own_key, own = EBB_NEW(own_streams, 1));
    EBB_EACH (handle, *own) {
        dbl_stream *stream = dbl_handle_find(DBL_A_STREAM, *handle);
        if (stream && stream->context == context)
            return stream;
    }
    dbl_stream *stream = dbl_stream_new(context, CU_STREAM_DEFAULT, true);
    EBB_PUSH(*own, stream->handle);
    return stream;
}

static bool is_implicit(CUstream handle) {
    return (uintptr_t)handle <= 2;
}

static dbl_stream *resolve(dbl_context *context, CUstream handle, bool per_thread) {
    if (!is_implicit(handle))
        return dbl_handle_find(DBL_A_STREAM, handle);
    if (!context || !context->active)
        return NULL;
    return (handle ? (uintptr_t)handle == 2 : per_thread) ? own_stream(context) : context->legacy;
}

CUresult dbl_find_stream(CUstream handle, dbl_stream **stream) {
    if (is_implicit(handle))
        DBL_TRY(dbl_check_current());
    *stream = resolve(dbl_current(), handle, dbl_the_call.per_thread);
    return *stream ? (*stream)->context->fault : CUDA_ERROR_INVALID_HANDLE;
}

bool cuda_double_stream_id(CUcontext context, CUstream handle, bool per_thread, uint32_t *id) {
    dbl_lock();
    const dbl_stream *stream = resolve(
        context ? dbl_handle_find(DBL_A_CONTEXT, context) : dbl_current(), handle, per_thread);
    if (stream)
        *id = stream->id;
    dbl_unlock();
    return stream;
}

static CUresult create(CUstream *handle, unsigned flags, int priority) {
    DBL_REQUIRE(handle && flags <= CU_STREAM_NON_BLOCKING, INVALID_VALUE);
    dbl_stream *stream = dbl_stream_new(dbl_current(), flags, false);
    stream->priority = priority < -5 ? -5 : EBB_MIN(priority, 0);
    *handle = stream->handle;
    return CUDA_SUCCESS;
}

DBL_ENTRY(cuStreamCreate, 2000, DBL_CONTEXT, (CUstream * handle, unsigned flags), (handle, flags)) {
    return create(handle, flags, 0);
}

DBL_ENTRY(cuStreamCreateWithPriority, 5050, DBL_CONTEXT,
          (CUstream * handle, unsigned flags, int priority), (handle, flags, priority)) {
    return create(handle, flags, priority);
}

DBL_ENTRY(cuStreamDestroy_v2, 4000, DBL_INIT, (CUstream handle), (handle)) {
    dbl_stream *stream = dbl_handle_find(DBL_A_STREAM, handle);
    DBL_REQUIRE(stream, INVALID_HANDLE);
    drop(stream);
    return CUDA_SUCCESS;
}

/* Waiting for the legacy stream waits for the blocking streams too. Waiting for one of those
 * covers only the legacy work that its own work came after. */
static CUresult end_of(dbl_stream *stream, dbl_clock *clock) {
    if (stream->branch.id)
        return dbl_invalidate_capture(stream->branch.id, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
    DBL_TRY(dbl_check_implicit(stream));
    *clock = stream->clock;
    if (stream == stream->context->legacy)
        dbl_merge_clock(clock, &stream->context->blocking);
    return CUDA_SUCCESS;
}

CUresult dbl_synchronize(dbl_stream *stream) {
    dbl_clock end;
    DBL_TRY(end_of(stream, &end));
    dbl_wait(&end);
    return stream->context->fault;
}

DBL_STREAM_ENTRY(cuStreamSynchronize, _ptsz, 2000, DBL_INIT | DBL_UNSAFE, (CUstream handle),
                 (handle)) {
    dbl_stream *stream;
    DBL_TRY(dbl_find_stream(handle, &stream));
    return dbl_synchronize(stream);
}

DBL_STREAM_ENTRY(cuStreamQuery, _ptsz, 2000, DBL_INIT | DBL_UNSAFE, (CUstream handle), (handle)) {
    dbl_stream *stream;
    dbl_clock end;
    DBL_TRY(dbl_find_stream(handle, &stream));
    DBL_TRY(end_of(stream, &end));
    return dbl_poll(&end) ? stream->context->fault : CUDA_ERROR_NOT_READY;
}

static CUresult find_for_answer(CUstream handle, const void *answer, dbl_stream **stream) {
    return answer ? dbl_find_stream(handle, stream) : CUDA_ERROR_INVALID_VALUE;
}

DBL_STREAM_ENTRY(cuStreamGetCtx, _ptsz, 9020, DBL_INIT, (CUstream handle, CUcontext *context),
                 (handle, context)) {
    dbl_stream *stream;
    DBL_TRY(find_for_answer(handle, context, &stream));
    *context = stream->context->handle;
    return CUDA_SUCCESS;
}

DBL_STREAM_ENTRY(cuStreamGetFlags, _ptsz, 5050, DBL_INIT, (CUstream handle, unsigned *flags),
                 (handle, flags)) {
    dbl_stream *stream;
    DBL_TRY(find_for_answer(handle, flags, &stream));
    if (stream->branch.id)
        return dbl_invalidate_capture(stream->branch.id, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
    *flags = stream->flags;
    return CUDA_SUCCESS;
}

DBL_STREAM_ENTRY(cuStreamGetPriority, _ptsz, 5050, DBL_INIT, (CUstream handle, int *priority),
                 (handle, priority)) {
    dbl_stream *stream;
    DBL_TRY(find_for_answer(handle, priority, &stream));
    *priority = stream->priority;
    return CUDA_SUCCESS;
}

DBL_STREAM_ENTRY(cuStreamGetId, _ptsz, 12000, DBL_INIT, (CUstream handle, unsigned long long *id),
                 (handle, id)) {
    dbl_stream *stream;
    DBL_TRY(find_for_answer(handle, id, &stream));
    *id = stream->id;
    return CUDA_SUCCESS;
}
