/* Finds the largest batch that fits in a budget, in plain PyTorch and under ebbtide, by planning
 * for traces that are scaled to other batch sizes. */
#ifndef EBB_TOOL_BATCHES_LARGEST_BATCH_H
#define EBB_TOOL_BATCHES_LARGEST_BATCH_H

#include "tool/alternatives/trial_plan.h"
#include "tool/batches/batch_model.h"

#define EBB_MAX_BATCH (UINT32_C(1) << 30)

typedef struct {
    double max_slowdown; /* a fraction; may be infinite */
    uint32_t batch;      /* 0 if not even 1 fits */
    uint64_t load_bytes;
    ebb_trial_plan plan; /* for stock PyTorch, only the footprint and the step */
} ebb_batch_limit;

/* A step's peak load at the stock limit, by how its blocks grow. */
typedef struct {
    uint32_t batch;        /* at which they were taken */
    uint64_t fixed_bytes;  /* the same at any batch */
    uint64_t linear_bytes; /* in proportion to it */
    uint64_t faster_bytes;
} ebb_peak_growth;

typedef struct {
    uint32_t recorded[2]; /* the smaller first */
    uint64_t budget_bytes;
    ebb_peak_growth growth;
    ebb_batch_limit stock;
    EBB_VEC(ebb_batch_limit) planned; /* by rising slowdown */
    size_t asked;                     /* the one for the config's max_slowdown */
    size_t advised;                   /* the same, unless that has no limit and is very slow */
    double paired_share;
    bool follows_batch; /* some block grew in proportion to the given sizes */
    bool timed_out;
} ebb_largest_batch;

/* The config must have one budget. Free the result whether or not this fails. */
ebb_status ebb_largest_batch_find(const ebb_batch_sample samples[2],
                                  const ebb_planner_config *config, ebb_largest_batch *largest,
                                  ebb_error *err);
void ebb_largest_batch_free(ebb_largest_batch *largest);

#endif
