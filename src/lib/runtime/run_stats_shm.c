#include "lib/runtime/run_stats_shm.h"

#include "base/path_template.h"
#include "base/shm_slots.h"
#include "lib/runtime/settings.h"
#include "protocol/gpu.h"

#include <stdatomic.h>
#include <stdio.h>
#include <unistd.h>

static ebb_run_stats private_stats[1 + EBB_MAX_GPUS]; /* the host's, then the GPUs' */
static _Atomic pid_t printing_pid;

static void print_at_exit(void) {
    size_t used = 0;
    for (size_t i = 1; i < EBB_LENGTH(private_stats); i++)
        used += private_stats[i].peak_bytes != 0;
    for (size_t i = used != 0; getpid() == printing_pid && i < EBB_LENGTH(private_stats); i++)
        if (private_stats[i].peak_bytes)
            (used > 1 ? ebb_run_stats_print_gpu : ebb_run_stats_print)(&private_stats[i], false);
    for (size_t i = 0; getpid() == printing_pid && i < EBB_LENGTH(private_stats); i++)
        ebb_run_stats_print_failure(&private_stats[i]);
}

static void identify_process(ebb_run_stats *stats) {
    const char *path_template = ebb_getenv("EBBTIDE_SUMMARY_NAME");
    ebb_error err = {0};
    char *file = path_template ? ebb_expand_path(path_template, &err) : NULL;
    snprintf(stats->file, sizeof stats->file, "%s", file ? file : err.message);
    stats->is_nameless = path_template && !file;
    stats->rank = ebb_own_rank();
    stats->pid = getpid();
    free(file);
}

ebb_run_stats *ebb_run_stats_open(int gpu) {
    const char *address = ebb_getenv("EBBTIDE_SUMMARIES");
    ebb_run_stats *stats = address ? ebb_shm_slots_claim(address, sizeof *stats) : NULL;
    if (!stats) {
        stats = &private_stats[1 + gpu];
        if (!atomic_exchange(&printing_pid, getpid()))
            atexit(print_at_exit);
    }
    stats->on_device = gpu >= 0;
    stats->gpu = gpu;
    identify_process(stats);
    return stats;
}
