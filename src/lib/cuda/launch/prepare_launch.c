#include "lib/cuda/launch/prepare_launch.h"

#include "lib/cuda/backend/block_uses.h"
#include "lib/cuda/backend/overlapped_moves.h"
#include "lib/cuda/device/context_lookup.h"
#include "lib/cuda/launch/arg_scan.h"
#include "lib/cuda/launch/guard_launch.h"
#include "lib/cuda/launch/may_wait_for_host.h"
#include "lib/cuda/streams/host_wait.h"
#include "lib/cuda/streams/stream_wait.h"
#include "lib/cuda/tracking/escaped_blocks.h"
#include "lib/cuda/tracking/graph_capture.h"
#include "lib/cuda/tracking/no_swap.h"
#include "lib/cuda/tracking/ops.h"
#include "lib/cuda/tracking/peer_access.h"
#include "lib/cuda/tracking/pointer_tables.h"

/* A hit on a block that no op has ever declared reveals a library's workspace. */
static void use_hits_in_op(ebb_gpu *g, ebb_gpu_op *op, const ebb_launch_info *info,
                           ebb_block_hits hits, uint32_t stream) {
    EBB_EACH (h, hits) {
        ebb_gpu_block *block = h->block;
        bool undeclared = block->last_op != op->number;
        if (undeclared && ebb_hit_is_stale(info, h)) {
            if (g->session.has_runtime)
                g->stats->stale_hits++;
            continue;
        }
        block->streams |= ebb_stream_bit(stream);
        if (undeclared)
            ebb_session_record_scan_hit(&g->session, block->address, false);
        if (undeclared && !block->declared) {
            block->workspace = true;
            ebb_block_keep(g, block, EBB_NO_SWAP_UNNAMED);
        } else if (undeclared && !block->workspace) {
            info->thread->not_replayable = true;
        }
        ebb_gpu_op_use(g, op, block);
    }
}

/* A foreign kernel may store a pointer for a later kernel, so only a validated plan may swap its
 * arguments. A copy stores no pointer. */
static void mark_scanned(ebb_gpu *g, ebb_gpu_block *block, bool by_kernel) {
    bool trusting = ebb_gpu_trusts_scan(g);
    ebb_block_record_scanned(g, block);
    if (!by_kernel && !trusting)
        return;
    block->scanned = true;
    ebb_escaped_note_scan(g, block);
    if (!block->swap_disabled && (g->session.autoplan.runtime || (g->plan_swaps && !trusting))) {
        block->swap_disabled = true;
        ebb_runtime_forbid_swap(&g->session.runtime, (void *)(uintptr_t)block->address);
    }
}

static void use_hits_outside_op(ebb_gpu *g, ebb_gpu_op *op, const ebb_launch_info *info,
                                ebb_block_hits hits, uint32_t stream) {
    bool from_inductor = info->kernel && info->kernel->from_inductor;
    EBB_EACH (h, hits) {
        ebb_gpu_block *block = h->block;
        if (g->session.recorded) {
            if (h->is_direct_arg || block->last_op != op->number)
                ebb_session_record_scan_hit(&g->session, block->address, h->is_direct_arg);
            if (info->kernel && h->is_direct_arg)
                ebb_block_note_kernel_stream(g, block, stream);
        }
        block->streams |= ebb_stream_bit(stream);
        block->declared |= h->is_direct_arg || from_inductor;
        ebb_gpu_op_use(g, op, block);
        if (!from_inductor && !block->scanned)
            mark_scanned(g, block, info->kernel);
    }
}

static void note_unknown_use(ebb_gpu *g, const char *name, uint32_t stream) {
    if (g->session.recorded) {
        char *missing = ebb_format("cannot tell which blocks %s uses", name);
        ebb_record_missing_data(missing);
        free(missing);
    }
    g->unknown_use_streams |= ebb_stream_bit(stream);
}

static bool assume_all_blocks_used(ebb_gpu *g, ebb_gpu_launch *launch, const char *name,
                                   uint32_t stream) {
    note_unknown_use(g, name, stream);
    launch->unknown_use |= ebb_gpu_bit(g->device);
    bool accessible = ebb_gpu_make_all_accessible(g, EBB_UNKNOWN_USE_MISMATCH);
    if (launch->kind == EBB_LAUNCH_UNKNOWN)
        ebb_sync_drain(&g->sync);
    return accessible;
}

static void capture(ebb_gpu *g, const ebb_launch_info *info, ebb_block_hits hits, uint32_t stream) {
    EBB_EACH (h, hits) {
        h->block->streams |= ebb_stream_bit(stream);
        ebb_capture_block(g, h->block);
    }
    if (!info->uses_known)
        ebb_the_cuda.built_graphs = true;
}

static void order_hidden_uses(ebb_gpu *g, const ebb_launch_info *info, bool uses_known,
                              ebb_stream_state *stream) {
    ebb_hidden_uses hidden = !uses_known     ? EBB_HIDDEN_ANY
                             : info->foreign ? EBB_HIDDEN_ESCAPED
                                             : EBB_HIDDEN_KEPT;
    if (g->recomputes)
        ebb_block_wait_for_hidden_replays(g, stream, hidden);
    if (stream->skipped_copy_waits)
        ebb_block_order_hidden_uses(g, stream, hidden);
}

/* Returns whether the launch may go ahead. */
static bool fetch_and_order(ebb_gpu *g, ebb_gpu_launch *launch, const ebb_launch_info *info,
                            bool uses_known, uint32_t stream) {
    if (!g->session.has_runtime) { /* no block moves */
        if (!uses_known)
            note_unknown_use(g, info->name, stream);
        return true;
    }
    ebb_gpu_op *op = &info->thread->ops[g->device];
    if (g->session.runtime.pager.slow_count)
        ebb_gpu_op_use_again(g, op);
    ebb_gpu_op_make_resident(g, op);
    bool unmapped_operand = op->unmapped_operand;
    op->unmapped_operand &= op->number != 0;
    if (unmapped_operand || (!uses_known && !assume_all_blocks_used(g, launch, info->name, stream)))
        return false;
    ebb_gpu_op_note_launch(g, launch, info->operands_declared, stream);
    ebb_gpu_op_use_stream(g, op, stream);
    ebb_stream_state *entry = ebb_sync_stream_at(&g->sync, stream);
    if (ebb_sync_has_skipped_waits(entry) && (!uses_known || launch->kind != EBB_LAUNCH_TRANSFER))
        order_hidden_uses(g, info, uses_known, entry);
    if (info->kernel) {
        launch->after_reuse |= g->has_aliases && entry->launched_at < g->sync.reused_at;
        entry->launched_at = g->sync.tracker.clock;
    }
    launch->counted |= ebb_gpu_bit(g->device);
    return true;
}

static bool prepare_launch(ebb_gpu *g, ebb_gpu_launch *launch, const ebb_launch_info *info) {
    ebb_gpu_op *op = &info->thread->ops[g->device];
    CUcontext context = launch->context ? launch->context : g->sync.context;
    if (info->foreign) { /* more will follow, so mapping late would gain nothing */
        g->paging.maps_late = false;
        ebb_overlapped_moves_settle(g);
    }
    ebb_block_hits hits = ebb_scan_hits(info->thread, g, launch);
    if (info->foreign && !ebb_tables_search_pinned(g, info->thread))
        return false;
    bool uses_escaped = info->foreign && g->escaped.count;
    if (context != g->sync.context && info->uses_known && !hits.count && !uses_escaped &&
        !op->number)
        return true;
    uint32_t stream = ebb_gpu_stream(g, context, launch->stream, launch->per_thread);
    if (g->captures.count) {
        if (info->foreign)
            ebb_the_cuda.foreign_graphs = true;
        capture(g, info, hits, stream);
        return true;
    }
    ebb_launch_open_op(g, launch, info);
    ebb_gpu_op_note_stream(op, stream);
    info->thread->not_replayable |= !info->operands_declared || !info->uses_known;
    if (info->operands_declared)
        use_hits_in_op(g, op, info, hits, stream);
    else
        use_hits_outside_op(g, op, info, hits, stream);
    if (uses_escaped)
        ebb_escaped_use(g, op, stream);
    return fetch_and_order(g, launch, info, info->uses_known, stream);
}

static ebb_stream_key key_of(const ebb_gpu_launch *launch) {
    return ebb_stream_key_of(launch->context, launch->stream, launch->per_thread);
}

static bool prepare_peer_launch(ebb_gpu *g, ebb_gpu_launch *launch, const ebb_launch_info *info) {
    ebb_block_hits hits = ebb_scan_hits(info->thread, g, launch);
    bool uses_known = info->uses_known || !ebb_launch_can_access(launch, g);
    bool foreign = info->foreign && ebb_launch_can_access(launch, g);
    if (foreign && !ebb_tables_search_pinned(g, info->thread))
        return false;
    bool uses = !uses_known || (foreign && g->escaped.count) ||
                info->thread->peer_gpus & ebb_gpu_bit(g->device);
    EBB_EACH (h, hits)
        uses |= ebb_hit_is_peer_use(g, info, h);
    if (!uses)
        return true;
    uint32_t stream = ebb_sync_entry_for(&g->sync, key_of(launch), uses_known);
    if (g->captures.count) {
        capture(g, info, hits, stream);
        return true;
    }
    EBB_EACH (h, hits)
        if (ebb_hit_is_peer_use(g, info, h))
            ebb_peers_use(g, h->block, stream);
    for (size_t i = 0; foreign && i < g->escaped.count; i++)
        ebb_peers_use(g, &g->blocks.at[g->escaped.at[i]], stream);
    info->thread->not_replayable = true;
    launch->peer_gpus |= ebb_gpu_bit(g->device);
    return fetch_and_order(g, launch, info, uses_known, stream);
}

/* The launch's own GPU, and those whose blocks it may use. */
static ebb_gpu_set gpus_used(const ebb_gpu_launch *launch, const ebb_launch_info *info) {
    ebb_gpu_set open = ebb_the_cuda.open;
    ebb_gpu_set gpus =
        launch->context ? ebb_gpu_bit(launch->device) | info->thread->peer_gpus : open;
    EBB_EACH_GPU (g, open & ~gpus) {
        bool may_use = launch->kind == EBB_LAUNCH_GRAPH && g->has_captured;
        bool can = ebb_launch_can_access(launch, g);
        bool seeks_escaped = can && info->foreign;
        may_use |= seeks_escaped && g->has_escaped;
        EBB_EACH (candidate, info->thread->candidates)
            may_use |= ((can || candidate->is_direct_arg) &&
                        ebb_address_bounds_contain(&g->bounds, candidate->address)) ||
                       (seeks_escaped &&
                        ebb_address_bounds_contain(&ebb_the_cuda.pinned, candidate->address));
        if (may_use || (can && !info->uses_known))
            gpus |= ebb_gpu_bit(g->device);
    }
    return gpus & open;
}

static ebb_launch_info inspect(const ebb_gpu_launch *launch) {
    ebb_launch_info info = {ebb_gpu_thread_get(), .name = launch->name};
    unsigned unloads = ebb_the_cuda.unloads;
    if (info.thread->unloads != unloads)
        ebb_kernel_cache_clear(&info.thread->kernels);
    info.thread->unloads = unloads;
    if (launch->kind == EBB_LAUNCH_KERNEL) {
        info.kernel = ebb_kernel_cache_get(&info.thread->kernels, launch->function);
        info.name = info.kernel->name;
    }
    ebb_cuda_origin origin =
        launch->kind == EBB_LAUNCH_GRAPH ? EBB_CUDA_FOREIGN : ebb_current_origin();
    info.operands_declared = origin != EBB_CUDA_FOREIGN;
    if (info.kernel) {
        info.foreign = !info.operands_declared && !info.kernel->from_inductor;
        info.stale_slots =
            info.operands_declared && (info.kernel->has_stale_slots || ebb_replaying);
        info.stale_words = origin == EBB_CUDA_OWN_PLAIN && info.kernel->from_aten;
    } else {
        info.foreign = launch->kind == EBB_LAUNCH_GRAPH && ebb_the_cuda.foreign_graphs;
    }
    info.uses_known = ebb_scan_arguments(info.thread, launch, info.kernel, info.foreign) ||
                      (info.operands_declared && launch->kind != EBB_LAUNCH_UNKNOWN);
    return info;
}

/* Returns with every GPU locked. If a replay makes it release some, it starts again, and preparing
 * a GPU twice only repeats its waits. */
static bool lock_and_prepare(ebb_gpu_launch *launch, const ebb_launch_info *info,
                             ebb_gpu_set gpus) {
    bool prepared = true;
    for (ebb_gpu_set left = gpus; left;) {
        ebb_gpu *g = &ebb_the_gpus[__builtin_ctz(left)];
        ebb_gpu_lock(g);
        if (g->recomputes && !ebb_launch_guard(g, launch, info, gpus & ~left)) {
            ebb_gpu_unlock(g);
            left = gpus;
            continue;
        }
        bool is_peer = ebb_launch_is_peer_of(launch, g);
        prepared = prepared &&
                   (!g->open || (is_peer ? prepare_peer_launch : prepare_launch)(g, launch, info));
        left &= left - 1;
    }
    return prepared;
}

/* A drain holds its lock while it waits for launches in progress. So a launch is counted only once
 * it has all its locks, and stops being counted before it takes another. */
CUresult ebb_launch_begin(ebb_gpu_launch *launch) {
    if (!ebb_the_cuda.open)
        return CUDA_SUCCESS;
    CUresult result = ebb_context_of(launch->stream, &launch->context);
    if (result == CUDA_SUCCESS && launch->context)
        result = ebb_device_of(launch->context, &launch->device);
    if (result != CUDA_SUCCESS)
        return result;
    ebb_launch_info info = inspect(launch);
    ebb_gpu_set gpus = gpus_used(launch, &info);
    bool prepared = lock_and_prepare(launch, &info, gpus);
    EBB_EACH_GPU (g, gpus) {
        if (prepared && launch->counted & ebb_gpu_bit(g->device))
            atomic_fetch_add(ebb_gpu_op_launches_in_progress(g), 1);
        if (prepared && launch->counted & launch->peer_gpus & ebb_gpu_bit(g->device))
            ebb_sync_peer_work_begin(&g->sync, key_of(launch));
        if (prepared && launch->unknown_use & ebb_gpu_bit(g->device))
            g->session.runtime.attach_inhibits++; /* or another thread could swap first */
        if (!prepared && launch->own_ops & ebb_gpu_bit(g->device))
            ebb_gpu_op_close(g, ebb_gpu_op_current(g));
        ebb_gpu_unlock(g);
    }
    return prepared ? CUDA_SUCCESS : ebb_driver_alloc_error();
}

void ebb_launch_end(const ebb_gpu_launch *launch) {
    EBB_EACH_GPU (g, launch->counted)
        atomic_fetch_sub(ebb_gpu_op_launches_in_progress(g), 1);
    ebb_gpu_set draining = launch->kind == EBB_LAUNCH_UNKNOWN ? launch->counted : 0;
    ebb_gpu_set leaving = launch->peer_gpus & launch->counted;
    EBB_EACH_GPU (g, launch->own_ops | launch->unknown_use | draining | leaving) {
        ebb_gpu_set own = ebb_gpu_bit(g->device);
        ebb_gpu_lock(g);
        bool may_call = g->open && !g->captures.count;
        if (g->open && leaving & own)
            ebb_sync_peer_work_end(&g->sync, key_of(launch), may_call);
        if (may_call && draining & own)
            ebb_sync_drain(&g->sync);
        if (launch->unknown_use & own &&
            g->session.runtime.attach_inhibits) /* a reset may clear it */
            g->session.runtime.attach_inhibits--;
        if (launch->own_ops & own)
            ebb_gpu_op_close(g, ebb_gpu_op_current(g));
        ebb_gpu_unlock(g);
    }
    EBB_EACH_GPU (g, launch->own_ops)
        ebb_gpu_poll_autoplan(g);
}
