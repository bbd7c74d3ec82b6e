/* What `info` and `report` share: the options --all and --tables, a trace's profile, and its
 * comparison with an earlier trace. */
#ifndef EBB_TOOL_CLI_COMMON_TRACE_INFO_H
#define EBB_TOOL_CLI_COMMON_TRACE_INFO_H

#include "tool/cli/common/rank_inputs.h"
#include "tool/report/profile/profile.h"

typedef struct {
    const char *tables; /* for --tables, or NULL */
    bool all;
    bool compares; /* there were two traces, and `before` is the first */
    ebb_analyzed_trace before;
    ebb_profile earlier, profile;
    ebb_document document;
} ebb_trace_info;

/* Parses --all and --tables into a zeroed ebb_trace_info. */
extern const struct argp ebb_info_parser;

/* As ebb_read_ranks. Of two traces, the first is kept and profiled for comparison. */
ebb_status ebb_trace_info_read(ebb_trace_info *info, const ebb_common_options *options,
                               ebb_rank_set *job, ebb_trace *trace, ebb_error *err);

/* Call once the profile and the document are made. Adds any difference, and writes the CSV
 * tables. */
ebb_status ebb_trace_info_finish(ebb_trace_info *info, bool force, ebb_error *err);

void ebb_trace_info_free(ebb_trace_info *info);

#endif
