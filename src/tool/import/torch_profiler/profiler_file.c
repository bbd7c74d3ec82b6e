#include "tool/import/torch_profiler/profiler_file.h"

#include "tool/import/torch_profiler/json_repair.h"
#include "tool/import/torch_profiler/merge.h"

/* Not strict, because the profiler copies names byte for byte. */
static const ebb_json_format format = {
    .keys = ebb_profiler_key_names,
    .key_count = EBB_KEYS,
    .root_key = EBB_KEY_EVENTS,
    .max_token_mib = 4,
    .lexical_hint = " If it is a bare inf or nan, replace it with a number. If it is a name with a "
                    "quote or a backslash, profile without with_stack=True.",
};

static ebb_status read_item(void *context, ebb_json_item *item, ebb_error *err) {
    ebb_profiler_file *file = context;
    if (!item->is_element)
        return EBB_OK;
    if (item->key == EBB_KEY_EVENTS)
        return ebb_kineto_add_event(&file->kineto, item->value, err);
    if (item->key == EBB_KEY_NODES)
        return ebb_execution_trace_add_node(&file->execution, item->value, err);
    if (item->key == EBB_KEY_DEVICES)
        ebb_kineto_add_gpu(&file->kineto, item->value);
    return EBB_OK;
}

ebb_status ebb_profiler_read(ebb_file_reader *input, ebb_profiler_file *file, ebb_error *err) {
    *file = (ebb_profiler_file){.path = input->path};
    ebb_json_repair repair = {0};
    ebb_json_format chosen = format;
    chosen.filter = ebb_is_from_kineto(input) ? ebb_repair_kineto_json : NULL;
    chosen.filter_context = &repair;
    ebb_status status = ebb_json_read(input, &chosen, read_item, file, err);
    free(repair.text.at);
    EBB_TRY(status);
    file->kineto.repaired_values = repair.count;
    file->is_execution = !file->kineto.is_trace;
    if (file->is_execution && !file->execution.nodes.count)
        return ebb_fail(err, EBB_BAD_INPUT,
                        "%s is JSON, but not a trace: it has no events under a profiler's "
                        "'traceEvents', and none under an execution trace's 'nodes'",
                        file->path);
    if (!file->is_execution && !file->kineto.timed_records && !file->kineto.work.count)
        return ebb_fail(err, EBB_BAD_INPUT,
                        "%s is a Chrome trace with none of torch.profiler's operators, kernels or "
                        "memory events; did its schedule reach an active step?",
                        file->path);
    ebb_kineto_finish(&file->kineto);
    ebb_execution_trace_finish(&file->execution);
    return EBB_OK;
}

void ebb_profiler_free(ebb_profiler_file *file) {
    ebb_kineto_free(&file->kineto);
    ebb_execution_trace_free(&file->execution);
    file->path = NULL;
}

ebb_status ebb_profiler_to_traces(ebb_profiler_file *file, ebb_profiler_file *partner,
                                  ebb_traces *traces, ebb_error *err) {
    if (!partner && file->is_execution)
        return ebb_fail(err, EBB_BAD_INPUT,
                        "%s is an execution trace, which has no times: give the profiler trace of "
                        "the same run (from export_chrome_trace) beside it",
                        file->path);
    if (!partner) {
        ebb_status status = ebb_kineto_to_traces(&file->kineto, traces, err);
        return status == EBB_OK ? status
                                : ebb_fail(err, status, "%s: %s", file->path, err->message);
    }
    ebb_profiler_file *nodes = file->is_execution ? file : partner;
    ebb_profiler_file *times = file->is_execution ? partner : file;
    ebb_status status = ebb_merge_traces(&nodes->execution, &times->kineto, traces, err);
    return status == EBB_OK
               ? status
               : ebb_fail(err, status, "cannot merge execution trace %s with profiler trace %s: %s",
                          nodes->path, times->path, err->message);
}
