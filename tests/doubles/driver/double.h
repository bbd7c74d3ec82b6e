/* Controls the strict double of libcuda.so.1. Link with it and call cuda_double_control, or look
 * that name up with dlsym: a real driver has none.
 *
 * Work runs inside the driver call that has to wait for it, and otherwise as late as is legal.
 * Device addresses cannot be dereferenced. Misuse that a driver would answer with a code gets that
 * code. Misuse that a GPU might let pass prints one line, "cuda double: RULE: ...", and ends the
 * process with CUDA_DOUBLE_VIOLATION. The rules:
 *   race      two uses of the same physical bytes, one a write, that nothing orders
 *   overlap   the same through two aliases, ordered only as a dependent launch is
 *   window    a kernel reads bytes that were written through another alias since its own was mapped
 *   pending   memory is unmapped, barred or freed before the host has waited for its users
 *   callback  a driver call from a kernel, a host function or a CUPTI callback
 *   deadlock  the host waits for work that is held up, and no thread lets that go on
 * Work is held up by cuStreamWaitValue32, or by a kernel that `hold` was given. What lets it go on
 * orders nothing, so bytes that are handed over in that way alone count as a race.
 *
 * Times are simulated. Each device has one queue for copies out and one for copies in, which all
 * streams share. Copies go in the order in which they can start, and none gets in between two that
 * follow each other at once. That, and the codes of the virtual memory API, are as on an H100.
 *
 * Settings are environment variables, CUDA_DOUBLE_ and then (with the default):
 *   SEED (1)               of the schedule
 *   VERSION (13000)        of CUDA; cuGetProcAddress gives nothing newer
 *   DEVICES (1)            with 0, cuInit gives CUDA_ERROR_NO_DEVICE
 *   NO_PEERS (0)           1 lets no device map another's memory
 *   DEVICE_BYTES (16 GiB)  of each device
 *   PINNED_BYTES (16 GiB)  pinned memory and host-located handles together
 *   MAPPINGS (500000)      accessible at once
 *   GRANULARITY (2 MiB)    a power of two from 4 KiB
 *   NO_HOST_HANDLES (0)    1 refuses HOST and HOST_NUMA, 2 refuses HOST alone
 *   FREE_WAITS (0)         1 lets cuMemFree and cuMemFreeHost wait, as today's drivers do
 *   LATE_DOWNLOADS (0)     1 lets an asynchronous copy to pageable memory return before it is done
 *   POISON (165)           the byte that new memory holds
 *   BLANK_DOWNLOADS (0)    N makes each copy of N bytes or more to pageable memory give zeros. So a
 *                          kernel that computes nothing seems to give the same result each time
 *   DRY_COPIES (0)         1 lets copies within device and pinned memory move no bytes, so that
 *                          they take only their simulated time
 *   CONTEXT_BYTES (0)      in use on each device from the start; an H100 has about 700 MiB
 *   READY_PERCENT (25)     how often a query finds unfinished work finished; a thread's 12th
 *                          query in a row always does, unless the work is held up
 *   DEADLOCK_MS (5000)     how long the host waits for another thread to release held work
 *   KERNEL_NS (20000)      the simulated time of a kernel
 *   LATENCY_NS (5000)      the simulated latency of a copy
 *   LINK_BYTES_PER_S       the simulated rate of a copy, in digits (25e9)
 *   LINK_IN_BYTES_PER_S    the rate to the device, if it differs; H100: 47e9 out and 39e9 in
 *   DUPLEX_PERCENT (100)   of its rate, for a copy that overlaps one the other way; H100: 67
 *   MAPPING_TIMES (0)      1 makes the virtual memory API take as long as on an H100
 *   NULL_LAUNCH (0)        1 makes cuLaunchKernel and cuLaunchKernelEx return at once
 *   FAIL                   "N" fails the Nth call, and "N+" all from then on; "cuMemMap:N" and
 *                          "cuMemMap:N+" count one export alone. Name lookups never fail.
 *   FAIL_CODE              the code; by default 2 from calls that take memory, else 999
 *   REPORT                 a file that gets the counters and the calls by name at exit, as JSON
 * and for the double of libcupti:
 *   CUPTI_VERSION (130001)
 *   CUPTI_DROP (0)         N drops every Nth record of a kernel, copy or set
 *   CUPTI_ZERO (0)         N gives every Nth such record no times
 *   CUPTI_INCOMPLETE (0)   1 ends each buffer of a forced flush with an incomplete record
 *   CUPTI_TAKEN (0)        1 acts as if another tool had subscribed */
#ifndef CUDA_DOUBLE_H
#define CUDA_DOUBLE_H

#include <cuda.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

enum { CUDA_DOUBLE_VIOLATION = 86 };

typedef struct {
    size_t offset, size;
} cuda_double_param;

typedef struct {
    const char *name;
    /* Runs once for the whole grid, with the arguments laid out as `params` says. May be NULL. */
    void (*body)(const void *arguments);
    const cuda_double_param *params;
    size_t param_count;
    uint64_t duration_ns; /* 0 for KERNEL_NS */
} cuda_double_kernel;

typedef struct {
    uint64_t device_bytes, peak_device_bytes; /* over all devices */
    uint64_t host_bytes, peak_host_bytes;     /* pinned memory and host-located handles */
    uint64_t events, streams, mappings, handles, reservations; /* that exist now */
    uint64_t calls, failed_calls;                              /* the latter by FAIL */
    uint64_t kernels, copied_bytes;                            /* that have run */
    uint64_t schedule;                                         /* a hash of the order they ran in */
    uint64_t records;                                          /* the size of our own bookkeeping */

    /* The program's own copies that waited in a queue behind another stream's, and for how long in
     * all. They are those on a default stream, or on one that has had a kernel. */
    uint64_t delayed_copies, copy_delay_ns;

    /* Host memory that was pinned by threads which launch kernels, then or later. */
    uint64_t launchers_host_bytes;
} cuda_double_counters;

typedef struct {
    /* Makes a kernel known to every module and library, whatever their images hold. The definition
     * is copied. A name that was never defined gives a kernel that does nothing, and whose
     * ParamInfo calls give CUDA_ERROR_NOT_SUPPORTED. */
    void (*define)(const cuda_double_kernel *kernel);

    /* For bodies: each declares an access and moves the bytes. With NULL for the host's side, it
     * only declares. A range may span mappings. One that is not accessible reads as poison, and
     * leaves the context with CUDA_ERROR_ILLEGAL_ADDRESS. */
    void (*read)(CUdeviceptr address, void *into, size_t size);
    void (*write)(CUdeviceptr address, const void *from, size_t size);

    /* Declares that the CPU is about to use pinned memory. Other memory is ignored. */
    void (*host_access)(const void *address, size_t size, int writes);

    /* Launches through no public entry point. CUPTI gets a record of it, and no callback. */
    CUresult (*launch_unseen)(CUfunction function, CUstream stream, void **params);

    void (*count)(cuda_double_counters *counters);
    uint64_t (*calls)(const char *name); /* of one export, such as "cuMemAlloc_v2" */

    /* Replaces the setting FAIL, counting from now. NULL fails nothing. */
    void (*fail)(const char *which);

    /* Later launches of the named kernel hold up their streams until `is_ready` gives true for
     * their arguments. It may be called at any time, and may not call the driver. */
    void (*hold)(const char *name, int (*is_ready)(const void *arguments));
} cuda_double;

__attribute__((visibility("default"))) const cuda_double *cuda_double_control(void);

#ifdef __cplusplus
}
#endif

#endif
