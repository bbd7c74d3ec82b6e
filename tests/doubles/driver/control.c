/* The control interface for tests (see double.h), and the report written at exit. */
#include "address_space.h"

#include <stdio.h>

static void count(cuda_double_counters *counters) {
    dbl_lock();
    *counters = dbl_count;
    dbl_unlock();
}

static uint64_t calls(const char *name) {
    uint64_t made = 0;
    dbl_lock();
    for (dbl_entry *const *entry = dbl_entries; entry != dbl_entries_end; entry++)
        made += strcmp((*entry)->name, name) ? 0 : (*entry)->calls;
    dbl_unlock();
    return made;
}

static void fail(const char *which) {
    dbl_lock();
    dbl_set_failure(which);
    dbl_unlock();
}

const cuda_double *cuda_double_control(void) {
    static const cuda_double control = {
        dbl_define, dbl_read, dbl_write, dbl_host_access, dbl_launch_unseen,
        count,      calls,    fail,      dbl_hold,
    };
    return &control;
}

void dbl_write_report(void) {
    const char *path = getenv("CUDA_DOUBLE_REPORT");
    FILE *file = path ? fopen(path, "we") : NULL;
    if (!file) {
        if (path)
            fprintf(stderr, "cuda double: cannot write %s: %m\n", path);
        return;
    }
#define FIELD(name) fprintf(file, "\"" #name "\": %lu, ", dbl_count.name)
    fputc('{', file);
    FIELD(device_bytes);
    FIELD(peak_device_bytes);
    FIELD(host_bytes);
    FIELD(peak_host_bytes);
    FIELD(events);
    FIELD(streams);
    FIELD(mappings);
    FIELD(handles);
    FIELD(reservations);
    FIELD(failed_calls);
    FIELD(kernels);
    FIELD(copied_bytes);
    FIELD(schedule);
    FIELD(records);
    FIELD(delayed_copies);
    FIELD(copy_delay_ns);
    FIELD(launchers_host_bytes);
    fputs("\"peak_bytes_on\": [", file);
    for (int device = 0; device < (int)dbl_config.devices; device++)
        fprintf(file, "%s%lu", device ? ", " : "", dbl_peak_bytes(device));
    fputs("], \"calls\": {", file);
    const char *comma = "";
    for (dbl_entry *const *entry = dbl_entries; entry != dbl_entries_end; entry++)
        if ((*entry)->calls) {
            fprintf(file, "%s\"%s\": %lu", comma, (*entry)->name, (*entry)->calls);
            comma = ", ";
        }
    fputs("}}\n", file);
    fclose(file);
}
