/* CUPTI symbols that this library exports: NVTX's injection entry point, and the functions with
 * which another profiler would silently take CUPTI over. Those are forwarded to the real CUPTI. */
#include "ebbtide/ebbtide.h"
#include "lib/cuda/cupti/loader.h"
#include "lib/cuda/cupti/tracing.h"
#include "lib/cuda/driver/real_symbols.h"
#include "lib/recorder/memory_recording.h"
#include "lib/runtime/settings.h"

#include <dlfcn.h>
#include <string.h>

typedef enum { SUBSCRIBE, SUBSCRIBE_V2, REGISTER_BUFFERS, REGISTER_CLOCK, WRAPPED } wrapped;

static const char *const names[WRAPPED] = {"cuptiSubscribe", "cuptiSubscribe_v2",
                                           "cuptiActivityRegisterCallbacks",
                                           "cuptiActivityRegisterTimestampCallback"};
static void *_Atomic looked_up[WRAPPED]; /* what the program's dlsym found */

static bool is_recorded(void) {
    return ebb_getenv("EBBTIDE_SPOOL") && !ebb_rank_is_excluded();
}

/* Auto-planning, which a budget with no plan turns on, uses CUPTI too. */
static bool may_use_cupti(void) {
    return is_recorded() || ebb_memory_recording_id() || ebb_getenv("EBBTIDE_BUDGET");
}

static void *yield_and_find(wrapped which, const void *return_address) {
    const char *user = ebb_object_at(return_address);
    void *real = ebb_find_real_function(names[which], user, NULL);
    real = real ? real : looked_up[which];
    real = real ? real : ebb_find_real_function(names[which], NULL, "libcupti");
    if (real && may_use_cupti())
        ebb_cupti_yield_to(names[which], user && *user ? basename(user) : "the program");
    return real;
}

#define FORWARD(name, which, ...)                                                                  \
    void *real = yield_and_find(which, __builtin_return_address(0));                               \
    return real ? ((__typeof__(name) *)real)(__VA_ARGS__) : CUPTI_ERROR_NOT_INITIALIZED

EBB_API CUptiResult cuptiSubscribe(CUpti_SubscriberHandle *subscriber, CUpti_CallbackFunc callback,
                                   void *userdata) {
    FORWARD(cuptiSubscribe, SUBSCRIBE, subscriber, callback, userdata);
}

EBB_API CUptiResult cuptiSubscribe_v2(CUpti_SubscriberHandle *subscriber,
                                      CUpti_CallbackFunc callback, void *userdata,
                                      CUpti_SubscriberParams *pParams) {
    FORWARD(cuptiSubscribe_v2, SUBSCRIBE_V2, subscriber, callback, userdata, pParams);
}

EBB_API CUptiResult
cuptiActivityRegisterCallbacks(CUpti_BuffersCallbackRequestFunc funcBufferRequested,
                               CUpti_BuffersCallbackCompleteFunc funcBufferCompleted) {
    FORWARD(cuptiActivityRegisterCallbacks, REGISTER_BUFFERS, funcBufferRequested,
            funcBufferCompleted);
}

EBB_API CUptiResult
cuptiActivityRegisterTimestampCallback(CUpti_TimestampCallbackFunc funcTimestamp) {
    FORWARD(cuptiActivityRegisterTimestampCallback, REGISTER_CLOCK, funcTimestamp);
}

void *ebb_cupti_substitute(const char *name, void *real) {
    void *const wrappers[WRAPPED] = {(void *)cuptiSubscribe, (void *)cuptiSubscribe_v2,
                                     (void *)cuptiActivityRegisterCallbacks,
                                     (void *)cuptiActivityRegisterTimestampCallback};
    for (wrapped which = 0; real && which < WRAPPED; which++) {
        if (strcmp(name, names[which]) != 0)
            continue;
        if (ebb_is_in_this_library(real)) /* the program may be checking whether CUPTI is loaded */
            real = ebb_real_dlsym(RTLD_NEXT, name);
        if (!real || !may_use_cupti())
            return real;
        looked_up[which] = real;
        return wrappers[which];
    }
    return real;
}

/* NVTX calls this at its first use, which may be before cuInit. 0 leaves NVTX switched off. */
EBB_API int InitializeInjectionNvtx2(void *get_export_table);

int InitializeInjectionNvtx2(void *get_export_table) {
    if (!is_recorded() || ebb_cupti_load() || !ebb_cupti.inject_nvtx)
        return 0;
    return ebb_cupti.inject_nvtx(get_export_table);
}
