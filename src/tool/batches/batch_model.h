/* How a job's sizes and times depend on its batch, fitted to two traces. The "batch" may be any
 * size that the job was run at, such as a sequence length. */
#ifndef EBB_TOOL_BATCHES_BATCH_MODEL_H
#define EBB_TOOL_BATCHES_BATCH_MODEL_H

#include "tool/alternatives/op_spans.h"
#include "tool/planner/analyzed_trace.h"

typedef struct {
    const ebb_analyzed_trace *analyzed;
    uint32_t batch;
} ebb_batch_sample;

/* At x times the larger trace's batch, a block has 1 - share + share * x^power times its size. */
typedef struct {
    double share; /* 0 if it does not grow */
    double power;
} ebb_growth_law;

typedef struct {
    ebb_batch_sample small, large; /* borrowed */
    ebb_growth_law *laws;          /* by block of the larger trace */
    ebb_op_spans ops;              /* of that trace */
    double *time_shares;           /* by name: how much of an op's time grows with its blocks */
    double paired_share;           /* of a step's bytes, the part that was found in both traces */
    bool follows_batch;            /* some block grew in proportion to the given sizes */
} ebb_batch_model;

/* The samples may come in either order, and must differ in batch. Fails if they are not of one job,
 * or if the larger batch does not need more memory. Free the model whether or not this fails. */
ebb_status ebb_batch_model_fit(const ebb_batch_sample samples[2], ebb_batch_model *model,
                               ebb_error *err);
void ebb_batch_model_free(ebb_batch_model *model);

/* How many times its recorded size a block of the larger trace has at this batch. */
double ebb_growth_factor(const ebb_batch_model *model, uint32_t block, uint32_t batch);

/* The same for the time of one of its ops. */
double ebb_time_factor(const ebb_batch_model *model, const ebb_op_span *op, uint32_t batch);

#endif
