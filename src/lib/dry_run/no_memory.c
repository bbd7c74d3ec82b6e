#include "lib/dry_run/no_memory.h"

static bool map(ebb_backend *self, ebb_pages pages) {
    (void)self, (void)pages;
    return true;
}

static void remap(ebb_backend *self, uint32_t first, uint32_t count) {
    (void)self, (void)first, (void)count;
}

static bool move(ebb_backend *self, ebb_direction direction, ebb_pages pages) {
    (void)direction;
    return map(self, pages);
}

static ebb_copy *start(ebb_backend *self, ebb_direction direction, ebb_pages pages) {
    (void)direction, (void)pages;
    return (ebb_copy *)self;
}

static bool await(ebb_backend *self, ebb_copy *copy) {
    (void)self, (void)copy;
    return true;
}

static ebb_open_op *replay_op(const ebb_recompute *rc) {
    return &((ebb_no_memory *)rc->context)->replay;
}

static void no_lock(ebb_recompute *rc) {
    (void)rc;
}

static ebb_open_op *begin_replay(ebb_recompute *rc, uint32_t stream) {
    (void)stream;
    ebb_runtime_replay_begin(rc->runtime, replay_op(rc));
    return replay_op(rc);
}

static void end_replay(ebb_recompute *rc) {
    ebb_runtime_op_end(rc->runtime, replay_op(rc));
}

static void *alloc(ebb_recompute *rc, uint64_t size_bytes) {
    return ebb_runtime_alloc(rc->runtime, replay_op(rc), size_bytes);
}

static bool restore(ebb_recompute *rc, void *block) {
    return ebb_runtime_restore(rc->runtime, replay_op(rc), block);
}

static void use(ebb_recompute *rc, const ebb_extent *blocks, size_t count) {
    ebb_runtime_use(rc->runtime, replay_op(rc), blocks, count);
}

static void free_block(ebb_recompute *rc, void *block) {
    ebb_runtime_release(rc->runtime, block);
}

static bool is_exposed(ebb_recompute *rc, ebb_extent block) {
    (void)rc, (void)block;
    return false;
}

static void *save(ebb_recompute *rc, ebb_extent block) {
    (void)block;
    return rc;
}

static bool check(ebb_recompute *rc, ebb_extent block, void *copy) {
    (void)rc, (void)block, (void)copy;
    return true;
}

static void discard(ebb_recompute *rc, void *copy) {
    (void)rc, (void)copy;
}

void ebb_no_memory_open(ebb_no_memory *m, const ebb_compiled_plan *plan) {
    static const ebb_recompute_hooks hooks = {
        no_lock, no_lock,    begin_replay, end_replay, alloc, restore,
        use,     free_block, is_exposed,   save,       check, .discard = discard};
    uint64_t reserved_bytes = plan->page_bytes << 30;
    *m = (ebb_no_memory){.backend = {(char *)(uintptr_t)reserved_bytes, reserved_bytes,
                                     plan->page_bytes, plan->alignment_bytes, !plan->on_device, map,
                                     remap, move, start, await, .expose = remap}};
    ebb_runtime_init(&m->runtime, &m->backend, plan, 0, &m->stats);
    m->runtime.warn_above_bytes = UINT64_MAX;
    ebb_recompute_init(&m->recompute, &m->runtime, &hooks, m);
    ebb_map_put(&m->recompute.banned, 0, 1); /* only the first ban prints a warning */
}

void ebb_no_memory_close(ebb_no_memory *m) {
    ebb_recompute_free(&m->recompute);
    ebb_runtime_free(&m->runtime);
}
