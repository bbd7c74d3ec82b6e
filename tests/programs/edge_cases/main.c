/* edge_cases NAME: runs one case. Also holds the kernels and helpers that the cases share. */
#include "edge_cases.h"

#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { WORDS = BLOCK_BYTES / sizeof(uint32_t) };

typedef struct {
    CUdeviceptr block;
    uint32_t value, hidden;
} arguments;

CUcontext first_context;
CUfunction check_kernel;
static CUfunction fill_kernel;
static uint32_t words[WORDS];

void fail_check(const char *what, const char *file, int line) {
    fprintf(stderr, "%s:%d: expected %s\n", file, line, what);
    _exit(1);
}

static void fill_body(const void *given) {
    const arguments *a = given;
    for (size_t i = 0; i < WORDS; i++)
        words[i] = a->value;
    cuda_double_control()->write(a->hidden ? ~a->block : a->block, words, sizeof words);
}

static void check_body(const void *given) {
    const arguments *a = given;
    cuda_double_control()->read(a->hidden ? ~a->block : a->block, words, sizeof words);
    for (size_t i = 0; i < WORDS; i++)
        EXPECT(words[i] == a->value);
}

void load_kernels(void) {
    CUmodule module;
    OK(cuModuleLoadData(&module, "any image"));
    OK(cuModuleGetFunction(&fill_kernel, module, "fill"));
    OK(cuModuleGetFunction(&check_kernel, module, "check"));
}

CUstream new_stream(void) {
    CUstream stream;
    OK(cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING));
    return stream;
}

static void launch(CUfunction kernel, arguments a, CUstream stream) {
    CUlaunchAttribute dependent = {.id = CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION,
                                   .value.programmaticStreamSerializationAllowed = 1};
    CUlaunchConfig config = {1, 1, 1, 1, 1, 1, 0, stream, &dependent, 1};
    OK(cuLaunchKernelEx(&config, kernel, (void *[]){&a.block, &a.value, &a.hidden}, NULL));
}

void fill(CUdeviceptr block, uint32_t value, CUstream stream) {
    launch(fill_kernel, (arguments){block, value, false}, stream);
}

void check(CUdeviceptr block, uint32_t value, CUstream stream) {
    launch(check_kernel, (arguments){block, value, false}, stream);
}

void fill_unseen(CUdeviceptr block, uint32_t value, CUstream stream) {
    OK(cuda_double_control()->launch_unseen(fill_kernel, stream,
                                            (void *[]){&block, &value, &(uint32_t){false}}));
}

void fill_hidden(CUdeviceptr block, uint32_t value, CUstream stream) {
    launch(fill_kernel, (arguments){~block, value, true}, stream);
}

void check_hidden(CUdeviceptr block, uint32_t value, CUstream stream) {
    launch(check_kernel, (arguments){~block, value, true}, stream);
}

EBB_API CUresult cuMemcpyOfTomorrow(CUdeviceptr to, CUdeviceptr from, CUstream stream) {
    return cuMemcpyAsync(to, from, BLOCK_BYTES, stream);
}

void copy_by_new_function(CUdeviceptr to, CUdeviceptr from, CUstream stream) {
    __typeof__(cuMemcpyOfTomorrow) *copy = dlsym(dlopen(NULL, RTLD_NOW), "cuMemcpyOfTomorrow");
    OK(copy(to, from, stream));
}

static void *want_nothing(const dbl_record *record) {
    (void)record;
    return NULL;
}

void observe_calls(void (*call)(dbl_call_note *note)) {
    static dbl_observer observer;
    observer = (dbl_observer){call, want_nothing, NULL};
    cuda_double_observe(&observer);
}

static const edge_case *find(const edge_case *cases, const char *name) {
    while (cases->name && strcmp(cases->name, name) != 0)
        cases++;
    return cases->name ? cases : NULL;
}

int main(int argc, char **argv) {
    static const cuda_double_param layout[] = {{0, 8}, {8, 4}, {12, 4}};
    EXPECT(argc == 2);
    const edge_case *chosen = find(framework_cases, argv[1]);
    chosen = chosen ? chosen : find(collective_cases, argv[1]);
    chosen = chosen ? chosen : find(gpu_framework_cases, argv[1]);
    chosen = chosen ? chosen : find(blocker_cases, argv[1]);
    chosen = chosen ? chosen : find(host_page_cases, argv[1]);
    chosen = chosen ? chosen : find(rebuild_cases, argv[1]);
    chosen = chosen ? chosen : find(overlap_cases, argv[1]);
    if (chosen)
        ebb_cuda_attach();
    chosen = chosen ? chosen : find(plain_cases, argv[1]);
    chosen = chosen ? chosen : find(gpu_cases, argv[1]);
    chosen = chosen ? chosen : find(plain_blocker_cases, argv[1]);
    EXPECT(chosen);
    cuda_double_control()->define(&(cuda_double_kernel){"fill", fill_body, layout, 3, 0});
    cuda_double_control()->define(&(cuda_double_kernel){"check", check_body, layout, 3, 0});
    OK(cuInit(0));
    OK(cuDevicePrimaryCtxRetain(&first_context, 0));
    OK(cuCtxSetCurrent(first_context));
    load_kernels();
    chosen->run();
    OK(cuCtxSynchronize());
    return 0;
}
