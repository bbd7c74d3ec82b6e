/* cuGetProcAddress, and the names of errors. */
#include "entry_points.h"

#undef cuGetProcAddress

static bool is_form_of(const char *export, const char *symbol) {
    size_t length = strcspn(export, "_");
    return !strncmp(export, symbol, length) && !symbol[length];
}

static CUresult look_up(const char *symbol, void **address, int version, cuuint64_t flags,
                        CUdriverProcAddressQueryResult *status) {
    DBL_REQUIRE(symbol && address && version >= 0 && version <= (int)dbl_config.version,
                INVALID_VALUE);
    DBL_REQUIRE(flags <= CU_GET_PROC_ADDRESS_PER_THREAD_DEFAULT_STREAM, INVALID_VALUE);
    bool per_thread = flags == CU_GET_PROC_ADDRESS_PER_THREAD_DEFAULT_STREAM;
    const dbl_entry *best = NULL;
    *status = CU_GET_PROC_ADDRESS_SYMBOL_NOT_FOUND;
    for (dbl_entry *const *listed = dbl_entries; listed != dbl_entries_end; listed++) {
        const dbl_entry *entry = *listed;
        if (!is_form_of(entry->name, symbol) || entry->per_thread > per_thread)
            continue;
        *status = CU_GET_PROC_ADDRESS_VERSION_NOT_SUFFICIENT;
        if (entry->since <= (uint32_t)version &&
            (!best || entry->since + entry->per_thread > best->since + best->per_thread))
            best = entry;
    }
    *address = best ? (void *)best->address : NULL;
    if (best)
        *status = CU_GET_PROC_ADDRESS_SUCCESS;
    return CUDA_SUCCESS;
}

DBL_ENTRY(cuGetProcAddress, 11030, DBL_LOOKUP,
          (const char *symbol, void **address, int version, cuuint64_t flags),
          (symbol, address, version, flags)) {
    CUdriverProcAddressQueryResult status;
    DBL_TRY(look_up(symbol, address, version, flags, &status));
    return *address ? CUDA_SUCCESS : CUDA_ERROR_NOT_FOUND;
}

DBL_ENTRY(cuGetProcAddress_v2, 12000, DBL_LOOKUP,
          (const char *symbol, void **address, int version, cuuint64_t flags,
           CUdriverProcAddressQueryResult *status),
          (symbol, address, version, flags, status)) {
    CUdriverProcAddressQueryResult unwanted;
    return look_up(symbol, address, version, flags, status ? status : &unwanted);
}

const char *cuda_double_callback_name(uint32_t callback_id) {
    for (dbl_entry *const *entry = dbl_entries; entry != dbl_entries_end; entry++)
        if ((*entry)->callback_id == callback_id)
            return (*entry)->name;
    return NULL;
}

#define ERROR(name, text)                                                                          \
    { CUDA_ERROR_##name, "CUDA_ERROR_" #name, text }

static const struct {
    CUresult code;
    const char *name, *text;
} errors[] = {
    {CUDA_SUCCESS, "CUDA_SUCCESS", "no error"},
    ERROR(INVALID_VALUE, "invalid argument"),
    ERROR(OUT_OF_MEMORY, "out of memory"),
    ERROR(NOT_INITIALIZED, "initialization error"),
    ERROR(DEINITIALIZED, "driver shutting down"),
    ERROR(NO_DEVICE, "no CUDA-capable device is detected"),
    ERROR(INVALID_DEVICE, "invalid device ordinal"),
    ERROR(INVALID_CONTEXT, "invalid device context"),
    ERROR(FILE_NOT_FOUND, "file not found"),
    ERROR(INVALID_HANDLE, "invalid resource handle"),
    ERROR(ILLEGAL_STATE, "the operation cannot be performed in the present state"),
    ERROR(NOT_FOUND, "named symbol not found"),
    ERROR(NOT_READY, "device not ready"),
    ERROR(ILLEGAL_ADDRESS, "an illegal memory access was encountered"),
    ERROR(PEER_ACCESS_ALREADY_ENABLED, "peer access is already enabled"),
    ERROR(CONTEXT_IS_DESTROYED, "context is destroyed"),
    ERROR(HOST_MEMORY_ALREADY_REGISTERED, "the memory is already registered"),
    ERROR(HOST_MEMORY_NOT_REGISTERED, "the memory is not registered"),
    ERROR(NOT_PERMITTED, "operation not permitted"),
    ERROR(NOT_SUPPORTED, "operation not supported"),
    ERROR(STREAM_CAPTURE_UNSUPPORTED, "operation not permitted when stream is capturing"),
    ERROR(STREAM_CAPTURE_INVALIDATED, "operation failed due to a previous error during capture"),
    ERROR(STREAM_CAPTURE_MERGE, "operation would merge separate captures"),
    ERROR(STREAM_CAPTURE_UNMATCHED, "capture was not begun in this stream"),
    ERROR(STREAM_CAPTURE_UNJOINED, "capturing stream has unjoined work"),
    ERROR(STREAM_CAPTURE_ISOLATION, "dependency would cross the boundary of a capture"),
    ERROR(STREAM_CAPTURE_IMPLICIT, "the legacy stream would depend on a capturing stream"),
    ERROR(CAPTURED_EVENT, "operation not permitted on an event recorded during capture"),
    ERROR(STREAM_CAPTURE_WRONG_THREAD, "capture was begun in another thread"),
    ERROR(UNKNOWN, "unknown error"),
};

static CUresult describe(CUresult code, bool by_name, const char **text) {
    DBL_REQUIRE(text, INVALID_VALUE);
    *text = NULL;
    for (size_t i = 0; i < EBB_LENGTH(errors); i++)
        if (errors[i].code == code)
            *text = by_name ? errors[i].name : errors[i].text;
    return *text ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

DBL_ENTRY(cuGetErrorName, 6000, DBL_LOOKUP, (CUresult code, const char **text), (code, text)) {
    return describe(code, true, text);
}

DBL_ENTRY(cuGetErrorString, 6000, DBL_LOOKUP, (CUresult code, const char **text), (code, text)) {
    return describe(code, false, text);
}
