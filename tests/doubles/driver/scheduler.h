/* The libcuda double's contexts, streams and queued work, and the vector clocks that order them. A
 * stream with work holds a lane (an index into the clocks), where its work is numbered by ticks. A
 * clock gives, for each lane, the last tick that is known to have ended, and work waits for exactly
 * its clock. All host threads share one clock, since their own synchronization is invisible here.
 */
#ifndef CUDA_DOUBLE_SCHEDULER_H
#define CUDA_DOUBLE_SCHEDULER_H

#include "entry_points.h"

enum { DBL_LANES = 160, DBL_BRANCHES = 16 };

typedef struct {
    uint64_t ns; /* simulated */
    uint32_t at[DBL_LANES];
} dbl_clock;

extern dbl_clock dbl_host;

void dbl_merge_clock(dbl_clock *clock, const dbl_clock *other);

typedef struct dbl_context dbl_context;

/* A place in a capture: how many nodes of each of its streams come before. */
typedef struct {
    uint64_t id; /* 0 outside any */
    uint32_t nodes[DBL_BRANCHES];
} dbl_branch;

typedef struct {
    CUstream handle;
    dbl_context *context;
    uint32_t id, lane; /* the lane is EBB_NONE before any work */
    unsigned flags;
    int priority;
    bool has_kernels;
    bool implicit;         /* the legacy stream, or a thread's own */
    dbl_clock clock;       /* what its next work comes after */
    uint32_t overlap_from; /* the first tick that a dependent launch could overlap, or 0 */
    dbl_branch branch;
    uint32_t branch_number; /* among the streams of its capture */
} dbl_stream;

struct dbl_context {
    CUcontext handle;
    uint32_t id, device, retained;
    uint32_t peers; /* a bit for each device */
    bool primary, active;
    CUresult fault;
    size_t limits[CU_LIMIT_MAX];
    dbl_stream *legacy;
    dbl_clock queued;   /* after all its work */
    dbl_clock blocking; /* after all work of its blocking streams */
};

/* Rows of bytes. A copy's side that is pageable is an ordinary pointer. */
typedef struct {
    uint64_t to, from, to_pitch, from_pitch, width, rows;
    uint32_t unit; /* of a set */
} dbl_transfer;

typedef struct dbl_work dbl_work;
struct dbl_work {
    dbl_work *next;
    void (*run)(dbl_work *work);
    dbl_record record;
    dbl_context *context;
    uint64_t serial, duration_ns;
    uint32_t lane, tick;
    bool dependent;
    uint32_t overlap_from; /* ticks of its lane from this one on may still run when it starts */
    dbl_transfer transfer;
    union {
        void (*body)(const void *arguments);
        CUhostFn function;
    };
    void *user_data;
    int (*is_ready)(const void *payload); /* if it can be held up */
    dbl_clock clock;
    size_t payload_bytes;
    _Alignas(16) unsigned char payload[]; /* arguments, or a staged source */
};

/* The work that is running, and a count that orders the queueing of work and changes of mappings.
 */
extern dbl_work *dbl_running;
extern uint64_t dbl_serial;

dbl_work *dbl_work_new(dbl_work_kind kind, void (*run)(dbl_work *), size_t payload_bytes);

/* Takes the work, and queues or captures it. */
CUresult dbl_submit(dbl_stream *stream, dbl_work *work);

/* The stream's next work comes after the clock. */
void dbl_stream_after(dbl_stream *stream, const dbl_clock *clock);

/* What work queued now would come after. It orders streams by the legacy rule as work would. */
const dbl_clock *dbl_stream_mark(dbl_stream *stream);

void dbl_lane_release(uint32_t lane);

/* The host waits for a clock, or asks whether it has passed. */
void dbl_wait(const dbl_clock *clock);
bool dbl_poll(const dbl_clock *clock);

/* Runs all work that is not blocked, without ordering it before the host. */
void dbl_run_all(void);

/* Advances the host's simulated time. */
void dbl_advance_host_time(uint64_t ns);

/* copy_queues.c. Gives a copy over the link its times, which begin no sooner than its stream's. */
void dbl_queue_copy(const dbl_stream *stream, dbl_record *record);

/* context.c */
dbl_context *dbl_current(void);
CUresult dbl_check_current(void);
CUresult dbl_check_device(CUdevice device);

/* stream.c. Finding a stream reports its context's fault. */
dbl_stream *dbl_stream_new(dbl_context *context, unsigned flags, bool implicit);
CUresult dbl_find_stream(CUstream handle, dbl_stream **stream);
CUresult dbl_synchronize(dbl_stream *stream);
void dbl_drop_streams(const dbl_context *context);

/* event.c */
void dbl_drop_events(const dbl_context *context);

/* capture.c. A failed check invalidates the capture. */
CUresult dbl_check_unsafe_call(void);
CUresult dbl_check_implicit(const dbl_stream *stream);
CUresult dbl_check_no_capture(const dbl_context *context);
CUresult dbl_invalidate_capture(uint64_t capture_id, CUresult code); /* returns the code */
CUresult dbl_capture_work(dbl_stream *stream, dbl_work *work);
CUresult dbl_capture_wait(dbl_stream *stream, const dbl_branch *event);

/* module.c */
typedef struct {
    cuda_double_kernel is;
    bool defined;
    size_t argument_bytes;
    int (*is_ready)(const void *arguments);
} dbl_definition;

const dbl_definition *dbl_find_kernel(CUfunction handle); /* which may be a CUkernel */
void dbl_define(const cuda_double_kernel *kernel);
void dbl_hold(const char *name, int (*is_ready)(const void *arguments));

/* launch.c */
CUresult dbl_launch_unseen(CUfunction function, CUstream stream, void **params);

#endif
