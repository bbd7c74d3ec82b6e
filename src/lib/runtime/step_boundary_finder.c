#include "lib/runtime/step_boundary_finder.h"

#include "base/alloc.h"
#include "base/numbers.h"

void ebb_step_matcher_init(ebb_step_matcher *matcher, const ebb_compiled_plan *plan) {
    *matcher = (ebb_step_matcher){plan, .oldest_factor = ebb_rolling_hash_factor(plan->op_count)};
    if (plan->boundary == EBB_BEGINS_AFTER_OPS && plan->op_count)
        matcher->names = EBB_NEW(uint64_t, plan->op_count);
}

void ebb_step_matcher_free(ebb_step_matcher *matcher) {
    free(matcher->names);
}

bool ebb_step_matcher_note(ebb_step_matcher *matcher, uint64_t name_hash) {
    uint64_t *oldest = &matcher->names[matcher->count++ % matcher->plan->op_count];
    matcher->hash = ebb_rolling_hash(matcher->hash, name_hash) - *oldest * matcher->oldest_factor;
    *oldest = name_hash;
    return matcher->hash == matcher->plan->ops_hash;
}
