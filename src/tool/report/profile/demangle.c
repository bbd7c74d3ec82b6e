#include "tool/report/profile/demangle.h"

#include "base/alloc.h"

#include <dlfcn.h>
#include <string.h>

char *ebb_demangle(const char *name) {
    void *library = strncmp(name, "_Z", 2) == 0 ? dlopen("libstdc++.so.6", RTLD_LAZY) : NULL;
    char *(*demangle)(const char *, char *, size_t *, int *) =
        library ? (__typeof__(demangle))dlsym(library, "__cxa_demangle") : NULL;
    int status = 0;
    char *plain = demangle ? demangle(name, NULL, NULL, &status) : NULL;
    return plain ? plain : ebb_format("%s", name);
}
