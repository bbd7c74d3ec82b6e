/* Cases that break one of the double's rules, under every schedule, if one call is omitted. */
#include "cases.h"

#include <pthread.h>

static void order_if_correct(CUstream first, CUstream second) {
    if (correct_use)
        order(first, second);
}

static void wait_if_correct(CUstream stream) {
    if (correct_use)
        OK(cuStreamSynchronize(stream));
}

MISUSE(read_after_write, "race") {
    OK(add(one, x, x));
    order_if_correct(one, two);
    OK(add(two, y, x));
    EQUAL(word_at(y), 2);
}

MISUSE(write_after_read, "race") {
    OK(add(one, y, x));
    order_if_correct(one, two);
    OK(cuMemsetD32Async(x, 7, 1, two));
    EQUAL(word_at(y), 1);
}

MISUSE(write_after_one_of_two_reads, "race") {
    OK(add(one, y, x));
    OK(add(two, y + 4, x));
    order(one, NULL);
    order_if_correct(two, NULL);
    OK(cuMemsetD8(x, 1, PAGE));
}

MISUSE(writes_that_share_one_byte, "race") {
    OK(cuMemsetD8Async(x, 1, correct_use ? 100 : 101, one));
    OK(cuMemsetD8Async(x + 100, 2, 100, two));
}

MISUSE(event_recorded_too_early, "race") {
    CUevent event = mark(one);
    OK(add(one, x, x));
    if (correct_use)
        OK(cuEventRecord(event, one));
    OK(cuStreamWaitEvent(two, event, 0));
    OK(cuEventRecord(event, one)); /* too late for the wait */
    OK(add(two, y, x));
}

MISUSE(event_never_recorded, "race") {
    CUevent event;
    OK(cuEventCreate(&event, 0));
    OK(add(one, x, x));
    OK(cuStreamWaitEvent(two, correct_use ? mark(one) : event, 0));
    OK(add(two, y, x));
}

MISUSE(waiting_for_the_wrong_stream, "race") {
    OK(add(one, x, x));
    OK(cuStreamSynchronize(correct_use ? one : two));
    OK(add(two, y, x));
}

MISUSE(legacy_rule, "race") {
    CUstream stream;
    OK(cuStreamCreate(&stream, correct_use ? CU_STREAM_DEFAULT : CU_STREAM_NON_BLOCKING));
    OK(add(stream, x, x));
    OK(add(NULL, x, x));
    OK(add(stream, x, x));
    EQUAL(word_at(x), 3);
}

#define PER_THREAD ((CUstream)2)

static void *add_on_thread(void *stream) {
    OK(cuCtxSetCurrent(context));
    OK(add(stream, x, x));
    return NULL;
}

MISUSE(streams_of_two_threads, "race") {
    pthread_t thread;
    OK(add(PER_THREAD, x, x));
    OK(pthread_create(&thread, NULL, add_on_thread, correct_use ? NULL : PER_THREAD));
    OK(pthread_join(thread, NULL));
    EQUAL(word_at(x), 2);
}

MISUSE(plain_copy_returns_unfinished, "race") {
    uint32_t word = 5;
    OK(cuMemcpyHtoD(x, &word, sizeof word));
    word = 0;
    wait_if_correct(NULL);
    OK(add(one, x, x));
    EQUAL(word_at(x), 6);
}

MISUSE(race_through_aliases, "race") {
    CUmemGenericAllocationHandle page = create(PAGE);
    CUdeviceptr a = window(page), b = window(page);
    OK(add(one, a, x));
    order_if_correct(one, two);
    OK(add(two, b, x));
}

MISUSE(copies_through_one_pinned_buffer, "race") {
    void *pinned;
    OK(cuMemHostAlloc(&pinned, PAGE, 0));
    OK(cuMemcpyDtoHAsync(pinned, x, PAGE, one));
    order_if_correct(one, two);
    OK(cuMemcpyHtoDAsync(y, pinned, PAGE, two));
    EQUAL(word_at(y), 0);
}

MISUSE(host_reads_before_the_copy, "race") {
    void *pinned;
    OK(cuMemHostAlloc(&pinned, 4, 0));
    OK(cuMemcpyDtoHAsync(pinned, x, 4, one));
    wait_if_correct(one);
    control->host_access(pinned, 4, 0);
}

MISUSE(host_overwrites_a_source, "race") {
    void *pinned;
    OK(cuMemHostAlloc(&pinned, 4, 0));
    OK(cuMemcpyHtoDAsync(x, pinned, 4, one));
    control->host_access(pinned, 4, 0);
    wait_if_correct(one);
    control->host_access(pinned, 4, 1);
}

MISUSE(use_before_a_stream_ordered_allocation, "race") {
    CUdeviceptr block;
    OK(cuMemAllocAsync(&block, 512, one));
    order_if_correct(one, two);
    OK(add(two, block, x));
}

MISUSE(dependent_launch_on_an_alias, "overlap") {
    CUmemGenericAllocationHandle page = create(PAGE);
    CUdeviceptr a = window(page), b = window(page);
    OK(add(one, a, x));
    add_dependent(one, y, a);
    if (correct_use)
        OK(add(one, x + 4, x));
    else
        add_dependent(one, x + 4, x);
    add_dependent(one, b, x);
}

MISUSE(missed_swap_in, "window") {
    CUmemGenericAllocationHandle page = create(PAGE);
    CUdeviceptr a = window(page), b = window(page);
    OK(add(one, a, x));
    OK(cuMemcpyAsync(y, a, PAGE, one));
    OK(add(one, b, y));
    if (correct_use)
        OK(cuMemcpyAsync(a, y, PAGE, one));
    OK(add(one, x, a));
    EQUAL(word_at(x), 2);
}

MISUSE(unmap_under_a_kernel, "pending") {
    CUmemGenericAllocationHandle page = create(PAGE);
    CUdeviceptr a = window(page);
    OK(add(one, a, x));
    OK(add(two, y, x));
    OK(cuMemRelease(page));
    wait_if_correct(one);
    OK(cuMemUnmap(a, PAGE));
}

MISUSE(bar_under_a_kernel, "pending") {
    CUdeviceptr a = window(create(PAGE));
    OK(add(one, y, a));
    if (correct_use)
        OK(cuEventSynchronize(mark(one)));
    OK(allow(a, PAGE, CU_MEM_ACCESS_FLAGS_PROT_NONE));
}

MISUSE(free_under_a_kernel, "pending") {
    OK(add(one, y, x));
    while (correct_use && cuStreamQuery(one) == CUDA_ERROR_NOT_READY)
        continue;
    OK(cuMemFree(x));
}

MISUSE(free_pinned_under_a_copy, "pending") {
    void *pinned;
    OK(cuMemHostAlloc(&pinned, 4, 0));
    OK(cuMemcpyHtoDAsync(x, pinned, 4, one));
    wait_if_correct(one);
    OK(cuMemFreeHost(pinned));
}

static void call_the_driver(void *called) {
    *(bool *)called = true;
    if (!correct_use)
        cuStreamQuery(one);
}

MISUSE(call_from_a_host_function, "callback") {
    bool called = false;
    OK(cuLaunchHostFunc(one, call_the_driver, &called));
    TRUE(!called);
    OK(cuStreamSynchronize(one));
    TRUE(called);
}
