#include "kernels.h"

#include "base/alloc.h"
#include "base/numbers.h"
#include "options.h"

#include <stdio.h>
#include <string.h>

enum { THREADS = 256, BLOCKS = 128, STALE_WORDS = 4 };

typedef struct {
    fold_arguments used;
    CUdeviceptr stale[STALE_WORDS];
} fold_struct;
_Static_assert(sizeof(fold_arguments) == 40 && sizeof(fold_struct) == 72, "as fold.ptx has them");

__asm__(".pushsection .rodata\n"
        "fold_ptx: .incbin \"tests/programs/conformance/fold.ptx\"\n"
        ".byte 0\n"
        ".popsection");
extern const char fold_ptx[] __attribute__((visibility("hidden")));

/* A dependent launch lets its successor start at once, which is the hardest case for aliases. */
static const char plain_header[] = ".version 7.8\n.target sm_75\n.address_size 64\n"
                                   ".func begin() { ret; }\n";
static const char dependent_header[] =
    ".version 7.8\n.target sm_90\n.address_size 64\n"
    ".func begin() { griddepcontrol.launch_dependents; griddepcontrol.wait; ret; }\n";

#ifdef __x86_64__
#define VECTORISED __attribute__((target_clones("avx2", "default")))
#else
#define VECTORISED
#endif

static uint32_t *words(size_t count) {
    uint32_t *made = malloc(count * sizeof *made);
    if (!made)
        fatal("out of host memory");
    return made;
}

VECTORISED static void gather(uint32_t *restrict sums, size_t count, CUdeviceptr source,
                              size_t source_count, uint32_t weight) {
    uint32_t *restrict input = words(source_count);
    cu.the_double->read(source, input, source_count * sizeof *input);
    for (size_t j = 0, run; j < EBB_MAX(count, source_count); j += run) {
        size_t to = j % count, from = j % source_count;
        run = EBB_MIN(count - to, source_count - from);
        for (size_t i = 0; i < run; i++)
            sums[to + i] += weight * input[from + i];
    }
    free(input);
}

VECTORISED static void fold_body(const void *arguments) {
    const fold_arguments *fold = arguments;
    if (!fold->out_words || !fold->a_words || !fold->b_words)
        return;
    uint32_t *sums = words(fold->out_words), count = fold->out_words;
    memset(sums, 0, count * sizeof *sums);
    gather(sums, count, fold->a, fold->a_words, 1);
    gather(sums, count, fold->b, fold->b_words, 3);
    for (uint32_t i = 0, salt = fold->salt; i < count; i++) {
        uint32_t x = (sums[i] + salt + i) * 0x9e3779b1;
        sums[i] = x ^ x >> 15;
    }
    cu.the_double->write(fold->out, sums, count * sizeof *sums);
    free(sums);
}

static void table_body(const void *arguments) {
    fold_arguments fold;
    cu.the_double->read(*(const CUdeviceptr *)arguments, &fold, sizeof fold);
    /* After a fault the table holds poison, so its lengths cannot be trusted. */
    if (fold.out_words <= opt.unit_bytes)
        fold_body(&fold);
}

static const cuda_double_param fold_params[] = {{0, 8},  {8, 8},  {16, 8}, {24, 4},
                                                {28, 4}, {32, 4}, {36, 4}};
static const cuda_double_param struct_param = {0, sizeof(fold_struct)}, table_param = {0, 8};

enum { FOLD, FOLD_STRUCT, FOLD_TABLE, KERNELS };
static const cuda_double_kernel kernels[KERNELS] = {
    {"fold", fold_body, fold_params, EBB_LENGTH(fold_params), 0},
    {"fold_struct", fold_body, &struct_param, 1, 0},
    {"fold_table", table_body, &table_param, 1, 0},
};
static CUfunction functions[KERNELS];

void load_kernels(void) {
    static char *image; /* a library may read it as late as its first launch */
    if (asprintf(&image, "%s%s", opt.dependent ? dependent_header : plain_header, fold_ptx) < 0)
        fatal("out of host memory");
    for (int i = 0; cu.the_double && i < KERNELS; i++)
        cu.the_double->define(&kernels[i]);
    if (opt.library) {
        CUlibrary library;
        CU(cuLibraryLoadData, &library, image, NULL, NULL, 0, NULL, NULL, 0);
        for (int i = 0; i < KERNELS; i++)
            CU(cuLibraryGetKernel, (CUkernel *)&functions[i], library, kernels[i].name);
    } else {
        CUmodule module;
        CU(cuModuleLoadData, &module, image);
        for (int i = 0; i < KERNELS; i++)
            CU(cuModuleGetFunction, &functions[i], module, kernels[i].name);
    }
}

static void point_at(int kernel, const void *arguments, void **params) {
    for (size_t i = 0; i < kernels[kernel].param_count; i++)
        params[i] = (char *)arguments + kernels[kernel].params[i].offset;
}

static void launch(int kernel, void *arguments, size_t size, CUstream stream) {
    void *pointers[EBB_LENGTH(fold_params)];
    point_at(kernel, arguments, pointers);
    void *keys[] = {CU_LAUNCH_PARAM_BUFFER_POINTER, arguments, CU_LAUNCH_PARAM_BUFFER_SIZE, &size,
                    CU_LAUNCH_PARAM_END};
    void **params = opt.extra ? NULL : pointers, **extra = opt.extra ? keys : NULL;
    if (opt.dependent) {
        CUlaunchAttribute overlap = {CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION,
                                     .value.programmaticStreamSerializationAllowed = 1};
        CUlaunchConfig config = {BLOCKS, 1, 1, THREADS, 1, 1, 0, stream, &overlap, 1};
        CU(cuLaunchKernelEx, &config, functions[kernel], params, extra);
    } else {
        CU(cuLaunchKernel, functions[kernel], BLOCKS, 1, 1, THREADS, 1, 1, 0, stream, params,
           extra);
    }
}

/* The unused slots keep what earlier launches left there, as a struct on the stack would. */
void launch_fold(const fold_arguments *arguments, CUstream stream) {
    static fold_struct kept;
    fold_struct passed = kept; /* the launch may replay others before it is queued */
    passed.used = *arguments;
    if (opt.structs)
        launch(FOLD_STRUCT, &passed, sizeof passed, stream);
    else
        launch(FOLD, &passed.used, sizeof passed.used, stream);
    memmove(kept.stale + 1, kept.stale, sizeof kept.stale - sizeof *kept.stale);
    kept.stale[0] = arguments->out;
}

void launch_fold_from_table(CUdeviceptr table, CUstream stream) {
    launch(FOLD_TABLE, &table, sizeof table, stream);
}

void launch_fold_unseen(const fold_arguments *arguments, CUstream stream) {
    void *params[EBB_LENGTH(fold_params)];
    point_at(FOLD, arguments, params);
    if (!cu.the_double)
        fatal("--bypass needs the driver double");
    if (!stream && opt.per_thread)
        stream = CU_STREAM_PER_THREAD;
    check(cu.the_double->launch_unseen(functions[FOLD], stream, params), "the bypassing launch");
}
