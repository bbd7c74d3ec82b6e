/* CUPTI's single subscriber, and its name lookups. Only the driver domain has callbacks, and they
 * carry no functionParams. */
#include "records.h"

#include <stdatomic.h>
#include <stdio.h>

static struct CUpti_Subscriber_st {
    _Atomic CUpti_CallbackFunc callback;
    void *_Atomic user_data;
    char name[CUPTI_OLD_SUBSCRIBER_NAME_MIN_LEN];
    _Atomic bool wants[CUPTI_DRIVER_TRACE_CBID_SIZE];
} the_subscriber;

bool dbl_is_taken(void) {
    return cuda_double_setting("CUPTI_TAKEN", 0);
}

void dbl_call_back(dbl_call_note *note) {
    CUpti_CallbackFunc callback = the_subscriber.callback;
    if (!callback || !the_subscriber.wants[note->callback_id])
        return;
    CUpti_CallbackData data = {
        .callbackSite = note->leaving ? CUPTI_API_EXIT : CUPTI_API_ENTER,
        .functionName = note->name,
        .functionReturnValue = &note->result,
        .symbolName = note->symbol,
        .context = note->context,
        .contextUid = note->context_id,
        .correlationData = &note->user_data,
        .correlationId = dbl_correlation(note->correlation),
    };
    cuda_double_forbid_calls("an API callback of CUPTI");
    callback(the_subscriber.user_data, CUPTI_CB_DOMAIN_DRIVER_API, note->callback_id, &data);
    cuda_double_forbid_calls(NULL);
}

CUptiResult cuptiSubscribe_v2(CUpti_SubscriberHandle *subscriber, CUpti_CallbackFunc callback,
                              void *userdata, CUpti_SubscriberParams *pParams) {
    if (!subscriber || !callback)
        return CUPTI_ERROR_INVALID_PARAMETER;
    CUpti_CallbackFunc none = NULL;
    if (dbl_is_taken() ||
        !atomic_compare_exchange_strong(&the_subscriber.callback, &none, callback)) {
        if (pParams && pParams->oldSubscriberName)
            snprintf(pParams->oldSubscriberName, pParams->oldSubscriberSize, "%s",
                     dbl_is_taken() ? "another tool" : the_subscriber.name);
        return CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED;
    }
    the_subscriber.user_data = userdata;
    snprintf(the_subscriber.name, sizeof the_subscriber.name, "%s",
             pParams && pParams->subscriberName ? pParams->subscriberName : "CUPTI");
    *subscriber = &the_subscriber;
    dbl_attach();
    return CUPTI_SUCCESS;
}

CUptiResult cuptiSubscribe(CUpti_SubscriberHandle *subscriber, CUpti_CallbackFunc callback,
                           void *userdata) {
    return cuptiSubscribe_v2(subscriber, callback, userdata, NULL);
}

static bool is_subscribed(CUpti_SubscriberHandle subscriber) {
    return subscriber == &the_subscriber && the_subscriber.callback;
}

CUptiResult cuptiEnableDomain(uint32_t enable, CUpti_SubscriberHandle subscriber,
                              CUpti_CallbackDomain domain) {
    if (!is_subscribed(subscriber))
        return CUPTI_ERROR_INVALID_PARAMETER;
    for (size_t i = 0; domain == CUPTI_CB_DOMAIN_DRIVER_API && i < EBB_LENGTH(the_subscriber.wants);
         i++)
        the_subscriber.wants[i] = enable;
    return CUPTI_SUCCESS;
}

CUptiResult cuptiEnableCallback(uint32_t enable, CUpti_SubscriberHandle subscriber,
                                CUpti_CallbackDomain domain, CUpti_CallbackId cbid) {
    bool is_driver = domain == CUPTI_CB_DOMAIN_DRIVER_API;
    if (!is_subscribed(subscriber) ||
        (is_driver && (!cbid || cbid >= EBB_LENGTH(the_subscriber.wants))))
        return CUPTI_ERROR_INVALID_PARAMETER;
    if (is_driver)
        the_subscriber.wants[cbid] = enable;
    return CUPTI_SUCCESS;
}

CUptiResult cuptiUnsubscribe(CUpti_SubscriberHandle subscriber) {
    CUptiResult result = cuptiEnableDomain(0, subscriber, CUPTI_CB_DOMAIN_DRIVER_API);
    if (!result)
        the_subscriber.callback = NULL;
    return result;
}

CUptiResult cuptiFinalize(void) {
    for (int kind = 1; kind < CUPTI_ACTIVITY_KIND_COUNT; kind++)
        cuptiActivityDisable((CUpti_ActivityKind)kind);
    cuptiUnsubscribe(&the_subscriber);
    return CUPTI_SUCCESS;
}

CUptiResult cuptiGetCallbackName(CUpti_CallbackDomain domain, uint32_t cbid, const char **name) {
    if (!name || domain != CUPTI_CB_DOMAIN_DRIVER_API)
        return CUPTI_ERROR_INVALID_PARAMETER;
    *name = cuda_double_callback_name(cbid);
    return *name ? CUPTI_SUCCESS : CUPTI_ERROR_INVALID_PARAMETER;
}

CUptiResult cuptiGetVersion(uint32_t *version) {
    if (!version)
        return CUPTI_ERROR_INVALID_PARAMETER;
    *version = (uint32_t)cuda_double_setting("CUPTI_VERSION", 130001);
    return CUPTI_SUCCESS;
}

#define NAMED(result) [result] = #result

CUptiResult cuptiGetResultString(CUptiResult result, const char **str) {
    static const char *const names[] = {
        NAMED(CUPTI_SUCCESS),
        NAMED(CUPTI_ERROR_INVALID_PARAMETER),
        NAMED(CUPTI_ERROR_INVALID_OPERATION),
        NAMED(CUPTI_ERROR_OUT_OF_MEMORY),
        NAMED(CUPTI_ERROR_MAX_LIMIT_REACHED),
        NAMED(CUPTI_ERROR_NOT_COMPATIBLE),
        NAMED(CUPTI_ERROR_INVALID_STREAM),
        NAMED(CUPTI_ERROR_INVALID_KIND),
        NAMED(CUPTI_ERROR_NOT_SUPPORTED),
        NAMED(CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED),
    };
    if (!str)
        return CUPTI_ERROR_INVALID_PARAMETER;
    *str = result < EBB_LENGTH(names) ? names[result] : NULL;
    return *str ? CUPTI_SUCCESS : CUPTI_ERROR_INVALID_PARAMETER;
}
