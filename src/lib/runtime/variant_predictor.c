#include "lib/runtime/variant_predictor.h"

void ebb_variant_predictor_init(ebb_variant_predictor *shapes, const ebb_compiled_plan *script) {
    *shapes = (ebb_variant_predictor){0};
    EBB_EACH_COMPILED_VARIANT (part, script)
        EBB_PUSH(shapes->all, {part, 0, part->first_mark, part->mark_distance});
}

static void note(ebb_variant_predictor *shapes, uint64_t mark, uint32_t index) {
    ebb_variant_history *shape = &shapes->all.at[index];
    uint64_t distance = shape->last_mark ? mark - shape->last_mark : shape->distance;
    if (distance == 1 || shape->distance <= 1 || shape->part->workers)
        shapes->usual = index;
    bool regular = distance > 1 && index && distance == shape->distance;
    *shape = (ebb_variant_history){shape->part, mark, regular ? mark + distance - 1 : 0, distance};
}

uint32_t ebb_predict_variant(ebb_variant_predictor *shapes, uint64_t mark, uint32_t followed) {
    for (uint32_t i = 0; followed == EBB_NONE && i < shapes->all.count; i++)
        followed = shapes->all.at[i].part->ops_hash == shapes->ops_hash ? i : EBB_NONE;
    shapes->ops_hash = 0;
    shapes->strange = followed == EBB_NONE;
    if (followed != EBB_NONE)
        note(shapes, mark, followed);
    for (uint32_t i = 0; i < shapes->all.count; i++)
        if (shapes->all.at[i].due_mark == mark)
            return i;
    return shapes->usual;
}
