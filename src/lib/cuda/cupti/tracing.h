/* Tracing with CUPTI: when each kernel, copy and memset ran, and which op queued it. Any failure is
 * recorded as missing data, and the program continues. */
#ifndef EBB_LIB_CUDA_CUPTI_TRACING_H
#define EBB_LIB_CUDA_CUPTI_TRACING_H

/* Call after cuInit has succeeded: once in a recorded process, or around each in-memory recording
 * that auto-planning makes. */
void ebb_cupti_start(void);
void ebb_cupti_stop(void);

/* Delivers the records of finished work, without waiting for the GPU. Call at the end of a step,
 * with no lock held. */
void ebb_cupti_flush(void);

/* Call once at exit, after synchronizing with the GPU, and not in a forked child. */
void ebb_cupti_finish(void);

/* What dlsym should return for a symbol that starts with "cupti": `real`, or a wrapper that detects
 * another user of CUPTI. */
void *ebb_cupti_substitute(const char *name, void *real);

/* The program is about to use CUPTI itself. CUPTI allows only one user, so we stop. */
void ebb_cupti_yield_to(const char *function, const char *user);

#endif
