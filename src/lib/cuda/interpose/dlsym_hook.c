/* Our dlsym, which returns wrappers for the functions of the CUDA driver, CUPTI and NCCL. A program
 * that links those libraries finds the wrappers by name instead.
 *
 * The real dlsym resolves RTLD_NEXT and RTLD_DEFAULT relative to its caller, which it finds from
 * the return address. So other lookups are forwarded by a jump, in assembly. */
#include "lib/cuda/cupti/tracing.h"
#include "lib/cuda/driver/real_symbols.h"
#include "lib/cuda/interpose/nccl_hooks.h"
#include "lib/cuda/interpose/wrappers.h"

#include <dlfcn.h>
#include <stddef.h>

#if defined(__x86_64__)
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

static void *find_past_us(void *handle, const char *name) {
    (void)handle;
    return ebb_real_dlsym(RTLD_NEXT, name);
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
