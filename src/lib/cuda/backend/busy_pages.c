#include "lib/cuda/backend/busy_pages.h"

#include "lib/cuda/device/gpu.h"

void ebb_pending_free(ebb_pending *p) {
    free(p->pages.at);
    free(p->frames.at);
    free(p->blocks.at);
    *p = (ebb_pending){0};
}

static ebb_pending_page *page_at(ebb_pending *p, uint32_t page) {
    while (p->pages.count <= page)
        EBB_PUSH(p->pages, {.frame = EBB_NONE});
    return &p->pages.at[page];
}

void ebb_pending_note_mapping(ebb_gpu *g, ebb_pages pages) {
    for (uint32_t i = 0; i < pages.count; i++) {
        page_at(&g->pending, pages.first + i)->frame = pages.frames ? pages.frames[i] : EBB_NONE;
        while (pages.frames && g->pending.frames.count <= pages.frames[i])
            EBB_PUSH(g->pending.frames, {0});
    }
}

static ebb_page_range pages_of(const ebb_gpu *g, const ebb_gpu_block *block) {
    uint64_t offset_bytes = ebb_gpu_extent(g, block).offset_bytes;
    int shift = g->runtime.pager.page_shift;
    return (ebb_page_range){(uint32_t)(offset_bytes >> shift),
                            (uint32_t)((offset_bytes + block->size_bytes - 1) >> shift) + 1};
}

static ebb_uses seen_uses(const ebb_gpu *g, const ebb_gpu_block *block) {
    ebb_uses uses = {0};
    if (block->used_elsewhere)
        uses = g->pending.blocks.at[block - g->blocks.at];
    if (block->used_at)
        ebb_uses_add(&uses, ebb_stream_bit(block->used_on), block->used_at);
    return uses;
}

void ebb_pending_note_use(ebb_gpu *g, ebb_gpu_block *block, ebb_stream_set streams) {
    if (block->used_at || streams & (streams - 1)) {
        size_t number = (size_t)(block - g->blocks.at);
        ebb_uses uses = seen_uses(g, block);
        ebb_uses_add(&uses, streams, g->order.line.clock);
        while (g->pending.blocks.count <= number)
            EBB_PUSH(g->pending.blocks, {0});
        g->pending.blocks.at[number] = uses;
        block->used_elsewhere = true;
    }
    block->used_on = (uint8_t)__builtin_ctzll(streams);
    block->used_at = g->order.line.clock;
}

static void add_unvouched(const ebb_gpu *g, const ebb_gpu_block *block, ebb_stream_set streams,
                          ebb_uses *uses) {
    for (size_t i = 0; i < EBB_USE_GROUPS; i++) {
        __typeof__(*uses->groups) group = g->pending.unvouched.groups[i];
        if (group.streams & streams && group.at >= block->born_at)
            ebb_uses_add(uses, group.streams & streams, group.at);
    }
}

/* Collectives that name their buffers use no block unseen. For those of the streams whose latest
 * work is such, adds a use just before it. Returns those streams. */
static ebb_stream_set date_before_collectives(const ebb_gpu *g, ebb_stream_set streams,
                                              ebb_uses *uses) {
    const ebb_timeline *line = &g->order.line;
    ebb_stream_set dated = 0;
    size_t count = line->streams.count <= EBB_STREAM_BITS ? line->streams.count : 0;
    for (uint32_t entry = EBB_LANES; entry < count; entry++) {
        const ebb_stream *stream = &line->streams.at[entry];
        if (!(streams & ebb_stream_bit(entry)) || !stream->collectives.after ||
            stream->collectives.work_count != stream->work_count)
            continue;
        ebb_uses_add(uses, ebb_stream_bit(entry), stream->collectives.after);
        dated |= ebb_stream_bit(entry);
    }
    return dated;
}

/* What its next owner must follow. A stream on which it may be used unseen is using it now. */
static ebb_uses uses_of(const ebb_gpu *g, const ebb_gpu_block *block) {
    ebb_uses uses = seen_uses(g, block);
    ebb_stream_set seen = 0;
    bool all_seen = !block->kept && !block->visited && (block->named || !ebb_the_cuda.framework);
    for (size_t i = 0; all_seen && i < EBB_USE_GROUPS; i++)
        seen |= uses.groups[i].streams;
    add_unvouched(g, block, block->streams, &uses);
    ebb_stream_set now = (block->streams & ~seen) | g->blind_streams;
    if (block->kept && ebb_the_cuda.framework) /* its own stream orders the uses on any other */
        now &= ~date_before_collectives(
            g, now & ~g->blind_streams & ~ebb_stream_bit(block->born_on), &uses);
    if (now)
        ebb_uses_add(&uses, now, g->order.line.clock);
    return uses;
}

/* While it lives, any work may use a kept block. A foreign kernel may use any older block that is
 * scanned, as all are without a framework to say which addresses have been given away. */
static ebb_uses uses_while_live(const ebb_gpu *g, const ebb_gpu_block *block) {
    ebb_uses uses = uses_of(g, block);
    if (block->kept)
        ebb_uses_add(&uses, EBB_ALL_STREAMS, g->order.line.clock);
    else if (block->scanned || !ebb_the_cuda.framework)
        add_unvouched(g, block, EBB_ALL_STREAMS, &uses);
    return uses;
}

static void note_uses(ebb_gpu *g, ebb_page_range range, const ebb_uses *uses) {
    ebb_pending *p = &g->pending;
    page_at(p, range.end - 1);
    for (ebb_pending_page *page = &p->pages.at[range.first]; page < &p->pages.at[range.end];
         page++) {
        ebb_uses_merge(&g->order.line, &page->uses, uses);
        if (page->frame != EBB_NONE)
            ebb_uses_merge(&g->order.line, &p->frames.at[page->frame], uses);
    }
}

void ebb_pending_note_free(ebb_gpu *g, const ebb_gpu_block *block) {
    ebb_uses uses = uses_of(g, block);
    note_uses(g, pages_of(g, block), &uses);
}

void ebb_pending_note_copy(ebb_gpu *g, ebb_way way, ebb_pages pages) {
    if (g->order.line.blocked)
        note_uses(g, (ebb_page_range){pages.first, pages.first + pages.count},
                  &(ebb_uses){{{ebb_stream_bit(way), g->order.line.clock}}});
}

/* Of the bytes that the page leads to now. */
static const ebb_uses *uses_under(ebb_pending *p, uint32_t number) {
    const ebb_pending_page *page = page_at(p, number);
    return page->frame == EBB_NONE ? &page->uses : &p->frames.at[page->frame];
}

bool ebb_pending_suits(ebb_gpu *g, uint32_t page, const ebb_stream *stream) {
    return ebb_order_can_follow(&g->order, stream, uses_under(&g->pending, page));
}

static ebb_stream *last_user(const ebb_gpu *g, const ebb_gpu_block *block) {
    return ebb_order_at(&g->order,
                        block && block->used_at ? block->used_on : g->order.line.busiest);
}

/* The lanes are shared, so they get behind no blocker that the busiest stream is not behind. */
bool ebb_pending_allows_copy(ebb_gpu *g, ebb_way way, ebb_pages pages, const ebb_stream **waiter) {
    ebb_timeline *line = &g->order.line;
    const ebb_stream *busiest = *waiter = ebb_order_at(&g->order, line->busiest);
    if (!line->blocked || (line->program_streams == 1 && busiest->work_count))
        return true;
    const ebb_gpu_block *block = ebb_gpu_find(g, ebb_space_address(&g->cuda.space, pages.first));
    const ebb_stream *user = last_user(g, block);
    ebb_uses own = block && way == EBB_OUT ? uses_of(g, block) : (ebb_uses){0};
    ebb_uses lanes = {{{EBB_LANE_BITS, line->clock}}};
    /* The block of a stream that is not behind those goes only by lanes that are behind none. */
    if (!ebb_timeline_is_behind(line, user, &busiest->behind))
        *waiter = NULL;
    bool allowed = ebb_order_can_follow(&g->order, *waiter, &own) &&
                   ebb_order_can_follow(&g->order, *waiter, &lanes);
    for (uint32_t i = 0; allowed && i < pages.count; i++)
        allowed = ebb_pending_suits(g, pages.first + i, *waiter);
    return allowed;
}

/* Its bytes were safe for the stream that it was allocated on, and perhaps only for that. */
void ebb_pending_follow_earlier(ebb_gpu *g, const ebb_gpu_block *block, ebb_stream *stream) {
    ebb_stream_set streams = stream->lagging ? EBB_LANE_BITS : 0;
    const ebb_blockers *at_birth =
        block->born_on < g->order.line.streams.count
            ? ebb_timeline_ahead_of(ebb_order_at(&g->order, block->born_on), block->born_at)
            : NULL;
    if (at_birth && !ebb_timeline_is_behind(&g->order.line, stream, at_birth))
        streams = EBB_ALL_STREAMS;
    for (ebb_page_range range = pages_of(g, block); streams && range.first < range.end;
         range.first++)
        ebb_order_follow_uses(&g->order, stream, uses_under(&g->pending, range.first), streams);
}

static void follow_copies(ebb_gpu *g, const ebb_gpu_block *block, ebb_stream *stream,
                          uint64_t since) {
    for (ebb_page_range range = pages_of(g, block); stream->lagging && range.first < range.end;
         range.first++) {
        const ebb_uses *uses = uses_under(&g->pending, range.first);
        if (EBB_MAX(ebb_uses_latest(uses, EBB_OUT), ebb_uses_latest(uses, EBB_IN)) > since)
            ebb_order_follow_uses(&g->order, stream, uses, EBB_LANE_BITS);
    }
}

static bool may_use_unseen(const ebb_gpu_block *block, ebb_unseen_blocks unseen) {
    bool given_away = block->escaped_at || block->scanned || !ebb_the_cuda.framework;
    return block->kept || unseen == EBB_UNSEEN_ANY || (unseen == EBB_UNSEEN_GIVEN && given_away);
}

/* Vouched work follows only a kept block's own copies, or each new buffer of a collective could put
 * every stream behind a blocker. */
void ebb_pending_cover_unseen(ebb_gpu *g, ebb_stream *stream, ebb_unseen_blocks unseen) {
    bool vouched = unseen == EBB_UNSEEN_KEPT;
    size_t count = vouched ? g->kept.count : g->blocks.count;
    for (size_t i = 0; stream->lagging && i < count; i++) {
        const ebb_gpu_block *block = &g->blocks.at[vouched ? g->kept.at[i] : i];
        if (block->size_bytes && block->served && may_use_unseen(block, unseen))
            follow_copies(g, block, stream, vouched ? block->born_at : 0);
    }
}

static void survey(ebb_gpu *g) {
    bool settled = ebb_order_settle(&g->order);
    g->pending.surveyed_at = g->order.line.clock;
    if (settled) /* so no blocker is pending, and no page is asked about until the next survey */
        return;
    EBB_EACH (page, g->pending.pages)
        page->held = false;
    EBB_EACH (block, g->blocks) {
        ebb_uses uses = block->size_bytes ? uses_while_live(g, block) : (ebb_uses){0};
        if (!block->served || !ebb_order_is_stuck(&g->order, &uses))
            continue;
        for (ebb_page_range range = pages_of(g, block); range.first < range.end; range.first++)
            page_at(&g->pending, range.first)->held = true;
    }
}

static bool is_busy(ebb_gpu *g, uint32_t number, bool aliases) {
    const ebb_pending_page *page = page_at(&g->pending, number);
    return g->order.line.blocked && ebb_space_any_mapped(&g->cuda.space, number, 1) &&
           (page->held || ebb_order_is_stuck(&g->order, &page->uses) ||
            (aliases && ebb_order_is_stuck(&g->order, uses_under(&g->pending, number))));
}

bool ebb_pending_is_busy(ebb_gpu *g, uint32_t page, bool aliases) {
    if (!g->order.line.blocked || !ebb_space_any_mapped(&g->cuda.space, page, 1))
        return false;
    if (g->pending.surveyed_at != g->order.line.clock)
        survey(g);
    bool busy = is_busy(g, page, aliases);
    g->pending.refused |= busy;
    return busy;
}

void ebb_pending_await_progress(ebb_gpu *g) {
    ebb_order_await_progress(&g->order);
    ebb_note_late_calls(g);
    survey(g);
}

void ebb_pending_finish(ebb_gpu *g, uint32_t first, uint32_t count, bool aliases) {
    survey(g);
    for (uint32_t page = first; page < first + count; page++)
        while (is_busy(g, page, aliases))
            ebb_pending_await_progress(g);
}
