/* The checks that `ebbtide doctor` runs on the CUDA driver, the first GPU and CUPTI. */
#include "base/units.h"
#include "lib/cuda/cupti/loader.h"
#include "lib/cuda/driver/real_symbols.h"
#include "lib/cuda/memory/pcie_bandwidth.h"
#include "lib/cuda/memory/vmm.h"
#include "protocol/doctor_result.h"

#include <dlfcn.h>

#define NEWER_DRIVER "Install " EBB_DRIVER_NEEDED

static ebb_status start_driver(void *library, int *count, ebb_error *err) {
    __typeof__(cuInit) *init = ebb_real_dlsym(library, "cuInit");
    EBB_TRY(ebb_driver_load(err));
    if (!ebb_driver_check("cuInit", init(0)) || !EBB_CU(cuDeviceGetCount, count))
        return ebb_driver_fail(err, "start the driver");
    return EBB_OK;
}

static ebb_status measure(CUdevice device, ebb_link *link, ebb_error *err) {
    CUcontext context;
    if (!EBB_CU(cuDevicePrimaryCtxRetain, &context, device))
        return ebb_driver_fail(err, "use the GPU");
    ebb_context_guard guard = ebb_driver_enter(context);
    uint64_t granularity_bytes = ebb_vmm_granularity(device);
    ebb_status status = granularity_bytes
                            ? ebb_measure_pcie_bandwidth(device, granularity_bytes, link, err)
                            : ebb_driver_fail(err, "map the GPU's memory");
    ebb_driver_leave(guard);
    ebb_cu.cuDevicePrimaryCtxRelease(device);
    return status;
}

/* Only GPU 0 is tested, since a context on the others would take memory from jobs running there. */
static void check_gpu(FILE *file) {
    char name[128] = "";
    ebb_link link;
    ebb_error err;
    ebb_cu.cuDeviceGetName(name, sizeof name, 0);
    if (measure(0, &link, &err) == EBB_OK)
        ebb_doctor_print(file, "gpu link", EBB_DOCTOR_OK, "", "%s: %s", name,
                         ebb_describe_link(&link).text);
    else
        ebb_doctor_print(file, "gpu link", EBB_DOCTOR_BROKEN,
                         "Free some of its memory, or pick another with CUDA_VISIBLE_DEVICES",
                         "%s: %s", name, err.message);
}

static void check_cupti(FILE *file, bool needed) {
    const char *failure = ebb_cupti_load();
    uint32_t version = 0;
    if (!failure && ebb_cupti.cuptiGetVersion(&version) == CUPTI_SUCCESS)
        ebb_doctor_print(file, "cupti", EBB_DOCTOR_OK, "", "version %u, of CUDA %u", version,
                         version < 10000 ? 12 : version / 10000);
    else
        ebb_doctor_print(file, "cupti", needed ? EBB_DOCTOR_BROKEN : EBB_DOCTOR_MISSING,
                         "Recording a GPU needs it; torch's CUDA wheels and the toolkit have one",
                         "%s", failure ? failure : "it reports no version");
}

void ebb_doctor_check_cuda(FILE *file) {
    void *library = dlopen("libcuda.so.1", RTLD_NOW);
    int version = library ? ebb_driver_version() : 0, count = 0;
    ebb_error err;
    if (!library)
        ebb_doctor_print(file, "driver", EBB_DOCTOR_MISSING,
                         NEWER_DRIVER "; analysis and CPU training need none", "%s", dlerror());
    else if (start_driver(library, &count, &err) == EBB_OK)
        ebb_doctor_print(file, "driver", EBB_DOCTOR_OK, "",
                         "CUDA %d.%d, with %d GPU%s; ebbtide supports CUDA 12.4 and later",
                         version / 1000, version % 1000 / 10, count, count == 1 ? "" : "s");
    else if (ebb_driver_last().result == CUDA_ERROR_NO_DEVICE)
        ebb_doctor_print(file, "driver", EBB_DOCTOR_MISSING,
                         "Check nvidia-smi and CUDA_VISIBLE_DEVICES", "it sees no GPU");
    else
        ebb_doctor_print(file, "driver", EBB_DOCTOR_BROKEN, NEWER_DRIVER ", and check nvidia-smi",
                         "%s", err.message);
    if (count)
        check_gpu(file);
    check_cupti(file, count);
}
