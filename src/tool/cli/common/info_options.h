/* What `info` and `report` share: a trace to compare with, and tables as files. */
#ifndef EBB_TOOL_CLI_COMMON_INFO_OPTIONS_H
#define EBB_TOOL_CLI_COMMON_INFO_OPTIONS_H

#include "tool/cli/common/rank_inputs.h"

typedef struct {
    const char *tables; /* a directory, or NULL */
    bool all;
    bool compares; /* there were two traces, and `before` is the first */
    ebb_analyzed_trace before;
    ebb_profile earlier, profile;
    ebb_brief brief;
} ebb_profiling;

/* --all and --tables, into an ebb_profiling that is all zeros. */
extern const struct argp ebb_profiling_parser;

/* As ebb_read_job, keeping any trace to compare with. */
ebb_status ebb_profiling_read(ebb_profiling *profiling, const ebb_analysis *options,
                              ebb_rank_set *job, ebb_trace *trace, ebb_error *err);

/* Once the profile and its brief are made: adds any difference, and writes the tables. */
ebb_status ebb_profiling_finish(ebb_profiling *profiling, bool force, ebb_error *err);

void ebb_profiling_free(ebb_profiling *profiling);

#endif
