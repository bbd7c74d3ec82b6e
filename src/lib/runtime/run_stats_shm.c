#include "lib/runtime/run_stats_shm.h"

#include "base/path_template.h"
#include "base/shm_slots.h"
#include "lib/runtime/settings.h"
#include "protocol/gpu.h"

#include <stdatomic.h>
#include <stdio.h>
#include <unistd.h>

static ebb_run_stats own_summaries[1 + EBB_MAX_GPUS]; /* the host's, then the GPUs' */
static _Atomic pid_t summarised;

static void say_summary(void) {
    size_t used = 0;
    for (size_t i = 1; i < EBB_LENGTH(own_summaries); i++)
        used += own_summaries[i].peak_bytes != 0;
    for (size_t i = used != 0; getpid() == summarised && i < EBB_LENGTH(own_summaries); i++)
        if (own_summaries[i].peak_bytes)
            (used > 1 ? ebb_run_stats_print_gpu : ebb_run_stats_print)(&own_summaries[i], false);
}

static void sign(ebb_run_stats *summary) {
    const char *pattern = ebb_getenv("EBBTIDE_SUMMARY_NAME");
    ebb_error err = {0};
    char *file = pattern ? ebb_expand_path(pattern, &err) : NULL;
    snprintf(summary->file, sizeof summary->file, "%s", file ? file : err.message);
    summary->is_nameless = pattern && !file;
    summary->rank = ebb_own_rank();
    summary->pid = getpid();
    free(file);
}

ebb_run_stats *ebb_run_stats_open(int gpu) {
    const char *board = ebb_getenv("EBBTIDE_SUMMARIES");
    ebb_run_stats *summary = board ? ebb_shm_slots_claim(board, sizeof *summary) : NULL;
    if (!summary) {
        summary = &own_summaries[1 + gpu];
        if (!atomic_exchange(&summarised, getpid()))
            atexit(say_summary);
    }
    summary->on_device = gpu >= 0;
    summary->gpu = gpu;
    sign(summary);
    return summary;
}
