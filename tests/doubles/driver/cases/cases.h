/* Small programs that test the doubles of libcuda and libcupti. test_driver_double.py runs them. */
#ifndef CUDA_DOUBLE_CASES_H
#define CUDA_DOUBLE_CASES_H

#include "../double.h"

#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define PAGE ((size_t)2 << 20)

typedef struct {
    const char *name;
    const char *rule; /* that it breaks when run with "misuse", or "-" */
    void (*run)(void);
} test_case;

#define MISUSE(name, rule)                                                                         \
    static void name(void);                                                                        \
    static const test_case *const case_##name __attribute__((used, section("cases"))) =            \
        &(const test_case){#name, rule, name};                                                     \
    static void name(void)
#define CASE(name) MISUSE(name, "-")

/* When false, a case omits the one call that makes it correct. */
extern bool correct_use;

void expect(long found, long wanted, const char *what, const char *file, int line);
#define EQUAL(found, wanted) expect((long)(found), (long)(wanted), #found, __FILE__, __LINE__)
#define OK(call) EQUAL(call, 0)
#define TRUE(condition) EQUAL(!!(condition), 1)

/* A case starts with a current context, two non-blocking streams and two blocks of a page. */
extern const cuda_double *control;
extern CUcontext context;
extern CUstream one, two;
extern CUdeviceptr x, y;

/* The kernel "add": *to = *from + 1, on 32-bit words. */
extern CUfunction add_function;
CUresult add(CUstream stream, CUdeviceptr to, CUdeviceptr from);
void add_dependent(CUstream stream, CUdeviceptr to, CUdeviceptr from);

CUevent mark(CUstream stream);
void order(CUstream first, CUstream second);
uint32_t word_at(CUdeviceptr address); /* after waiting for everything */
cuda_double_counters counters(void);

CUmemAllocationProp located(CUmemLocationType type);
CUmemGenericAllocationHandle create(size_t size);
CUdeviceptr reserve(size_t size);
CUresult allow(CUdeviceptr address, size_t size, CUmemAccess_flags flags);
CUdeviceptr window(CUmemGenericAllocationHandle page);

#endif
