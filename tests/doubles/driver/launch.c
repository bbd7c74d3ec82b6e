/* Kernel launches and host functions. */
#define DBL_LAUNCHED handle
#include "scheduler.h"

enum { MOST_ARGUMENT_BYTES = 32764 };

static void run_kernel(dbl_work *work) {
    dbl_count.kernels++;
    if (work->body)
        work->body(work->payload);
}

static CUresult unpack(void **extra, size_t wanted_bytes, const void **buffer) {
    const size_t *size = NULL;
    for (; extra[0]; extra += 2) {
        DBL_REQUIRE((uintptr_t)extra[0] <= CU_LAUNCH_PARAM_BUFFER_SIZE_AS_INT, INVALID_VALUE);
        if ((uintptr_t)extra[0] == CU_LAUNCH_PARAM_BUFFER_POINTER_AS_INT)
            *buffer = extra[1];
        else
            size = extra[1];
    }
    DBL_REQUIRE(*buffer && size && *size >= wanted_bytes, INVALID_VALUE);
    return *size <= MOST_ARGUMENT_BYTES ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

static CUresult launch(const CUlaunchConfig *config, CUfunction handle, void **params,
                       void **extra) {
    const dbl_definition *kernel = dbl_find_kernel(handle);
    DBL_REQUIRE(kernel, INVALID_HANDLE);
    DBL_REQUIRE(config && config->gridDimX && config->gridDimY && config->gridDimZ, INVALID_VALUE);
    uint64_t threads = (uint64_t)config->blockDimX * config->blockDimY * config->blockDimZ;
    DBL_REQUIRE(threads && threads <= 1024 && !(params && extra), INVALID_VALUE);
    DBL_REQUIRE(params || extra || !kernel->is.param_count, INVALID_VALUE);
    const void *buffer = NULL;
    if (extra)
        DBL_TRY(unpack(extra, kernel->argument_bytes, &buffer));
    dbl_stream *stream;
    DBL_TRY(dbl_find_stream(config->hStream, &stream));

    dbl_work *work = dbl_work_new(DBL_KERNEL, run_kernel, kernel->argument_bytes);
    if (buffer)
        memcpy(work->payload, buffer, kernel->argument_bytes);
    for (size_t i = 0; params && i < kernel->is.param_count; i++)
        memcpy(work->payload + kernel->is.params[i].offset, params[i], kernel->is.params[i].size);
    for (unsigned i = 0; i < config->numAttrs; i++)
        if (config->attrs[i].id == CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION)
            work->dependent = config->attrs[i].value.programmaticStreamSerializationAllowed;
    work->body = kernel->is.body;
    work->is_ready = kernel->is_ready;
    stream->has_kernels = true;
    dbl_note_launch();
    work->duration_ns = kernel->is.duration_ns ? kernel->is.duration_ns : dbl_config.kernel_ns;
    work->record = (dbl_record){DBL_KERNEL, kernel->is.name,
                                .grid = {config->gridDimX, config->gridDimY, config->gridDimZ},
                                .block = {config->blockDimX, config->blockDimY, config->blockDimZ},
                                .shared_bytes = config->sharedMemBytes};
    return dbl_submit(stream, work);
}

DBL_STREAM_ENTRY(cuLaunchKernel, _ptsz, 4000, DBL_CONTEXT | DBL_LAUNCH,
                 (CUfunction handle, unsigned gx, unsigned gy, unsigned gz, unsigned bx,
                  unsigned by, unsigned bz, unsigned shared, CUstream stream, void **params,
                  void **extra),
                 (handle, gx, gy, gz, bx, by, bz, shared, stream, params, extra)) {
    return launch(&(CUlaunchConfig){gx, gy, gz, bx, by, bz, shared, stream, NULL, 0}, handle,
                  params, extra);
}

DBL_STREAM_ENTRY(cuLaunchKernelEx, _ptsz, 11060, DBL_CONTEXT | DBL_LAUNCH,
                 (const CUlaunchConfig *config, CUfunction handle, void **params, void **extra),
                 (config, handle, params, extra)) {
    return launch(config, handle, params, extra);
}

DBL_STREAM_ENTRY(cuLaunchCooperativeKernel, _ptsz, 9000, DBL_CONTEXT,
                 (CUfunction handle, unsigned gx, unsigned gy, unsigned gz, unsigned bx,
                  unsigned by, unsigned bz, unsigned shared, CUstream stream, void **params),
                 (handle, gx, gy, gz, bx, by, bz, shared, stream, params)) {
    return launch(&(CUlaunchConfig){gx, gy, gz, bx, by, bz, shared, stream, NULL, 0}, handle,
                  params, NULL);
}

CUresult dbl_launch_unseen(CUfunction handle, CUstream stream, void **params) {
    dbl_lock();
    dbl_the_call = (dbl_call){.name = "a launch from inside the driver"};
    CUresult result =
        launch(&(CUlaunchConfig){1, 1, 1, 1, 1, 1, 0, stream, NULL, 0}, handle, params, NULL);
    dbl_unlock();
    return result;
}

#undef DBL_LAUNCHED
#define DBL_LAUNCHED NULL

static void run_host_function(dbl_work *work) {
    work->function(work->user_data);
}

DBL_STREAM_ENTRY(cuLaunchHostFunc, _ptsz, 10000, DBL_CONTEXT,
                 (CUstream handle, CUhostFn called, void *user_data), (handle, called, user_data)) {
    dbl_stream *stream;
    DBL_REQUIRE(called, INVALID_VALUE);
    DBL_TRY(dbl_find_stream(handle, &stream));
    dbl_work *work = dbl_work_new(DBL_HOST_FUNCTION, run_host_function, 0);
    work->function = called;
    work->user_data = user_data;
    return dbl_submit(stream, work);
}
