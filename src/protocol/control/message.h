/* What passes between a recorder and whoever controls it: one request and one reply for each
 * connection, between programs of one build. */
#ifndef EBB_PROTOCOL_CONTROL_MESSAGE_H
#define EBB_PROTOCOL_CONTROL_MESSAGE_H

#include "base/error.h"

#include <limits.h>
#include <stdbool.h>
#include <stdint.h>

#define EBB_CONTROL_MAGIC UINT64_C(0x016c74636262650a)

typedef enum {
    EBB_ASK_STATUS,
    EBB_ASK_PAUSE,
    EBB_ASK_RESUME,
    EBB_ASK_SET,
    EBB_ASK_FLUSH, /* the spool is about to be read, so CUPTI hands over what it has */
    EBB_ASK_RESET, /* statistics begin after `order` */
    EBB_ASKS
} ebb_ask;

typedef enum { EBB_KNOB_STEPS, EBB_KNOB_PAUSE_AT, EBB_KNOB_RESUME_AT, EBB_KNOBS } ebb_knob;

extern const char *const ebb_knob_names[EBB_KNOBS];

typedef struct {
    uint64_t value; /* 0 turns it off */
    uint32_t given, from_now;
} ebb_turn;

typedef struct {
    uint64_t magic, ask, order;
    ebb_turn turns[EBB_KNOBS];
} ebb_ctl_request;

/* Adds KEY=VALUE to a request to set. */
ebb_status ebb_request_turn(ebb_ctl_request *request, const char *text, ebb_error *err);

typedef enum {
    EBB_STATE_RECORDING,
    EBB_STATE_PAUSED,
    EBB_STATE_FINISHED,
    EBB_STATE_FAILED,
    EBB_STATES
} ebb_recorder_state;

extern const char *const ebb_state_names[EBB_STATES];

/* The recorder after the request. */
typedef struct {
    uint64_t magic, state;
    uint64_t changed;            /* the request paused it, resumed it or set something */
    int64_t pid, began_ns;       /* as in its chunks */
    uint64_t order, stats_order; /* of its last record, and of the last before its statistics */
    uint64_t steps, recorded_steps, pauses;
    int64_t paused_ns;
    uint64_t knobs[EBB_KNOBS];
    char refusal[256]; /* empty if it obeyed */
    char spool[PATH_MAX], output[PATH_MAX];
} ebb_ctl_reply;

#endif
