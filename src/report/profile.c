/* The profile of a trace, before any strategy. */
#include "report/gpu.h"
#include "report/report.h"
#include "trace/pool.h"

#include <inttypes.h>
#include <stdarg.h>

enum { TOP_ROWS = 5, JSON_ROWS = 20 };

void ebb_print_line(FILE *file, const char *format, ...) {
    char line[2048];
    va_list args;
    va_start(args, format);
    vsnprintf(line, sizeof line, format, args);
    va_end(args);
    ebb_make_printable(line);
    fprintf(file, "%s\n", line);
}

static uint64_t bytes_of(const ebb_cycle *cycle, ebb_life life) {
    uint64_t total_bytes = 0;
    EBB_EACH (block, cycle->blocks)
        total_bytes += block->life == life ? block->size_bytes : 0;
    return total_bytes;
}

void ebb_print_notes(const ebb_study *study, FILE *file) {
    const ebb_trace *trace = &study->trace;
    if (study->steps.kind == EBB_STEPS_NONE && trace->origin.source != EBB_SOURCE_BUFFERS)
        fputs("Note: no repeating step was found, so the whole trace is planned once.\n", file);
    if (study->steps.irregular)
        fputs("Note: no two steps are alike, so one with the highest peak is planned. Recording "
              "more steps may show a pattern.\n",
              file);
    if (bytes_of(&study->cycle, EBB_LIFE_LEAKED))
        fprintf(file, "Note: each step keeps %s that is never freed.\n",
                ebb_size_text(bytes_of(&study->cycle, EBB_LIFE_LEAKED)).text);
    if (trace->origin.lost_events)
        fprintf(file, "Note: the recording was cut short, and lacks its last %" PRIu64 " events.\n",
                trace->origin.lost_events);
    if (trace->origin.source == EBB_SOURCE_CUDA && !trace->gpu.complete &&
        trace->counts[EBB_EVENT_OP])
        fprintf(file, "Note: the recording lacks the GPU's times%s.\n",
                trace->gpu.work.count ? " for its last ops, so the earlier steps are timed"
                                      : ", so its times are those at which the host queued work");
    if (trace->sibling_count)
        fprintf(file, "Note: this is process %" PRId64 ", one of %zu; --pid picks another.\n",
                trace->origin.pid, trace->sibling_count + 1);
}

static void print_peak(const ebb_trace *trace, FILE *file) {
    ebb_tallies sizes = {0};
    EBB_EACH (block, trace->blocks)
        if (ebb_is_live_at_peak(trace, block))
            ebb_count_in(&sizes, block->size_bytes, block->size_bytes, 0);
    ebb_keep_top(&sizes, TOP_ROWS);
    fputs("\nLive at the peak, by block size\n", file);
    EBB_EACH (row, sizes.rows)
        fprintf(file, "  %10s %5.1f%%  %" PRIu64 " x %s\n", ebb_size_text(row->total).text,
                ebb_percent(row->total, trace->peak_load_bytes), row->count,
                ebb_size_text(row->key).text);
    free(sizes.rows.at);
}

static void print_ops(const ebb_cycle *cycle, FILE *file) {
    ebb_tallies names = {0};
    EBB_EACH (op, cycle->ops)
        ebb_count_in(&names, op->name, (uint64_t)op->duration_ns, 0);
    ebb_keep_top(&names, TOP_ROWS);
    fputs("\nTime in a step, by op\n", file);
    EBB_EACH (row, names.rows) {
        char *name = ebb_demangled(ebb_name(&cycle->names, (uint32_t)row->key));
        ebb_print_line(file, "  %10s %5.1f%%  %" PRIu64 " x %.70s",
                       ebb_duration_text((int64_t)row->total).text,
                       ebb_percent(row->total, (uint64_t)cycle->step_ns), row->count, name);
        free(name);
    }
    free(names.rows.at);
}

static const char *const step_kinds[] = {"none", "marked", "repeated", "single"};

void ebb_profile_text(const char *input, const ebb_study *study, FILE *file) {
    static const char *const sources[] = {"a recording of CPU memory",
                                          "a GPU access trace",
                                          "a buffer list",
                                          "a recording of GPU memory",
                                          "a PyTorch memory snapshot",
                                          "a PyTorch profiler trace",
                                          "a PyTorch execution trace with its profiler trace"};
    const ebb_trace *trace = &study->trace;
    const ebb_steps *steps = &study->steps;
    ebb_print_line(file, "%s: %s", input, sources[trace->origin.source]);
    if (trace->command)
        ebb_print_line(file, "Command      %s", trace->command);
    if (trace->ending)
        ebb_print_line(file, "Ending       %s", trace->ending);
    fprintf(file, "Peak load    %s (%" PRIu64 " bytes)\n",
            ebb_size_text(trace->peak_load_bytes).text, trace->peak_load_bytes);
    fprintf(file, "Allocations  %zu, of %s in all\n", trace->blocks.count,
            ebb_size_text(trace->allocated_bytes).text);
    if (trace->counts[EBB_EVENT_OP])
        fprintf(file, "Ops          %zu\n", trace->counts[EBB_EVENT_OP]);
    if (steps->kind != EBB_STEPS_NONE) {
        fprintf(file, "Steps        %zu (%s), of %s and %zu events\n", steps->count,
                step_kinds[steps->kind], ebb_duration_text(steps->step_ns).text,
                steps->period_events);
        fprintf(file, "Steady step  peaks at %s, of which %s outlives every step\n",
                ebb_size_text(ebb_cycle_peak_bytes(&study->cycle)).text,
                ebb_size_text(bytes_of(&study->cycle, EBB_LIFE_PERSISTENT)).text);
    }
    ebb_gpu_profile gpu;
    ebb_gpu_profile_make(trace, TOP_ROWS, &gpu);
    if (trace->origin.source == EBB_SOURCE_CUDA)
        ebb_gpu_figures_text(&gpu, file);
    ebb_print_notes(study, file);
    print_peak(trace, file);
    if (trace->counts[EBB_EVENT_OP])
        print_ops(&study->cycle, file);
    ebb_gpu_tables_text(&gpu, file);
    ebb_gpu_profile_free(&gpu);
}

void ebb_profile_json(const ebb_study *study, FILE *file) {
    const ebb_trace *trace = &study->trace;
    const ebb_steps *steps = &study->steps;
    bool stepped = steps->kind != EBB_STEPS_NONE;
    int64_t ops = trace->counts[EBB_EVENT_OP] ? (int64_t)trace->counts[EBB_EVENT_OP] : -1;
    ebb_gpu_profile gpu;
    ebb_gpu_profile_make(trace, JSON_ROWS, &gpu);
    yajl_gen json = ebb_json_begin(file);
    ebb_json_text(json, "source", ebb_source_names[trace->origin.source]);
    ebb_json_text(json, "command", trace->command);
    ebb_json_text(json, "ending", trace->ending);
    ebb_json_number(json, "pid", trace->origin.pid ? trace->origin.pid : -1);
    ebb_json_number(json, "events", trace->events.count);
    ebb_json_number(json, "lost_events", trace->origin.lost_events);
    ebb_json_number(json, "allocations", trace->blocks.count - trace->history.inherited_blocks);
    ebb_json_number(json, "ops", ops);
    ebb_json_number(json, "kernels", ebb_knows_gpu(trace->origin.source) ? gpu.kernel_count : ops);
    ebb_json_number(json, "steps", steps->count);
    ebb_json_text(json, "steps_kind", step_kinds[steps->kind]);
    ebb_json_number(json, "period_events", stepped ? (int64_t)steps->period_events : -1);
    ebb_json_number(json, "step_ns", steps->step_ns);
    ebb_json_number(json, "peak_load_bytes", trace->peak_load_bytes);
    ebb_pool pool = {.trace = trace};
    int64_t held = 0;
    while (ebb_pool_step(&pool)) {
        held = EBB_MAX(held, pool.held_bytes);
        if (trace->history.changes.count)
            gpu.pool_bytes = EBB_MAX(gpu.pool_bytes, pool.reserved_bytes);
    }
    ebb_json_number(json, "peak_allocated_bytes", held);
    ebb_json_number(json, "peak_reserved_bytes", gpu.pool_bytes);
    ebb_json_number(json, "step_peak_load_bytes", ebb_cycle_peak_bytes(&study->cycle));
    ebb_json_number(json, "persistent_bytes",
                    stepped ? (int64_t)bytes_of(&study->cycle, EBB_LIFE_PERSISTENT) : -1);
    ebb_json_number(json, "leaked_bytes",
                    stepped ? (int64_t)bytes_of(&study->cycle, EBB_LIFE_LEAKED) : -1);
    ebb_gpu_json(&gpu, json);
    ebb_json_end(json);
    ebb_gpu_profile_free(&gpu);
}
