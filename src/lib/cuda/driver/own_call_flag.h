/* A thread-local flag that says whose driver call is in progress: the program's or ours. The
 * wrappers pass nested calls straight on, and CUPTI's callback uses it to attribute work. */
#ifndef EBB_LIB_CUDA_DRIVER_OWN_CALL_FLAG_H
#define EBB_LIB_CUDA_DRIVER_OWN_CALL_FLAG_H

typedef enum {
    EBB_CALLER_NONE,    /* no wrapper is active: work queued now bypassed the interposer */
    EBB_CALLER_PROGRAM, /* a wrapper is forwarding the program's call, inside its op */
    EBB_CALLER_OURS,    /* a swap, or a bandwidth measurement */
} ebb_caller;

extern _Thread_local ebb_caller ebb_the_caller __attribute__((tls_model("initial-exec")));

#endif
