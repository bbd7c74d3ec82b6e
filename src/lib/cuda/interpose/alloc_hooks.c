/* Hooks for the driver functions that allocate, free and export memory. */
#include "lib/cuda/interpose/driver_alloc.h"
#include "lib/cuda/interpose/hooks.h"
#include "lib/cuda/tracking/pointer_tables.h"

enum { PITCH_BYTES = 512 };

static ebb_alloc_ordering ordering_of(const ebb_hook *hook, const ebb_word *a) {
    return (ebb_alloc_ordering){hook->stream != EBB_NO_STREAM, hook->per_thread,
                                ebb_hook_stream(hook, a)};
}

CUresult ebb_on_alloc(const ebb_hook *hook, ebb_word *a) {
    CUdeviceptr *address = (CUdeviceptr *)a[0];
    ebb_alloc_ordering ordering = ordering_of(hook, a);
    CUresult result;
    if (ebb_driver_mem_alloc(address, a[1], ordering, &result))
        return result;
    result = ebb_forward(hook, a);
    if (result == CUDA_SUCCESS && a[1])
        ebb_driver_mem_note_alloc(*address, a[1], ordering, true);
    return result;
}

CUresult ebb_on_alloc_pitch(const ebb_hook *hook, ebb_word *a) {
    CUdeviceptr *address = (CUdeviceptr *)a[0];
    size_t *pitch = (size_t *)a[1], own_pitch = ebb_round_up(a[2], PITCH_BYTES), size_bytes;
    ebb_alloc_ordering ordering = ordering_of(hook, a);
    CUresult result;
    if (pitch && !__builtin_mul_overflow(own_pitch, a[3], &size_bytes) &&
        ebb_driver_mem_alloc(address, size_bytes, ordering, &result)) {
        *pitch = own_pitch;
        return result;
    }
    result = ebb_forward(hook, a);
    if (result == CUDA_SUCCESS && pitch)
        ebb_driver_mem_note_alloc(*address, *pitch * a[3], ordering, true);
    return result;
}

CUresult ebb_on_alloc_other(const ebb_hook *hook, ebb_word *a) {
    CUresult result = ebb_forward(hook, a);
    if (result == CUDA_SUCCESS && a[1])
        ebb_driver_mem_note_alloc(*(const CUdeviceptr *)a[0], a[1], ordering_of(hook, a), false);
    return result;
}

CUresult ebb_on_alloc_pinned(const ebb_hook *hook, ebb_word *a) {
    CUresult result = ebb_forward(hook, a);
    if (result == CUDA_SUCCESS && a[1])
        ebb_note_pinned(*(const uintptr_t *)a[0], a[1]);
    return result;
}

CUresult ebb_on_free(const ebb_hook *hook, ebb_word *a) {
    CUresult result;
    return ebb_driver_mem_free(a[0], ordering_of(hook, a), &result) ? result : ebb_forward(hook, a);
}

CUresult ebb_on_handle_create(const ebb_hook *hook, ebb_word *a) {
    CUresult result = ebb_forward(hook, a);
    const CUmemAllocationProp *kind = (const CUmemAllocationProp *)a[2];
    if (result == CUDA_SUCCESS && kind->location.type == CU_MEM_LOCATION_TYPE_DEVICE)
        ebb_driver_mem_note_handle(kind->location.id, *(const ebb_vmm_handle *)a[0], a[1]);
    return result;
}

CUresult ebb_on_handle_release(const ebb_hook *hook, ebb_word *a) {
    ebb_driver_mem_note_release(a[0]);
    return ebb_forward(hook, a);
}

CUresult ebb_on_export(const ebb_hook *hook, ebb_word *a) {
    return ebb_driver_mem_export(a[1], hook->name) ? ebb_forward(hook, a)
                                                   : CUDA_ERROR_NOT_SUPPORTED;
}
