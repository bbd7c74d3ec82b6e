/* Stubs of the matrix products of cuBLAS and cuBLASLt, in single and half precision. Unused
 * trailing arguments are left undeclared. */
#include "library_stub.h"

#include <stdlib.h>
#include <string.h>

enum { HEURISTIC_RESULT_BYTES = 96 };

CREATES(cublasCreate_v2, sizeof(library_handle))
CREATES(cublasLtMatmulDescCreate, 1)
CREATES(cublasLtMatmulPreferenceCreate, 1)
CREATES(cublasLtMatrixLayoutCreate, 1)
DESTROYS(cublasDestroy_v2)
DESTROYS(cublasLtMatmulDescDestroy)
DESTROYS(cublasLtMatmulPreferenceDestroy)
DESTROYS(cublasLtMatrixLayoutDestroy)
SUCCEEDS(cublasLtMatmulDescSetAttribute)
SUCCEEDS(cublasLtMatmulPreferenceSetAttribute)
SUCCEEDS(cublasLtMatrixLayoutSetAttribute)
SUCCEEDS(cublasSetMathMode)
SUCCEEDS(cublasSetPointerMode_v2)

EXPORT int cublasGetMathMode(const library_handle *handle, int *mode) {
    (void)handle;
    return *mode = 0;
}

EXPORT int cublasGetPointerMode_v2(const library_handle *handle, int *mode) {
    return cublasGetMathMode(handle, mode);
}

/* As in the real library, this forgets the workspace. */
EXPORT int cublasSetStream_v2(library_handle *handle, cudaStream_t stream) {
    *handle = (library_handle){.stream = stream};
    return 0;
}

EXPORT int cublasSetWorkspace_v2(library_handle *handle, void *workspace) {
    handle->workspace = workspace;
    return 0;
}

static int multiply(const library_handle *handle, const void *a, const void *b, const void *c) {
    return library_launch("gemm", 0, handle->stream,
                          (library_arguments){c, handle->workspace, {a, b}});
}

#pragma GCC diagnostic ignored "-Wunused-parameter"
/* NOLINTBEGIN(misc-unused-parameters) */

#define SHAPE const library_handle *handle, int a_op, int b_op, int m, int n, int k, void *alpha

EXPORT int cublasSgemm_v2(SHAPE, void *a, int lda, void *b, int ldb, void *beta, void *c) {
    return multiply(handle, a, b, c);
}

EXPORT int cublasGemmEx(SHAPE, void *a, int a_type, int lda, void *b, int b_type, int ldb,
                        void *beta, void *c) {
    return multiply(handle, a, b, c);
}

EXPORT int cublasSgemmStridedBatched(SHAPE, void *a, int lda, int64_t a_stride, void *b, int ldb,
                                     int64_t b_stride, void *beta, void *c) {
    return multiply(handle, a, b, c);
}

EXPORT int cublasGemmStridedBatchedEx(SHAPE, void *a, int a_type, int lda, int64_t a_stride,
                                      void *b, int b_type, int ldb, int64_t b_stride, void *beta,
                                      void *c) {
    return multiply(handle, a, b, c);
}

EXPORT int cublasSgemv_v2(const library_handle *handle, int op, int m, int n, void *alpha, void *a,
                          int lda, void *x, int x_step, void *beta, void *y) {
    return multiply(handle, a, x, y);
}

EXPORT int cublasSdot_v2(const library_handle *handle, int n, void *x, int x_step, void *y,
                         int y_step, void *result) {
    return multiply(handle, x, y, result);
}

EXPORT int cublasLtMatmulAlgoGetHeuristic(void *handle, void *product, void *a, void *b, void *c,
                                          void *d, void *preference, int wanted, void *results,
                                          int *found) {
    memset(results, 0, HEURISTIC_RESULT_BYTES);
    *found = 1;
    return 0;
}

EXPORT int cublasLtMatmul(void *handle, void *product, void *alpha, void *a, void *a_layout,
                          void *b, void *b_layout, void *beta, void *c, void *c_layout, void *d,
                          void *d_layout, void *algorithm, void *workspace, size_t workspace_bytes,
                          cudaStream_t stream) {
    return library_launch("gemm", 0, stream,
                          (library_arguments){d, workspace_bytes ? workspace : NULL, {a, b, c}});
}

/* NOLINTEND(misc-unused-parameters) */
