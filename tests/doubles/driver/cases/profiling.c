/* Cases for the double of libcupti. */
#include "cases.h"

#include <cupti.h>
#include <nvtx3/nvToolsExt.h>
#include <pthread.h>

enum { LAUNCHES = 100, BUFFER_BYTES = 4096 };

static pthread_t main_thread;
static uint32_t launch_ids[LAUNCHES], last_id;
static int launches, kernels, untimed, joined, out_of_order, copies, sets, markers;

static void on_call(void *unused, CUpti_CallbackDomain domain, CUpti_CallbackId id,
                    const void *data) {
    const CUpti_CallbackData *call = data;
    TRUE(!unused && domain == CUPTI_CB_DOMAIN_DRIVER_API);
    EQUAL(id, CUPTI_DRIVER_TRACE_CBID_cuLaunchKernel);
    OK(strcmp(call->symbolName, "add"));
    if (call->callbackSite == CUPTI_API_ENTER)
        launch_ids[launches++] = call->correlationId;
    if (!correct_use)
        cuStreamQuery(one);
}

static void give_buffer(uint8_t **buffer, size_t *size, size_t *most) {
    *buffer = malloc(*size = BUFFER_BYTES);
    *most = 0;
}

static void count_kernel(const CUpti_ActivityKernel10 *kernel) {
    OK(strcmp(kernel->name, "add"));
    kernels++;
    untimed += !kernel->end;
    EQUAL(kernel->end - kernel->start, kernel->end ? 20000 : 0);
    out_of_order += kernel->correlationId < last_id;
    last_id = kernel->correlationId;
    for (int i = 0; i < launches; i++)
        joined += launch_ids[i] && launch_ids[i] == kernel->correlationId;
}

static void take_buffer(CUcontext of, uint32_t stream, uint8_t *buffer, size_t size, size_t used) {
    TRUE(!of && !stream && size == BUFFER_BYTES && !pthread_equal(pthread_self(), main_thread));
    for (CUpti_Activity *record = NULL; !cuptiActivityGetNextRecord(buffer, used, &record);) {
        if (record->kind == CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL)
            count_kernel((CUpti_ActivityKernel10 *)record);
        copies += record->kind == CUPTI_ACTIVITY_KIND_MEMCPY;
        sets += record->kind == CUPTI_ACTIVITY_KIND_MEMSET;
        markers += record->kind == CUPTI_ACTIVITY_KIND_MARKER;
    }
    free(buffer);
}

static void start_profiling(void) {
    static const CUpti_ActivityKind kinds[] = {
        CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL, CUPTI_ACTIVITY_KIND_MEMCPY,
        CUPTI_ACTIVITY_KIND_MEMSET, CUPTI_ACTIVITY_KIND_DRIVER, CUPTI_ACTIVITY_KIND_MARKER};
    CUpti_SubscriberHandle subscriber, rival;
    main_thread = pthread_self();
    OK(cuptiSubscribe(&subscriber, on_call, NULL));
    EQUAL(cuptiSubscribe(&rival, on_call, NULL), CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED);
    OK(cuptiEnableCallback(1, subscriber, CUPTI_CB_DOMAIN_DRIVER_API,
                           CUPTI_DRIVER_TRACE_CBID_cuLaunchKernel));
    OK(cuptiActivityRegisterCallbacks(give_buffer, take_buffer));
    for (size_t i = 0; i < sizeof kinds / sizeof *kinds; i++)
        OK(cuptiActivityEnable(kinds[i]));
}

MISUSE(call_from_a_cupti_callback, "callback") {
    start_profiling();
    OK(add(one, x, x));
    EQUAL(launches, 1);
}

CASE(forced_flush_gives_unfinished_records) {
    start_profiling();
    OK(add(one, x, x));
    OK(cuptiActivityFlushAll(CUPTI_ACTIVITY_FLAG_FLUSH_FORCED));
    TRUE(kernels == 1 && untimed == 1);
}

CASE(print_the_activity) {
    size_t dropped;
    start_profiling();
    nvtxRangePushA("launches");
    for (int i = 0; i < LAUNCHES; i++)
        OK(add(one, x, x));
    nvtxRangePop();
    OK(control->launch_unseen(add_function, one, (void *[]){&x, &x}));
    OK(cuMemcpyAsync(y, x, 4, one));
    OK(cuMemsetD8Async(y, 0, 4, one));
    OK(cuCtxSynchronize());
    OK(cuptiActivityFlushAll(0));
    OK(cuptiActivityGetNumDroppedRecords(NULL, 0, &dropped));
    TRUE(out_of_order > 10);
    printf("{\"kernels\": %d, \"joined\": %d, \"untimed\": %d, \"dropped\": %zu, \"copies\": %d, "
           "\"sets\": %d, \"markers\": %d}",
           kernels, joined, untimed, dropped, copies, sets, markers);
}
