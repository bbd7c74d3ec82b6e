#include "tool/steps/step_signature.h"

bool *ebb_trained_blocks(const ebb_trace *trace) {
    bool *trained = EBB_NEW(bool, trace->blocks.count);
    const ebb_event *events = trace->events.at;
    size_t first = 0, end = trace->counts[EBB_EVENT_STEP] ? trace->events.count : 0;
    while (first < end && events[first].kind != EBB_EVENT_STEP)
        first++;
    while (first < end && events[end - 1].kind != EBB_EVENT_STEP)
        end--;
    for (size_t i = first; i < end; i++)
        if (events[i].kind == EBB_EVENT_WRITE) {
            const ebb_block *block = &trace->blocks.at[events[i].subject];
            trained[events[i].subject] = block->alloc_event < first && block->free_event >= end;
        }
    return trained;
}

typedef struct {
    const ebb_trace *trace;
    bool *trained;
    uint64_t large_bytes;
    uint32_t item, detach; /* ops that read at most one element of a block */
    ebb_step_signature signature;
    size_t open_ops;
    uint32_t name;        /* of the open op */
    uint64_t major_hash;  /* of its uses of large and trained blocks */
    uint64_t weight_hash; /* of its uses of trained blocks */
} hasher;

static void hash_token(hasher *h, ebb_match_level level, uint64_t value) {
    h->signature.hashes[level] = ebb_rolling_hash(h->signature.hashes[level], value);
}

static void hash_op(hasher *h, const ebb_event *event) {
    bool begins = event->kind == EBB_EVENT_OP;
    for (int level = 0; level <= EBB_MATCH_OPS; level++)
        hash_token(h, level, ebb_event_token(event, begins ? event->subject : 0));
    if (begins && !h->open_ops++)
        h->name = event->subject;
    if (begins || !h->open_ops || --h->open_ops)
        return;
    if (h->major_hash && h->name != h->item && h->name != h->detach)
        hash_token(h, EBB_MATCH_MAJOR_OPS, ebb_mix(h->major_hash + h->name));
    if (h->weight_hash)
        hash_token(h, EBB_MATCH_WEIGHT_OPS, ebb_mix(h->weight_hash + h->name));
    h->major_hash = h->weight_hash = 0;
}

static void hash_block(hasher *h, const ebb_event *event) {
    uint64_t size_bytes = h->trace->blocks.at[event->subject].size_bytes;
    bool trained = h->trained[event->subject];
    uint64_t sizeless = ebb_event_token(event, trained ? size_bytes : 0);
    hash_token(h, EBB_MATCH_EXACT, ebb_event_token(event, size_bytes));
    hash_token(h, EBB_MATCH_EVENTS, sizeless);
    h->signature.end_bytes += ebb_load_change(h->trace, event);
    h->signature.end_blocks += (event->kind == EBB_EVENT_ALLOC) - (event->kind == EBB_EVENT_FREE);
    if (event->kind == EBB_EVENT_FREE)
        return;
    if (ebb_is_access(event) || !h->open_ops)
        hash_token(h, EBB_MATCH_OPS, sizeless);
    if (trained || size_bytes >= h->large_bytes)
        h->major_hash = ebb_rolling_hash(h->major_hash, sizeless);
    if (trained && event->kind == EBB_EVENT_WRITE) {
        h->signature.updates += ebb_mix(event->subject + 1);
        if (!h->signature.update_count++ || event->subject < h->signature.first_updated)
            h->signature.first_updated = event->subject + 1;
    }
    if (trained)
        h->weight_hash = ebb_rolling_hash(h->weight_hash, sizeless);
}

ebb_step_signatures ebb_step_signatures_make(const ebb_trace *trace) {
    hasher h = {trace, ebb_trained_blocks(trace),
                .large_bytes = ebb_page_for_load(trace->origin.page_bytes, trace->peak_load_bytes),
                .item = ebb_names_find(&trace->names, "aten::item"),
                .detach = ebb_names_find(&trace->names, "aten::detach")};
    ebb_step_signatures signatures = {0};
    EBB_RESERVE(signatures, trace->counts[EBB_EVENT_STEP]);
    for (size_t i = 0; i < trace->events.count; i++) {
        const ebb_event *event = &trace->events.at[i];
        ebb_step_signature *signature = &h.signature;
        if (ebb_refers_to_block(event))
            hash_block(&h, event);
        else if (event->kind != EBB_EVENT_STEP)
            hash_op(&h, event);
        signature->peak_bytes = EBB_MAX(signature->peak_bytes, signature->end_bytes);
        if (event->kind != EBB_EVENT_STEP)
            continue;
        for (int level = EBB_MATCH_OPS; !trace->counts[EBB_EVENT_OP] && level < EBB_MATCH_LEVELS;
             level++)
            signature->hashes[level] = signature->hashes[EBB_MATCH_EVENTS];
        signature->range.end = i + 1;
        if (ebb_is_paused_in(&trace->pauses, signature->range.begin, i + 1))
            for (int level = 0; level < EBB_MATCH_LEVELS; level++)
                signature->hashes[level] = ebb_mix(i); /* matches no other step */
        if (signature->range.begin)
            EBB_PUSH(signatures, *signature);
        *signature = (ebb_step_signature){.range.begin = i + 1,
                                          .end_bytes = signature->end_bytes,
                                          .end_blocks = signature->end_blocks};
    }
    free(h.trained);
    return signatures;
}

ebb_step_signature ebb_step_signatures_combine(const ebb_step_signature *first, size_t count) {
    ebb_step_signature whole = first[count - 1];
    whole.range.begin = first->range.begin;
    for (const ebb_step_signature *part = first; part < first + count - 1; part++) {
        whole.peak_bytes = EBB_MAX(whole.peak_bytes, part->peak_bytes);
        for (int level = 0; level < EBB_MATCH_LEVELS; level++)
            whole.hashes[level] = ebb_mix(whole.hashes[level]) + part->hashes[level];
    }
    return whole;
}
