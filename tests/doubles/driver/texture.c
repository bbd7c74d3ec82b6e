/* Textures and tensor maps over linear memory. Nothing is kept of a texture: a test's kernel reads
 * the block by a hidden address instead, and any texture reference will do. */
#include "entry_points.h"

#pragma GCC diagnostic ignored "-Wdeprecated-declarations" /* texture references */

DBL_ENTRY(cuTexObjectCreate, 5000, DBL_CONTEXT,
          (CUtexObject * texture, const CUDA_RESOURCE_DESC *resource,
           const CUDA_TEXTURE_DESC *sampling, const CUDA_RESOURCE_VIEW_DESC *view),
          (texture, resource, sampling, view)) {
    static CUtexObject count;
    DBL_REQUIRE(texture && resource && sampling && !view, INVALID_VALUE);
    DBL_REQUIRE(resource->resType == CU_RESOURCE_TYPE_LINEAR ||
                    resource->resType == CU_RESOURCE_TYPE_PITCH2D,
                NOT_SUPPORTED);
    *texture = ++count;
    return CUDA_SUCCESS;
}

DBL_ENTRY(cuTexRefSetAddress_v2, 3020, DBL_CONTEXT,
          (size_t * offset, CUtexref reference, CUdeviceptr address, size_t size),
          (offset, reference, address, size)) {
    (void)reference;
    DBL_REQUIRE(address && size, INVALID_VALUE);
    if (offset)
        *offset = 0;
    return CUDA_SUCCESS;
}

DBL_ENTRY(cuTexRefSetAddress2D_v3, 4010, DBL_CONTEXT,
          (CUtexref reference, const CUDA_ARRAY_DESCRIPTOR *shape, CUdeviceptr address,
           size_t pitch),
          (reference, shape, address, pitch)) {
    (void)reference;
    DBL_REQUIRE(shape && address && pitch, INVALID_VALUE);
    return CUDA_SUCCESS;
}

/* The first word is the address, as on an H100. The rest describe nothing. */
DBL_ENTRY(cuTensorMapEncodeTiled, 12000, DBL_INIT,
          (CUtensorMap * map, CUtensorMapDataType type, cuuint32_t rank, void *address,
           const cuuint64_t *sizes, const cuuint64_t *strides, const cuuint32_t *box,
           const cuuint32_t *steps, CUtensorMapInterleave interleave, CUtensorMapSwizzle swizzle,
           CUtensorMapL2promotion promotion, CUtensorMapFloatOOBfill fill),
          (map, type, rank, address, sizes, strides, box, steps, interleave, swizzle, promotion,
           fill)) {
    DBL_REQUIRE(map && address && (uintptr_t)address % 16 == 0, INVALID_VALUE);
    DBL_REQUIRE(rank && rank <= 5 && sizes && box && steps && (strides || rank == 1),
                INVALID_VALUE);
    *map = (CUtensorMap){{(uintptr_t)address, type, rank, interleave, swizzle, promotion, fill}};
    return CUDA_SUCCESS;
}
