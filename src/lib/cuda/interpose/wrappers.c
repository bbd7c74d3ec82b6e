#include "lib/cuda/interpose/wrappers.h"

#include "base/alloc.h"
#include "base/text.h"
#include "lib/cuda/device/process.h"
#include "lib/cuda/driver/real_symbols.h"
#include "lib/cuda/interpose/hooks.h"

#include <string.h>

#define WORDS(X)                                                                                   \
    X(0), X(1), X(2), X(3), X(4), X(5), X(6), X(7), X(8), X(9), X(10), X(11), X(12), X(13), X(14), \
        X(15)
#define PARAMETER(i) ebb_word word##i
#define ARGUMENT(i) word##i

/* For launches and copies that are newer than this file. */
#define SPARES(X) EIGHT(X, 0) EIGHT(X, 1) EIGHT(X, 2) EIGHT(X, 3) EIGHT(X, 4) EIGHT(X, 5)
#define EIGHT(X, i) X(i##0) X(i##1) X(i##2) X(i##3) X(i##4) X(i##5) X(i##6) X(i##7)

enum {
#define HOOK(name, ...) HOOK_##name,
#include "lib/cuda/interpose/wrapped_functions.h"
#undef HOOK
    NAMED_COUNT,
    BEFORE_SPARES = NAMED_COUNT - 1,
#define SPARE(number) HOOK_spare##number,
    SPARES(SPARE)
#undef SPARE
        HOOK_COUNT
};

static CUresult dispatch(int number, ebb_word *words);

/* cuda.h declares these names with their real types, so the symbols are defined by asm labels. */
#define WRAPPER(function, number)                                                                  \
    static CUresult function(WORDS(PARAMETER)) {                                                   \
        return dispatch(number, (ebb_word[]){WORDS(ARGUMENT)});                                    \
    }
#define HOOK(name, ...) EXPORT(wrap_##name, export_##name, #name, HOOK_##name)
#define EXPORT(function, alias_name, symbol, number)                                               \
    WRAPPER(function, number)                                                                      \
    EBB_API ebb_driver_function alias_name __asm__(symbol) __attribute__((alias(#function)));
#include "lib/cuda/interpose/wrapped_functions.h"
#undef HOOK
#define SPARE(number) WRAPPER(wrap_spare##number, HOOK_spare##number)
SPARES(SPARE)
#undef SPARE

static ebb_hook hooks[HOOK_COUNT] = {
#define HOOK(name, handler, stream_at, ...)                                                        \
    {#name, (void *)wrap_##name, ebb_on_##handler, .stream = (stream_at), __VA_ARGS__},
#include "lib/cuda/interpose/wrapped_functions.h"
#define SPARE(number)                                                                              \
    {"a function of the driver", (void *)wrap_spare##number, ebb_on_unknown,                       \
     .stream = EBB_NO_STREAM},
    SPARES(SPARE)};

/* Threads may do this at once, and store the same values. */
static bool find_functions(void) {
    static _Atomic bool found;
    void *library = found ? NULL : ebb_driver_library();
    for (int i = 0; library && i < NAMED_COUNT; i++)
        hooks[i].real = ebb_real_dlsym(library, hooks[i].name);
    if (library)
        found = true;
    return found;
}

static CUresult dispatch(int number, ebb_word *words) {
    const ebb_hook *hook = &hooks[number];
    if (!hook->real && (!find_functions() || !hook->real))
        return find_functions() ? CUDA_ERROR_NOT_FOUND : CUDA_ERROR_NOT_INITIALIZED;
    if (number <= HOOK_cuInit)
        return hook->handle(hook, words);
    if (!ebb_cuda_is_active() || !ebb_the_cuda.started || ebb_the_caller != EBB_CALLER_NONE)
        return ebb_forward(hook, words);
    ebb_the_caller = EBB_CALLER_PROGRAM;
    CUresult result = hook->handle(hook, words);
    ebb_the_caller = EBB_CALLER_NONE;
    return result;
}

/* Host functions, and copies between CUDA arrays and the host, use no block. */
static bool may_queue_work(const char *name) {
    static const char *const harmless[] = {"cuLaunchHostFunc", "cuMemcpyAtoH", "cuMemcpyHtoA",
                                           "cuMemcpyAtoA"};
    for (size_t i = 0; i < EBB_LENGTH(harmless); i++)
        if (ebb_has_prefix(name, harmless[i]))
            return false;
    return ebb_has_prefix(name, "cuLaunch") || ebb_has_prefix(name, "cuMemcpy") ||
           ebb_has_prefix(name, "cuMemset") || ebb_has_prefix(name, "cuGraphLaunch");
}

void *ebb_driver_substitute(const char *name, void *function) {
    if (!find_functions())
        return function;
    for (int i = 0; i < HOOK_COUNT; i++)
        if (hooks[i].real == function || hooks[i].wrapper == function)
            return hooks[i].wrapper;
    if (strcmp(name, "cuInit") == 0)
        ebb_log("warning: the program's cuInit does not come from libcuda.so.1, so ebbtide may "
                "miss its CUDA calls");
    if (!may_queue_work(name))
        return function;
    for (int i = NAMED_COUNT; i < HOOK_COUNT; i++) {
        void *none = NULL;
        if (atomic_compare_exchange_strong(&hooks[i].real, &none, function)) {
            hooks[i].name = ebb_format("%s", name);
            return hooks[i].wrapper;
        }
    }
    ebb_log("warning: cannot intercept %s, so ebbtide will miss its calls", name);
    return function;
}

bool ebb_driver_is_missing(const char *name) {
    for (int i = 0; i < NAMED_COUNT; i++)
        if (strcmp(hooks[i].name, name) == 0)
            return !find_functions() || !hooks[i].real;
    return false;
}

CUresult ebb_on_get_proc_address(const ebb_hook *hook, ebb_word *a) {
    CUresult result = ebb_forward(hook, a);
    void **function = (void **)a[1];
    if (result == CUDA_SUCCESS && function && *function)
        *function = ebb_driver_substitute((const char *)a[0], *function);
    return result;
}
