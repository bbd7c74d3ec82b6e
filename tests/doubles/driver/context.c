/* Contexts: the primary one, the per-thread stack, peer access and limits. */
#include "address_space.h"

enum { DEEPEST = 32 };

static dbl_context *primaries[DBL_DEVICES];
static _Thread_local CUcontext stack[DEEPEST];
static _Thread_local int depth;

static dbl_context *find(CUcontext handle) {
    return dbl_handle_find(DBL_A_CONTEXT, handle);
}

dbl_context *dbl_current(void) {
    return depth ? find(stack[depth - 1]) : NULL;
}

CUresult dbl_check_current(void) {
    DBL_REQUIRE(depth, INVALID_CONTEXT);
    const dbl_context *context = dbl_current();
    DBL_REQUIRE(context && context->active, CONTEXT_IS_DESTROYED);
    return context->fault;
}

static dbl_context *context_new(CUdevice device, bool primary) {
    static uint32_t made;
    dbl_context *context = EBB_NEW(dbl_context, 1);
    *context = (dbl_context){.id = ++made, .device = device, .primary = primary};
    context->handle = dbl_handle_new(DBL_A_CONTEXT, context);
    return context;
}

static void activate(dbl_context *context) {
    if (!context->active)
        context->legacy = dbl_stream_new(context, CU_STREAM_DEFAULT, true);
    context->active = true;
}

/* Memory from cuMemCreate belongs to no context, and stays. */
static void deactivate(dbl_context *context) {
    dbl_wait(&context->queued);
    dbl_drop_allocations(context);
    dbl_drop_events(context);
    dbl_drop_streams(context);
    context->active = false;
    context->fault = CUDA_SUCCESS;
    context->peers = 0;
}

DBL_ENTRY(cuDevicePrimaryCtxRetain, 7000, DBL_INIT, (CUcontext * handle, CUdevice device),
          (handle, device)) {
    DBL_REQUIRE(handle, INVALID_VALUE);
    DBL_TRY(dbl_check_device(device));
    if (!primaries[device])
        primaries[device] = context_new(device, true);
    activate(primaries[device]);
    primaries[device]->retained++;
    *handle = primaries[device]->handle;
    return CUDA_SUCCESS;
}

DBL_ENTRY(cuDevicePrimaryCtxRelease_v2, 11000, DBL_INIT, (CUdevice device), (device)) {
    DBL_TRY(dbl_check_device(device));
    DBL_REQUIRE(primaries[device] && primaries[device]->retained, INVALID_CONTEXT);
    if (!--primaries[device]->retained)
        deactivate(primaries[device]);
    return CUDA_SUCCESS;
}

DBL_ENTRY(cuDevicePrimaryCtxReset_v2, 11000, DBL_INIT, (CUdevice device), (device)) {
    DBL_TRY(dbl_check_device(device));
    if (primaries[device])
        deactivate(primaries[device]);
    return CUDA_SUCCESS;
}

DBL_ENTRY(cuDevicePrimaryCtxGetState, 7000, DBL_INIT,
          (CUdevice device, unsigned *flags, int *active), (device, flags, active)) {
    DBL_REQUIRE(flags && active, INVALID_VALUE);
    DBL_TRY(dbl_check_device(device));
    *flags = 0;
    *active = primaries[device] && primaries[device]->active;
    return CUDA_SUCCESS;
}

DBL_ENTRY(cuCtxCreate_v4, 12050, DBL_INIT,
          (CUcontext * handle, CUctxCreateParams *params, unsigned flags, CUdevice device),
          (handle, params, flags, device)) {
    (void)params;
    DBL_REQUIRE(handle && flags <= CU_CTX_FLAGS_MASK && depth < DEEPEST, INVALID_VALUE);
    DBL_TRY(dbl_check_device(device));
    dbl_context *context = context_new(device, false);
    activate(context);
    *handle = stack[depth++] = context->handle;
    return CUDA_SUCCESS;
}

DBL_ENTRY(cuCtxDestroy_v2, 4000, DBL_INIT, (CUcontext handle), (handle)) {
    dbl_context *context = find(handle);
    DBL_REQUIRE(context && !context->primary, INVALID_CONTEXT);
    depth -= context == dbl_current();
    deactivate(context);
    dbl_handle_drop(handle);
    free(context);
    return CUDA_SUCCESS;
}

DBL_ENTRY(cuCtxGetCurrent, 4000, DBL_INIT, (CUcontext * handle), (handle)) {
    DBL_REQUIRE(handle, INVALID_VALUE);
    *handle = depth ? stack[depth - 1] : NULL;
    return CUDA_SUCCESS;
}

DBL_ENTRY(cuCtxSetCurrent, 4000, DBL_INIT, (CUcontext handle), (handle)) {
    DBL_REQUIRE(!handle || find(handle), INVALID_CONTEXT);
    depth -= depth > 0;
    if (handle)
        stack[depth++] = handle;
    return CUDA_SUCCESS;
}

DBL_ENTRY(cuCtxPushCurrent_v2, 4000, DBL_INIT, (CUcontext handle), (handle)) {
    DBL_REQUIRE(find(handle), INVALID_CONTEXT);
    DBL_REQUIRE(depth < DEEPEST, OUT_OF_MEMORY);
    stack[depth++] = handle;
    return CUDA_SUCCESS;
}

DBL_ENTRY(cuCtxPopCurrent_v2, 4000, DBL_INIT, (CUcontext * handle), (handle)) {
    DBL_REQUIRE(depth, INVALID_CONTEXT);
    depth--;
    if (handle)
        *handle = stack[depth];
    return CUDA_SUCCESS;
}

static CUresult get_device(const dbl_context *context, CUdevice *device) {
    DBL_REQUIRE(device, INVALID_VALUE);
    DBL_REQUIRE(context, INVALID_CONTEXT);
    *device = (CUdevice)context->device;
    return CUDA_SUCCESS;
}

DBL_ENTRY(cuCtxGetDevice, 2000, DBL_INIT, (CUdevice * device), (device)) {
    return get_device(dbl_current(), device);
}

DBL_ENTRY(cuCtxGetDevice_v2, 13000, DBL_INIT, (CUdevice * device, CUcontext handle),
          (device, handle)) {
    return get_device(handle ? find(handle) : dbl_current(), device);
}

static CUresult synchronize(const dbl_context *context) {
    DBL_REQUIRE(context, INVALID_CONTEXT);
    DBL_REQUIRE(context->active, CONTEXT_IS_DESTROYED);
    DBL_TRY(dbl_check_no_capture(context));
    dbl_wait(&context->queued);
    return context->fault;
}

DBL_ENTRY(cuCtxSynchronize, 2000, DBL_INIT | DBL_UNSAFE, (void), ()) {
    return synchronize(dbl_current());
}

DBL_ENTRY(cuCtxSynchronize_v2, 13000, DBL_INIT | DBL_UNSAFE, (CUcontext handle), (handle)) {
    return synchronize(handle ? find(handle) : dbl_current());
}

DBL_ENTRY(cuCtxEnablePeerAccess, 4000, DBL_CONTEXT, (CUcontext handle, unsigned flags),
          (handle, flags)) {
    dbl_context *context = dbl_current(), *peer = find(handle);
    DBL_REQUIRE(peer, INVALID_CONTEXT);
    DBL_REQUIRE(!flags, INVALID_VALUE);
    DBL_REQUIRE(peer->device != context->device, INVALID_DEVICE);
    DBL_REQUIRE(!dbl_config.no_peers, PEER_ACCESS_UNSUPPORTED);
    DBL_REQUIRE(!(context->peers >> peer->device & 1), PEER_ACCESS_ALREADY_ENABLED);
    context->peers |= 1U << peer->device;
    return CUDA_SUCCESS;
}

DBL_ENTRY(cuCtxGetStreamPriorityRange, 5050, DBL_CONTEXT, (int *least, int *greatest),
          (least, greatest)) {
    if (least)
        *least = 0;
    if (greatest)
        *greatest = -5;
    return CUDA_SUCCESS;
}

/* Limits are stored but not enforced. */
DBL_ENTRY(cuCtxSetLimit, 3010, DBL_CONTEXT, (CUlimit limit, size_t value), (limit, value)) {
    DBL_REQUIRE(limit < CU_LIMIT_MAX, INVALID_VALUE);
    dbl_current()->limits[limit] = value;
    return CUDA_SUCCESS;
}

DBL_ENTRY(cuCtxGetLimit, 3010, DBL_CONTEXT, (size_t * value, CUlimit limit), (value, limit)) {
    DBL_REQUIRE(value && limit < CU_LIMIT_MAX, INVALID_VALUE);
    *value = dbl_current()->limits[limit];
    return CUDA_SUCCESS;
}
