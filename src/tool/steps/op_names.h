/* What an op's name says about it: whether it may be run a second time to rebuild its outputs, and
 * whether it may write more than the trace shows. */
#ifndef EBB_TOOL_STEPS_OP_NAMES_H
#define EBB_TOOL_STEPS_OP_NAMES_H

#include <stdbool.h>

typedef struct {
    bool allowed;    /* on the list of ops that may be replayed */
    bool from_aten;  /* one of PyTorch's own, which write only what they say or allocate */
    bool in_place;   /* it changes an argument */
    bool statistics; /* it updates running statistics, and does not say so */
    bool compiled;   /* a kernel that torch.compile generated */
} ebb_op_traits;

ebb_op_traits ebb_op_traits_of(const char *name);

#endif
