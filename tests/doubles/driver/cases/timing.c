/* Cases for blocked work, the copy queues and other behaviour measured on an H100. */
#include "cases.h"

#include <pthread.h>
#include <unistd.h>

static uint32_t *pinned_word(void) {
    uint32_t *word;
    OK(cuMemHostAlloc((void **)&word, PAGE, 0));
    OK(cuMemsetD32((uintptr_t)word, 0, 1));
    return word;
}

MISUSE(wait_for_a_later_write, "deadlock") {
    OK(cuStreamWaitValue32(one, x, 3, CU_STREAM_WAIT_VALUE_GEQ));
    OK(cuStreamWriteValue32(two, x, 2, 0));
    for (int i = 0; i < 50; i++)
        EQUAL(cuStreamQuery(one), CUDA_ERROR_NOT_READY);
    if (!correct_use)
        order(one, two);
    OK(cuStreamWriteValue32(two, x, 3, 0));
    OK(cuStreamSynchronize(one));
}

static _Atomic int released;

static int is_released(const void *arguments) {
    (void)arguments;
    return released;
}

/* Remapping neither waits for a kernel on other memory nor harms it. */
MISUSE(wait_for_a_held_kernel, "deadlock") {
    control->hold("add", is_released);
    OK(add(one, x, x));
    OK(cuMemUnmap(window(create(PAGE)), PAGE));
    OK(cuStreamSynchronize(two));
    released = correct_use;
    EQUAL(word_at(x), 1);
}

static void *write_later(void *word) {
    OK(cuCtxSetCurrent(context));
    usleep(20000);
    OK(cuStreamWriteValue32(two, (uintptr_t)word, 1, 0));
    return NULL;
}

CASE(another_thread_lets_work_go_on) {
    uint32_t *word = pinned_word();
    pthread_t thread;
    OK(cuStreamWaitValue32(one, (uintptr_t)word, 1, CU_STREAM_WAIT_VALUE_EQ));
    OK(pthread_create(&thread, NULL, write_later, word));
    OK(cuStreamSynchronize(one));
    OK(pthread_join(thread, NULL));
}

static void print_ms(CUevent start, CUevent end) {
    float ms;
    OK(cuEventSynchronize(end));
    OK(cuEventElapsedTime(&ms, start, end));
    printf("%.0f ", ms);
}

/* Run with a slow link and slow kernels. Each round times a small copy on a stream that has had a
 * kernel, beside 64 chunks that go out on another. */
CASE(print_the_queues) {
    enum { CHUNKS = 64, CHUNK_BYTES = 1000 };
    char *host = (char *)pinned_word();
    for (int round = 0; round < 3; round++) {
        OK(cuCtxSynchronize());
        OK(add(one, y, y));
        CUevent start = mark(one);
        OK(cuStreamWaitEvent(two, start, 0));
        if (round == 2) { /* the chunks cannot start until well after the read */
            order(one, NULL);
            OK(add(NULL, y + 4, x + PAGE / 2));
            order(NULL, two);
        }
        for (size_t i = 0; i < CHUNKS; i++)
            OK(cuMemcpyDtoHAsync(host + i * CHUNK_BYTES, x + i * CHUNK_BYTES, CHUNK_BYTES, two));
        if (round == 1)
            OK(cuMemcpyHtoDAsync(y, host + PAGE / 2, 4, one));
        else
            OK(cuMemcpyDtoHAsync(host + PAGE / 2, y, 4, one));
        print_ms(start, mark(one));
    }
    printf("%lu %lu", counters().delayed_copies, counters().copy_delay_ns / 1000000);
}

/* Run with MAPPING_TIMES. */
CASE(print_the_time_of_host_pages) {
    CUmemAllocationProp host = located(CU_MEM_LOCATION_TYPE_HOST);
    CUmemGenericAllocationHandle handle;
    OK(add(one, x, x)); /* which puts the simulated time far ahead of the real one */
    OK(cuCtxSynchronize());
    CUevent start = mark(one);
    OK(cuMemCreate(&handle, 128 * PAGE, &host, 0));
    CUevent middle = mark(one);
    for (int i = 0; i < 128; i++)
        OK(cuMemCreate(&handle, PAGE, &host, 0));
    print_ms(start, middle);
    print_ms(middle, mark(one));
}

/* Run with CONTEXT_BYTES. */
CASE(print_what_is_in_use) {
    size_t free_bytes, total_bytes;
    OK(cuMemGetInfo(&free_bytes, &total_bytes));
    EQUAL(cuMemAlloc(&x, free_bytes + 1), CUDA_ERROR_OUT_OF_MEMORY);
    printf("%zu", total_bytes - free_bytes);
}

CASE(many_aliases_of_one_handle) {
    enum { ALIASES = 32768 };
    CUmemGenericAllocationHandle page = create(PAGE);
    CUdeviceptr first = reserve(ALIASES * PAGE);
    for (size_t i = 0; i < ALIASES; i++)
        OK(cuMemMap(first + i * PAGE, PAGE, 0, page, 0));
    OK(allow(first, ALIASES * PAGE, CU_MEM_ACCESS_FLAGS_PROT_READWRITE));
    OK(add(one, first, x));
    EQUAL(word_at(first + (ALIASES - 1) * PAGE), 1);
    OK(cuMemUnmap(first, ALIASES * PAGE));
}

CASE(kernels_use_pages_on_the_host) {
    static const CUmemLocationType types[] = {CU_MEM_LOCATION_TYPE_HOST,
                                              CU_MEM_LOCATION_TYPE_HOST_NUMA};
    for (int i = 0; i < 2; i++) {
        CUmemAllocationProp host = located(types[i]);
        CUmemGenericAllocationHandle page;
        OK(cuMemCreate(&page, PAGE, &host, 0));
        CUdeviceptr address = window(page);
        OK(add(one, address, x));
        OK(cuMemcpyAsync(y, address, 4, one));
        EQUAL(word_at(y), 1);
    }
}

CASE(a_function_is_no_kernel) {
    size_t offset, size;
    EQUAL(cuKernelGetParamInfo((CUkernel)add_function, 0, &offset, &size),
          CUDA_ERROR_INVALID_HANDLE);
}

CASE(a_tensor_map_begins_with_its_address) {
    CUtensorMap map;
    OK(cuTensorMapEncodeTiled(&map, CU_TENSOR_MAP_DATA_TYPE_UINT8, 1, (void *)(uintptr_t)x,
                              (cuuint64_t[]){PAGE}, NULL, (cuuint32_t[]){16}, (cuuint32_t[]){1},
                              CU_TENSOR_MAP_INTERLEAVE_NONE, CU_TENSOR_MAP_SWIZZLE_NONE,
                              CU_TENSOR_MAP_L2_PROMOTION_NONE, CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE));
    EQUAL(map.opaque[0], x);
}
