/* Runs the probe that the command line names, and prints its rows. */
#include "probe.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

bool tiny;

static const struct {
    const char *name;
    void (*run)(void);
} probes[] = {
    {"resolve", probe_resolve},
    {"correlation", probe_correlation},
    {"correlation-runtime", probe_correlation_runtime},
    {"layouts", probe_layouts},
    {"kernel-as-function", probe_kernel_as_function},
    {"function-as-kernel", probe_function_as_kernel},
    {"tma", probe_tma},
    {"vmm-rules", probe_vmm_rules},
    {"vmm-times", probe_vmm_times},
    {"alias-limit", probe_alias_limit},
    {"aliases", probe_aliases},
    {"aliases-dependent", probe_aliases_dependent},
    {"remap", probe_remap},
    {"host", probe_host},
    {"host-numa", probe_host_numa},
    {"copies", probe_copies},
    {"pause", probe_pause},
};

static void row(const char *status, const char *item, const char *target, const char *figure,
                va_list arguments) {
    printf("%s\t%s\t", status, item);
    vprintf(figure, arguments);
    printf("\t%s\n", target);
    fflush(stdout); /* the next call may be the last */
}

void judge(bool met, const char *item, const char *target, const char *figure, ...) {
    va_list arguments;
    va_start(arguments, figure);
    row(met ? "pass" : "fail", item, target, figure, arguments);
    va_end(arguments);
}

void note(const char *item, const char *figure, ...) {
    va_list arguments;
    va_start(arguments, figure);
    row("info", item, "", figure, arguments);
    va_end(arguments);
}

void quit(int status, const char *message, ...) {
    va_list arguments;
    va_start(arguments, message);
    vfprintf(stderr, message, arguments);
    va_end(arguments);
    fputc('\n', stderr);
    exit(status);
}

static void start(void) {
    CUcontext context;
    CU(cuInit, 0);
    CU(cuDeviceGet, &device, 0);
    CU(cuDevicePrimaryCtxRetain, &context, device);
    CU(cuCtxSetCurrent, context);
    CUmemAllocationProp prop = {.type = CU_MEM_ALLOCATION_TYPE_PINNED,
                                .location = {CU_MEM_LOCATION_TYPE_DEVICE, device}};
    CU(cuMemGetAllocationGranularity, &granule_bytes, &prop, CU_MEM_ALLOC_GRANULARITY_MINIMUM);
    define_double_kernels();
}

int main(int argc, char **argv) {
    tiny = argc == 3 && strcmp(argv[2], "--tiny") == 0;
    const char *name = argc == 2 || tiny ? argv[1] : "";
    if (strcmp(name, "ptx") == 0)
        return fputs(PLAIN_PTX, stdout) < 0;
    if (strcmp(name, "ptx-dependent") == 0)
        return fputs(DEPENDENT_PTX, stdout) < 0;
    for (size_t i = 0; i < LENGTH(probes); i++) {
        if (strcmp(name, probes[i].name) == 0) {
            start();
            probes[i].run();
            return 0;
        }
    }
    fputs("usage: probes ptx | ptx-dependent | PROBE [--tiny], where PROBE is one of:\n", stderr);
    for (size_t i = 0; i < LENGTH(probes); i++)
        fprintf(stderr, "  %s\n", probes[i].name);
    return 2;
}
