#include "tool/import/device_selection.h"

#include <inttypes.h>

static bool is_better_default(const ebb_trace *a, const ebb_trace *b) {
    if (ebb_is_profiled_host(a) != ebb_is_profiled_host(b))
        return ebb_is_profiled_host(b);
    bool failed = ebb_last_oom(&a->history);
    if (failed != (ebb_last_oom(&b->history) != NULL))
        return failed;
    return a->peak_load_bytes != b->peak_load_bytes ? a->peak_load_bytes > b->peak_load_bytes
                                                    : a->gpu.work.count > b->gpu.work.count;
}

static bool matches_filter(const ebb_trace *trace, ebb_trace_filter filter) {
    return ebb_is_profiled_host(trace)
               ? filter.memory == EBB_FILTER_CPU
               : filter.memory == EBB_FILTER_GPU && trace->gpu.ordinal == filter.ordinal;
}

static ebb_status refuse_device(const char *title, const ebb_traces *found, ebb_error *err) {
    ebb_error_set(err, "--device: %s holds only", title);
    EBB_EACH (trace, *found)
        if (ebb_is_profiled_host(trace))
            ebb_error_set(err, "%s%s cpu", err->message, trace == found->at ? "" : " and");
        else
            ebb_error_set(err, "%s%s %" PRIu32, err->message, trace == found->at ? " GPU" : ",",
                          trace->gpu.ordinal);
    return EBB_BAD_INPUT;
}

static void note_other_devices(ebb_trace *chosen, const ebb_traces *found) {
    ebb_error list = {""};
    EBB_EACH (other, *found)
        if (other != chosen && !ebb_is_profiled_host(other))
            ebb_error_set(&list, "%s%s%" PRIu32 " (peak %s%s)", list.message,
                          *list.message ? ", " : "", other->gpu.ordinal,
                          ebb_size_text(other->peak_load_bytes).text,
                          ebb_last_oom(&other->history) ? ", out of memory" : "");
    if (!*list.message || ebb_is_profiled_host(chosen))
        return;
    EBB_EACH (other, *found)
        if (other != chosen && !ebb_is_profiled_host(other))
            EBB_PUSH(chosen->gpu.other_peaks, {other->gpu.ordinal, other->peak_load_bytes});
    ebb_error_set(&list, "this is GPU %" PRIu32 "; --device picks %s", chosen->gpu.ordinal,
                  list.message);
    ebb_trace_note(chosen, list.message);
}

ebb_status ebb_select_devices(const char *title, ebb_trace_filter filter, ebb_traces *found,
                              ebb_traces *selected, ebb_error *err) {
    bool from_torch = ebb_is_from_torch(found->at->origin.source);
    ebb_trace *chosen = NULL;
    EBB_EACH (trace, *found)
        if (!from_torch || matches_filter(trace, filter) ||
            (filter.memory == EBB_FILTER_ANY && (!chosen || is_better_default(trace, chosen))))
            chosen = trace;
    if (!chosen)
        return refuse_device(title, found, err);
    if (!chosen->blocks.count && !from_torch)
        return ebb_fail(err, EBB_BAD_INPUT, "%s holds no allocations", title);
    if (from_torch && !filter.every_device)
        note_other_devices(chosen, found);
    EBB_EACH (trace, *found)
        if (trace == chosen || !from_torch ||
            (filter.every_device && filter.memory == EBB_FILTER_ANY)) {
            trace->title = ebb_format("%s", title);
            EBB_PUSH(*selected, *trace);
            *trace = (ebb_trace){0};
        }
    return EBB_OK;
}
