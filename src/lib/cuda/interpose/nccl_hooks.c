/* NCCL's kernels read their operands from a queue in device memory, so scanning their arguments
 * finds nothing, and within a group they are launched only at the end. So the buffers are taken
 * from the calls, and never swapped.
 *
 * Each function takes only integers and pointers, at most eight. */
#include "lib/cuda/interpose/nccl_hooks.h"

#include "ebbtide/cuda.h"
#include "lib/cuda/device/thread_state.h"
#include "lib/cuda/driver/real_symbols.h"
#include "lib/cuda/interpose/driver_alloc.h"
#include "lib/cuda/interpose/event_hooks.h"
#include "lib/cuda/interpose/hooks.h"

#include <dlfcn.h>
#include <string.h>

enum { SUCCESS = 0, SYSTEM_ERROR = 2, INVALID_USAGE = 5, NONE = -1 };

#define PARAMETERS                                                                                 \
    ebb_word a, ebb_word b, ebb_word c, ebb_word d, ebb_word e, ebb_word f, ebb_word g, ebb_word h
typedef int nccl_function(PARAMETERS);

typedef struct nccl_call nccl_call;
struct nccl_call {
    const char *name;
    nccl_function *wrapper;
    int (*handle)(const nccl_call *self, const ebb_word *words);
    int read, written, stream; /* argument indexes */
    void *_Atomic real;
};

static _Atomic bool has_factors;

static int forward(const nccl_call *self, const ebb_word *w) {
    return ((nccl_function *)self->real)(w[0], w[1], w[2], w[3], w[4], w[5], w[6], w[7]);
}

static int collective(const nccl_call *self, const ebb_word *words) {
    ebb_access accesses[2];
    size_t count = 0;
    if (self->read != NONE)
        accesses[count++] = (ebb_access){(const void *)words[self->read], EBB_READ};
    if (self->written != NONE)
        accesses[count++] = (ebb_access){(const void *)words[self->written], EBB_WRITE};
    for (size_t i = 0; i < count; i++)
        ebb_cuda_keep(accesses[i].address);
    void *stream = self->stream == NONE ? NULL : (void *)words[self->stream];
    if (self->stream != NONE)
        ebb_expect_host_dep(stream);
    ebb_cuda_op_begin(&(ebb_cuda_op){self->name, NULL, stream, accesses, count});
    bool nested = ebb_in_collective;
    ebb_in_collective = true;
    ebb_collective_declares_buffers = !nested && self->stream != NONE && !has_factors;
    int result = forward(self, words);
    ebb_in_collective = nested;
    ebb_collective_declares_buffers = false;
    ebb_cuda_op_end();
    return result;
}

/* Later collectives read the factor, which may be on the device. */
static int reduction(const nccl_call *self, const ebb_word *words) {
    has_factors = true;
    ebb_cuda_keep((const void *)words[self->read]);
    return forward(self, words);
}

/* A network card would keep using the physical pages of a registered buffer. Registering only saves
 * a copy, and NCCL itself returns a null handle when the feature is off. */
static int registration(const nccl_call *self, const ebb_word *words) {
    const void *buffer = (const void *)words[self->read];
    ebb_cuda_keep(buffer);
    if (!words[self->written] || !ebb_cuda_find(buffer, NULL))
        return forward(self, words);
    *(void **)words[self->written] = NULL;
    return SUCCESS;
}

static int window(const nccl_call *self, const ebb_word *words) {
    return ebb_driver_mem_export(words[self->read], self->name) ? forward(self, words)
                                                                : INVALID_USAGE;
}

// clang-format off
#define CALLS(X)                                      \
    X(ncclAllGather, collective, 0, 1, 5)             \
    X(ncclAllReduce, collective, 0, 1, 6)             \
    X(ncclAlltoAll, collective, 0, 1, 5)              \
    X(ncclBcast, collective, 0, 0, 5)                 \
    X(ncclBroadcast, collective, 0, 1, 6)             \
    X(ncclGather, collective, 0, 1, 6)                \
    X(ncclRecv, collective, NONE, 0, 5)               \
    X(ncclReduce, collective, 0, 1, 7)                \
    X(ncclReduceScatter, collective, 0, 1, 6)         \
    X(ncclScatter, collective, 0, 1, 6)               \
    X(ncclSend, collective, 0, NONE, 5)               \
    X(ncclGroupEnd, collective, NONE, NONE, NONE)     \
    X(ncclRedOpCreatePreMulSum, reduction, 1, NONE, NONE) \
    X(ncclCommRegister, registration, 1, 3, NONE)     \
    X(ncclCommWindowRegister, window, 1, NONE, NONE)
// clang-format on

#define DECLARE(name, ...) EBB_API nccl_function name;
#define NUMBER(name, ...) CALL_##name,
#define ENTRY(name, ...) {#name, name, __VA_ARGS__, NULL},
CALLS(DECLARE)
enum { CALLS(NUMBER) CALL_COUNT };
static nccl_call calls[CALL_COUNT] = {CALLS(ENTRY)};

static int dispatch(nccl_call *self, const void *return_address, const ebb_word *words) {
    if (!self->real)
        self->real = ebb_find_real_function(self->name, ebb_object_at(return_address), "libnccl");
    if (!self->real)
        return SYSTEM_ERROR;
    return ebb_cuda_is_active() ? self->handle(self, words) : forward(self, words);
}

#define DEFINE(name, ...)                                                                          \
    int name(PARAMETERS) {                                                                         \
        return dispatch(&calls[CALL_##name], __builtin_return_address(0),                          \
                        (ebb_word[]){a, b, c, d, e, f, g, h});                                     \
    }
CALLS(DEFINE)

static nccl_call *call_named(const char *name) {
    for (size_t i = 0; i < CALL_COUNT; i++)
        if (strcmp(calls[i].name, name) == 0)
            return &calls[i];
    return NULL;
}

bool ebb_nccl_is_missing(const char *name) {
    return call_named(name) && !ebb_real_dlsym(RTLD_NEXT, name);
}

void *ebb_nccl_substitute(const char *name, void *function) {
    nccl_call *found = call_named(name);
    void *known = NULL;
    if (!found || ebb_is_in_this_library(function))
        return function;
    if (atomic_compare_exchange_strong(&found->real, &known, function) || known == function)
        return (void *)found->wrapper;
    if (ebb_cuda_is_active())
        ebb_log(
            "warning: the program has loaded a second copy of NCCL, whose %s cannot be intercepted",
            name);
    return function;
}
