/* One computation, reached in every way that a program can launch a kernel.
 *
 * Word i of `out` becomes a hash of the salt, i, and every word j of each input with j = i modulo
 * the length of `out`. An input that is shorter is repeated. So every byte that is read shows in
 * what is written. An input may be `out` itself. */
#ifndef CONFORMANCE_KERNELS_H
#define CONFORMANCE_KERNELS_H

#include "driver.h"

typedef struct {
    CUdeviceptr out, a, b;
    uint32_t out_words, a_words, b_words, salt;
} fold_arguments;

void load_kernels(void);

/* In the way that the options say. */
void launch_fold(const fold_arguments *arguments, CUstream stream);

/* With the arguments in device memory. */
void launch_fold_from_table(CUdeviceptr table, CUstream stream);

void launch_fold_unseen(const fold_arguments *arguments, CUstream stream);

#endif
