/* The kernels are PTX text, which the driver compiles, so building the probes needs no nvcc. */
#include "probe.h"

// clang-format off
/* Leaves the thread's number in %first, the grid's size in %stride, and the other arguments. */
#define SWEEP                                                                                      \
    "  .reg .pred %p;\n"                                                                           \
    "  .reg .u32 %first, %stride, %i, %j, %n, %seed, %word, %a, %b;\n"                             \
    "  .reg .u64 %base, %at, %errors, %end, %now;\n"                                               \
    "  ld.param.u64 %base, [base];\n"                                                              \
    "  cvta.to.global.u64 %base, %base;\n"                                                         \
    "  ld.param.u32 %n, [words];\n"                                                                \
    "  ld.param.u32 %seed, [seed];\n"                                                              \
    "  mov.u32 %a, %ntid.x;\n"                                                                     \
    "  mov.u32 %b, %ctaid.x;\n"                                                                    \
    "  mov.u32 %first, %tid.x;\n"                                                                  \
    "  mad.lo.u32 %first, %a, %b, %first;\n"                                                       \
    "  mov.u32 %b, %nctaid.x;\n"                                                                   \
    "  mul.lo.u32 %stride, %a, %b;\n"

/* `check` runs backwards, so that a word is read on another multiprocessor than wrote it. */
#define MODULE(target, prologue)                                                                   \
    ".version 8.0\n.target " target "\n.address_size 64\n"                                         \
    ".visible .entry fill(.param .u64 base, .param .u32 words, .param .u32 seed) {\n"              \
    SWEEP prologue                                                                                 \
    "  mov.u32 %i, %first;\n"                                                                      \
    "NEXT:\n"                                                                                      \
    "  setp.ge.u32 %p, %i, %n;\n"                                                                  \
    "  @%p ret;\n"                                                                                 \
    "  mad.wide.u32 %at, %i, 4, %base;\n"                                                          \
    "  add.u32 %word, %seed, %i;\n"                                                                \
    "  st.global.u32 [%at], %word;\n"                                                              \
    "  add.u32 %i, %i, %stride;\n"                                                                 \
    "  bra NEXT;\n"                                                                                \
    "}\n"                                                                                          \
    ".visible .entry check(.param .u64 base, .param .u32 words, .param .u32 seed,\n"               \
    "                      .param .u64 errors, .param .u64 duration) {\n"                          \
    SWEEP prologue                                                                                 \
    "  ld.param.u64 %errors, [errors];\n"                                                          \
    "  cvta.to.global.u64 %errors, %errors;\n"                                                     \
    "  ld.param.u64 %end, [duration];\n"                                                           \
    "  mov.u64 %now, %globaltimer;\n"                                                              \
    "  add.u64 %end, %end, %now;\n"                                                                \
    "AGAIN:\n"                                                                                     \
    "  mov.u32 %i, %first;\n"                                                                      \
    "NEXT:\n"                                                                                      \
    "  setp.ge.u32 %p, %i, %n;\n"                                                                  \
    "  @%p bra SWEPT;\n"                                                                           \
    "  sub.u32 %j, %n, %i;\n"                                                                      \
    "  sub.u32 %j, %j, 1;\n"                                                                       \
    "  mad.wide.u32 %at, %j, 4, %base;\n"                                                          \
    "  ld.global.u32 %word, [%at];\n"                                                              \
    "  add.u32 %j, %j, %seed;\n"                                                                   \
    "  setp.ne.u32 %p, %word, %j;\n"                                                               \
    "  @%p red.global.add.u32 [%errors], 1;\n"                                                     \
    "  add.u32 %i, %i, %stride;\n"                                                                 \
    "  bra NEXT;\n"                                                                                \
    "SWEPT:\n"                                                                                     \
    "  mov.u64 %now, %globaltimer;\n"                                                              \
    "  setp.lt.u64 %p, %now, %end;\n"                                                              \
    "  @%p bra AGAIN;\n"                                                                           \
    "  ret;\n"                                                                                     \
    "}\n"                                                                                          \
    ".visible .entry bump(.param .u64 word) {\n"                                                   \
    "  .reg .u64 %at;\n"                                                                           \
    "  .reg .u32 %old;\n"                                                                          \
    "  ld.param.u64 %at, [word];\n"                                                                \
    "  cvta.to.global.u64 %at, %at;\n"                                                             \
    "  atom.global.add.u32 %old, [%at], 1;\n"                                                      \
    "  ret;\n"                                                                                     \
    "}\n"                                                                                          \
    ".visible .entry shape(.param .u32 a, .param .align 8 .b8 b[24], .param .u64 c) {\n"           \
    "  ret;\n"                                                                                     \
    "}\n"

const char PLAIN_PTX[] = MODULE("sm_75", "");
const char DEPENDENT_PTX[] =
    MODULE("sm_90", "  griddepcontrol.launch_dependents;\n  griddepcontrol.wait;\n");
// clang-format on

enum { THREADS = 256, MOST_BLOCKS = 256 };

static void clear_errors(const kernels *k) {
    CU(cuMemsetD32, k->errors, 0, 1);
    CU(cuStreamSynchronize, NULL);
}

kernels load_kernels(bool dependent) {
    if (dependent && attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR) < 9)
        quit(EXIT_LACKING, "dependent launch needs compute capability 9.0");
    kernels k = {.dependent = dependent};
    CUmodule module;
    CU(cuModuleLoadData, &module, dependent ? DEPENDENT_PTX : PLAIN_PTX);
    CU(cuModuleGetFunction, &k.fill, module, "fill");
    CU(cuModuleGetFunction, &k.check, module, "check");
    CU(cuModuleGetFunction, &k.bump, module, "bump");
    CU(cuMemAlloc, &k.errors, sizeof(uint32_t));
    clear_errors(&k);
    return k;
}

static void launch(const kernels *k, CUfunction function, CUstream stream, size_t threads,
                   void **arguments) {
    size_t wanted = (threads + THREADS - 1) / THREADS;
    unsigned blocks = (unsigned)(wanted < MOST_BLOCKS ? wanted : MOST_BLOCKS);
    if (!k->dependent) {
        CU(cuLaunchKernel, function, blocks, 1, 1, THREADS, 1, 1, 0, stream, arguments, NULL);
        return;
    }
    CUlaunchAttribute early = {.id = CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION,
                               .value.programmaticStreamSerializationAllowed = 1};
    CUlaunchConfig config = {blocks, 1, 1, THREADS, 1, 1, 0, stream, &early, 1};
    CU(cuLaunchKernelEx, &config, function, arguments, NULL);
}

void fill(const kernels *k, CUstream stream, CUdeviceptr at, size_t size_bytes, uint32_t seed) {
    uint32_t words = (uint32_t)(size_bytes / 4);
    launch(k, k->fill, stream, words, (void *[]){&at, &words, &seed});
}

void check(const kernels *k, CUstream stream, CUdeviceptr at, size_t size_bytes, uint32_t seed,
           uint64_t duration_ns) {
    uint32_t words = (uint32_t)(size_bytes / 4);
    CUdeviceptr errors = k->errors;
    launch(k, k->check, stream, words, (void *[]){&at, &words, &seed, &errors, &duration_ns});
}

void bump(const kernels *k, CUstream stream, CUdeviceptr word) {
    launch(k, k->bump, stream, BUMPS, (void *[]){&word});
}

uint32_t wrong_words(const kernels *k) {
    uint32_t count;
    require(FUNCTION("libcuda.so.1", cuCtxSynchronize)(), "cuCtxSynchronize");
    CU(cuMemcpyDtoH, &count, k->errors, sizeof count);
    clear_errors(k);
    return count;
}
