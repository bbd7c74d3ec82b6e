#include "lib/recompute/capture.h"

_Atomic bool ebb_uses_recipes;

static void reset(ebb_recompute *rc) {
    if (rc->capture.recipe.release)
        EBB_PUSH(rc->spent, rc->capture.recipe);
    rc->capture.op = NULL;
    rc->capture.recipe = (ebb_recipe){0};
    rc->capture.uses.count = 0;
}

static bool is_captured(const ebb_recompute *rc, const ebb_open_op *op) {
    return op && rc->capture.op == op;
}

/* Any op may turn out to be the plan's next, unless another thread's has. */
void ebb_capture_op_begin(ebb_recompute *rc, const ebb_open_op *op) {
    const ebb_worker *w = ebb_recompute_worker(rc);
    if (w->on_plan && w->executor.in_op && !is_captured(rc, op))
        return;
    reset(rc);
    if (w->on_plan && w->executor.arena.plan->replay_count)
        rc->capture.op = op;
}

/* The number that the plan gives a matched op, or else EBB_NONE. */
static uint32_t replay_number(const ebb_open_op *op) {
    return ebb_op_is_matched(op) ? ebb_executor_replay_number(&op->worker->executor) : EBB_NONE;
}

static bool may_be_replayed(const ebb_open_op *op) {
    return !ebb_op_is_matched(op) || replay_number(op) != EBB_NONE;
}

void ebb_capture_access(ebb_recompute *rc, const ebb_open_op *op, const ebb_access *access,
                        const ebb_tracked_block *block) {
    if (is_captured(rc, op) && access->address)
        EBB_PUSH(rc->capture.uses, {{ebb_recompute_offset(rc, access->address), 0},
                                    EBB_NONE,
                                    access->mode,
                                    .described = block && block->described});
}

void ebb_capture_alloc(ebb_recompute *rc, const ebb_open_op *op, const void *block) {
    if (!is_captured(rc, op) || !block)
        return;
    if (!may_be_replayed(op)) {
        reset(rc);
        return;
    }
    ebb_found_block found = ebb_runtime_find_block(rc->runtime, ebb_recompute_offset(rc, block));
    EBB_PUSH(rc->capture.uses, {found.extent, found.slot, .allocated = true});
}

static bool contains(ebb_extent extent, uint64_t offset_bytes) {
    return offset_bytes - extent.offset_bytes < extent.size_bytes;
}

/* A temporary's accesses go with it, since its address may be used again. The op's other blocks
 * must outlast it. */
void ebb_capture_free(ebb_recompute *rc, const void *block) {
    if (!rc->capture.op)
        return;
    ebb_extent freed = ebb_runtime_find_block(rc->runtime, ebb_recompute_offset(rc, block)).extent;
    bool is_temporary = false;
    EBB_EACH (use, rc->capture.uses) {
        if (use->freed || !contains(freed, use->extent.offset_bytes))
            continue;
        is_temporary |= use->allocated;
        use->freed = true;
        if (!is_temporary) {
            reset(rc);
            return;
        }
    }
}

bool ebb_capture_wants_recipe(const ebb_recompute *rc, const ebb_open_op *op) {
    return is_captured(rc, op) && op->open && may_be_replayed(op) &&
           !ebb_is_banned(rc, op->name_hash);
}

void ebb_capture_recipe(ebb_recompute *rc, const ebb_open_op *op, const ebb_recipe *recipe,
                        uint32_t stream) {
    ebb_recipe unwanted = *recipe;
    if (ebb_capture_wants_recipe(rc, op)) {
        unwanted = rc->capture.recipe;
        rc->capture.recipe = *recipe;
        rc->capture.stream = stream;
    }
    if (unwanted.release)
        EBB_PUSH(rc->spent, unwanted);
}

/* Leaves one use for each block. False if the op named memory that is no block. */
static bool merge_uses(ebb_recompute *rc) {
    ebb_captured_use *uses = rc->capture.uses.at;
    size_t count = 0;
    EBB_EACH (use, rc->capture.uses) {
        if (use->allocated)
            uses[count++] = *use;
        if (use->allocated || use->freed)
            continue;
        size_t i = 0;
        while (i < count && (uses[i].freed || !contains(uses[i].extent, use->extent.offset_bytes)))
            i++;
        if (i == count) {
            ebb_found_block found = ebb_runtime_find_block(rc->runtime, use->extent.offset_bytes);
            if (!found.extent.size_bytes)
                return false;
            uses[count++] = (ebb_captured_use){found.extent, found.slot, use->mode,
                                               .described = use->described};
        } else if (!uses[i].allocated || use->mode == EBB_WRITE) {
            uses[i].mode |= use->mode;
        }
    }
    rc->capture.uses.count = count;
    return true;
}

enum { NO_OPERAND = -1, NOT_REPLAYABLE = -2 };

/* An ebb_operand_role, or one of the above. A replay makes no block that outlives it unnamed. */
static int role_of(const ebb_captured_use *use) {
    if (use->freed)
        return EBB_AS_TEMPORARY;
    switch (use->mode) {
    case EBB_READ:
        return EBB_AS_SOURCE;
    case EBB_WRITE:
        return EBB_AS_RESULT;
    case EBB_READ_WRITE:
        return EBB_AS_UPDATED;
    default:
        return use->allocated || use->mode == EBB_SIDE_EFFECT ? NO_OPERAND : NOT_REPLAYABLE;
    }
}

static bool is_replayable(ebb_recompute *rc) {
    size_t updates = 0, results = 0;
    EBB_EACH (use, rc->capture.uses) {
        int role = role_of(use);
        updates += role == EBB_AS_UPDATED;
        results += role == EBB_AS_RESULT;
        if (role == NOT_REPLAYABLE || (role == EBB_AS_UPDATED && !use->described))
            return false;
        if (role != NO_OPERAND && role != EBB_AS_TEMPORARY &&
            rc->hooks->is_exposed(rc, use->extent))
            return false;
    }
    return !updates || (updates == 1 && !results);
}

static void track(ebb_recompute *rc, uint32_t number, ebb_replay_operand *operand) {
    ebb_lineage *l = &rc->lineage;
    ebb_tracked_block *block = ebb_lineage_find(l, operand->extent.offset_bytes);
    block = block ? block : ebb_lineage_add(l, operand->extent);
    operand->block = (uint32_t)(block - l->blocks.at);
    operand->version = block->version;
    ebb_recompute_protect(rc, block, EBB_READ);
    block->unreplayed += operand->role == EBB_AS_SOURCE;
    if (operand->role == EBB_AS_SOURCE)
        return;
    if (operand->role == EBB_AS_RESULT)
        block->writers.count = 0;
    EBB_PUSH(block->writers, number);
    block->done = (uint32_t)block->writers.count;
    block->described = true;
}

static void add_to_lineage(ebb_recompute *rc, const ebb_open_op *op, uint32_t number) {
    ebb_lineage *l = &rc->lineage;
    uint32_t first = (uint32_t)l->operands.count;
    EBB_EACH (use, rc->capture.uses) {
        int role = role_of(use);
        ebb_replay_operand operand = {use->extent, use->slot, EBB_NONE, .role = (uint8_t)role,
                                      .allocated = use->allocated};
        if (role == NO_OPERAND)
            continue;
        if (role != EBB_AS_TEMPORARY)
            track(rc, number, &operand);
        EBB_PUSH(l->operands, operand);
    }
    while (l->ops.count < number)
        EBB_PUSH(l->ops, {0});
    EBB_PUSH(l->ops, {rc->capture.recipe, op->name_hash, first, (uint32_t)l->operands.count - first,
                      .stream = rc->capture.stream});
    rc->capture.recipe = (ebb_recipe){0};
    rc->runtime->has_lineage = true;
    rc->ops_left = op->worker->executor.arena.plan->op_count;
}

void ebb_capture_op_end(ebb_recompute *rc, const ebb_open_op *op) {
    if (!is_captured(rc, op))
        return;
    uint32_t number = rc->capture.recipe.replay ? replay_number(op) : EBB_NONE;
    if (number != EBB_NONE && merge_uses(rc) && is_replayable(rc))
        add_to_lineage(rc, op, number);
    reset(rc);
}
