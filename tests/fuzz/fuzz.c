#include "fuzz.h"

#include "tool/import/input.h"
#include "tool/steps/cycle.h"

#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

static void require(bool holds, const char *otherwise) {
    if (holds)
        return;
    fprintf(stderr, "fuzz: %s\n", otherwise);
    abort();
}

/* A trace that a reader accepts must be one that the store would load and a plan could hold. */
static void check_trace(const ebb_trace *trace) {
    ebb_error err;
    ebb_steps steps;
    ebb_cycle cycle;
    require(ebb_check_history(trace, &err) == EBB_OK, err.message);
    for (size_t i = 1; i < trace->events.count; i++)
        require(trace->events.at[i].time_ns >= trace->events.at[i - 1].time_ns, "time runs back");
    EBB_EACH (work, trace->gpu.work)
        require(work->start_ns >= 0 && work->end_ns >= work->start_ns &&
                    work->end_ns <= EBB_MAX_TIME_NS &&
                    (work->op == EBB_NONE || work->op < trace->counts[EBB_EVENT_OP]),
                "a kernel or a copy is out of range");
    ebb_steps_find(trace, &steps);
    ebb_cycle_build(trace, &steps, &cycle);
    require(ebb_cycle_check(&cycle, &err) == EBB_OK, err.message);
    ebb_cycle_free(&cycle);
    ebb_steps_free(&steps);
}

int fuzz_read(const ebb_file_reader *files, size_t count,
              bool (*is_of_kind)(const ebb_file_reader *)) {
    if (!files->count || !is_of_kind(files))
        return FUZZ_DROP;
    int descriptors[FUZZ_FILES];
    char *paths[FUZZ_FILES] = {NULL};
    for (size_t i = 0; i < count; i++) {
        descriptors[i] = memfd_create("input", 0);
        require(write(descriptors[i], files[i].bytes, files[i].count) == (ssize_t)files[i].count,
                "cannot write an input to memory");
        paths[i] = ebb_format("/proc/self/fd/%d", descriptors[i]);
    }
    ebb_error err = {""};
    ebb_traces traces = {0};
    if (ebb_input_traces((const char *const *)paths, count,
                         (ebb_trace_filter){.every_device = true}, &traces, &err) != EBB_OK)
        require(*err.message, "an input was refused with no message");
    else
        EBB_EACH (trace, traces)
            check_trace(trace);
    ebb_traces_free(&traces);
    for (size_t i = 0; i < count; i++) {
        close(descriptors[i]);
        free(paths[i]);
    }
    return FUZZ_KEEP;
}
