/* C versions of the probes' kernels, so that the probes can be tested on the driver double, which
 * runs no PTX. */
#include "../../../tests/doubles/driver/double.h"
#include "probe.h"

#include <dlfcn.h>
#include <stdlib.h>

static const cuda_double *control;

typedef struct {
    CUdeviceptr base;
    uint32_t words, seed;
} pattern;

static uint32_t *room_for(const pattern *p) {
    uint32_t *words = calloc(p->words, sizeof *words);
    if (!words)
        abort();
    return words;
}

static void add(CUdeviceptr at, uint32_t more) {
    uint32_t word;
    control->read(at, &word, sizeof word);
    word += more;
    control->write(at, &word, sizeof word);
}

static void fill_on_double(const void *arguments) {
    const pattern *p = arguments;
    uint32_t *words = room_for(p);
    for (uint32_t i = 0; i < p->words; i++)
        words[i] = p->seed + i;
    control->write(p->base, words, p->words * sizeof *words);
    free(words);
}

static void check_on_double(const void *arguments) {
    const pattern *p = arguments;
    uint32_t *words = room_for(p), wrong = 0;
    control->read(p->base, words, p->words * sizeof *words);
    for (uint32_t i = 0; i < p->words; i++)
        wrong += words[i] != p->seed + i;
    free(words);
    if (wrong)
        add(*(const CUdeviceptr *)(p + 1), wrong);
}

static void bump_on_double(const void *arguments) {
    add(*(const CUdeviceptr *)arguments, BUMPS);
}

void define_double_kernels(void) {
    __typeof__(cuda_double_control) *get =
        (__typeof__(get))dlsym(open_library("libcuda.so.1"), "cuda_double_control");
    if (!get)
        return;
    control = get();
    static const cuda_double_param sweep[] = {{0, 8}, {8, 4}, {12, 4}, {16, 8}, {24, 8}};
    static const cuda_double_param shape[] = {{0, 4}, {8, 24}, {32, 8}};
    control->define(&(cuda_double_kernel){"fill", fill_on_double, sweep, 3, 0});
    control->define(&(cuda_double_kernel){"check", check_on_double, sweep, 5, 0});
    control->define(&(cuda_double_kernel){"bump", bump_on_double, sweep, 1, 0});
    control->define(&(cuda_double_kernel){"shape", NULL, shape, 3, 0});
}
