/* Wrappers that make malloc, mmap and their relatives fail. */
#include "faults.h"

#include <errno.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

void *real_malloc(size_t size) __asm__("__libc_malloc");
void *real_calloc(size_t count, size_t size) __asm__("__libc_calloc");
void *real_realloc(void *old, size_t size) __asm__("__libc_realloc");
void *real_memalign(size_t alignment, size_t size) __asm__("__libc_memalign");

static void *plain(size_t size) {
    return allocation_fails() ? NULL : real_malloc(size);
}

static void *zeroed(size_t count, size_t size) {
    return allocation_fails() ? NULL : real_calloc(count, size);
}

static void *resized(void *old, size_t size) {
    return size && allocation_fails() ? NULL : real_realloc(old, size);
}

static void *aligned(size_t alignment, size_t size) {
    return allocation_fails() ? NULL : real_memalign(alignment, size);
}

static int aligned_into(void **block, size_t alignment, size_t size) {
    *block = aligned(alignment, size);
    return *block ? 0 : ENOMEM;
}

static long mapped(void *address, size_t size, int access, int flags, int fd, off_t offset) {
    return allocation_fails() ? -1 : syscall(SYS_mmap, address, size, access, flags, fd, offset);
}

EXPORT(malloc, plain);
EXPORT(calloc, zeroed);
EXPORT(realloc, resized);
EXPORT(aligned_alloc, aligned);
EXPORT(posix_memalign, aligned_into);
EXPORT(mmap, mapped);
EXPORT(mmap64, mapped);
