/* Stubs of cuDNN's batch norm and its backend API, which offers the same three engines for every
 * graph. */
#include "library_stub.h"

#include <stdlib.h>

enum {
    ENGINEHEUR_RESULTS = 202,
    ENGINECFG_ENGINE = 300,
    ENGINECFG_WORKSPACE_SIZE = 303,
    ENGINECFG_SHARED_MEMORY_USED = 304,
    EXECUTION_PLAN_ENGINE_CONFIG = 401,
    EXECUTION_PLAN_WORKSPACE_SIZE = 402,
    OPERATIONGRAPH_ENGINE_GLOBAL_COUNT = 802,
    VARIANT_PACK_DATA_POINTERS = 1001,
    VARIANT_PACK_WORKSPACE = 1003,
    ENGINE_GLOBAL_INDEX = 1301,
    ENGINES = 3,
};

/* The first is both the heuristic's choice and the fastest. Only a benchmark tries the others. */
static const struct {
    const char *name;
    int64_t workspace_bytes;
    uint64_t duration_ns;
} engines[ENGINES] = {
    {"cudnn_engine", 1 << 20, 20000},
    {"cudnn_engine_in_place", 0, 2000000},
    {"cudnn_engine_roomily", 256 << 20, 1000000},
};

typedef struct {
    int64_t engine;
    library_arguments arguments;
} descriptor;

CREATES(cudnnCreate, sizeof(library_handle))
CREATES(cudnnCreateTensorDescriptor, 1)
DESTROYS(cudnnDestroyTensorDescriptor)
DESTROYS(cudnnBackendDestroyDescriptor)
SUCCEEDS(cudnnBackendFinalize)
SUCCEEDS(cudnnSetTensorNdDescriptor)

EXPORT int cudnnSetStream(library_handle *handle, cudaStream_t stream) {
    handle->stream = stream;
    return 0;
}

EXPORT int cudnnGetStream(const library_handle *handle, cudaStream_t *stream) {
    *stream = handle->stream;
    return 0;
}

EXPORT int cudnnBackendExecute(const library_handle *handle, const descriptor *plan,
                               const descriptor *pack) {
    library_arguments arguments = pack->arguments;
    if (!engines[plan->engine].workspace_bytes)
        arguments.workspace = NULL;
    return library_launch(engines[plan->engine].name, engines[plan->engine].duration_ns,
                          handle->stream, arguments);
}

#pragma GCC diagnostic ignored "-Wunused-parameter"
/* NOLINTBEGIN(misc-unused-parameters) */

EXPORT int cudnnBackendCreateDescriptor(int kind, void **made) {
    return library_create(made, sizeof(descriptor));
}

EXPORT int cudnnBackendSetAttribute(descriptor *of, int attribute, int type, int64_t count,
                                    void *const *values) {
    if (attribute == ENGINECFG_ENGINE || attribute == EXECUTION_PLAN_ENGINE_CONFIG)
        of->engine = ((const descriptor *)values[0])->engine;
    if (attribute == ENGINE_GLOBAL_INDEX)
        of->engine = *(const int64_t *)values % ENGINES;
    if (attribute == VARIANT_PACK_WORKSPACE)
        of->arguments.workspace = values[0];
    for (int64_t i = 0; attribute == VARIANT_PACK_DATA_POINTERS && i < count; i++)
        of->arguments.operands[i % LIBRARY_OPERANDS] = values[i];
    return 0;
}

/* Every other list, such as an engine's knobs and notes, is empty. */
EXPORT int cudnnBackendGetAttribute(const descriptor *of, int attribute, int type, int64_t wanted,
                                    int64_t *count, void *values) {
    descriptor **others = values;
    int64_t found = 1, *number = values;
    if (attribute == ENGINEHEUR_RESULTS) {
        found = wanted && wanted < ENGINES ? wanted : ENGINES;
        for (int64_t i = 0; wanted && i < found; i++)
            others[i]->engine = i;
    } else if (attribute == ENGINECFG_ENGINE || attribute == EXECUTION_PLAN_ENGINE_CONFIG) {
        others[0]->engine = of->engine;
    } else if (attribute == ENGINECFG_WORKSPACE_SIZE ||
               attribute == EXECUTION_PLAN_WORKSPACE_SIZE) {
        *number = engines[of->engine].workspace_bytes;
    } else if (attribute == ENGINECFG_SHARED_MEMORY_USED) {
        *(int32_t *)values = 0;
    } else if (attribute == ENGINE_GLOBAL_INDEX) {
        *number = of->engine;
    } else if (attribute == OPERATIONGRAPH_ENGINE_GLOBAL_COUNT) {
        *number = ENGINES;
    } else {
        found = 0;
    }
    if (count)
        *count = found;
    return 0;
}

#define NORM const library_handle *handle, int mode

EXPORT int cudnnGetBatchNormalizationForwardTrainingExWorkspaceSize(NORM, int ops, void *x, void *z,
                                                                    void *y, void *scale,
                                                                    void *activation,
                                                                    size_t *size_bytes) {
    *size_bytes = 0;
    return 0;
}

EXPORT int cudnnGetBatchNormalizationBackwardExWorkspaceSize(NORM, int ops, void *x, void *y,
                                                             void *dy, void *dz, void *dx,
                                                             void *scale, void *activation,
                                                             size_t *size_bytes) {
    *size_bytes = 0;
    return 0;
}

EXPORT int cudnnGetBatchNormalizationTrainingExReserveSpaceSize(NORM, int ops, void *activation,
                                                                void *x, size_t *size_bytes) {
    *size_bytes = 0;
    return 0;
}

EXPORT int cudnnBatchNormalizationForwardInference(NORM, void *alpha, void *beta, void *x_shape,
                                                   void *x, void *y_shape, void *y) {
    return library_launch("batch_norm", 0, handle->stream, (library_arguments){y, NULL, {x}});
}

EXPORT int cudnnBatchNormalizationForwardTrainingEx(NORM, int ops, void *alpha, void *beta,
                                                    void *x_shape, void *x, void *z_shape, void *z,
                                                    void *y_shape, void *y) {
    return library_launch("batch_norm", 0, handle->stream, (library_arguments){y, NULL, {x}});
}

EXPORT int cudnnBatchNormalizationBackwardEx(NORM, int ops, void *alpha, void *beta,
                                             void *scale_alpha, void *scale_beta, void *x_shape,
                                             void *x, void *y_shape, void *y, void *dy_shape,
                                             void *dy, void *dz_shape, void *dz, void *dx_shape,
                                             void *dx) {
    return library_launch("batch_norm_backward", 0, handle->stream,
                          (library_arguments){dx, NULL, {x, dy}});
}

/* NOLINTEND(misc-unused-parameters) */
