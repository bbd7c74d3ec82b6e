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

static void keep(ebb_segments *segments, ebb_pool_change like, uint64_t begin, uint64_t end) {
    if (begin >= end)
        return;
    like.address = begin;
    like.size_bytes = end - begin;
    like.kind = like.kind < EBB_POOL_MAP ? EBB_POOL_RESERVE : EBB_POOL_MAP;
    ebb_tree_insert(&segments->by_address, (ebb_pair){begin, segments->all.count});
    EBB_PUSH(segments->all, like);
}

void ebb_segments_apply(ebb_segments *segments, const ebb_pool_change *change, bool undo) {
    if (!change->address || !ebb_reserved_change(change))
        return;
    uint64_t begin = change->address, end = ebb_segment_end(change);
    for (const ebb_pool_change *at;
         (at = ebb_segment_from(segments, begin)) && at->address < end;) {
        ebb_pool_change cut = *at;
        ebb_tree_remove(&segments->by_address,
                        (ebb_pair){cut.address, (uint64_t)(at - segments->all.at)});
        keep(segments, cut, cut.address, begin);
        keep(segments, cut, end, ebb_segment_end(&cut));
    }
    if ((ebb_reserved_change(change) > 0) != undo)
        keep(segments, *change, begin, end);
}

void ebb_segments_free(ebb_segments *segments) {
    ebb_tree_free(&segments->by_address);
    free(segments->all.at);
}
