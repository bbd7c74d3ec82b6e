#include "base/kernel_names.h"

#include "base/alloc.h"
#include "base/text.h"

/* The names are triton_KIND_fused_OPERATORS_N, or triton_KIND__N without descriptive names. */
bool ebb_is_inductor_kernel(const char *name) {
    static const char *const kinds[] = {"triton_poi_", "triton_red_", "triton_per_",
                                        "triton_for_", "triton_spl_", "triton_tem_"};
    for (size_t i = 0; i < EBB_LENGTH(kinds); i++)
        if (ebb_has_prefix(name, kinds[i]))
            return ebb_has_prefix(name + strlen(kinds[i]), "fused_") ||
                   name[strlen(kinds[i])] == '_';
    return false;
}

bool ebb_has_stale_slots(const char *name) {
    static const char *const families[] = {"multi_tensor_apply", "lpnorm_cleanup", "lpmax_cleanup",
                                           "CatArrayBatchedCopy", "ncclDevKernel"};
    for (size_t i = 0; i < EBB_LENGTH(families); i++)
        if (strstr(name, families[i]))
            return true;
    return false;
}

bool ebb_is_aten_kernel(const char *name) {
    return ebb_has_prefix(name, "_ZN2at") || ebb_has_prefix(name, "_ZN14at_cuda_detail") ||
           ebb_has_prefix(name, "_ZN13pytorch_flash") || strstr(name, "PyTorchMemEffAttention");
}
