/* Cases that check the double's results and error codes against a real driver's. */
#include "cases.h"

#include <dlfcn.h>
#include <pthread.h>
#include <sys/wait.h>
#include <unistd.h>

#define READ_WRITE CU_MEM_ACCESS_FLAGS_PROT_READWRITE

CASE(work_runs_late_on_real_bytes) {
    uint32_t *pinned;
    OK(cuMemHostAlloc((void **)&pinned, 8, 0));
    EQUAL(word_at(y), 0xa5a5a5a5);
    pinned[0] = 10;
    OK(cuMemcpyHtoDAsync(x, pinned, 4, one));
    OK(add(one, y, x));
    OK(cuMemcpyDtoHAsync(pinned + 1, y, 4, one));
    pinned[0] = 20;
    EQUAL(pinned[1], 0xa5a5a5a5);
    OK(cuStreamSynchronize(one));
    EQUAL(pinned[1], 21);
}

static void print_letter(void *letter) {
    putchar(*(char *)letter);
}

CASE(print_the_order) {
    for (int i = 0; i < 40; i++) {
        OK(cuLaunchHostFunc(one, print_letter, "a"));
        OK(cuLaunchHostFunc(two, print_letter, "b"));
    }
    order(two, one);
    OK(cuLaunchHostFunc(one, print_letter, "!"));
    OK(cuStreamSynchronize(one));
}

CASE(rules_of_mapping) {
    CUmemGenericAllocationHandle page = create(PAGE), pair = create(2 * PAGE), odd;
    CUmemAllocationProp properties = located(CU_MEM_LOCATION_TYPE_DEVICE);
    CUdeviceptr a = reserve((size_t)1 << 40);
    EQUAL(cuMemCreate(&odd, PAGE / 2, &properties, 0), CUDA_ERROR_INVALID_VALUE);
    EQUAL(cuMemMap(a + 4096, PAGE, 0, page, 0), CUDA_ERROR_INVALID_VALUE);
    EQUAL(cuMemMap(x, PAGE, 0, page, 0), CUDA_ERROR_INVALID_VALUE);
    EQUAL(cuMemMap(a, PAGE, PAGE, pair, 0), CUDA_ERROR_NOT_SUPPORTED);
    EQUAL(cuMemMap(a, PAGE, 0, pair, 0), CUDA_ERROR_NOT_SUPPORTED);
    OK(cuMemMap(a, 2 * PAGE, 0, pair, 0));
    EQUAL(cuMemMap(a + PAGE, PAGE, 0, page, 0), CUDA_ERROR_INVALID_VALUE);
    EQUAL(allow(a, 3 * PAGE, READ_WRITE), CUDA_ERROR_INVALID_VALUE);
    OK(cuMemMap(a + 2 * PAGE, PAGE, 0, page, 0));
    EQUAL(cuMemcpyAsync(a, x, 4, one), CUDA_ERROR_INVALID_VALUE);
    OK(allow(a, 3 * PAGE, READ_WRITE));
    OK(cuMemcpyAsync(a + 2 * PAGE - 8, x, 16, one));
    EQUAL(word_at(a + 2 * PAGE + 4), 0);
    EQUAL(word_at(a + 2 * PAGE + 8), 0xa5a5a5a5);
    EQUAL(cuMemcpyAsync(a + 3 * PAGE - 8, x, 16, one), CUDA_ERROR_INVALID_VALUE);

    CUipcMemHandle exported;
    EQUAL(cuIpcGetMemHandle(&exported, a), CUDA_ERROR_INVALID_VALUE);
    OK(cuIpcGetMemHandle(&exported, x));
    EQUAL(cuMemUnmap(a, PAGE), CUDA_ERROR_INVALID_VALUE);
    EQUAL(cuMemAddressFree(a, (size_t)1 << 40), CUDA_ERROR_INVALID_VALUE);
    OK(cuMemRelease(pair));
    EQUAL(cuMemRelease(pair), CUDA_ERROR_INVALID_VALUE);
    EQUAL(counters().device_bytes, 5 * PAGE);
    OK(cuMemUnmap(a, 3 * PAGE));
    EQUAL(counters().device_bytes, 3 * PAGE);
    OK(cuMemAddressFree(a, (size_t)1 << 40));
}

static void expect_late_fault(CUresult launched) {
    OK(launched);
    OK(add(one, y, x));
    EQUAL(cuStreamSynchronize(one), CUDA_ERROR_ILLEGAL_ADDRESS);
    EQUAL(add(two, y, x), CUDA_ERROR_ILLEGAL_ADDRESS);
    EQUAL(cuCtxSynchronize(), CUDA_ERROR_ILLEGAL_ADDRESS);
    EQUAL(cuMemAlloc(&y, 1), CUDA_ERROR_ILLEGAL_ADDRESS);
}

CASE(unmapped_access) {
    expect_late_fault(add(one, y, reserve(PAGE)));
}

CASE(write_to_what_is_read_only) {
    CUdeviceptr a = window(create(PAGE));
    OK(allow(a, PAGE, CU_MEM_ACCESS_FLAGS_PROT_READ));
    expect_late_fault(add(one, a, x));
}

CASE(mapped_after_the_launch) {
    CUdeviceptr a = reserve(PAGE);
    CUresult launched = add(one, a, x);
    OK(cuMemMap(a, PAGE, 0, create(PAGE), 0));
    OK(allow(a, PAGE, READ_WRITE));
    expect_late_fault(launched);
}

CASE(use_after_a_stream_ordered_free) {
    OK(cuMemFreeAsync(x, one));
    expect_late_fault(add(one, y, x));
}

/* Run with 3 pages of device memory, 1 of host memory, 1 mapping and only HOST_NUMA handles. */
CASE(limited) {
    CUmemAllocationProp device = located(CU_MEM_LOCATION_TYPE_DEVICE);
    CUmemAllocationProp host = located(CU_MEM_LOCATION_TYPE_HOST);
    CUmemAllocationProp node = located(CU_MEM_LOCATION_TYPE_HOST_NUMA);
    CUmemGenericAllocationHandle page = create(PAGE), other;
    void *pinned;
    EQUAL(cuMemCreate(&other, PAGE, &device, 0), CUDA_ERROR_OUT_OF_MEMORY);
    EQUAL(cuMemAlloc(&y, 1), CUDA_ERROR_OUT_OF_MEMORY);
    EQUAL(cuMemCreate(&other, PAGE, &host, 0), CUDA_ERROR_NOT_SUPPORTED);
    OK(cuMemCreate(&other, PAGE, &node, 0));
    EQUAL(cuMemHostAlloc(&pinned, 1, 0), CUDA_ERROR_OUT_OF_MEMORY);
    window(other);
    CUdeviceptr a = reserve(PAGE);
    OK(cuMemMap(a, PAGE, 0, page, 0));
    EQUAL(allow(a, PAGE, READ_WRITE), CUDA_ERROR_OUT_OF_MEMORY);
}

CASE(calls_fail_on_request) {
    CUdeviceptr block;
    control->fail("cuMemAlloc_v2:2");
    OK(cuMemAlloc(&block, 1));
    OK(cuCtxSynchronize());
    EQUAL(cuMemAlloc(&block, 1), CUDA_ERROR_OUT_OF_MEMORY);
    OK(cuMemAlloc(&block, 1));
    control->fail("2+");
    OK(cuCtxSynchronize());
    EQUAL(add(one, x, x), CUDA_ERROR_UNKNOWN);
    EQUAL(cuCtxSynchronize(), CUDA_ERROR_UNKNOWN);
    control->fail(NULL);
    EQUAL(word_at(x), 0);
    EQUAL(counters().failed_calls, 3);
    EQUAL(control->calls("cuLaunchKernel"), 1);
}

static void *resolve(const char *name, int version, cuuint64_t flags, int status) {
    void *found;
    CUdriverProcAddressQueryResult given;
    OK(cuGetProcAddress(name, &found, version, flags, &given));
    EQUAL(given, status);
    return found;
}

CASE(names_and_versions) {
    void *found;
    TRUE(resolve("cuCtxSynchronize", 12000, 0, 0) == (void *)cuCtxSynchronize);
    TRUE(resolve("cuCtxSynchronize", 13000, 0, 0) == (void *)cuCtxSynchronize_v2);
    TRUE(resolve("cuMemAlloc", 13000, 2, 0) == (void *)cuMemAlloc_v2);
    TRUE(resolve("cuLaunchKernel", 13000, 1, 0) == (void *)cuLaunchKernel);
    TRUE(resolve("cuLaunchKernel", 13000, 2, 0) == dlsym(RTLD_DEFAULT, "cuLaunchKernel_ptsz"));
    TRUE(resolve("cuMemcpyHtoD", 13000, 2, 0) == dlsym(RTLD_DEFAULT, "cuMemcpyHtoD_v2_ptds"));
    TRUE(resolve("cuGetProcAddress", 11030, 0, 0) == dlsym(RTLD_DEFAULT, "cuGetProcAddress"));
    TRUE(!resolve("", 13000, 0, CU_GET_PROC_ADDRESS_SYMBOL_NOT_FOUND));
    TRUE(!resolve("cuMemMap", 9000, 0, CU_GET_PROC_ADDRESS_VERSION_NOT_SUFFICIENT));
    EQUAL(cuGetProcAddress("cuInit", &found, 13010, 0, NULL), CUDA_ERROR_INVALID_VALUE);
}

CASE(handles_and_arguments) {
    CUlibrary library;
    CUkernel kernel, unknown;
    size_t offset, size;
    OK(cuLibraryLoadData(&library, "any image", NULL, NULL, 0, NULL, NULL, 0));
    OK(cuLibraryGetKernel(&kernel, library, "add"));
    OK(cuLibraryGetKernel(&unknown, library, "never defined"));
    EQUAL(cuFuncGetParamInfo((CUfunction)kernel, 0, &offset, &size), CUDA_ERROR_INVALID_HANDLE);
    OK(cuKernelGetParamInfo(kernel, 1, &offset, &size));
    TRUE(offset == 8 && size == 8);
    EQUAL(cuKernelGetParamInfo(kernel, 2, &offset, &size), CUDA_ERROR_INVALID_VALUE);
    EQUAL(cuKernelGetParamInfo(unknown, 0, &offset, &size), CUDA_ERROR_NOT_SUPPORTED);

    CUdeviceptr buffer[] = {x, x};
    size = sizeof buffer;
    void *extra[] = {CU_LAUNCH_PARAM_BUFFER_POINTER, buffer, CU_LAUNCH_PARAM_BUFFER_SIZE, &size,
                     NULL};
    void *params[] = {&x, &x};
    CUfunction function = (CUfunction)kernel;
    EQUAL(cuLaunchKernel(function, 1, 1, 1, 1, 1, 1, 0, one, params, extra), 1);
    OK(cuLaunchKernel(function, 1, 1, 1, 1, 1, 1, 0, one, NULL, extra));
    buffer[0] = y;
    OK(control->launch_unseen(function, one, params));
    EQUAL(word_at(x), 2);
    OK(cuLibraryUnload(library));
    EQUAL(cuLaunchKernel(function, 1, 1, 1, 1, 1, 1, 0, one, params, NULL), 400);
    OK(cuStreamDestroy(one));
    EQUAL(add(one, x, x), CUDA_ERROR_INVALID_HANDLE);
}

/* Run with a slow link, so that the simulated time dwarfs the host's. */
CASE(simulated_time) {
    void *pinned;
    float ms;
    OK(cuMemHostAlloc(&pinned, PAGE, 0));
    OK(cuMemcpyDtoHAsync(pinned, x, PAGE, one));
    CUevent start = mark(one);
    OK(cuMemcpyDtoHAsync(pinned, x, PAGE / 2, one));
    CUevent end = mark(one);
    OK(cuEventSynchronize(end));
    OK(cuEventElapsedTime(&ms, start, end));
    printf("%.0f", ms);
}

CASE(dead_in_a_forked_child) {
    int status;
    if (!fork())
        _exit(add(one, x, x));
    wait(&status);
    EQUAL(WEXITSTATUS(status), CUDA_ERROR_NOT_INITIALIZED);
}

static void *churn(void *address) {
    CUdeviceptr own = *(CUdeviceptr *)address, block;
    OK(cuCtxSetCurrent(context));
    for (uint64_t i = 0; i < 10000; i++) {
        CUstream stream;
        OK(cuStreamCreate(&stream, CU_STREAM_DEFAULT));
        OK(cuMemAllocAsync(&block, 512, stream));
        OK(add(stream, block, own));
        OK(cuMemcpyAsync(own, block, 4, stream));
        OK(cuMemsetD8Async(own + 64 + i % 7, 0, 1 + i % 100, stream));
        OK(cuMemFreeAsync(block, stream));
        OK(cuStreamSynchronize(stream));
        OK(cuStreamDestroy(stream));
    }
    return NULL;
}

CASE(threads_and_bounded_bookkeeping) {
    pthread_t threads[4];
    CUdeviceptr words[4];
    for (size_t i = 0; i < 4; i++) {
        words[i] = x + 256 * i;
        OK(pthread_create(&threads[i], NULL, churn, &words[i]));
    }
    for (int i = 0; i < 4; i++)
        OK(pthread_join(threads[i], NULL));
    for (int i = 0; i < 4; i++)
        EQUAL(word_at(words[i]), 10000);
    TRUE(counters().records < 500);
    EQUAL(counters().device_bytes, 2 * PAGE);
}
