#include "lib/cuda/cupti/loader.h"

#include "base/alloc.h"
#include "lib/cuda/driver/driver.h"
#include "lib/cuda/driver/real_symbols.h"
#include "lib/runtime/settings.h"

#include <dlfcn.h>
#include <pthread.h>
#include <sys/stat.h>
#include <unistd.h>

/* The library's version decides the layout of records. In these versions, every field that we read
 * is at the same offset as in 13.0. CUDA 12.4 to 12.9 number theirs from 22 to 28. */
static bool is_supported(uint32_t version) {
    return (version >= 22 && version <= 28) || (version >= 130000 && version <= 130599);
}

enum { OLDEST_MAJOR = 12, NEWEST_MAJOR = 13 };

ebb_cupti_calls ebb_cupti;
static ebb_error failure;

/* CUPTI works with a driver of its own major version of CUDA, or of a later one. NVTX may get here
 * before the program has loaded the driver. */
static int newest_usable_major(void) {
    dlopen("libcuda.so.1", RTLD_LAZY);
    int major = ebb_driver_version() / 1000;
    return major == OLDEST_MAJOR ? major : NEWEST_MAJOR;
}

/* `directory` ends with a slash, or is empty for the loader's own search. */
static void *open_newest(const char *directory, int major, int flags) {
    void *library = NULL;
    for (; !library && major >= OLDEST_MAJOR; major--) {
        char *path = ebb_format("%slibcupti.so.%d", directory, major);
        if (!*directory || access(path, F_OK) == 0)
            library = dlopen(path, RTLD_NOW | flags);
        free(path);
    }
    return library;
}

static void *open_in(const char *directory, const char *below, int major) {
    if (!directory)
        return NULL;
    char *path = ebb_format("%s/%s", directory, below);
    void *library = open_newest(path, major, 0);
    free(path);
    return library;
}

static const char *usable_names(int major) {
    return major == OLDEST_MAJOR ? "libcupti.so.12" : "libcupti.so.13 or libcupti.so.12";
}

static void *open_given(const char *path, int major) {
    struct stat info;
    bool is_directory = stat(path, &info) == 0 && S_ISDIR(info.st_mode);
    dlerror();
    void *library = is_directory ? open_in(path, "", major) : dlopen(path, RTLD_NOW);
    const char *why = library ? NULL : dlerror();
    if (why)
        ebb_error_set(&failure, "cannot load CUPTI from EBBTIDE_CUPTI: %s", why);
    else if (!library)
        ebb_error_set(&failure, "cannot load CUPTI from EBBTIDE_CUPTI: %s has no %s", path,
                      usable_names(major));
    return library;
}

/* Prefers a copy that the program has loaded, since two copies cannot share the driver. */
static void *open_library(void) {
    int major = newest_usable_major();
    void *library = open_newest("", major, RTLD_NOLOAD);
    const char *given = ebb_getenv("EBBTIDE_CUPTI");
    if (!library && given)
        return open_given(given, major);
    library = library ? library : open_newest("", major, 0);
    const char *homes[] = {ebb_getenv("CUDA_HOME"), ebb_getenv("CUDA_PATH"), "/usr/local/cuda",
                           "/usr/local/cuda-13.0",  "/usr/local/cuda-12",    "/opt/cuda"};
    static const char *const places[] = {"lib64/", "extras/CUPTI/lib64/", "lib/"};
    for (size_t home = 0; home < EBB_LENGTH(homes); home++)
        for (size_t place = 0; !library && place < EBB_LENGTH(places); place++)
            library = open_in(homes[home], places[place], major);
    if (!library)
        ebb_error_set(&failure, "cannot find CUPTI (%s); set EBBTIDE_CUPTI to its path",
                      usable_names(major));
    return library;
}

static void *find(void *library, const char *name) {
    void *function = ebb_real_dlsym(library, name);
    if (!function && !failure.message[0])
        ebb_error_set(&failure, "CUPTI lacks %s", name);
    return function;
}

#define FIND(name) ebb_cupti.name = (__typeof__(ebb_cupti.name))find(library, #name);
#define FIND_IF_THERE(name) ebb_cupti.name = ebb_real_dlsym(library, #name);

static void load(void) {
    void *library = open_library();
    if (!library)
        return;
    EBB_CUPTI_CALLS(FIND)
    EBB_CUPTI_NEWER_CALLS(FIND_IF_THERE)
    ebb_cupti.inject_nvtx = (int (*)(void *))ebb_real_dlsym(library, "InitializeInjectionNvtx2");
    uint32_t version = 0;
    if (ebb_cupti.cuptiGetVersion &&
        (ebb_cupti.cuptiGetVersion(&version) != CUPTI_SUCCESS || !is_supported(version)))
        ebb_error_set(&failure,
                      "CUPTI has version %u, but ebbtide needs one from CUDA 12.4 to 13.5; set "
                      "EBBTIDE_CUPTI to the path of one",
                      version);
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
