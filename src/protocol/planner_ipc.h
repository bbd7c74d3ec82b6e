/* How a running program gets a plan. The library runs `ebbtide consult` with a take as its input
 * and, as its output, a file in memory that begins with this. Both map it. The command fills in the
 * answer, and writes any script after it. It passes between the two of one build. */
#ifndef EBB_PROTOCOL_PLANNER_IPC_H
#define EBB_PROTOCOL_PLANNER_IPC_H

#include "base/error.h"
#include "base/link_speed.h"

#include <stdbool.h>
#include <string.h>

#define EBB_PLANNER_MAGIC UINT64_C(0x01746c75736e6f63)

typedef enum { EBB_PLANNING_OFF, EBB_PLANNING_BACKGROUND, EBB_PLANNING_WAIT } ebb_planning_mode;

/* NULL gives the default. */
static inline ebb_status ebb_parse_planning(const char *text, ebb_planning_mode *mode,
                                            ebb_error *err) {
    static const char *const names[] = {"off", "background", "wait"};
    for (*mode = EBB_PLANNING_OFF; *mode <= EBB_PLANNING_WAIT; ++*mode)
        if (strcmp(text ? text : "background", names[*mode]) == 0)
            return EBB_OK;
    return ebb_fail(err, EBB_BAD_INPUT, "'%s' is not background, wait or off", text);
}

typedef struct {
    uint64_t budget_bytes, page_bytes;
    uint64_t slack_bytes;  /* of pages that long-lived blocks hold and do not fill */
    uint64_t marks_before; /* that the program had made when the take began */
    uint64_t last_order;   /* of the take's records so far; it goes on growing */
    int64_t time_limit_ns;
    int64_t device;         /* a GPU's ordinal, or -1 for host memory */
    uint32_t other_gpus;    /* that the process uses, and that share the link */
    bool final_attempt;     /* watching longer would not help, so marked steps need not be alike */
    bool covers_whole_step; /* it is several times as long as all before the first mark, which held
                               a step */
} ebb_autoplan_request;

typedef enum {
    EBB_PLANNER_NO_REPLY,         /* the command did not get that far */
    EBB_PLANNER_NEEDS_MORE_STEPS, /* the take has no steady steps so far */
    EBB_PLANNER_FAILED,
    EBB_PLANNER_SUCCEEDED,
} ebb_planner_result;

typedef struct {
    uint64_t magic;
    int64_t pid; /* of the program */
    ebb_autoplan_request request;
    _Atomic bool recording_read; /* the take has been read, and had steps enough */
    ebb_planner_result result;
    uint64_t step_count; /* in the take */
    ebb_error why;       /* there is no script */
} ebb_planner_message;

/* Only a block on pages of its own can be swapped where it lies. Before there is a plan to say
 * which will be, every block gets them that wastes at most an eighth by it. */
static inline bool ebb_gets_whole_pages(uint64_t size_bytes, uint64_t page_bytes) {
    return -size_bytes % page_bytes <= size_bytes / 8;
}

#endif
