#include "tool/trace/segments.h"

const ebb_pool_change *ebb_segment_from(const ebb_segments *segments, uint64_t address) {
    ebb_pair found;
    if (ebb_tree_floor(&segments->by_address, (ebb_pair){address, UINT64_MAX}, &found) &&
        address < ebb_segment_end(&segments->all.at[found.second]))
        return &segments->all.at[found.second];
    return ebb_tree_ceiling(&segments->by_address, (ebb_pair){address, 0}, &found)
               ? &segments->all.at[found.second]
               : NULL;
}

static void insert(ebb_segments *segments, ebb_pool_change segment, uint64_t begin, uint64_t end) {
    if (begin >= end)
        return;
    segment.address = begin;
    segment.size_bytes = end - begin;
    segment.kind = segment.kind < EBB_POOL_MAP ? EBB_POOL_RESERVE : EBB_POOL_MAP;
    ebb_tree_insert(&segments->by_address, (ebb_pair){begin, segments->all.count});
    EBB_PUSH(segments->all, segment);
}

void ebb_segments_apply(ebb_segments *segments, const ebb_pool_change *change, bool undo) {
    if (!change->address || !ebb_reserved_change(change))
        return;
    uint64_t begin = change->address, end = ebb_segment_end(change);
    for (const ebb_pool_change *at;
         (at = ebb_segment_from(segments, begin)) && at->address < end;) {
        ebb_pool_change overlapped = *at;
        ebb_tree_remove(&segments->by_address,
                        (ebb_pair){overlapped.address, (uint64_t)(at - segments->all.at)});
        insert(segments, overlapped, overlapped.address, begin);
        insert(segments, overlapped, end, ebb_segment_end(&overlapped));
    }
    if ((ebb_reserved_change(change) > 0) != undo)
        insert(segments, *change, begin, end);
}

void ebb_segments_free(ebb_segments *segments) {
    ebb_tree_free(&segments->by_address);
    free(segments->all.at);
}
