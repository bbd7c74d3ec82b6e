#include "tool/report/profile/pauses.h"

#include <inttypes.h>

void ebb_add_pause_note(const ebb_trace *trace, ebb_lines *notes) {
    const ebb_pauses *pauses = &trace->pauses;
    if (!pauses->list.count)
        return;
    int64_t total_ns = 0;
    EBB_EACH (pause, pauses->list)
        total_ns += pause->end_ns < 0 ? 0 : pause->end_ns - pause->begin_ns;
    bool open = pauses->list.at[pauses->list.count - 1].end_ns < 0;
    size_t count = pauses->list.count - open;
    if (count) {
        uint64_t steps = ebb_skipped_steps(pauses, SIZE_MAX);
        char times[32] = "once", marks[48] = "";
        if (count > 1)
            snprintf(times, sizeof times, "%zu times", count);
        if (steps)
            snprintf(marks, sizeof marks, " and %" PRIu64 " step%s", steps, steps > 1 ? "s" : "");
        ebb_add_line(notes,
                     "recording was paused %s, for %s%s. Partly recorded steps are left out, and "
                     "the true peak may lie in a pause.",
                     times, ebb_duration_text(total_ns).text, marks);
    }
    if (open)
        ebb_add_line(notes, "the trace ends in a pause, so the rest of the run is missing.");
}

void ebb_pauses_json(const ebb_trace *trace, yajl_gen json) {
    ebb_json_number(json, "paused_steps", (int64_t)ebb_skipped_steps(&trace->pauses, SIZE_MAX));
    ebb_json_array(json, "pauses");
    EBB_EACH (pause, trace->pauses.list) {
        ebb_json_object(json, NULL);
        ebb_json_number(json, "begin_ns", pause->begin_ns);
        ebb_json_number(json, "end_ns", pause->end_ns);
        ebb_json_number(json, "steps", pause->end_ns < 0 ? -1 : (int64_t)pause->steps);
        yajl_gen_map_close(json);
    }
    yajl_gen_array_close(json);
}
