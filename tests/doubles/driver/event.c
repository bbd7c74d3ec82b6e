/* Events. Each holds a copy of its stream's clock, so one that was never recorded orders nothing.
 */
#include "scheduler.h"

typedef struct {
    dbl_context *context;
    bool timed, recorded;
    dbl_clock clock;
    dbl_branch branch;
} event;

DBL_ENTRY(cuEventCreate, 2000, DBL_CONTEXT, (CUevent * handle, unsigned flags), (handle, flags)) {
    DBL_REQUIRE(handle && flags < 2 * CU_EVENT_INTERPROCESS, INVALID_VALUE);
    event *made = EBB_NEW(event, 1);
    made->context = dbl_current();
    made->timed = !(flags & CU_EVENT_DISABLE_TIMING);
    *handle = dbl_handle_new(DBL_AN_EVENT, made);
    dbl_count.events++;
    return CUDA_SUCCESS;
}

static void drop(CUevent handle, event *dropped) {
    dbl_handle_drop(handle);
    free(dropped);
    dbl_count.events--;
}

void dbl_drop_events(const dbl_context *context) {
    void *handle = NULL;
    for (event *each; (each = dbl_handle_next(DBL_AN_EVENT, &handle));)
        if (each->context == context)
            drop(handle, each);
}

DBL_ENTRY(cuEventDestroy_v2, 4000, DBL_INIT, (CUevent handle), (handle)) {
    event *found = dbl_handle_find(DBL_AN_EVENT, handle);
    DBL_REQUIRE(found, INVALID_HANDLE);
    drop(handle, found);
    return CUDA_SUCCESS;
}

static CUresult record(CUevent handle, CUstream stream_handle) {
    event *found = dbl_handle_find(DBL_AN_EVENT, handle);
    dbl_stream *stream;
    DBL_TRY(dbl_find_stream(stream_handle, &stream));
    DBL_REQUIRE(found && found->context == stream->context, INVALID_HANDLE);
    DBL_TRY(dbl_check_implicit(stream));
    found->recorded = true;
    found->branch = stream->branch;
    if (!stream->branch.id)
        found->clock = *dbl_stream_mark(stream);
    return CUDA_SUCCESS;
}

DBL_STREAM_ENTRY(cuEventRecord, _ptsz, 2000, DBL_INIT, (CUevent handle, CUstream stream),
                 (handle, stream)) {
    return record(handle, stream);
}

DBL_STREAM_ENTRY(cuEventRecordWithFlags, _ptsz, 11010, DBL_INIT,
                 (CUevent handle, CUstream stream, unsigned flags), (handle, stream, flags)) {
    DBL_REQUIRE(!flags, NOT_SUPPORTED);
    return record(handle, stream);
}

DBL_STREAM_ENTRY(cuStreamWaitEvent, _ptsz, 3020, DBL_INIT,
                 (CUstream stream_handle, CUevent handle, unsigned flags),
                 (stream_handle, handle, flags)) {
    const event *found = dbl_handle_find(DBL_AN_EVENT, handle);
    dbl_stream *stream;
    DBL_TRY(dbl_find_stream(stream_handle, &stream));
    DBL_REQUIRE(found, INVALID_HANDLE);
    DBL_REQUIRE(!flags, NOT_SUPPORTED);
    DBL_TRY(dbl_check_implicit(stream));
    if (!found->recorded)
        return CUDA_SUCCESS;
    if (stream->branch.id || found->branch.id)
        return dbl_capture_wait(stream, &found->branch);
    dbl_stream_after(stream, &found->clock);
    dbl_stream_mark(stream);
    return CUDA_SUCCESS;
}

static CUresult find_uncaptured(CUevent handle, const event **found) {
    *found = dbl_handle_find(DBL_AN_EVENT, handle);
    DBL_REQUIRE(*found, INVALID_HANDLE);
    if ((*found)->branch.id)
        return dbl_invalidate_capture((*found)->branch.id, CUDA_ERROR_CAPTURED_EVENT);
    return (*found)->context->fault;
}

DBL_ENTRY(cuEventSynchronize, 2000, DBL_INIT, (CUevent handle), (handle)) {
    const event *found;
    DBL_TRY(find_uncaptured(handle, &found));
    DBL_TRY(dbl_check_unsafe_call());
    dbl_wait(&found->clock);
    return found->context->fault;
}

DBL_ENTRY(cuEventQuery, 2000, DBL_INIT, (CUevent handle), (handle)) {
    const event *found;
    DBL_TRY(find_uncaptured(handle, &found));
    DBL_TRY(dbl_check_unsafe_call());
    return dbl_poll(&found->clock) ? found->context->fault : CUDA_ERROR_NOT_READY;
}

static CUresult elapsed_time(float *ms, CUevent first, CUevent second) {
    const event *start, *end;
    DBL_REQUIRE(ms, INVALID_VALUE);
    DBL_TRY(find_uncaptured(first, &start));
    DBL_TRY(find_uncaptured(second, &end));
    DBL_REQUIRE(start->timed && end->timed && start->recorded && end->recorded, INVALID_HANDLE);
    DBL_REQUIRE(dbl_poll(&start->clock) && dbl_poll(&end->clock), NOT_READY);
    *ms = (float)((double)(int64_t)(end->clock.ns - start->clock.ns) / 1e6);
    return CUDA_SUCCESS;
}

#undef cuEventElapsedTime

DBL_ENTRY(cuEventElapsedTime, 2000, DBL_INIT, (float *ms, CUevent first, CUevent second),
          (ms, first, second)) {
    return elapsed_time(ms, first, second);
}

DBL_ENTRY(cuEventElapsedTime_v2, 12080, DBL_INIT, (float *ms, CUevent first, CUevent second),
          (ms, first, second)) {
    return elapsed_time(ms, first, second);
}
