/* launch POINTERS plain|framework: times launches with 256 bytes of arguments among 10,000 live
 * blocks, on the driver double with its launches made free. So many of the 32 words point into
 * blocks chosen at random, a quarter of them past the beginning. Prints the mean nanoseconds of a
 * launch over all steps but the first two. In a framework, ops of 100 launches are opened around
 * them. */
#include "../../tests/doubles/driver/double.h"
#include "base/numbers.h"
#include "ebbtide/cuda.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { BLOCKS = 10000, WORDS = 32, LAUNCHES = 5000, STEPS = 22, WARM_UP = 2, LAUNCHES_AN_OP = 100 };

#define QUOTE(text) #text
#define FIND(library, name) ((__typeof__(name) *)dlsym(library, QUOTE(name)))
#define CALL(name, ...) (FIND(driver, name)(__VA_ARGS__) == CUDA_SUCCESS ? (void)0 : fail(#name))

static void *driver;
static uint64_t arguments[LAUNCHES][WORDS];

static void fail(const char *what) {
    fprintf(stderr, "launch: %s failed\n", what);
    exit(1);
}

/* With one thread, libc leaves the atomic instructions out of a lock. No real job has one. */
static void *idle(void *nothing) {
    pause();
    return nothing;
}

static CUfunction start_driver(void) {
    static const cuda_double_param layout = {0, sizeof arguments[0]};
    CUcontext context;
    CUmodule module;
    CUfunction function;
    driver = dlopen("libcuda.so.1", RTLD_NOW);
    if (!driver || !FIND(driver, cuda_double_control))
        fail("loading the driver double");
    FIND(driver, cuda_double_control)()->define(&(cuda_double_kernel){"wide", NULL, &layout, 1, 0});
    CALL(cuInit, 0);
    CALL(cuDevicePrimaryCtxRetain, &context, 0);
    CALL(cuCtxSetCurrent, context);
    CALL(cuModuleLoadData, &module, "any image");
    CALL(cuModuleGetFunction, &function, module, "wide");
    return function;
}

/* The other words are what arguments mostly are: small numbers, floats and host addresses. */
static void make_arguments(const CUdeviceptr *blocks, long pointers) {
    uint64_t random = 1;
    for (int i = 0; i < LAUNCHES; i++)
        for (int k = 0; k < WORDS; k++) {
            uint64_t noise[] = {ebb_random(&random) % 4096, ebb_random(&random),
                                (uintptr_t)&random};
            arguments[i][k] = k < pointers
                                  ? blocks[ebb_random(&random) % BLOCKS] + (k % 4 ? 0 : 256)
                                  : noise[k % 3];
        }
}

int main(int argc, char **argv) {
    static CUdeviceptr blocks[BLOCKS];
    if (argc != 3)
        fail("usage: launch POINTERS plain|framework; reading the arguments");
    pthread_t thread;
    pthread_create(&thread, NULL, idle, NULL);
    CUfunction function = start_driver();
    for (size_t i = 0; i < BLOCKS; i++)
        CALL(cuMemAlloc, &blocks[i], 512 + ebb_mix(i) % (i % 16 ? 1 << 16 : 1 << 22));
    make_arguments(blocks, strtol(argv[1], NULL, 10));

    __typeof__(cuLaunchKernel) *launch = FIND(driver, cuLaunchKernel);
    __typeof__(ebb_step) *step = FIND(RTLD_DEFAULT, ebb_step);
    __typeof__(ebb_cuda_op_begin) *begin = FIND(RTLD_DEFAULT, ebb_cuda_op_begin);
    __typeof__(ebb_cuda_op_end) *end = FIND(RTLD_DEFAULT, ebb_cuda_op_end);
    int in_ops = begin && strcmp(argv[2], "framework") == 0;
    static ebb_access all[BLOCKS];
    for (size_t i = 0; i < BLOCKS; i++)
        all[i] = (ebb_access){(void *)(uintptr_t)blocks[i], EBB_READ};
    int64_t total_ns = 0;
    for (int round = 0; round < STEPS; round++) {
        if (in_ops) { /* as any framework's blocks are named, sooner or later */
            begin(&(ebb_cuda_op){"name", .accesses = all, .count = BLOCKS});
            end();
        }
        int64_t began_ns = ebb_now_ns();
        for (int i = 0; i < LAUNCHES; i++) {
            if (in_ops && i % LAUNCHES_AN_OP == 0)
                begin(&(ebb_cuda_op){.name = "op"});
            uint64_t fresh[WORDS]; /* a caller has just written its arguments */
            memcpy(fresh, arguments[i], sizeof fresh);
            if (launch(function, 1, 1, 1, 1, 1, 1, 0, NULL, (void *[]){fresh}, NULL))
                fail("cuLaunchKernel");
            if (in_ops && i % LAUNCHES_AN_OP == LAUNCHES_AN_OP - 1)
                end();
        }
        total_ns += round < WARM_UP ? 0 : ebb_now_ns() - began_ns;
        if (step)
            step();
    }
    printf("%.1f\n", (double)total_ns / LAUNCHES / (STEPS - WARM_UP));
    return 0;
}
