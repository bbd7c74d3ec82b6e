/* The output of `ebbtide ctl`: recorder status, statistics and dumped traces. */
#ifndef EBB_TOOL_CLI_COMMANDS_CTL_H
#define EBB_TOOL_CLI_COMMANDS_CTL_H

#include "protocol/control/client.h"
#include "tool/cli/common/options.h"
#include "tool/import/spool/live_stats.h"
#include "tool/report/output/json_writer.h"

static inline bool ebb_call_succeeded(const ebb_ctl_call *call) {
    return !call->error.message[0];
}

/* The part of the spool that the recorder had written when it replied. Borrows from the call. */
static inline ebb_spool_prefix ebb_written_prefix(const ebb_ctl_call *call) {
    const ebb_ctl_reply *reply = &call->reply;
    return (ebb_spool_prefix){reply->spool, reply->pid, reply->began_ns, reply->order};
}

void ebb_recorders_print(const ebb_ctl_calls *calls);
void ebb_recorder_json(const ebb_ctl_call *call, yajl_gen json); /* into an open object */

typedef struct {
    char *path;
    uint64_t event_count;
    EBB_VEC(ebb_spool_prefix) prefixes;
    EBB_VEC(int) pids;
} ebb_dump;

typedef EBB_VEC(ebb_dump) ebb_dumps;

/* Writes one trace for each distinct expansion of `path_template`; with NULL, one next to each
 * recording. A file that fails is left out, and the first failure is returned. */
ebb_status ebb_dumps_write(const ebb_ctl_calls *calls, const char *path_template, bool force,
                           ebb_dumps *dumps, ebb_error *err);
void ebb_dumps_print(const ebb_dumps *dumps);
void ebb_dumps_json(const ebb_dumps *dumps, yajl_gen json);
void ebb_dumps_free(ebb_dumps *dumps);

void ebb_recorder_stats_print(const ebb_ctl_call *call, const ebb_spool_stats *stats, bool all);
void ebb_recorder_stats_json(const ebb_spool_stats *stats, yajl_gen json);

#endif
