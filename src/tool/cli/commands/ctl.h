/* What the files of `ctl` share. */
#ifndef EBB_TOOL_CLI_COMMANDS_CTL_H
#define EBB_TOOL_CLI_COMMANDS_CTL_H

#include "protocol/control/client.h"
#include "tool/cli/common/options.h"
#include "tool/import/spool/stats.h"
#include "tool/report/output/json_writer.h"

static inline bool ebb_has_obeyed(const ebb_ctl_call *errand) {
    return !errand->error.message[0];
}

/* All that the recorder had written when it answered. Borrows from the errand. */
static inline ebb_spool_prefix ebb_part_written(const ebb_ctl_call *errand) {
    const ebb_ctl_reply *reply = &errand->reply;
    return (ebb_spool_prefix){reply->spool, reply->pid, reply->began_ns, reply->order};
}

void ebb_recorders_print(const ebb_ctl_calls *errands);
void ebb_recorder_json(const ebb_ctl_call *errand, yajl_gen json); /* its keys, in an open object */

typedef struct {
    char *path;
    uint64_t event_count;
    EBB_VEC(ebb_spool_prefix) parts;
    EBB_VEC(int) pids;
} ebb_dump;

typedef EBB_VEC(ebb_dump) ebb_dumps;

/* Writes a file for each name that the recorders make of `pattern`; with NULL, one beside each
 * recording. A file that fails is left out, and the first failure is returned. */
ebb_status ebb_dumps_write(const ebb_ctl_calls *errands, const char *pattern, bool force,
                           ebb_dumps *dumps, ebb_error *err);
void ebb_dumps_print(const ebb_dumps *dumps);
void ebb_dumps_json(const ebb_dumps *dumps, yajl_gen json);
void ebb_dumps_free(ebb_dumps *dumps);

void ebb_stats_print(const ebb_ctl_call *errand, const ebb_spool_stats *stats, bool all);
void ebb_stats_json(const ebb_spool_stats *stats, yajl_gen json);

#endif
