#include "lib/cuda/driver/real_symbols.h"

#include "base/alloc.h"

#include <dlfcn.h>
#include <link.h>
#include <string.h>

#if defined(__aarch64__)
#define FIRST_VERSION "GLIBC_2.17"
#else
#define FIRST_VERSION "GLIBC_2.2.5"
#endif

EBB_NO_SANITIZE ebb_dlsym_function *ebb_next_dlsym(void) {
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

bool ebb_is_in_this_library(const void *function) {
    Dl_info its, ours;
    return dladdr(function, &its) && dladdr((void *)ebb_next_dlsym, &ours) &&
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
