/* What the cases with rebuilds share: tensors that hold one value throughout, and their kernels. */
#ifndef EDGE_CASES_REBUILDS_H
#define EDGE_CASES_REBUILDS_H

#include "edge_cases.h"

typedef struct {
    CUdeviceptr address;
    uint32_t size_bytes, value;
} uniform_tensor;

/* Expects the tensor's value, and then writes `next` if that differs. */
typedef struct {
    uniform_tensor tensor;
    uint32_t next;
    uint32_t hidden; /* the address is inverted, so that no scan finds it */
} probe_arguments;

/* A way to reach a tensor that the recording did not show. `share` gives its address away, and may
 * be NULL. `touch` reads it, or gives it the value `next` if that differs. */
typedef struct {
    const char *name;
    void (*share)(const uniform_tensor *tensor);
    void (*touch)(const uniform_tensor *tensor, uint32_t next);
    bool in_op; /* `touch` runs inside an op of the usual step */
} access_route;

extern const access_route access_routes[]; /* ends with an entry of zeros */

extern CUstream step_stream, other_stream;
extern CUevent after_original; /* on the step's stream, after the op that the plan replays */
extern CUfunction probe_kernel;
extern uniform_tensor workspace;
extern ebb_cuda_origin running_code;

void prepare_routes(void);

static inline void *pointer_to(const uniform_tensor *tensor) {
    return (void *)(uintptr_t)tensor->address;
}

void probe(const uniform_tensor *tensor, uint32_t next, bool hidden, CUstream stream);

/* The same, as an op that names the tensor. */
void probe_in_op(const char *name, const uniform_tensor *tensor, uint32_t next, CUstream stream);

void run_probe(const probe_arguments *arguments); /* for a kernel's body */
CUfunction new_kernel(const char *name, void (*body)(const void *), size_t argument_bytes);
void launch_with(CUfunction kernel, void *argument, CUstream stream);

/* Later work on the first stream comes after the second's work so far. */
void order_after(CUstream waiter, CUstream stream);

#endif
