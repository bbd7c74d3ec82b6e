/* A trace's events divided among its ops. An op's span begins at the first allocation since the
 * previous op, or else at the op itself, and lasts until the next span. */
#ifndef EBB_TOOL_ALTERNATIVES_OP_SPANS_H
#define EBB_TOOL_ALTERNATIVES_OP_SPANS_H

#include "tool/steps/steps.h"

typedef struct {
    uint32_t begin, end; /* events */
    uint32_t name;
    int64_t duration_ns; /* until the next op begins, without ebbtide's overhead */
} ebb_op_span;

typedef EBB_VEC(ebb_op_span) ebb_op_spans;

/* Release `at` with free. */
ebb_op_spans ebb_op_spans_of(const ebb_trace *trace);

/* How many spans begin before an event. */
uint32_t ebb_spans_before(const ebb_op_spans *spans, size_t event);

#define EBB_EACH_EVENT(event, trace, span)                                                         \
    for (const ebb_event *(event) = (trace)->events.at + (span)->begin;                            \
         (event) < (trace)->events.at + (span)->end; (event)++)

#endif
