/* What the library and the command must agree on for automatic planning, in which a run with a
 * budget and no plan records a few steps and has a plan made for them. */
#ifndef EBB_PROTOCOL_AUTOPLAN_H
#define EBB_PROTOCOL_AUTOPLAN_H

#include "base/error.h"

#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

typedef enum { EBB_PLANNING_OFF, EBB_PLANNING_BACKGROUND, EBB_PLANNING_WAIT } ebb_planning_mode;

/* Parses --planning or EBBTIDE_PLANNING. NULL gives the default. */
static inline ebb_status ebb_parse_planning(const char *text, ebb_planning_mode *mode,
                                            ebb_error *err) {
    static const char *const names[] = {"off", "background", "wait"};
    for (*mode = EBB_PLANNING_OFF; *mode <= EBB_PLANNING_WAIT; ++*mode)
        if (strcmp(text ? text : "background", names[*mode]) == 0)
            return EBB_OK;
    return ebb_fail(err, EBB_BAD_INPUT, "'%s' is not background, wait or off", text);
}

/* Parses --recompute, the --swap of `run`, or their environment variables. */
static inline ebb_status ebb_parse_none_or_search(const char *text, bool *searches,
                                                  ebb_error *err) {
    *searches = strcmp(text, "search") == 0;
    return *searches || strcmp(text, "none") == 0
               ? EBB_OK
               : ebb_fail(err, EBB_BAD_INPUT, "give none or search");
}

/* Checks EBBTIDE_SWAP and EBBTIDE_RECOMPUTE, which the planner reads from the program's
 * environment. */
static inline ebb_status ebb_check_eviction_variables(ebb_error *err) {
    static const char *const names[] = {"EBBTIDE_SWAP", "EBBTIDE_RECOMPUTE"};
    for (size_t i = 0; i < sizeof names / sizeof *names; i++) {
        const char *text = getenv(names[i]);
        bool searches;
        if (text && *text && ebb_parse_none_or_search(text, &searches, err) != EBB_OK)
            return ebb_fail(err, EBB_BAD_INPUT, "%s: '%s' is not none or search", names[i], text);
    }
    return EBB_OK;
}

enum { EBB_MAX_PACKED_SIZES = 256 };

/* What to plan for, besides the recording itself. */
typedef struct {
    uint64_t budget_bytes, page_bytes;
    uint64_t slack_bytes;  /* unused space in the pages of long-lived blocks */
    uint64_t marks_before; /* step marks that the program made before the recording began */
    uint64_t last_order;   /* the last record to read; the recording keeps growing */
    int64_t time_limit_ns;
    int64_t device;         /* a GPU's ordinal, or -1 for host memory */
    uint32_t other_gpus;    /* that the process uses, and that share the link */
    bool final_attempt;     /* recording longer would not help, so marked steps may differ */
    bool covers_whole_step; /* it has several times the ops that came before the first mark */

    /* The rest are for a plan that replaces a saved one. */
    bool replaces_saved, swap_none;
    uint32_t packed_count;
    uint64_t packed_sizes[EBB_MAX_PACKED_SIZES]; /* that share pages despite ebb_gets_whole_pages */
} ebb_autoplan_request;

/* A block can be swapped at its existing address only if it shares no page. Until a plan says which
 * blocks are swapped, a block gets whole pages if that wastes at most an eighth of its size. */
static inline bool ebb_gets_whole_pages(uint64_t size_bytes, uint64_t page_bytes) {
    return -size_bytes % page_bytes <= size_bytes / 8;
}

#endif
