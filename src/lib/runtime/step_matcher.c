#include "lib/runtime/step_matcher.h"

#include "base/alloc.h"
#include "base/numbers.h"

void ebb_rhythm_init(ebb_rhythm *rhythm, const ebb_script *script) {
    *rhythm = (ebb_rhythm){script, .oldest_factor = ebb_roll_factor(script->op_count)};
    if (script->beginning == EBB_BEGINS_AFTER_OPS && script->op_count)
        rhythm->names = EBB_NEW(uint64_t, script->op_count);
}

void ebb_rhythm_free(ebb_rhythm *rhythm) {
    free(rhythm->names);
}

bool ebb_rhythm_note(ebb_rhythm *rhythm, uint64_t name_hash) {
    uint64_t *oldest = &rhythm->names[rhythm->count++ % rhythm->script->op_count];
    rhythm->hash = ebb_roll(rhythm->hash, name_hash) - *oldest * rhythm->oldest_factor;
    *oldest = name_hash;
    return rhythm->hash == rhythm->script->ops_hash;
}
