#include "lib/cuda/backend/block_uses.h"

#include "lib/cuda/device/process.h"
#include "lib/cuda/streams/stream_wait.h"

static ebb_use_times known_uses(const ebb_gpu *g, const ebb_gpu_block *block) {
    ebb_use_times uses = {0};
    if (block->has_earlier_uses)
        uses = g->pending.blocks.at[block - g->blocks.at];
    if (block->used_at)
        ebb_use_times_add(&uses, ebb_stream_bit(block->used_on), block->used_at);
    return uses;
}

void ebb_block_uses_add(ebb_gpu *g, ebb_gpu_block *block, ebb_stream_set streams) {
    if (block->used_at || streams & (streams - 1)) {
        size_t number = (size_t)(block - g->blocks.at);
        ebb_use_times uses = known_uses(g, block);
        ebb_use_times_add(&uses, streams, g->sync.tracker.clock);
        while (g->pending.blocks.count <= number)
            EBB_PUSH(g->pending.blocks, {0});
        g->pending.blocks.at[number] = uses;
        block->has_earlier_uses = true;
    }
    block->used_on = (uint8_t)__builtin_ctzll(streams);
    block->used_at = g->sync.tracker.clock;
}

static void add_undeclared_kernels(const ebb_gpu *g, const ebb_gpu_block *block,
                                   ebb_stream_set streams, ebb_use_times *uses) {
    for (size_t i = 0; i < EBB_USE_GROUPS; i++) {
        __typeof__(*uses->groups) group = g->pending.undeclared_kernels.groups[i];
        if (group.streams & streams && group.at >= block->allocated_at)
            ebb_use_times_add(uses, group.streams & streams, group.at);
    }
}

/* Collectives that declare their buffers use no other block. For each stream whose latest work is
 * such collectives, adds a use just before them. Returns those streams. */
static ebb_stream_set add_use_before_collectives(const ebb_gpu *g, ebb_stream_set streams,
                                                 ebb_use_times *uses) {
    const ebb_stream_tracker *tracker = &g->sync.tracker;
    ebb_stream_set added = 0;
    size_t count = tracker->streams.count <= EBB_STREAM_BITS ? tracker->streams.count : 0;
    for (uint32_t entry = EBB_COPY_STREAMS; entry < count; entry++) {
        const ebb_stream_state *stream = &tracker->streams.at[entry];
        if (!(streams & ebb_stream_bit(entry)) || !stream->collectives.after ||
            stream->collectives.work_count != stream->work_count)
            continue;
        ebb_use_times_add(uses, ebb_stream_bit(entry), stream->collectives.after);
        added |= ebb_stream_bit(entry);
    }
    return added;
}

/* A stream that may use the block without our knowledge counts as using it now. */
ebb_use_times ebb_block_uses(const ebb_gpu *g, const ebb_gpu_block *block) {
    ebb_use_times uses = known_uses(g, block);
    ebb_stream_set seen = 0;
    bool all_seen =
        !block->kept && !block->peer_accessed && (block->declared || !ebb_the_cuda.framework);
    for (size_t i = 0; all_seen && i < EBB_USE_GROUPS; i++)
        seen |= uses.groups[i].streams;
    add_undeclared_kernels(g, block, block->streams, &uses);
    ebb_stream_set now = (block->streams & ~seen) | g->unknown_use_streams;
    if (block->kept && ebb_the_cuda.framework) /* its own stream orders its uses on others */
        now &= ~add_use_before_collectives(
            g, now & ~g->unknown_use_streams & ~ebb_stream_bit(block->allocated_on), &uses);
    if (now)
        ebb_use_times_add(&uses, now, g->sync.tracker.clock);
    return uses;
}

/* Any work may use a live kept block. A foreign kernel may use any older scanned block; without a
 * framework to report escapes, that means any older block. */
ebb_use_times ebb_block_uses_while_live(const ebb_gpu *g, const ebb_gpu_block *block) {
    ebb_use_times uses = ebb_block_uses(g, block);
    if (block->kept)
        ebb_use_times_add(&uses, EBB_ALL_STREAMS, g->sync.tracker.clock);
    else if (block->scanned || !ebb_the_cuda.framework)
        add_undeclared_kernels(g, block, EBB_ALL_STREAMS, &uses);
    return uses;
}

static void note_uses(ebb_gpu *g, ebb_page_range range, const ebb_use_times *uses) {
    ebb_pending_uses *p = &g->pending;
    ebb_page_uses_at(p, range.end - 1);
    for (ebb_page_uses *page = &p->pages.at[range.first]; page < &p->pages.at[range.end]; page++) {
        ebb_use_times_merge(&g->sync.tracker, &page->uses, uses);
        if (page->frame != EBB_NONE)
            ebb_use_times_merge(&g->sync.tracker, &p->frames.at[page->frame], uses);
    }
}

void ebb_block_uses_note_free(ebb_gpu *g, const ebb_gpu_block *block) {
    ebb_use_times uses = ebb_block_uses(g, block);
    note_uses(g, ebb_block_pages(g, block), &uses);
}

void ebb_block_uses_note_replay(ebb_gpu *g, ebb_gpu_block *block, uint32_t stream, bool writes) {
    size_t number = (size_t)(block - g->blocks.at);
    while (g->pending.replays.count <= number)
        EBB_PUSH(g->pending.replays, {0});
    ebb_replay_uses *uses = &g->pending.replays.at[number];
    if (!block->replayed)
        *uses = (ebb_replay_uses){0};
    block->replayed = true;
    ebb_use_times_add(&uses->all, ebb_stream_bit(stream), g->sync.tracker.clock);
    if (writes)
        ebb_use_times_add(&uses->awaited, ebb_stream_bit(stream), g->sync.tracker.clock);
}

void ebb_block_uses_note_write(ebb_gpu *g, const ebb_gpu_block *block) {
    ebb_replay_uses *uses = &g->pending.replays.at[block - g->blocks.at];
    uses->awaited = uses->all;
}

static void wait_for_replays(ebb_gpu *g, const ebb_gpu_block *block, ebb_stream_state *stream) {
    if (block->replayed)
        ebb_sync_wait_for_uses(&g->sync, stream,
                               &g->pending.replays.at[block - g->blocks.at].awaited,
                               EBB_ALL_STREAMS);
}

void ebb_page_uses_note_copy(ebb_gpu *g, ebb_direction direction, ebb_pages pages) {
    if (g->sync.tracker.has_pending_deps)
        note_uses(g, (ebb_page_range){pages.first, pages.first + pages.count},
                  &(ebb_use_times){{{ebb_stream_bit(direction), g->sync.tracker.clock}}});
}

/* The block's memory was safe for the stream that it was allocated on, but perhaps not for
 * others. */
void ebb_block_wait_for_earlier_uses(ebb_gpu *g, const ebb_gpu_block *block,
                                     ebb_stream_state *stream) {
    wait_for_replays(g, block, stream);
    ebb_stream_set streams = stream->skipped_copy_waits ? EBB_COPY_STREAM_BITS : 0;
    const ebb_host_deps *at_allocation =
        block->allocated_on < g->sync.tracker.streams.count
            ? ebb_tracker_deps_of_use(ebb_sync_stream_at(&g->sync, block->allocated_on),
                                      block->allocated_at)
            : NULL;
    if (at_allocation && !ebb_tracker_has_deps(&g->sync.tracker, stream, at_allocation))
        streams = EBB_ALL_STREAMS;
    for (ebb_page_range range = ebb_block_pages(g, block); streams && range.first < range.end;
         range.first++)
        ebb_sync_wait_for_uses(&g->sync, stream, ebb_page_uses_of_memory(&g->pending, range.first),
                               streams);
}

static void order_after_copies(ebb_gpu *g, const ebb_gpu_block *block, ebb_stream_state *stream,
                               uint64_t since) {
    for (ebb_page_range range = ebb_block_pages(g, block);
         stream->skipped_copy_waits && range.first < range.end; range.first++) {
        const ebb_use_times *uses = ebb_page_uses_of_memory(&g->pending, range.first);
        if (EBB_MAX(ebb_use_times_latest(uses, EBB_OUT), ebb_use_times_latest(uses, EBB_IN)) >
            since)
            ebb_sync_wait_for_uses(&g->sync, stream, uses, EBB_COPY_STREAM_BITS);
    }
}

static bool may_have_hidden_use(const ebb_gpu_block *block, ebb_hidden_uses hidden) {
    bool escaped = block->escaped_at || block->scanned || !ebb_the_cuda.framework;
    return block->kept || hidden == EBB_HIDDEN_ANY || (hidden == EBB_HIDDEN_ESCAPED && escaped);
}

/* A launch with declared operands waits only for a kept block's own copies. Otherwise each new
 * buffer of a collective could give every stream a host dependency. */
void ebb_block_order_hidden_uses(ebb_gpu *g, ebb_stream_state *stream, ebb_hidden_uses hidden) {
    bool operands_declared = hidden == EBB_HIDDEN_KEPT;
    size_t count = operands_declared ? g->kept.count : g->blocks.count;
    for (size_t i = 0; stream->skipped_copy_waits && i < count; i++) {
        const ebb_gpu_block *block = &g->blocks.at[operands_declared ? g->kept.at[i] : i];
        if (block->size_bytes && block->from_runtime && may_have_hidden_use(block, hidden))
            order_after_copies(g, block, stream, operands_declared ? block->allocated_at : 0);
    }
}

void ebb_block_wait_for_hidden_replays(ebb_gpu *g, ebb_stream_state *stream,
                                       ebb_hidden_uses hidden) {
    size_t count = hidden == EBB_HIDDEN_KEPT ? g->kept.count : g->blocks.count;
    for (size_t i = 0; i < count; i++) {
        const ebb_gpu_block *block = &g->blocks.at[hidden == EBB_HIDDEN_KEPT ? g->kept.at[i] : i];
        if (block->size_bytes && may_have_hidden_use(block, hidden))
            wait_for_replays(g, block, stream);
    }
}
