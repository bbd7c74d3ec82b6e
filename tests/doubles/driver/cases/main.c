/* With no arguments, lists the cases and their rules. `cases NAME [misuse]` runs one. */
#include "cases.h"

extern const test_case *const cases[] __asm__("__start_cases");
extern const test_case *const cases_end[] __asm__("__stop_cases");

bool correct_use;
const cuda_double *control;
CUcontext context;
CUstream one, two;
CUdeviceptr x, y;
CUfunction add_function;

void expect(long found, long wanted, const char *what, const char *file, int line) {
    if (found != wanted) {
        fprintf(stderr, "%s:%d: %s is %ld, not %ld\n", file, line, what, found, wanted);
        exit(1);
    }
}

static void add_body(const void *arguments) {
    const CUdeviceptr *addresses = arguments;
    uint32_t word;
    control->read(addresses[1], &word, sizeof word);
    word++;
    control->write(addresses[0], &word, sizeof word);
}

CUresult add(CUstream stream, CUdeviceptr to, CUdeviceptr from) {
    return cuLaunchKernel(add_function, 1, 1, 1, 1, 1, 1, 0, stream, (void *[]){&to, &from}, NULL);
}

void add_dependent(CUstream stream, CUdeviceptr to, CUdeviceptr from) {
    CUlaunchAttribute overlap = {CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION,
                                 .value.programmaticStreamSerializationAllowed = 1};
    CUlaunchConfig config = {1, 1, 1, 1, 1, 1, 0, stream, &overlap, 1};
    void *params[] = {&to, &from};
    OK(cuLaunchKernelEx(&config, add_function, params, NULL));
}

CUevent mark(CUstream stream) {
    CUevent event;
    OK(cuEventCreate(&event, 0));
    OK(cuEventRecord(event, stream));
    return event;
}

void order(CUstream first, CUstream second) {
    CUevent event = mark(first);
    OK(cuStreamWaitEvent(second, event, 0));
    OK(cuEventDestroy(event));
}

uint32_t word_at(CUdeviceptr address) {
    uint32_t word;
    OK(cuCtxSynchronize());
    OK(cuMemcpyDtoH(&word, address, sizeof word));
    return word;
}

cuda_double_counters counters(void) {
    cuda_double_counters now;
    control->count(&now);
    return now;
}

CUmemAllocationProp located(CUmemLocationType type) {
    return (CUmemAllocationProp){CU_MEM_ALLOCATION_TYPE_PINNED, .location = {type, 0}};
}

CUmemGenericAllocationHandle create(size_t size) {
    CUmemAllocationProp properties = located(CU_MEM_LOCATION_TYPE_DEVICE);
    CUmemGenericAllocationHandle handle;
    OK(cuMemCreate(&handle, size, &properties, 0));
    return handle;
}

CUdeviceptr reserve(size_t size) {
    CUdeviceptr address;
    OK(cuMemAddressReserve(&address, size, 0, 0, 0));
    return address;
}

CUresult allow(CUdeviceptr address, size_t size, CUmemAccess_flags flags) {
    CUmemAccessDesc access = {{CU_MEM_LOCATION_TYPE_DEVICE, 0}, flags};
    return cuMemSetAccess(address, size, &access, 1);
}

CUdeviceptr window(CUmemGenericAllocationHandle page) {
    CUdeviceptr address = reserve(PAGE);
    OK(cuMemMap(address, PAGE, 0, page, 0));
    OK(allow(address, PAGE, CU_MEM_ACCESS_FLAGS_PROT_READWRITE));
    return address;
}

static void set_up(void) {
    static const cuda_double_param params[] = {{0, 8}, {8, 8}};
    CUmodule module;
    control = cuda_double_control();
    control->define(&(cuda_double_kernel){"add", add_body, params, 2, 0});
    EQUAL(cuMemAlloc(&x, PAGE), CUDA_ERROR_NOT_INITIALIZED);
    OK(cuInit(0));
    EQUAL(cuMemAlloc(&x, PAGE), CUDA_ERROR_INVALID_CONTEXT);
    OK(cuDevicePrimaryCtxRetain(&context, 0));
    OK(cuCtxSetCurrent(context));
    OK(cuModuleLoadData(&module, "any image"));
    OK(cuModuleGetFunction(&add_function, module, "add"));
    OK(cuStreamCreate(&one, CU_STREAM_NON_BLOCKING));
    OK(cuStreamCreate(&two, CU_STREAM_NON_BLOCKING));
    OK(cuMemAlloc(&x, PAGE));
    OK(cuMemAlloc(&y, PAGE));
    OK(cuMemsetD8(x, 0, PAGE));
    OK(cuCtxSynchronize());
}

int main(int argc, char **argv) {
    for (const test_case *const *each = cases; each != cases_end; each++) {
        if (argc == 1) {
            printf("%s %s\n", (*each)->name, (*each)->rule);
        } else if (!strcmp(argv[1], (*each)->name)) {
            correct_use = argc == 2;
            set_up();
            (*each)->run();
            return 0;
        }
    }
    if (argc > 1)
        fprintf(stderr, "there is no case '%s'\n", argv[1]);
    return argc > 1 ? 2 : 0;
}
