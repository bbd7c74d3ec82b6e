/* The callbacks through which the libcuda double reports calls and work to the libcupti double. */
#ifndef CUDA_DOUBLE_OBSERVER_H
#define CUDA_DOUBLE_OBSERVER_H

#include <cuda.h>
#include <stdbool.h>
#include <stdint.h>

#define DBL_EXPORT __attribute__((visibility("default")))

typedef enum {
    DBL_KERNEL,
    DBL_COPY,
    DBL_SET,
    DBL_HOST_FUNCTION,
    DBL_ALLOCATE,
    DBL_FREE,
    DBL_WORD, /* a wait for one, or a write */
} dbl_work_kind;

typedef enum { DBL_PAGEABLE, DBL_PINNED, DBL_DEVICE } dbl_place;

/* A piece of work. Its times are simulated, on CLOCK_MONOTONIC. */
typedef struct {
    dbl_work_kind kind;
    const char *name; /* lasts as long as the process */
    uint64_t start_ns, end_ns, bytes;
    uint32_t correlation, device, context, stream, graph;
    uint32_t grid[3], block[3], shared_bytes, value;
    dbl_place to, from;
    void *token; /* from the observer, if it wanted the work when that was queued */
} dbl_record;

typedef struct {
    const char *name, *symbol; /* the latter is a launch's kernel */
    uint32_t callback_id, correlation, context_id;
    CUcontext context;
    bool leaving;
    CUresult result;
    uint64_t start_ns, user_data;
} dbl_call_note;

typedef struct {
    void (*call)(dbl_call_note *note); /* on entry and on return, with no lock held */
    void *(*queued)(const dbl_record *record);
    void (*finished)(const dbl_record *record);
} dbl_observer;

DBL_EXPORT void cuda_double_observe(const dbl_observer *observer);

/* The name of the export with a callback id, or NULL. */
DBL_EXPORT const char *cuda_double_callback_name(uint32_t callback_id);

/* The id that records give for a stream. False if the handle is not one. */
DBL_EXPORT bool cuda_double_stream_id(CUcontext context, CUstream stream, bool per_thread,
                                      uint32_t *id);

/* Runs some queued work, without ordering it before the host. */
DBL_EXPORT void cuda_double_progress(void);

/* The setting CUDA_DOUBLE_<name>. One that is not a number ends the process. */
DBL_EXPORT uint64_t cuda_double_setting(const char *name, uint64_t otherwise);

/* While `from` is not NULL, a driver call on this thread is a violation. */
DBL_EXPORT void cuda_double_forbid_calls(const char *from);

#endif
