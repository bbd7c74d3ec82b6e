/* The control messages of `ebbtide ctl`: one request to a recorder and one reply for each
 * connection. Both ends must be from the same build. */
#ifndef EBB_PROTOCOL_CONTROL_MESSAGE_H
#define EBB_PROTOCOL_CONTROL_MESSAGE_H

#include "base/error.h"

#include <limits.h>
#include <stdbool.h>
#include <stdint.h>

#define EBB_CONTROL_MAGIC UINT64_C(0x016c74636262650a)

typedef enum {
    EBB_CTL_STATUS,
    EBB_CTL_PAUSE,
    EBB_CTL_RESUME,
    EBB_CTL_SET,
    EBB_CTL_FLUSH, /* flushes CUPTI's buffers before the spool is read */
    EBB_CTL_RESET, /* statistics begin after `order` */
    EBB_CTL_COMMANDS
} ebb_ctl_command;

typedef enum {
    EBB_SETTING_STEPS,
    EBB_SETTING_PAUSE_AT,
    EBB_SETTING_RESUME_AT,
    EBB_SETTING_COUNT
} ebb_ctl_setting;

extern const char *const ebb_ctl_setting_names[EBB_SETTING_COUNT];

typedef struct {
    uint64_t value; /* 0 turns it off */
    uint32_t given, from_now;
} ebb_ctl_value;

typedef struct {
    uint64_t magic, command, order;
    ebb_ctl_value values[EBB_SETTING_COUNT];
} ebb_ctl_request;

/* Adds KEY=VALUE to an EBB_CTL_SET request. */
ebb_status ebb_ctl_parse_setting(ebb_ctl_request *request, const char *text, ebb_error *err);

typedef enum {
    EBB_RECORDER_RECORDING,
    EBB_RECORDER_PAUSED,
    EBB_RECORDER_FINISHED,
    EBB_RECORDER_FAILED,
    EBB_RECORDER_STATES
} ebb_recorder_state;

extern const char *const ebb_recorder_state_names[EBB_RECORDER_STATES];

/* The recorder's state after the request. */
typedef struct {
    uint64_t magic, state;
    uint64_t changed;            /* the request paused it, resumed it or set something */
    int64_t pid, began_ns;       /* as in its chunks */
    uint64_t order, stats_order; /* of its last record, and of the last before its statistics */
    uint64_t steps, recorded_steps, pauses;
    int64_t paused_ns;
    uint64_t settings[EBB_SETTING_COUNT];
    char error[256]; /* empty on success */
    char spool[PATH_MAX], output[PATH_MAX];
} ebb_ctl_reply;

#endif
