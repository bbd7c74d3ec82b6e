#include "lib/cuda/launch/guard_launch.h"

#include "lib/cuda/launch/arg_scan.h"
#include "lib/cuda/replay/workspaces.h"
#include "lib/cuda/tracking/guard.h"
#include "lib/cuda/tracking/pointer_tables.h"

#include <string.h>

static bool may_write(const ebb_gpu_launch *launch, const ebb_gpu_block *block) {
    bool writes = !launch->lists_destinations;
    for (size_t i = 0; i < launch->destination_count; i++) {
        uint64_t address;
        memcpy(&address, (const char *)launch->destinations + i * sizeof address, sizeof address);
        writes |= address - block->address < block->size_bytes;
    }
    return writes;
}

static void list_access(ebb_gpu_thread *t, const ebb_gpu_block *block, bool writes) {
    EBB_PUSH(t->accesses,
             {(const void *)(uintptr_t)block->address, writes ? EBB_READ_WRITE : EBB_READ});
}

static bool is_undeclared_use(const ebb_gpu *g, const ebb_launch_info *info,
                              const ebb_block_hit *hit) {
    uint64_t op = info->thread->ops[g->device].number;
    return !info->operands_declared ||
           (!(op && hit->block->last_op == op) && !ebb_hit_is_stale(info, hit));
}

/* Once a peer or an op has used a block undeclared, its later uses are not reported. So those count
 * as writes even in a copy. If pinned memory cannot be searched, the launch fails later. */
static void list_accesses(ebb_gpu *g, const ebb_gpu_launch *launch, const ebb_launch_info *info) {
    ebb_gpu_thread *t = info->thread;
    bool is_peer = ebb_launch_is_peer_of(launch, g);
    ebb_block_hits hits = ebb_scan_hits(t, g, launch);
    t->accesses.count = 0;
    EBB_EACH (hit, hits)
        if (is_peer ? ebb_hit_is_peer_use(g, info, hit) : is_undeclared_use(g, info, hit))
            list_access(t, hit->block, is_peer || t->depth || may_write(launch, hit->block));
    if (!info->foreign || (is_peer && !ebb_launch_can_access(launch, g)))
        return;
    ebb_tables_search_pinned(g, t);
    EBB_EACH (number, g->escaped)
        list_access(t, &g->blocks.at[*number], true);
}

/* A launch in another context is an op only if it uses one of our blocks. */
static bool needs_op(const ebb_gpu *g, const ebb_gpu_launch *launch, const ebb_launch_info *info) {
    return !info->thread->ops[g->device].number && !ebb_launch_is_peer_of(launch, g) &&
           (!launch->context || launch->context == g->sync.context || !info->uses_known ||
            info->thread->accesses.count || ebb_scan_hits(info->thread, g, launch).count);
}

/* Opening the op lets go of the lock, so the blocks are listed again. */
static void guard(ebb_gpu *g, ebb_gpu_launch *launch, const ebb_launch_info *info, bool uses_any) {
    ebb_gpu_thread *t = info->thread;
    if (needs_op(g, launch, info)) {
        ebb_launch_open_op(g, launch, info);
        list_accesses(g, launch, info);
    }
    if (uses_any)
        ebb_gpu_guard_all(g, EBB_UNKNOWN_USE_MISMATCH);
    else
        ebb_gpu_guard(g, NULL, t->accesses.at, t->accesses.count);
}

bool ebb_launch_guard(ebb_gpu *g, ebb_gpu_launch *launch, const ebb_launch_info *info,
                      ebb_gpu_set held) {
    ebb_gpu_thread *t = info->thread;
    if (g->captures.count)
        return true;
    list_accesses(g, launch, info);
    bool uses_any = !info->uses_known &&
                    (!ebb_launch_is_peer_of(launch, g) || ebb_launch_can_access(launch, g));
    bool releases =
        held && (needs_op(g, launch, info) || (uses_any && g->session.runtime.has_lineage) ||
                 ebb_recompute_must_wait(&g->session.recompute, t->accesses.at, t->accesses.count));
    EBB_EACH_GPU (other, releases ? held : 0)
        ebb_gpu_unlock(other);
    if (ebb_session_is_replaying(&g->session))
        EBB_EACH (access, t->accesses)
            ebb_workspaces_save(g, (uintptr_t)access->address);
    else
        guard(g, launch, info, uses_any);
    t->accesses.count = 0;
    return !releases;
}
