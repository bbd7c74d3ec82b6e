/* Hooks for the driver functions that launch kernels. */
#include "base/alloc.h"
#include "lib/cuda/interpose/hooks.h"

CUresult ebb_on_launch(const ebb_hook *hook, ebb_word *a) {
    return ebb_hook_launch(hook, a,
                           &(ebb_gpu_launch){EBB_LAUNCH_KERNEL, .function = (void *)a[0],
                                             (void **)a[9], (void **)a[10]});
}

CUresult ebb_on_launch_cooperative(const ebb_hook *hook, ebb_word *a) {
    return ebb_hook_launch(
        hook, a, &(ebb_gpu_launch){EBB_LAUNCH_KERNEL, .function = (void *)a[0], (void **)a[9]});
}

/* A programmatic dependent launch starts before the previous kernel ends, and may miss what that
 * kernel writes through another address of the same page. This launches without that attribute. */
static CUresult launch_serialized(const ebb_hook *hook, ebb_word *a) {
    CUlaunchConfig config = *(const CUlaunchConfig *)a[0];
    CUlaunchAttribute *attributes = EBB_NEW(CUlaunchAttribute, config.numAttrs);
    for (unsigned i = 0; i < config.numAttrs; i++) {
        attributes[i] = config.attrs[i];
        if (attributes[i].id == CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION)
            attributes[i].value.programmaticStreamSerializationAllowed = 0;
    }
    config.attrs = attributes;
    ebb_word words[EBB_WORDS] = {(ebb_word)&config, a[1], a[2], a[3]};
    CUresult result = ebb_forward(hook, words);
    free(attributes);
    return result;
}

CUresult ebb_on_launch_ex(const ebb_hook *hook, ebb_word *a) {
    const CUlaunchConfig *config = (const CUlaunchConfig *)a[0];
    if (!config)
        return ebb_forward(hook, a);
    ebb_gpu_launch launch = {EBB_LAUNCH_KERNEL,     hook->name,   config->hStream,
                             hook->per_thread,      (void *)a[1], (void **)a[2],
                             .extra = (void **)a[3]};
    CUresult result = ebb_launch_begin(&launch);
    if (result != CUDA_SUCCESS)
        return result;
    result = launch.after_reuse && config->numAttrs && config->attrs ? launch_serialized(hook, a)
                                                                     : ebb_forward(hook, a);
    ebb_launch_end(&launch);
    return result;
}

CUresult ebb_on_unknown(const ebb_hook *hook, ebb_word *a) {
    return ebb_hook_launch(hook, a, &(ebb_gpu_launch){.kind = EBB_LAUNCH_UNKNOWN});
}
