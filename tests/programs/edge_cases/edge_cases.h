/* Small programs for the driver double. Each covers one edge case and checks its own bytes. A block
 * is BLOCK_BYTES long, and holds one value throughout. */
#ifndef EDGE_CASES_H
#define EDGE_CASES_H

#include "doubles/driver/double.h"
#include "doubles/driver/observer.h"
#include "ebbtide/cuda.h"

#include <stdbool.h>

enum { PAGE_BYTES = 65536, BLOCK_BYTES = 16 * PAGE_BYTES };

typedef struct {
    const char *name;
    void (*run)(void);
} edge_case;

/* Each ends with an entry of zeros. */
extern const edge_case plain_cases[], framework_cases[], collective_cases[];
extern const edge_case gpu_cases[], gpu_framework_cases[];
extern const edge_case blocker_cases[], plain_blocker_cases[], host_page_cases[];
extern const edge_case rebuild_cases[], overlap_cases[];

#define EXPECT(condition) ((condition) ? (void)0 : fail_check(#condition, __FILE__, __LINE__))
#define OK(call) EXPECT((call) == CUDA_SUCCESS)
_Noreturn void fail_check(const char *what, const char *file, int line);

extern CUcontext first_context;
extern CUfunction check_kernel;

/* Loads the kernels into the current context. */
void load_kernels(void);
CUstream new_stream(void);

/* Kernels, launched as dependent ones. A check that finds another value ends the program. */
void fill(CUdeviceptr block, uint32_t value, CUstream stream);
void check(CUdeviceptr block, uint32_t value, CUstream stream);

/* A fill that is launched through no public entry point, so that ebbtide does not see it. */
void fill_unseen(CUdeviceptr block, uint32_t value, CUstream stream);

/* The same kernels, given the address in a form that no scan finds. */
void fill_hidden(CUdeviceptr block, uint32_t value, CUstream stream);
void check_hidden(CUdeviceptr block, uint32_t value, CUstream stream);

/* Copies a whole block with a driver function that ebbtide does not know. */
void copy_by_new_function(CUdeviceptr to, CUdeviceptr from, CUstream stream);

/* Has the double call this on entering and leaving each function. */
void observe_calls(void (*call)(dbl_call_note *note));

/* As a framework does these, on the first GPU. The last two are ops. */
CUdeviceptr take(CUstream stream);
void give(CUdeviceptr block);
CUdeviceptr make(uint32_t value);
void use(const char *name, CUdeviceptr block, uint32_t value);

#endif
