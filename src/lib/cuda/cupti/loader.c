#include "lib/cuda/cupti/loader.h"

#include "base/alloc.h"
#include "lib/cuda/driver/real_symbols.h"
#include "lib/runtime/settings.h"

#include <dlfcn.h>
#include <pthread.h>
#include <sys/stat.h>

#define SONAME "libcupti.so.13"

/* The library's version decides the layout of records. In these versions, every field that we read
 * is at the same offset as in 13.0. */
enum { OLDEST_VERSION = 130000, NEWEST_VERSION = 130599 };

ebb_cupti_calls ebb_cupti;
static ebb_error failure;

static void *open_in(const char *directory, const char *below) {
    if (!directory)
        return NULL;
    char *path = ebb_format("%s/%s" SONAME, directory, below);
    void *library = dlopen(path, RTLD_NOW);
    free(path);
    return library;
}

/* Prefers a copy that the program has loaded, since two copies cannot share the driver. */
static void *open_library(void) {
    void *library = dlopen(SONAME, RTLD_NOW | RTLD_NOLOAD);
    const char *given = ebb_getenv("EBBTIDE_CUPTI");
    if (!library && given) {
        struct stat info;
        bool is_directory = stat(given, &info) == 0 && S_ISDIR(info.st_mode);
        library = is_directory ? open_in(given, "") : dlopen(given, RTLD_NOW);
        if (!library)
            ebb_error_set(&failure, "cannot load CUPTI from EBBTIDE_CUPTI: %s", dlerror());
        return library;
    }
    library = library ? library : dlopen(SONAME, RTLD_NOW);
    const char *homes[] = {ebb_getenv("CUDA_HOME"), ebb_getenv("CUDA_PATH"), "/usr/local/cuda",
                           "/usr/local/cuda-13.0", "/opt/cuda"};
    static const char *const places[] = {"lib64/", "extras/CUPTI/lib64/", "lib/"};
    for (size_t home = 0; home < EBB_LENGTH(homes); home++)
        for (size_t place = 0; !library && place < EBB_LENGTH(places); place++)
            library = open_in(homes[home], places[place]);
    if (!library)
        ebb_error_set(&failure, "cannot find CUPTI (" SONAME "); set EBBTIDE_CUPTI to its path");
    return library;
}

static void *find(void *library, const char *name) {
    void *function = ebb_real_dlsym(library, name);
    if (!function && !failure.message[0])
        ebb_error_set(&failure, "CUPTI lacks %s", name);
    return function;
}

#define FIND(name) ebb_cupti.name = (__typeof__(ebb_cupti.name))find(library, #name);

static void load(void) {
    void *library = open_library();
    if (!library)
        return;
    EBB_CUPTI_CALLS(FIND)
    ebb_cupti.inject_nvtx = (int (*)(void *))ebb_real_dlsym(library, "InitializeInjectionNvtx2");
    uint32_t version = 0;
    if (ebb_cupti.cuptiGetVersion && ebb_cupti.cuptiGetVersion(&version) == CUPTI_SUCCESS &&
        version >= OLDEST_VERSION && version <= NEWEST_VERSION)
        return;
    if (ebb_cupti.cuptiGetVersion)
        ebb_error_set(&failure,
                      "CUPTI has version %u, but ebbtide needs one from CUDA 13.0 to 13.5 (%d to "
                      "%d); set EBBTIDE_CUPTI to the path of one",
                      version, OLDEST_VERSION, NEWEST_VERSION);
}

const char *ebb_cupti_load(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, load);
    return failure.message[0] ? failure.message : NULL;
}

ebb_status ebb_cupti_check(const char *name, CUptiResult result, ebb_error *err) {
    const char *text = NULL;
    if (result == CUPTI_SUCCESS)
        return EBB_OK;
    ebb_cupti.cuptiGetResultString(result, &text);
    return ebb_fail(err, EBB_IO, "CUPTI's %s returned %s (%d)", name, text ? text : "an error",
                    (int)result);
}
