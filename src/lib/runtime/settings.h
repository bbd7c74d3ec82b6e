/* What the environment asks of this process. */
#ifndef EBB_LIB_RUNTIME_SETTINGS_H
#define EBB_LIB_RUNTIME_SETTINGS_H

#include "protocol/compiled_plan_set.h"
#include "protocol/planner_ipc.h"

typedef struct {
    const ebb_compiled_plan *plan; /* NULL without a plan */
    ebb_compiled_plan_set plans;   /* that one, and any that a GPU has for itself */
    uint64_t budget_bytes;         /* 0 without one, and with `auto` */
    int pid;                       /* of the process that read them */
    ebb_planning_mode planning;    /* off unless there is a budget, and no plan or recording */
    bool auto_budget, recording, validating;
    bool for_host, for_device;      /* which runtimes are asked for; a bare budget asks for both */
    _Atomic bool device_has_budget; /* a GPU is in use, so a bare budget was meant for it */
} ebb_settings;

/* The first call reads the plan and starts the recorder. */
ebb_settings *ebb_settings_get(void);

/* For a process whose environment asked for nothing. On failure the caller puts the settings back;
 * on success it calls the second, which readies the recorder if a plan is to be made. */
ebb_status ebb_settings_enable(const char *plan, const char *budget, ebb_error *err);
void ebb_settings_start_autoplan_recorder(void);

/* A variable of the environment, or NULL if it is unset or empty. */
const char *ebb_getenv(const char *name);

/* Whether --ranks leaves this process alone. */
bool ebb_rank_is_excluded(void);

/* For a plan or a budget that cannot be applied: says why, unless the message is empty, and exits
 * with status 125. Training on without it would only run out of memory later. */
_Noreturn void ebb_exit_with_error(const ebb_error *err);

#endif
