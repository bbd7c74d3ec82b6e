#include "lib/recompute/lineage.h"

static uint32_t number_of(const ebb_lineage *l, const ebb_tracked_block *block) {
    return (uint32_t)(block - l->blocks.at);
}

ebb_tracked_block *ebb_lineage_find(const ebb_lineage *l, uint64_t offset_bytes) {
    ebb_pair found;
    if (!l->blocks.count || !ebb_tree_floor(&l->live, (ebb_pair){offset_bytes, UINT64_MAX}, &found))
        return NULL;
    ebb_tracked_block *block = &l->blocks.at[found.second];
    return offset_bytes - found.first < block->extent.size_bytes ? block : NULL;
}

ebb_tracked_block *ebb_lineage_first_in(const ebb_lineage *l, ebb_extent bytes) {
    ebb_tracked_block *block = bytes.size_bytes ? ebb_lineage_find(l, bytes.offset_bytes) : NULL;
    ebb_pair next;
    if (block || !l->blocks.count ||
        !ebb_tree_ceiling(&l->live, (ebb_pair){bytes.offset_bytes, 0}, &next))
        return block;
    return next.first - bytes.offset_bytes < bytes.size_bytes ? &l->blocks.at[next.second] : NULL;
}

ebb_tracked_block *ebb_lineage_add(ebb_lineage *l, ebb_extent extent) {
    ebb_tree_insert(&l->live, (ebb_pair){extent.offset_bytes, l->blocks.count});
    EBB_PUSH(l->blocks, {extent, extent.offset_bytes, .allowed = EBB_READ_WRITE, .live = true});
    return &l->blocks.at[l->blocks.count - 1];
}

void ebb_lineage_note_free(ebb_lineage *l, ebb_tracked_block *block) {
    ebb_tree_remove(&l->live, (ebb_pair){block->extent.offset_bytes, number_of(l, block)});
    block->live = false;
    if (block->held_at != EBB_NOT_HELD)
        ebb_map_put(&l->held, block->held_at, number_of(l, block));
    ebb_lineage_note_change(l, block);
}

void ebb_lineage_hold(ebb_lineage *l, ebb_tracked_block *block, uint64_t held_at) {
    if (!block->live && held_at == EBB_NOT_HELD)
        ebb_map_take(&l->held, block->held_at);
    else if (!block->live)
        ebb_map_put(&l->held, held_at, number_of(l, block));
    block->held_at = held_at;
    block->done = 0;
    ebb_lineage_note_change(l, block);
}

/* Whatever has been claimed can be rebuilt, since its sources are guarded from then on. */
bool ebb_lineage_can_rebuild(ebb_lineage *l, ebb_tracked_block *block) {
    EBB_VEC(ebb_tracked_block *) left = {0};
    bool possible = true;
    l->visit++;
    EBB_PUSH(left, block);
    while (possible && left.count) {
        const ebb_tracked_block *next = left.at[--left.count];
        possible = next->described;
        for (size_t i = next == block ? 0 : next->done; possible && i < next->writers.count; i++)
            EBB_EACH_REPLAY_OPERAND (operand, l, &l->ops.at[next->writers.at[i]]) {
                if (operand->role != EBB_AS_SOURCE)
                    continue;
                ebb_tracked_block *source = &l->blocks.at[operand->block];
                possible &= source->version == operand->version;
                if (!ebb_is_complete(source) && !source->claimed && source->visited != l->visit)
                    EBB_PUSH(left, source);
                source->visited = l->visit;
            }
    }
    free(left.at);
    return possible;
}

bool ebb_lineage_can_replay(const ebb_lineage *l, uint32_t number) {
    if (number >= l->ops.count || !l->ops.at[number].recipe.replay)
        return false;
    EBB_EACH_REPLAY_OPERAND (operand, l, &l->ops.at[number]) {
        if (operand->role > EBB_AS_UPDATED)
            continue;
        const ebb_tracked_block *block = &l->blocks.at[operand->block];
        bool ready = operand->role == EBB_AS_SOURCE
                         ? ebb_is_complete(block) && block->version == operand->version
                         : block->held_at != EBB_NOT_HELD && block->done < block->writers.count &&
                               block->writers.at[block->done] == number;
        if (!ready)
            return false;
    }
    return true;
}

void ebb_lineage_note_change(ebb_lineage *l, const ebb_tracked_block *block) {
    EBB_PUSH(l->changed, number_of(l, block));
}

static void change_claims(ebb_lineage *l, ebb_captured_op *op, bool adding) {
    if (adding ? op->claims++ : --op->claims)
        return;
    EBB_EACH_REPLAY_OPERAND (operand, l, op)
        if (operand->role == EBB_AS_SOURCE) {
            l->blocks.at[operand->block].readers += adding ? 1 : -1;
            EBB_PUSH(l->changed, operand->block);
        }
}

ebb_tracked_block *ebb_lineage_update_claims(ebb_lineage *l) {
    while (l->changed.count) {
        ebb_tracked_block *block = &l->blocks.at[l->changed.at[--l->changed.count]];
        uint32_t count = (uint32_t)block->writers.count;
        uint32_t needed = ebb_is_wanted(block) ? count - block->done : 0;
        while (block->claimed < needed)
            change_claims(l, &l->ops.at[block->writers.at[count - ++block->claimed]], true);
        while (block->claimed > needed)
            change_claims(l, &l->ops.at[block->writers.at[count - block->claimed--]], false);
        if (block->held_at != EBB_NOT_HELD && !ebb_is_wanted(block) && !block->kept &&
            !block->in_use)
            return block;
    }
    return NULL;
}

static void mark_writers(const ebb_tracked_block *block, bool *needed) {
    for (size_t i = block->done; i < block->writers.count; i++)
        needed[block->writers.at[i]] = true;
}

/* A source's writers come before its readers, so one pass backwards finds them all. */
bool *ebb_lineage_ops_for(const ebb_lineage *l, const ebb_tracked_block *block) {
    bool *needed = EBB_NEW(bool, l->ops.count);
    mark_writers(block, needed);
    for (size_t number = l->ops.count; number-- > 0;) {
        if (!needed[number])
            continue;
        EBB_EACH_REPLAY_OPERAND (operand, l, &l->ops.at[number])
            if (operand->role == EBB_AS_SOURCE)
                mark_writers(&l->blocks.at[operand->block], needed);
    }
    return needed;
}

void ebb_lineage_free(ebb_lineage *l) {
    EBB_EACH (block, l->blocks)
        free(block->writers.at);
    free(l->ops.at);
    free(l->operands.at);
    free(l->blocks.at);
    free(l->changed.at);
    ebb_tree_free(&l->live);
    ebb_map_free(&l->held);
    *l = (ebb_lineage){0};
}
