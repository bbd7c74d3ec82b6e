/* Replaces all the CUDA code in a build without CUDA's headers. A framework keeps its own
 * allocator. */
#include "ebbtide/cuda.h"
#include "lib/cuda/entry_points.h"
#include "lib/runtime/settings.h"
#include "protocol/doctor_result.h"

// NOLINTBEGIN(misc-unused-parameters)
#pragma GCC diagnostic ignored "-Wunused-parameter"

#define ADVICE "this ebbtide was built without CUDA; run 'make cuda-headers' and rebuild it"

void ebb_doctor_check_cuda(FILE *file) {
    ebb_doctor_print(file, "driver", EBB_DOCTOR_MISSING,
                     "Install with pip, or run 'make cuda-headers' and rebuild",
                     "this ebbtide was built without CUDA's headers, so it cannot use a GPU");
}

unsigned ebb_cuda_attach(void) {
    const ebb_settings *settings = ebb_settings_get();
    if (settings->for_device && !settings->for_host)
        ebb_exit_with_error(&(ebb_error){ADVICE});
    if (settings->recording || settings->for_device)
        ebb_log("warning: GPU memory is ignored: " ADVICE);
    return 0;
}

ebb_status ebb_cuda_check_enabling(ebb_error *err) {
    return ebb_fail(err, EBB_BAD_INPUT, ADVICE);
}

void ebb_cuda_enable(void) {}

ebb_cuda_answer ebb_cuda_alloc(int device, size_t size_bytes, void *stream, void **block) {
    *block = NULL;
    return EBB_CUDA_DECLINED;
}

size_t ebb_cuda_free(void *block) {
    return 0;
}

size_t ebb_cuda_find(const void *address, void **block) {
    return 0;
}

void ebb_cuda_get_usage(ebb_cuda_usage *usage) {
    *usage = (ebb_cuda_usage){.device = -1};
}

void ebb_cuda_get_usage_on(int device, ebb_cuda_usage *usage) {
    ebb_cuda_get_usage(usage);
}

int ebb_cuda_wants_results(void) {
    return 0;
}

int ebb_cuda_device_of(const void *address) {
    return -1;
}

ebb_gpu_set ebb_gpus_ending_step(void) {
    return 0;
}

void ebb_cuda_use_on(const void *block, void *stream) {}
void ebb_gpus_escape(const void *address) {}
void ebb_cuda_set_origin_callback(ebb_cuda_origin (*origin)(void)) {}
void ebb_cuda_keep(const void *address) {}
void ebb_cuda_note_alloc(int device, const void *block, size_t size_bytes, void *stream) {}
void ebb_cuda_note_free(const void *block) {}
void ebb_cuda_note_pool(int device, int64_t change_bytes) {}
void ebb_cuda_op_begin(const ebb_cuda_op *op) {}
void ebb_cuda_op_end(void) {}
void ebb_cuda_trim(void) {}
void ebb_cuda_end_step_on(int device) {}
void ebb_gpus_step(ebb_gpu_set gpus) {}
// NOLINTEND(misc-unused-parameters)

int ebb_cuda_op_offer_recipe(void) {
    return 0;
}

void ebb_cuda_op_set_recipe(const ebb_recipe *recipe) {
    if (recipe->release)
        recipe->release(recipe->context);
}
