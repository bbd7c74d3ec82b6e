#include "lib/cuda/launch/launch_hook.h"

#include "lib/cuda/launch/arg_scan.h"
#include "lib/cuda/lifecycle/autoplan_hooks.h"
#include "lib/cuda/tracking/blocks.h"
#include "lib/cuda/tracking/escaped_blocks.h"
#include "lib/cuda/tracking/graph_capture.h"
#include "lib/cuda/tracking/ops.h"
#include "lib/cuda/tracking/peer_access.h"
#include "lib/cuda/tracking/pointer_tables.h"

/* What is known of a call before any lock is taken. */
typedef struct {
    ebb_gpu_thread *thread;
    const ebb_kernel_info *kernel;
    const char *name;
    bool vouched;     /* by a framework's op */
    bool foreign;     /* it runs code that nobody vouches for, which may use any escaped block */
    bool whole;       /* its hits and the escaped blocks are all that it can be using */
    bool stale_slots; /* a word in a struct is no use of a block that other ops name */
    bool stale_words; /* nor of any other block */
} survey;

static bool is_stale(const survey *s, const ebb_block_hit *hit) {
    return !hit->is_direct_arg && (s->stale_words || (s->stale_slots && hit->block->declared));
}

/* A hit on a block that no op has ever named shows a library's workspace. */
static void take_hits_in_op(ebb_gpu *g, ebb_gpu_op *op, const survey *s, ebb_block_hits hits,
                            uint32_t stream) {
    EBB_EACH (h, hits) {
        ebb_gpu_block *block = h->block;
        bool unnamed = block->last_op != op->number;
        if (unnamed && is_stale(s, h)) {
            if (ebb_the_cuda.running)
                g->summary->stale_hits++;
            continue;
        }
        block->streams |= ebb_stream_bit(stream);
        if (unnamed && ebb_the_cuda.recording)
            ebb_record_device_scan_hit(g->device, block->address, false);
        if (unnamed && !block->declared)
            ebb_block_keep(g, block, EBB_NO_SWAP_UNNAMED);
        ebb_gpu_op_use(g, op, block);
    }
}

/* A foreign kernel may store a pointer for a later one, so only a validated plan may swap what it
 * is given. A copy stores none. */
static void mark_scanned(ebb_gpu *g, ebb_gpu_block *block, bool by_kernel) {
    bool trusting = ebb_gpu_trusts_scan(g);
    ebb_block_record_scanned(g, block);
    if (!by_kernel && !trusting)
        return;
    block->scanned = true;
    ebb_escaped_note_scan(g, block);
    if (!block->swap_disabled && (g->autoplan.runtime || (g->plan_swaps && !trusting))) {
        block->swap_disabled = true;
        ebb_runtime_forbid_swap(&g->runtime, (void *)(uintptr_t)block->address);
    }
}

static void take_hits_alone(ebb_gpu *g, ebb_gpu_op *op, const survey *s, ebb_block_hits hits,
                            uint32_t stream) {
    bool from_inductor = s->kernel && s->kernel->from_inductor;
    EBB_EACH (h, hits) {
        ebb_gpu_block *block = h->block;
        if (ebb_the_cuda.recording && (h->is_direct_arg || block->last_op != op->number))
            ebb_record_device_scan_hit(g->device, block->address, h->is_direct_arg);
        block->streams |= ebb_stream_bit(stream);
        block->declared |= h->is_direct_arg || from_inductor;
        ebb_gpu_op_use(g, op, block);
        if (ebb_the_cuda.recording && s->kernel && h->is_direct_arg)
            ebb_block_note_kernel_stream(g, block, stream);
        if (!from_inductor && !block->scanned)
            mark_scanned(g, block, s->kernel);
    }
}

static bool go_blind(ebb_gpu *g, ebb_gpu_launch *work, const char *name, uint32_t stream) {
    if (ebb_the_cuda.recording) {
        char *gap = ebb_format("the blocks that %s uses cannot be told", name);
        ebb_record_missing_data(gap);
        free(gap);
    }
    g->unknown_use_streams |= ebb_stream_bit(stream);
    if (!ebb_the_cuda.running)
        return true;
    work->unknown_use |= ebb_gpu_bit(g->device);
    bool exposed = ebb_gpu_make_all_accessible(g, "a launch's arguments could not be read");
    if (work->kind == EBB_LAUNCH_UNKNOWN)
        ebb_sync_drain(&g->sync);
    return exposed;
}

static void capture(ebb_gpu *g, const survey *s, ebb_block_hits hits, uint32_t stream) {
    EBB_EACH (h, hits) {
        h->block->streams |= ebb_stream_bit(stream);
        ebb_capture_block(g, h->block);
    }
    if (!s->whole)
        ebb_the_cuda.built_graphs = true;
}

/* Returns whether the work may go on. */
static bool let_through(ebb_gpu *g, ebb_gpu_launch *work, const survey *s, bool whole,
                        uint32_t stream) {
    ebb_gpu_op *op = &s->thread->ops[g->device];
    ebb_gpu_op_use_again(g, op);
    ebb_gpu_op_make_resident(g, op);
    bool crowded_out = op->unmapped_operand;
    op->unmapped_operand &= op->number != 0;
    if (crowded_out || (!whole && !go_blind(g, work, s->name, stream)))
        return false;
    ebb_gpu_op_note_launch(g, work, s->vouched, stream);
    ebb_gpu_op_use_stream(g, op, stream);
    ebb_stream_state *entry = ebb_sync_stream_at(&g->sync, stream);
    if (entry->skipped_copy_waits && (!whole || work->kind != EBB_LAUNCH_TRANSFER)) {
        ebb_hidden_uses unseen = s->foreign ? EBB_HIDDEN_ESCAPED : EBB_HIDDEN_KEPT;
        ebb_block_order_hidden_uses(g, entry, whole ? unseen : EBB_HIDDEN_ANY);
    }
    if (s->kernel && ebb_the_cuda.running) {
        work->after_reuse |= g->has_aliases && entry->launched_at < g->sync.reused_at;
        entry->launched_at = g->sync.tracker.clock;
    }
    work->counted |= ebb_the_cuda.running ? ebb_gpu_bit(g->device) : 0;
    return true;
}

static bool admit(ebb_gpu *g, ebb_gpu_launch *work, const survey *s) {
    ebb_gpu_op *op = &s->thread->ops[g->device];
    CUcontext context = work->context ? work->context : g->sync.context;
    ebb_block_hits hits = ebb_scan_hits(s->thread, g, work);
    if (s->foreign && !ebb_tables_search_pinned(g, s->thread))
        return false;
    bool uses_escaped = s->foreign && g->escaped.count;
    if (context != g->sync.context && s->whole && !hits.count && !uses_escaped && !op->number)
        return true;
    uint32_t stream = ebb_gpu_stream(g, context, work->stream, work->per_thread);
    if (g->captures.count) {
        if (s->foreign)
            ebb_the_cuda.foreign_graphs = true;
        capture(g, s, hits, stream);
        return true;
    }
    if (s->thread->depth) {
        ebb_gpu_op_open(g, op);
    } else {
        work->own_ops |= ebb_gpu_bit(g->device);
        ebb_gpu_op_open_as(g, op, s->name,
                           s->kernel ? s->kernel->name_hash
                                     : ebb_hash_text(s->name, EBB_NAME_BYTES));
    }
    if (s->vouched)
        take_hits_in_op(g, op, s, hits, stream);
    else
        take_hits_alone(g, op, s, hits, stream);
    if (uses_escaped)
        ebb_escaped_use(g, op, stream);
    return let_through(g, work, s, s->whole, stream);
}

/* A kernel can use another GPU's memory only as a peer. */
static bool can_reach(const ebb_gpu *g, const ebb_gpu_launch *work) {
    return work->kind != EBB_LAUNCH_KERNEL || ebb_peers_allow(g, work->device);
}

static bool is_meant(const ebb_gpu *g, const survey *s, const ebb_block_hit *hit) {
    const ebb_gpu_block *block = hit->block;
    uint64_t op = s->thread->ops[g->device].number;
    return !is_stale(s, hit) || block->kept || block->peer_accessed || (op && block->last_op == op);
}

static ebb_stream_key key_of(const ebb_gpu_launch *work) {
    return ebb_stream_key_of(work->context, work->stream, work->per_thread);
}

static bool admit_guest(ebb_gpu *g, ebb_gpu_launch *work, const survey *s) {
    ebb_block_hits hits = ebb_scan_hits(s->thread, g, work);
    bool whole = s->whole || !can_reach(g, work);
    bool foreign = s->foreign && can_reach(g, work);
    if (foreign && !ebb_tables_search_pinned(g, s->thread))
        return false;
    bool uses =
        !whole || (foreign && g->escaped.count) || s->thread->peer_gpus & ebb_gpu_bit(g->device);
    EBB_EACH (h, hits)
        uses |= is_meant(g, s, h);
    if (!uses)
        return true;
    uint32_t stream = ebb_sync_entry_for(&g->sync, key_of(work), whole);
    if (g->captures.count) {
        capture(g, s, hits, stream);
        return true;
    }
    EBB_EACH (h, hits)
        if (is_meant(g, s, h))
            ebb_peers_use(g, h->block, stream);
    for (size_t i = 0; foreign && i < g->escaped.count; i++)
        ebb_peers_use(g, &g->blocks.at[g->escaped.at[i]], stream);
    work->peer_gpus |= ebb_gpu_bit(g->device);
    return let_through(g, work, s, whole, stream);
}

/* Its own GPU, and those whose blocks it may use. */
static ebb_gpu_set reach_of(const ebb_gpu_launch *work, const survey *s) {
    ebb_gpu_set open = ebb_the_cuda.open;
    ebb_gpu_set reached = work->context ? ebb_gpu_bit(work->device) | s->thread->peer_gpus : open;
    EBB_EACH_GPU (g, open & ~reached) {
        bool near = work->kind == EBB_LAUNCH_GRAPH && g->has_captured, can = can_reach(g, work);
        bool seeks_escaped = can && s->foreign;
        near |= seeks_escaped && g->has_escaped;
        EBB_EACH (clue, s->thread->candidates)
            near |=
                ((can || clue->is_direct_arg) &&
                 ebb_address_bounds_contain(&g->bounds, clue->address)) ||
                (seeks_escaped && ebb_address_bounds_contain(&ebb_the_cuda.pinned, clue->address));
        if (near || (can && !s->whole))
            reached |= ebb_gpu_bit(g->device);
    }
    return reached & open;
}

static survey look_over(const ebb_gpu_launch *work) {
    survey s = {ebb_gpu_thread_get(), .name = work->name};
    unsigned unloads = ebb_the_cuda.unloads;
    if (s.thread->unloads != unloads)
        ebb_kernel_cache_clear(&s.thread->kernels);
    s.thread->unloads = unloads;
    if (work->kind == EBB_LAUNCH_KERNEL) {
        s.kernel = ebb_kernel_cache_get(&s.thread->kernels, work->function);
        s.name = s.kernel->name;
    }
    ebb_cuda_origin origin =
        work->kind == EBB_LAUNCH_GRAPH ? EBB_CUDA_FOREIGN : ebb_current_origin();
    s.vouched = origin != EBB_CUDA_FOREIGN;
    if (s.kernel) {
        s.foreign = !s.vouched && !s.kernel->from_inductor;
        s.stale_slots = s.vouched && s.kernel->has_stale_slots;
        s.stale_words = origin == EBB_CUDA_OWN_PLAIN && s.kernel->from_aten;
    } else {
        s.foreign = work->kind == EBB_LAUNCH_GRAPH && ebb_the_cuda.foreign_graphs;
    }
    s.whole = ebb_scan_arguments(s.thread, work, s.kernel, s.foreign) ||
              (s.vouched && work->kind != EBB_LAUNCH_UNKNOWN);
    return s;
}

/* A drain holds its lock while it waits for the calls that are counted, so none is counted until it
 * has all its locks, and each is struck off before it takes another. */
CUresult ebb_launch_begin(ebb_gpu_launch *work) {
    if (!ebb_the_cuda.open)
        return CUDA_SUCCESS;
    CUresult result = ebb_context_of(work->stream, &work->context);
    if (result == CUDA_SUCCESS && work->context)
        result = ebb_device_of(work->context, &work->device);
    if (result != CUDA_SUCCESS)
        return result;
    survey s = look_over(work);
    ebb_gpu_set reached = reach_of(work, &s);
    bool admitted = true;
    EBB_EACH_GPU (g, reached) {
        bool guest = work->context && g->device != work->device;
        ebb_gpu_lock(g);
        admitted = admitted && (!g->open || (guest ? admit_guest : admit)(g, work, &s));
    }
    EBB_EACH_GPU (g, reached) {
        if (admitted && work->counted & ebb_gpu_bit(g->device))
            atomic_fetch_add(ebb_gpu_op_launches_in_progress(g), 1);
        if (admitted && work->counted & work->peer_gpus & ebb_gpu_bit(g->device))
            ebb_sync_peer_work_begin(&g->sync, key_of(work));
        if (admitted && work->unknown_use & ebb_gpu_bit(g->device))
            g->runtime.attach_inhibits++; /* or another thread could swap before it is queued */
        if (!admitted && work->own_ops & ebb_gpu_bit(g->device))
            ebb_gpu_op_close(g, ebb_gpu_op_current(g));
        ebb_gpu_unlock(g);
    }
    return admitted ? CUDA_SUCCESS : ebb_driver_alloc_error();
}

void ebb_launch_end(const ebb_gpu_launch *work) {
    EBB_EACH_GPU (g, work->counted)
        atomic_fetch_sub(ebb_gpu_op_launches_in_progress(g), 1);
    ebb_gpu_set draining = work->kind == EBB_LAUNCH_UNKNOWN ? work->counted : 0;
    ebb_gpu_set leaving = work->peer_gpus & work->counted;
    EBB_EACH_GPU (g, work->own_ops | work->unknown_use | draining | leaving) {
        ebb_gpu_set own = ebb_gpu_bit(g->device);
        ebb_gpu_lock(g);
        bool free_to_call = g->open && !g->captures.count;
        if (g->open && leaving & own)
            ebb_sync_peer_work_end(&g->sync, key_of(work), free_to_call);
        if (free_to_call && draining & own)
            ebb_sync_drain(&g->sync);
        if (work->unknown_use & own &&
            g->runtime.attach_inhibits) /* a reset may have made it anew */
            g->runtime.attach_inhibits--;
        if (work->own_ops & own)
            ebb_gpu_op_close(g, ebb_gpu_op_current(g));
        ebb_gpu_unlock(g);
    }
    EBB_EACH_GPU (g, work->own_ops)
        ebb_gpu_poll_autoplan(g);
}
