/* CUPTI: which id joins a kernel's record to the call that launched it, and whether it can pause.
 */
#include "probe.h"

#include <cupti_activity.h>
#include <cupti_callbacks.h>
#include <cupti_driver_cbid.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>

#define CUPTI(name, ...) require_cupti(FUNCTION(toolkit_library("cupti"), name)(__VA_ARGS__), #name)

enum { BUFFER_BYTES = 1 << 20, AROUND = 1, INSIDE = 2 }; /* the last two are external ids */

static _Atomic uint32_t kernel_count, kernel_id, callback_id, external_ids[INSIDE + 1];

static void require_cupti(CUptiResult result, const char *name) {
    if (result != CUPTI_SUCCESS)
        quit(result == CUPTI_ERROR_NOT_SUPPORTED ? EXIT_LACKING : 1, "%s gave CUPTI error %d", name,
             result);
}

static void give_buffer(uint8_t **buffer, size_t *size, size_t *most_records) {
    *buffer = malloc(BUFFER_BYTES);
    *size = *buffer ? BUFFER_BYTES : 0;
    *most_records = 0;
}

static void take_buffer(CUcontext context, uint32_t stream, uint8_t *buffer, size_t size,
                        size_t valid_bytes) {
    (void)context, (void)stream, (void)size;
    CUpti_Activity *record = NULL;
    while (FUNCTION(toolkit_library("cupti"),
                    cuptiActivityGetNextRecord)(buffer, valid_bytes, &record) == CUPTI_SUCCESS) {
        if (record->kind == CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL) {
            kernel_count++;
            kernel_id = ((const CUpti_ActivityKernel10 *)record)->correlationId;
        } else if (record->kind == CUPTI_ACTIVITY_KIND_EXTERNAL_CORRELATION) {
            const CUpti_ActivityExternalCorrelation *external = (const void *)record;
            if (external->externalId <= INSIDE)
                external_ids[external->externalId] = external->correlationId;
        }
    }
    free(buffer);
}

static void on_launch(void *unused, CUpti_CallbackDomain domain, CUpti_CallbackId id,
                      const void *data) {
    (void)unused, (void)domain, (void)id;
    callback_id = ((const CUpti_CallbackData *)data)->correlationId;
}

/* Stands for the interposer's wrapper, which the runtime calls from inside its own entry point. */
static void on_launch_pushing(void *unused, CUpti_CallbackDomain domain, CUpti_CallbackId id,
                              const void *data) {
    uint64_t popped;
    on_launch(unused, domain, id, data);
    if (((const CUpti_CallbackData *)data)->callbackSite == CUPTI_API_ENTER)
        CUPTI(cuptiActivityPushExternalCorrelationId, CUPTI_EXTERNAL_CORRELATION_KIND_CUSTOM1,
              INSIDE);
    else
        CUPTI(cuptiActivityPopExternalCorrelationId, CUPTI_EXTERNAL_CORRELATION_KIND_CUSTOM1,
              &popped);
}

static void drain(void) {
    CU(cuStreamSynchronize, NULL);
    CUPTI(cuptiActivityFlushAll, CUPTI_ACTIVITY_FLAG_FLUSH_FORCED);
}

typedef struct {
    unsigned x, y, z;
} dimensions;

static void launch_shape(CUkernel kernel, bool by_runtime) {
    uint64_t zeros[3] = {0};
    void *arguments[] = {zeros, zeros, zeros};
    if (!by_runtime) {
        CU(cuLaunchKernel, (CUfunction)kernel, 1, 1, 1, 1, 1, 1, 0, NULL, arguments, NULL);
        return;
    }
    typedef int launcher(const void *, dimensions, dimensions, void **, size_t, CUstream);
    launcher *launch = (launcher *)find_symbol(toolkit_library("cudart"), "cudaLaunchKernel");
    int result = launch(kernel, (dimensions){1, 1, 1}, (dimensions){1, 1, 1}, arguments, 0, NULL);
    if (result)
        quit(1, "cudaLaunchKernel gave %d", result);
}

static CUpti_SubscriberHandle subscribe(CUpti_CallbackFunc callback) {
    CUpti_SubscriberHandle subscriber;
    CUPTI(cuptiSubscribe, &subscriber, callback, NULL);
    CUPTI(cuptiEnableCallback, 1, subscriber, CUPTI_CB_DOMAIN_DRIVER_API,
          CUPTI_DRIVER_TRACE_CBID_cuLaunchKernel);
    CUPTI(cuptiEnableCallback, 1, subscriber, CUPTI_CB_DOMAIN_DRIVER_API,
          CUPTI_DRIVER_TRACE_CBID_cuLaunchKernelEx);
    return subscriber;
}

static void correlate(bool by_runtime) {
    const char *route = by_runtime ? "runtime" : "driver";
    char item[64];
    CUlibrary library;
    CUkernel kernel;
    CU(cuLibraryLoadData, &library, PLAIN_PTX, NULL, NULL, 0, NULL, NULL, 0);
    CU(cuLibraryGetKernel, &kernel, library, "shape");
    CUPTI(cuptiActivityRegisterCallbacks, give_buffer, take_buffer);
    CUpti_SubscriberHandle subscriber = subscribe(on_launch);
    CUPTI(cuptiActivityEnable, CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL);

    /* First with kernel records alone, since those of calls cost time. */
    launch_shape(kernel, by_runtime);
    drain();
    snprintf(item, sizeof item, "by %s, without records of calls", route);
    note(item, "callback %u, kernel %u", callback_id, kernel_id);

    CUPTI(cuptiActivityEnable, CUPTI_ACTIVITY_KIND_DRIVER);
    CUPTI(cuptiActivityEnable, CUPTI_ACTIVITY_KIND_RUNTIME);
    callback_id = kernel_id = 0;
    launch_shape(kernel, by_runtime);
    drain();
    snprintf(item, sizeof item, "by %s, with them", route);
    judge(kernel_id && callback_id == kernel_id, item, "equal", "callback %u, kernel %u",
          callback_id, kernel_id);

    uint64_t popped;
    CUPTI(cuptiUnsubscribe, subscriber);
    subscribe(on_launch_pushing);
    CUPTI(cuptiActivityEnable, CUPTI_ACTIVITY_KIND_EXTERNAL_CORRELATION);
    CUPTI(cuptiActivityPushExternalCorrelationId, CUPTI_EXTERNAL_CORRELATION_KIND_CUSTOM0, AROUND);
    launch_shape(kernel, by_runtime);
    CUPTI(cuptiActivityPopExternalCorrelationId, CUPTI_EXTERNAL_CORRELATION_KIND_CUSTOM0, &popped);
    drain();
    snprintf(item, sizeof item, "by %s, external ids", route);
    note(item, "kernel %u; pushed around the call %u, inside it %u", kernel_id,
         external_ids[AROUND], external_ids[INSIDE]);
}

void probe_correlation(void) {
    correlate(false);
}

void probe_correlation_runtime(void) {
    correlate(true);
}

static uint32_t records_of(const kernels *k, CUdeviceptr word, int launches) {
    kernel_count = 0;
    for (int i = 0; i < launches; i++)
        bump(k, NULL, word);
    drain();
    return kernel_count;
}

void probe_pause(void) {
    kernels k = load_kernels(false);
    CUdeviceptr word;
    CU(cuMemAlloc, &word, sizeof(uint32_t));
    CUPTI(cuptiActivityRegisterCallbacks, give_buffer, take_buffer);
    CUPTI(cuptiActivityEnable, CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL);
    uint32_t before = records_of(&k, word, 100);
    CUPTI(cuptiActivityDisable, CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL);
    uint32_t during = records_of(&k, word, 100);
    CUPTI(cuptiActivityEnable, CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL);
    uint32_t after = records_of(&k, word, 100);
    judge(before == 100 && !during && after == 100, "records before, in and after a pause",
          "100, 0, 100", "%u, %u, %u", before, during, after);
}
