/* The JSON keys that are read from torch.profiler's Chrome traces and execution traces. */
#ifndef EBB_TOOL_IMPORT_TORCH_PROFILER_JSON_KEYS_H
#define EBB_TOOL_IMPORT_TORCH_PROFILER_JSON_KEYS_H

// clang-format off
#define EBB_KEY_LIST(X)                                                                            \
    X(EVENTS, "traceEvents") X(DEVICES, "deviceProperties") X(NODES, "nodes")                      \
    X(ID, "id") X(NAME, "name") X(CAPACITY, "totalGlobalMem") X(PH, "ph") X(CAT, "cat")            \
    X(PID, "pid") X(TID, "tid") X(TS, "ts") X(DUR, "dur") X(ARGS, "args") X(DEVICE, "device")      \
    X(STREAM, "stream") X(CORRELATION, "correlation") X(COPIED, "bytes") X(BYTES, "Bytes")         \
    X(ADDRESS, "Addr") X(ALLOCATED, "Total Allocated") X(RESERVED, "Total Reserved")               \
    X(DEVICE_TYPE, "Device Type") X(DEVICE_ID, "Device Id") X(STACK, "Call stack")                 \
    X(FUNCTION_ID, "Record function id") X(DIMS, "Input Dims")                                     \
    X(PARENT, "parent") X(CTRL_DEPS, "ctrl_deps") X(RF_ID, "rf_id") X(SCHEMA, "op_schema")         \
    X(INPUTS, "inputs") X(OUTPUTS, "outputs") X(VALUES, "values") X(SHAPES, "shapes")              \
    X(STRIDES, "strides") X(ATTRS, "attrs") X(VALUE, "value")
// clang-format on

#define EBB_AS_KEY(name, text) EBB_KEY_##name,
typedef enum { EBB_KEY_LIST(EBB_AS_KEY) EBB_KEYS } ebb_profiler_key;

#define EBB_AS_KEY_NAME(name, text) text,
static const char *const ebb_profiler_key_names[EBB_KEYS] = {EBB_KEY_LIST(EBB_AS_KEY_NAME)};

#endif
