#include "lib/session/host_recompute.h"

#include "lib/host/originals.h"
#include "lib/host/protection.h"
#include "lib/runtime/io_pins.h"
#include "lib/session/host_guard.h"
#include "lib/session/host_pins.h"
#include "lib/session/syscall_pins.h"

static ebb_host_thread interrupted; /* the replaying thread's own op */

static ebb_host *host_of(const ebb_recompute *rc) {
    return &((ebb_host_session *)rc->context)->host;
}

static void lock(ebb_recompute *rc) {
    ebb_host_relock(rc->context);
}

static void unlock(ebb_recompute *rc) {
    ebb_host_unlock_keeping_signals(rc->context);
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
    return ebb_host_is_lent(rc->context, block) || ebb_syscall_uses(block, EBB_WRITE);
}

static bool can_drop(ebb_recompute *rc, ebb_extent block) {
    (void)rc;
    return !ebb_syscall_uses(block, EBB_READ);
}

static void *hidden_address(ebb_recompute *rc, ebb_extent block) {
    return ebb_host_address(host_of(rc), block.offset_bytes);
}

/* The program may free a half-rebuilt block while it is being swapped. */
static void protect(ebb_recompute *rc, ebb_extent block, ebb_mode allowed) {
    ebb_pager *pager = &rc->runtime->pager;
    ebb_page_range pages = ebb_pager_range(pager, block.offset_bytes, block.size_bytes);
    if (hidden_address(rc, block) != ebb_recompute_address(rc, block.offset_bytes))
        ebb_io_pins_await_copies(rc->runtime, pages);
    ebb_host_start_guard();
    if (!allowed)
        ebb_host_hide(host_of(rc), block);
    else if (allowed == EBB_READ)
        ebb_host_write_protect(host_of(rc), block, pager->pages.at[pages.first].slot != EBB_NONE);
    else
        ebb_host_unprotect(host_of(rc), block);
}

static bool was_written(ebb_recompute *rc, ebb_extent block) {
    return ebb_host_edges_changed(host_of(rc), block);
}

static void undo_writes(ebb_recompute *rc, ebb_extent block, void *bytes) {
    ebb_host_restore_edges(host_of(rc), block, bytes);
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

/* Without the wrappers, a system call would fail on a dropped or protected block, and a handler
 * that the program installs would get the library's faults. */
void ebb_host_start_recompute(ebb_host_session *s) {
    static const ebb_recompute_hooks hooks = {
        .lock = lock,
        .unlock = unlock,
        .begin_replay = begin_replay,
        .end_replay = end_replay,
        .alloc = alloc,
        .restore = restore,
        .use = use,
        .free = free_block,
        .is_exposed = is_exposed,
        .save = save,
        .check = check,
        .discard = discard,
        .can_drop = can_drop,
        .protect = protect,
        .hidden_address = hidden_address,
        .was_written = was_written,
        .undo_writes = undo_writes,
        .banned = banned,
    };
    bool may_replay = s->session.runtime.replays || s->settings->planning;
    ebb_recompute_init(&s->session.recompute, &s->session.runtime, &hooks, s);
    s->session.recompute.bans_all = may_replay && !(s->wraps_syscalls && s->wraps_signals);
    ebb_host_note_plan(s);
}

void ebb_host_note_plan(ebb_host_session *s) {
    if (s->session.runtime.replays)
        s->defers_signals = true;
}
