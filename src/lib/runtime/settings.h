/* This process's settings: the plan, budget and recording options from the EBBTIDE_* environment
 * variables, or from ebb_enable. */
#ifndef EBB_LIB_RUNTIME_SETTINGS_H
#define EBB_LIB_RUNTIME_SETTINGS_H

#include "protocol/autoplan.h"
#include "protocol/compiled_plan_set.h"

typedef struct {
    const ebb_compiled_plan *plan; /* NULL without a plan */
    ebb_compiled_plan_set plans;   /* that one, and any for a single GPU */
    uint64_t budget_bytes;         /* 0 without one, and with `auto` */
    int pid;                       /* of the process that read them */
    ebb_planning_mode planning;    /* for a budget alone or a plan that replays; off if recording */
    bool auto_budget, recording, validating;
    bool for_host, for_device;      /* which runtimes to start; a budget alone enables both */
    _Atomic bool device_has_budget; /* a GPU is in use, so a budget alone applies to it */
} ebb_settings;

/* The first call reads the plan and starts the recorder. */
ebb_settings *ebb_settings_get(void);

/* For ebb_enable, in a process whose environment set nothing. On failure the caller restores the
 * settings. On success it calls the second, which starts the recorder if automatic planning is
 * on. */
ebb_status ebb_settings_enable(const char *plan, const char *budget, ebb_error *err);
void ebb_settings_start_autoplan_recorder(void);

/* An environment variable, or NULL if it is unset or empty. */
const char *ebb_getenv(const char *name);

/* Whether --ranks excludes this process. */
bool ebb_rank_is_excluded(void);

/* For a plan or budget that cannot be applied: prints the message, if any, and exits with status
 * 125. Training without it would only run out of memory later. */
_Noreturn void ebb_exit_with_error(const ebb_error *err);

#endif
