#include "lib/runtime/step_matcher.h"

#include "base/alloc.h"
#include "base/numbers.h"

void ebb_step_matcher_init(ebb_step_matcher *rhythm, const ebb_compiled_plan *script) {
    *rhythm =
        (ebb_step_matcher){script, .oldest_factor = ebb_rolling_hash_factor(script->op_count)};
    if (script->boundary == EBB_BEGINS_AFTER_OPS && script->op_count)
        rhythm->names = EBB_NEW(uint64_t, script->op_count);
}

void ebb_step_matcher_free(ebb_step_matcher *rhythm) {
    free(rhythm->names);
}

bool ebb_step_matcher_note(ebb_step_matcher *rhythm, uint64_t name_hash) {
    uint64_t *oldest = &rhythm->names[rhythm->count++ % rhythm->script->op_count];
    rhythm->hash = ebb_rolling_hash(rhythm->hash, name_hash) - *oldest * rhythm->oldest_factor;
    *oldest = name_hash;
    return rhythm->hash == rhythm->script->ops_hash;
}
