/* NVTX's marks and ranges, as marker records. Domains and wide strings are not modelled. */
#include "records.h"

#define NVTX_NO_IMPL
#include <nvtx3/nvToolsExt.h>
#include <pthread.h>
#include <search.h>
#include <string.h>
#include <unistd.h>

enum { DEEPEST = 256 };

static _Atomic uint32_t last_id;
static _Thread_local uint32_t pushed[DEEPEST];
static _Thread_local int depth;

/* Records borrow their names, so each is stored once and never freed. */
static const char *intern(const char *name) {
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    static void *names;
    char *copy = ebb_format("%s", name);
    pthread_mutex_lock(&lock);
    char **node = tsearch(copy, &names, (__compar_fn_t)strcmp);
    const char *kept = node ? *node : NULL;
    pthread_mutex_unlock(&lock);
    if (kept != copy)
        free(copy);
    return kept;
}

static uint32_t add(CUpti_ActivityFlag flag, uint32_t id, const char *name) {
    if (dbl_is_enabled(CUPTI_ACTIVITY_KIND_MARKER))
        dbl_add(&(dbl_activity){.marker = {.kind = CUPTI_ACTIVITY_KIND_MARKER,
                                           .flags = flag,
                                           .timestamp = dbl_timestamp(),
                                           .id = id,
                                           .objectKind = CUPTI_ACTIVITY_OBJECT_THREAD,
                                           .objectId.pt = {getpid(), (uint32_t)pthread_self()},
                                           .name = name ? intern(name) : NULL}});
    return id;
}

static const char *name_in(const nvtxEventAttributes_t *attributes) {
    return attributes->messageType == NVTX_MESSAGE_TYPE_ASCII ? attributes->message.ascii : NULL;
}

static void mark(const char *name) {
    add(CUPTI_ACTIVITY_FLAG_MARKER_INSTANTANEOUS, ++last_id, name);
}

static nvtxRangeId_t start(const char *name) {
    return add(CUPTI_ACTIVITY_FLAG_MARKER_START, ++last_id, name);
}

static void end(nvtxRangeId_t id) {
    add(CUPTI_ACTIVITY_FLAG_MARKER_END, (uint32_t)id, NULL);
}

static int push(const char *name) {
    if (depth == DEEPEST)
        return -1;
    pushed[depth] = (uint32_t)start(name);
    return depth++;
}

static int pop(void) {
    if (!depth)
        return -1;
    end(pushed[--depth]);
    return depth;
}

static void mark_with(const nvtxEventAttributes_t *attributes) {
    mark(name_in(attributes));
}

static nvtxRangeId_t start_with(const nvtxEventAttributes_t *attributes) {
    return start(name_in(attributes));
}

static int push_with(const nvtxEventAttributes_t *attributes) {
    return push(name_in(attributes));
}

DBL_EXPORT int InitializeInjectionNvtx2(NvtxGetExportTableFunc_t get_table) {
    const NvtxExportTableCallbacks *callbacks = get_table(NVTX_ETID_CALLBACKS);
    NvtxFunctionTable table;
    unsigned size;
    if (!callbacks || !callbacks->GetModuleFunctionTable(NVTX_CB_MODULE_CORE, &table, &size) ||
        size < NVTX_CBID_CORE_RangePop)
        return 0;
    *table[NVTX_CBID_CORE_MarkA] = (NvtxFunctionPointer)mark;
    *table[NVTX_CBID_CORE_MarkEx] = (NvtxFunctionPointer)mark_with;
    *table[NVTX_CBID_CORE_RangeStartA] = (NvtxFunctionPointer)start;
    *table[NVTX_CBID_CORE_RangeStartEx] = (NvtxFunctionPointer)start_with;
    *table[NVTX_CBID_CORE_RangeEnd] = (NvtxFunctionPointer)end;
    *table[NVTX_CBID_CORE_RangePushA] = (NvtxFunctionPointer)push;
    *table[NVTX_CBID_CORE_RangePushEx] = (NvtxFunctionPointer)push_with;
    *table[NVTX_CBID_CORE_RangePop] = (NvtxFunctionPointer)pop;
    return 1;
}
