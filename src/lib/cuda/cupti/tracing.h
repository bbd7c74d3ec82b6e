/* CUPTI: when each kernel, copy and set ran, joined to the op that queued it. Whatever goes wrong
 * is recorded as a gap, and the program goes on. */
#ifndef EBB_LIB_CUDA_CUPTI_TRACING_H
#define EBB_LIB_CUDA_CUPTI_TRACING_H

/* Called after the driver's cuInit has succeeded: once in a process that is being recorded, or as
 * each take begins, with a stop as it ends. */
void ebb_cupti_start(void);
void ebb_cupti_stop(void);

/* Hands over what has finished, without waiting for the GPU. Called at each step mark, and never
 * under a lock. */
void ebb_cupti_flush(void);

/* Called once at exit, after the GPU has been waited for, and not in a forked child. */
void ebb_cupti_finish(void);

/* What dlsym should give the program for a symbol whose name begins with "cupti", given the real
 * one: a wrapper that notices a rival user of CUPTI, or `real`. */
void *ebb_cupti_substitute(const char *name, void *real);

#endif
