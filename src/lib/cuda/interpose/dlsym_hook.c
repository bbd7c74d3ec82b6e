/* Our dlsym, which returns wrappers for the functions of the CUDA driver, CUPTI and NCCL. A program
 * that links those libraries finds the wrappers by name instead.
 *
 * The real dlsym resolves RTLD_NEXT and RTLD_DEFAULT relative to its caller, which it finds from
 * the return address. So other lookups are forwarded by a jump, in assembly. */
#include "lib/cuda/interpose/dlsym_hook.h"

#include "base/alloc.h"
#include "lib/cuda/cupti/tracing.h"
#include "lib/cuda/driver/caller.h"
#include "lib/cuda/interpose/nccl_hooks.h"

#include <dlfcn.h>
#include <link.h>
#include <stddef.h>
#include <string.h>

typedef void *ebb_dlsym_function(void *handle, const char *name);

#if defined(__x86_64__)
#define FIRST_VERSION "GLIBC_2.2.5"
#define BODY                                                                                       \
    "endbr64\n"                                                                                    \
    "push %rdi\n .cfi_adjust_cfa_offset 8\n"                                                       \
    "push %rsi\n .cfi_adjust_cfa_offset 8\n"                                                       \
    "push %rsi\n .cfi_adjust_cfa_offset 8\n"                                                       \
    "call ebb_choose_dlsym\n"                                                                      \
    "pop %rsi\n .cfi_adjust_cfa_offset -8\n"                                                       \
    "pop %rsi\n .cfi_adjust_cfa_offset -8\n"                                                       \
    "pop %rdi\n .cfi_adjust_cfa_offset -8\n"                                                       \
    "jmp *%rax\n"
#elif defined(__aarch64__)
#define FIRST_VERSION "GLIBC_2.17"
#define BODY                                                                                       \
    "hint 34\n" /* bti c */                                                                        \
    "stp x29, x30, [sp, -32]!\n .cfi_adjust_cfa_offset 32\n .cfi_rel_offset x30, 8\n"              \
    "stp x0, x1, [sp, 16]\n"                                                                       \
    "bl ebb_choose_dlsym\n"                                                                        \
    "mov x16, x0\n"                                                                                \
    "ldp x0, x1, [sp, 16]\n"                                                                       \
    "ldp x29, x30, [sp], 32\n .cfi_adjust_cfa_offset -32\n .cfi_restore x30\n"                     \
    "br x16\n"
#else
#error "CUDA runs only on x86-64 and AArch64"
#endif

__asm__(".pushsection .text\n .globl dlsym\n .type dlsym, %function\n .p2align 4\n"
        "dlsym:\n .cfi_startproc\n" BODY ".cfi_endproc\n .size dlsym, . - dlsym\n .popsection");

/* A sanitizer calls dlsym before it is ready for instrumented code, or for libc's. */
#define EBB_NO_SANITIZE __attribute__((no_sanitize("address", "thread")))

EBB_NO_SANITIZE static ebb_dlsym_function *ebb_next_dlsym(void) {
    static void *_Atomic next;
    if (!next)
        next = dlvsym(RTLD_NEXT, "dlsym", "GLIBC_2.34");
    if (!next)
        next = dlvsym(RTLD_NEXT, "dlsym", FIRST_VERSION);
    return (ebb_dlsym_function *)next;
}

/* It must not become a tail call, or RTLD_NEXT would be relative to our caller. */
__attribute__((noinline)) void *ebb_real_dlsym(void *handle, const char *name) {
    void *volatile found = ebb_next_dlsym()(handle, name);
    return found;
}

bool ebb_is_preloaded(void) {
    return ebb_real_dlsym(RTLD_DEFAULT, "dlsym") != (void *)ebb_next_dlsym();
}

static void *find_past_us(void *handle, const char *name) {
    (void)handle;
    return ebb_real_dlsym(RTLD_NEXT, name);
}

bool ebb_is_in_this_library(const void *function) {
    Dl_info its, ours;
    return dladdr(function, &its) && dladdr((void *)find_past_us, &ours) &&
           its.dli_fbase == ours.dli_fbase;
}

const char *ebb_object_at(const void *address) {
    Dl_info info;
    return dladdr(address, &info) ? info.dli_fname : NULL;
}

/* Looks in a loaded object and its dependencies. */
static void *find_in(const char *path, const char *name) {
    void *object = path ? dlopen(path, RTLD_LAZY | RTLD_NOLOAD) : NULL;
    void *function = object ? ebb_real_dlsym(object, name) : NULL;
    if (object)
        dlclose(object);
    return function && !ebb_is_in_this_library(function) ? function : NULL;
}

typedef struct {
    const char *prefix;
    char *path;
} search;

static int note_object(struct dl_phdr_info *object, size_t size, void *context) {
    search *s = context;
    (void)size;
    if (strncmp(basename(object->dlpi_name), s->prefix, strlen(s->prefix)) != 0)
        return 0;
    s->path = ebb_format("%s", object->dlpi_name);
    return 1;
}

void *ebb_find_real_function(const char *name, const char *user, const char *prefix) {
    void *real = ebb_real_dlsym(RTLD_NEXT, name);
    real = real ? real : find_in(user, name);
    search s = {prefix, NULL};
    if (!real && prefix && dl_iterate_phdr(note_object, &s))
        real = find_in(s.path, name);
    free(s.path);
    return real;
}

EBB_NO_SANITIZE static bool starts_with(const char *name, const char *prefix) {
    while (*prefix && *name == *prefix)
        name++, prefix++;
    return !*prefix;
}

static bool is_missing(const char *name) {
    return starts_with(name, "nccl") ? ebb_nccl_is_missing(name) : ebb_driver_is_missing(name);
}

static void *find_and_substitute(void *handle, const char *name) {
    void *found = ebb_real_dlsym(handle, name);
    if (!found)
        return NULL;
    if (is_missing(name) && ebb_is_in_this_library(found)) /* through the main program's handle */
        return find_past_us(handle, name);
    if (starts_with(name, "nccl"))
        found = ebb_nccl_substitute(name, found);
    else if (starts_with(name, "cupti"))
        found = ebb_cupti_substitute(name, found);
    else
        found = ebb_driver_substitute(name, found);
    dlerror(); /* clears errors from our own lookups */
    return found;
}

/* A program that looks for cuInit to learn whether it has a driver must not find ours. */
EBB_NO_SANITIZE __attribute__((used)) ebb_dlsym_function *ebb_choose_dlsym(void *handle,
                                                                           const char *name) {
    if (handle == RTLD_NEXT || !name)
        return ebb_next_dlsym();
    bool cuda = starts_with(name, "cu") &&
                ((name[2] >= 'A' && name[2] <= 'Z') || starts_with(name, "cupti"));
    if (!cuda && !starts_with(name, "nccl"))
        return ebb_next_dlsym();
    if (handle != RTLD_DEFAULT)
        return find_and_substitute;
    return is_missing(name) ? find_past_us : ebb_next_dlsym();
}
