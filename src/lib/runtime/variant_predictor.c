#include "lib/runtime/variant_predictor.h"

void ebb_variant_predictor_init(ebb_variant_predictor *predictor, const ebb_compiled_plan *plan) {
    *predictor = (ebb_variant_predictor){0};
    EBB_EACH_COMPILED_PART (part, plan)
        EBB_PUSH(predictor->all, {part, 0, part->first_mark, part->mark_distance});
}

static void update_history(ebb_variant_predictor *predictor, uint64_t mark, uint32_t index) {
    ebb_variant_history *history = &predictor->all.at[index];
    uint64_t distance = history->last_mark ? mark - history->last_mark : history->distance;
    if (distance == 1 || history->distance <= 1 || history->part->workers)
        predictor->usual = index;
    bool regular = distance > 1 && index && distance == history->distance;
    *history =
        (ebb_variant_history){history->part, mark, regular ? mark + distance - 1 : 0, distance};
}

uint32_t ebb_predict_variant(ebb_variant_predictor *predictor, uint64_t mark, uint32_t followed) {
    for (uint32_t i = 0; followed == EBB_NONE && i < predictor->all.count; i++)
        followed = predictor->all.at[i].part->ops_hash == predictor->ops_hash ? i : EBB_NONE;
    predictor->ops_hash = 0;
    predictor->unrecognized = followed == EBB_NONE;
    if (followed != EBB_NONE)
        update_history(predictor, mark, followed);
    for (uint32_t i = 0; i < predictor->all.count; i++)
        if (predictor->all.at[i].due_mark == mark)
            return i;
    return predictor->usual;
}
