/* dlsym. Its answer for RTLD_NEXT and RTLD_DEFAULT depends on who called it, which it learns from
 * the return address. So whatever is not for us goes on by a jump, in assembly. */
#include "lib/cuda/interpose/dlsym_hook.h"

#include "base/alloc.h"
#include "lib/cuda/cupti/tracing.h"
#include "lib/cuda/driver/caller.h"
#include "lib/cuda/interpose/nccl_hooks.h"

#include <dlfcn.h>
#include <link.h>
#include <stddef.h>
#include <string.h>

typedef void *lookup(void *handle, const char *name);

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
#define EARLY __attribute__((no_sanitize("address", "thread")))

EARLY static lookup *next_lookup(void) {
    static void *_Atomic next;
    if (!next)
        next = dlvsym(RTLD_NEXT, "dlsym", "GLIBC_2.34");
    if (!next)
        next = dlvsym(RTLD_NEXT, "dlsym", FIRST_VERSION);
    return (lookup *)next;
}

/* It must not become a jump, or RTLD_NEXT would be counted from our caller. */
__attribute__((noinline)) void *ebb_real_dlsym(void *handle, const char *name) {
    void *volatile found = next_lookup()(handle, name);
    return found;
}

bool ebb_is_preloaded(void) {
    return ebb_real_dlsym(RTLD_DEFAULT, "dlsym") != (void *)next_lookup();
}

static void *look_past_us(void *handle, const char *name) {
    (void)handle;
    return ebb_real_dlsym(RTLD_NEXT, name);
}

bool ebb_is_in_this_library(const void *function) {
    Dl_info its, ours;
    return dladdr(function, &its) && dladdr((void *)look_past_us, &ours) &&
           its.dli_fbase == ours.dli_fbase;
}

const char *ebb_object_at(const void *address) {
    Dl_info info;
    return dladdr(address, &info) ? info.dli_fname : NULL;
}

/* In a loaded object or what it depends on. */
static void *find_in(const char *path, const char *name) {
    void *object = path ? dlopen(path, RTLD_LAZY | RTLD_NOLOAD) : NULL;
    void *function = object ? ebb_real_dlsym(object, name) : NULL;
    if (object)
        dlclose(object);
    return function && !ebb_is_in_this_library(function) ? function : NULL;
}

typedef struct {
    const char *beginning;
    char *path;
} search;

static int note_object(struct dl_phdr_info *object, size_t size, void *context) {
    search *s = context;
    (void)size;
    if (strncmp(basename(object->dlpi_name), s->beginning, strlen(s->beginning)) != 0)
        return 0;
    s->path = ebb_format("%s", object->dlpi_name);
    return 1;
}

void *ebb_find_real_function(const char *name, const char *user, const char *beginning) {
    void *real = ebb_real_dlsym(RTLD_NEXT, name);
    real = real ? real : find_in(user, name);
    search s = {beginning, NULL};
    if (!real && beginning && dl_iterate_phdr(note_object, &s))
        real = find_in(s.path, name);
    free(s.path);
    return real;
}

EARLY static bool begins(const char *name, const char *prefix) {
    while (*prefix && *name == *prefix)
        name++, prefix++;
    return !*prefix;
}

static bool is_hollow(const char *name) {
    return begins(name, "nccl") ? ebb_nccl_is_missing(name) : ebb_driver_is_missing(name);
}

static void *look_and_substitute(void *handle, const char *name) {
    void *found = ebb_real_dlsym(handle, name);
    if (!found)
        return NULL;
    if (is_hollow(name) &&
        ebb_is_in_this_library(found)) /* through the handle of the whole program */
        return look_past_us(handle, name);
    if (begins(name, "nccl"))
        found = ebb_nccl_substitute(name, found);
    else if (begins(name, "cupti"))
        found = ebb_cupti_substitute(name, found);
    else
        found = ebb_driver_substitute(name, found);
    dlerror(); /* of our own searches */
    return found;
}

/* A program that looks for cuInit to learn whether it has a driver must not find ours. */
EARLY __attribute__((used)) lookup *ebb_choose_dlsym(void *handle, const char *name) {
    if (handle == RTLD_NEXT || !name)
        return next_lookup();
    bool cuda = begins(name, "cu") && ((name[2] >= 'A' && name[2] <= 'Z') || begins(name, "cupti"));
    if (!cuda && !begins(name, "nccl"))
        return next_lookup();
    if (handle != RTLD_DEFAULT)
        return look_and_substitute;
    return is_hollow(name) ? look_past_us : next_lookup();
}
