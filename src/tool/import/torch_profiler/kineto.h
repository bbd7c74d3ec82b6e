/* The parts of a torch.profiler Chrome trace that ebbtide uses, and their conversion to traces.
 * Kineto is the library in PyTorch that writes these files. */
#ifndef EBB_TOOL_IMPORT_TORCH_PROFILER_KINETO_H
#define EBB_TOOL_IMPORT_TORCH_PROFILER_KINETO_H

#include "tool/import/common/json_reader.h"
#include "tool/import/torch_profiler/json_keys.h"
#include "tool/trace/trace.h"

#define EBB_KINETO_DEVICES (EBB_HOST_ORDINAL + 1)
#define EBB_KINETO_MAX_RECORDS (UINT32_C(1) << 28)
#define EBB_KINETO_MAX_DURATION_NS (INT64_C(1) << 52)

/* Calls of one kind nest within a thread. Those of different kinds need not. */
typedef enum {
    EBB_KINETO_CALL_OP,
    EBB_KINETO_CALL_ANNOTATION,
    EBB_KINETO_CALL_PYTHON,
    EBB_KINETO_CALL_KINDS
} ebb_kineto_call_kind;

typedef struct {
    int64_t begin_ns, end_ns;
    uint32_t name, thread;
    uint32_t function_id; /* low bits of the "Record function id"; 0 if unknown */
    uint32_t elements;    /* low bits of the first argument's element count; 0 if unknown */
    uint32_t parent;      /* the enclosing call, or EBB_NONE */
    uint32_t site;        /* the innermost Python line outside torch, or EBB_NONE */
    uint8_t phases;       /* a bit for each phase that it or an enclosing call indicates */
} ebb_kineto_call;

typedef EBB_VEC(ebb_kineto_call) ebb_kineto_calls;

typedef struct {
    int64_t time_ns;
    int64_t bytes;                           /* negative for a free */
    int64_t allocated_bytes, reserved_bytes; /* totals after the event; -1 if unknown */
    uint64_t address;                        /* 0 if unknown */
    uint32_t thread;
    uint16_t device;
    bool failed;
} ebb_kineto_memory_event;

/* A CUDA API call. It has the same correlation id as the work that it queued. */
typedef struct {
    int64_t time_ns;
    uint32_t correlation, thread;
} ebb_kineto_launch;

typedef struct {
    ebb_gpu_work work;
    ebb_kineto_launch launch; /* if unknown, at the work's start and on thread EBB_NONE */
    uint16_t device;
    bool untimed; /* the profiler lost its times, so it lasts 0 ns at its launch */
} ebb_kineto_work;

typedef struct {
    uint32_t name; /* valid if the capacity is not 0 */
    uint64_t capacity_bytes;
    uint64_t memory_records, work_records;
} ebb_kineto_device;

/* All zeros is empty. After ebb_kineto_finish, times count from the first event. */
typedef struct {
    ebb_names names;
    ebb_map threads;
    ebb_kineto_calls calls[EBB_KINETO_CALL_KINDS]; /* by thread, then time, the outer first */
    EBB_VEC(ebb_kineto_memory_event) memory;       /* by time */
    EBB_VEC(ebb_kineto_launch) launches;
    EBB_VEC(ebb_kineto_work) work; /* by time */
    ebb_kineto_device devices[EBB_KINETO_DEVICES];
    int64_t first_ns;
    uint64_t records;
    uint64_t timed_records, untimed_records; /* among those of a kind that is kept */
    uint64_t repaired_values;                /* that were not valid JSON */
    bool is_trace; /* some event has a "ph" key, as Chrome trace events do */
} ebb_kineto;

/* Add each element of "traceEvents" and "deviceProperties", then call finish, which sorts them. */
ebb_status ebb_kineto_add_event(ebb_kineto *kineto, const ebb_json_value *event, ebb_error *err);
void ebb_kineto_add_gpu(ebb_kineto *kineto, const ebb_json_value *properties);
void ebb_kineto_finish(ebb_kineto *kineto);
void ebb_kineto_free(ebb_kineto *kineto);

/* If all GPU work is listed under one device that has no memory events, moves it to `device`. */
void ebb_kineto_reassign_work(ebb_kineto *kineto, uint32_t device);

/* Fills an empty trace with one device's events. Free it even if this fails. */
ebb_status ebb_kineto_to_trace(const ebb_kineto *kineto, uint32_t device, ebb_trace *trace,
                               ebb_error *err);

/* Adds notes on repaired JSON, and on the trace's kernels that have no times. */
void ebb_kineto_note_damage(const ebb_kineto *kineto, ebb_trace *trace);

/* Adds a trace for each GPU that was used, and for the CPU if it has memory events or no GPU was
 * used. Free them even if this fails. */
ebb_status ebb_kineto_to_traces(const ebb_kineto *kineto, ebb_traces *traces, ebb_error *err);

#endif
