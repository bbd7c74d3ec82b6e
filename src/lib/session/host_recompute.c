#include "lib/session/host_recompute.h"

#include "lib/host/originals.h"

static ebb_host_thread interrupted; /* the replaying thread's own op */

static ebb_host *host_of(const ebb_recompute *rc) {
    return &((ebb_host_session *)rc->context)->host;
}

static void lock(ebb_recompute *rc) {
    ebb_host_lock(rc->context);
}

static void unlock(ebb_recompute *rc) {
    ebb_host_unlock(rc->context);
}

static ebb_open_op *begin_replay(ebb_recompute *rc, uint32_t stream) {
    (void)stream;
    interrupted = ebb_the_host_thread;
    ebb_the_host_thread.depth = 1;
    ebb_runtime_replay_begin(rc->runtime, &ebb_the_host_thread.op);
    return &ebb_the_host_thread.op;
}

static void end_replay(ebb_recompute *rc) {
    ebb_runtime_op_end(rc->runtime, &ebb_the_host_thread.op);
    ebb_the_host_thread = interrupted;
}

static void *alloc(ebb_recompute *rc, uint64_t size_bytes) {
    return ebb_runtime_alloc(rc->runtime, &ebb_the_host_thread.op, size_bytes);
}

static bool restore(ebb_recompute *rc, void *block) {
    return ebb_runtime_restore(rc->runtime, &ebb_the_host_thread.op, block);
}

/* A source that does not fit is read from the swap file. */
static void use(ebb_recompute *rc, const ebb_extent *blocks, size_t count) {
    ebb_runtime_use(rc->runtime, &ebb_the_host_thread.op, blocks, count);
}

static void free_block(ebb_recompute *rc, void *block) {
    ebb_runtime_release(rc->runtime, block);
}

static bool is_exposed(ebb_recompute *rc, ebb_extent block) {
    const ebb_pager *pager = &rc->runtime->pager;
    return ebb_pager_is_io_pinned(
        pager, ebb_pager_known_range(pager, block.offset_bytes, block.size_bytes));
}

static void *save(ebb_recompute *rc, ebb_extent block) {
    if (!ebb_host_save_original(host_of(rc), block))
        return NULL;
    ebb_extent *copy = EBB_NEW(ebb_extent, 1);
    *copy = block;
    return copy;
}

static bool check(ebb_recompute *rc, ebb_extent block, void *copy) {
    (void)copy;
    return ebb_host_check_original(host_of(rc), block);
}

static void discard(ebb_recompute *rc, void *copy) {
    ebb_host_discard_original(host_of(rc), *(ebb_extent *)copy);
    free(copy);
}

static void banned(ebb_recompute *rc) {
    ebb_autoplan_note_ban(&((ebb_host_session *)rc->context)->session.autoplan);
}

void ebb_host_start_recompute(ebb_host_session *s) {
    static const ebb_recompute_hooks hooks = {lock,
                                              unlock,
                                              begin_replay,
                                              end_replay,
                                              alloc,
                                              restore,
                                              use,
                                              free_block,
                                              is_exposed,
                                              save,
                                              check,
                                              .discard = discard,
                                              .banned = banned};
    ebb_recompute_init(&s->session.recompute, &s->session.runtime, &hooks, s);
}
