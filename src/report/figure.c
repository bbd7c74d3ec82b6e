/* The picture of memory over time. No text from a trace or a user reaches gnuplot. */
#include "report/figure.h"
#include "base/process.h"
#include "sim/replay.h"

#include <errno.h>
#include <string.h>

enum { MAX_POINTS = 1500 };

__asm__(".pushsection .rodata\n"
        "ebb_memory_script: .incbin \"analysis/memory.gp\"\n"
        ".byte 0\n"
        ".popsection");
extern const char ebb_memory_script[] __attribute__((visibility("hidden")));

typedef struct {
    FILE *file;
    double unit_bytes, unit_ns;
    double length_ns;
    double at_ns;       /* where the point that is being gathered lies */
    int64_t peak_bytes; /* thinning keeps each stretch's highest value, and so the peak */
} curve;

static void add_point(curve *c, double time_ns, int64_t bytes) {
    if (time_ns - c->at_ns >= c->length_ns / MAX_POINTS) {
        fprintf(c->file, "%.9g %.9g\n", c->at_ns / c->unit_ns,
                (double)c->peak_bytes / c->unit_bytes);
        c->at_ns = time_ns;
        c->peak_bytes = 0;
    }
    c->peak_bytes = EBB_MAX(c->peak_bytes, bytes);
}

static void begin_curve(curve *c, const char *name, double length_ns) {
    fprintf(c->file, "$%s << END\n", name);
    c->length_ns = EBB_MAX(length_ns, 1);
    c->at_ns = 0;
    c->peak_bytes = 0;
}

static void end_curve(curve *c) {
    double height = (double)c->peak_bytes / c->unit_bytes;
    fprintf(c->file, "%.9g %.9g\n%.9g %.9g\nEND\n", c->at_ns / c->unit_ns, height,
            c->length_ns / c->unit_ns, height);
}

static void put_events(curve *c, const char *name, const ebb_trace *trace, ebb_stretch stretch) {
    const ebb_event *events = trace->events.at;
    int64_t load_bytes = 0, began_ns = events[stretch.begin].time_ns;
    begin_curve(c, name, (double)(events[stretch.end - 1].time_ns - began_ns));
    for (size_t i = 0; i < stretch.end; i++) {
        load_bytes += ebb_load_change(trace, &events[i]);
        if (i >= stretch.begin)
            add_point(c, (double)(events[i].time_ns - began_ns), load_bytes);
    }
    end_curve(c);
}

static void put_step(curve *c, const char *name, const ebb_report *report, const ebb_swaps *swaps) {
    const ebb_study *study = report->study;
    const ebb_cycle *cycle = &study->cycle;
    if (!cycle->ops.count) {
        put_events(c, name, &study->trace, study->steps.steady.at[study->steps.model]);
        return;
    }
    double *starts_ns = EBB_NEW(double, cycle->ops.count + 1);
    int64_t *loads = ebb_resident_loads(cycle, swaps);
    ebb_replay(cycle, swaps, &report->request->link, &(ebb_timeline){starts_ns, NULL});
    begin_curve(c, name, starts_ns[cycle->ops.count] - starts_ns[0]);
    for (uint32_t tick = 0, op = 0; tick < cycle->tick_count; tick++) {
        op += op + 1 < cycle->ops.count && tick >= cycle->ops.at[op + 1].span;
        add_point(c, starts_ns[op] - starts_ns[0], loads[tick]);
    }
    end_curve(c);
    free(starts_ns);
    free(loads);
}

void ebb_figure_script(const ebb_report *report, FILE *file) {
    static const char *const units[] = {"bytes", "KiB", "MiB", "GiB"};
    const ebb_trace *trace = &report->study->trace;
    const ebb_result *shown = report->comparison->winner;
    const ebb_plan *plan = &(shown ? shown : report->comparison->results.at)->plan;
    bool timed = trace->origin.source != EBB_SOURCE_BUFFERS;
    size_t unit = 0;
    while (unit + 1 < EBB_LENGTH(units) && trace->peak_load_bytes >> (10 * unit) >= 4096)
        unit++;
    curve c = {.file = file, .unit_bytes = (double)(1 << (10 * unit)), .unit_ns = timed ? 1e6 : 1};
    put_events(&c, "whole", trace, (ebb_stretch){0, trace->events.count});
    put_step(&c, "before", report, &(ebb_swaps){0});
    put_step(&c, "after", report, &plan->swaps);
    fprintf(file, "unit_name = '%s'\ntime_name = '%s'\nplan_name = '%s + %s%s'\n", units[unit],
            timed ? "ms" : "position", plan->swap_name, plan->place_name,
            plan->swaps.count ? " (simulated)" : "");
    ebb_steps_kind kind = report->study->steps.kind;
    fprintf(file, "footprint = %.9g\nbudget = %.9g\npanels = %d\n\n%s",
            (double)plan->footprint_bytes / c.unit_bytes, (double)plan->budget_bytes / c.unit_bytes,
            kind == EBB_STEPS_MARKED || kind == EBB_STEPS_REPEATED ? 2 : 1, ebb_memory_script);
}

ebb_status ebb_figure_draw(const ebb_report *report, const char *format, FILE *file,
                           ebb_error *err) {
    const char *terminal = "svg size 960,640 dynamic background 'white'";
    if (strcmp(format, "png") == 0)
        terminal = "pngcairo size 960,640";
    else if (strcmp(format, "pdf") == 0)
        terminal = "pdfcairo size 9in,6in";
    FILE *script = tmpfile();
    if (!script)
        return ebb_fail(err, EBB_IO, "cannot make a temporary file: %s", strerror(errno));
    fprintf(script, "set terminal %s font 'sans,11' noenhanced\n", terminal);
    ebb_figure_script(report, script);
    int status = -1;
    if (fseek(script, 0, SEEK_SET) == 0 && fflush(file) == 0)
        status =
            ebb_run_helper((const char *[]){"gnuplot", "--default-settings", "/dev/stdin", NULL},
                           fileno(script), fileno(file));
    int cause = errno;
    fclose(script);
    if (status < 0)
        return ebb_fail(err, EBB_IO, "the picture needs gnuplot, which did not start: %s",
                        strerror(cause));
    return status ? ebb_fail(err, EBB_IO, "gnuplot could not draw the picture") : EBB_OK;
}
