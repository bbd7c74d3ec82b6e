#include "tool/report/profile/demangle.h"

#include "base/alloc.h"
#include "base/text.h"

#include <dlfcn.h>

char *ebb_demangle(const char *name) {
    void *library = ebb_has_prefix(name, "_Z") ? dlopen("libstdc++.so.6", RTLD_LAZY) : NULL;
    char *(*demangle)(const char *, char *, size_t *, int *) =
        library ? (__typeof__(demangle))dlsym(library, "__cxa_demangle") : NULL;
    int status = 0;
    char *plain = demangle ? demangle(name, NULL, NULL, &status) : NULL;
    return plain ? plain : ebb_format("%s", name);
}
