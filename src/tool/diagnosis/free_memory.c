#include "tool/diagnosis/free_memory.h"

#include "tool/allocators/torch_config.h"

/* An expandable segment of any length may be for small blocks, so a block in it decides. */
ebb_free_kind ebb_free_kind_of(const ebb_pool_change *request, const ebb_pool_change *segment,
                               uint64_t block_bytes) {
    bool small = segment->kind == EBB_POOL_MAP && block_bytes
                     ? block_bytes <= EBB_TORCH_SMALL_BYTES
                     : segment->size_bytes <= EBB_TORCH_SMALL_SEGMENT_BYTES;
    if (segment->private_pool != request->private_pool)
        return EBB_FREE_OTHER_POOL;
    if (segment->stream != request->stream)
        return EBB_FREE_OTHER_STREAM;
    return request->size_bytes && small != (request->size_bytes <= EBB_TORCH_SMALL_BYTES)
               ? EBB_FREE_OTHER_SIZE
               : EBB_FREE_USABLE;
}

/* Neighbouring mappings of an expandable segment are one range. */
static uint64_t range_end(const ebb_segments *segments, const ebb_pool_change *first) {
    uint64_t end = ebb_segment_end(first);
    for (const ebb_pool_change *next;
         first->kind == EBB_POOL_MAP && (next = ebb_segment_from(segments, end)) &&
         next->address == end && next->kind == EBB_POOL_MAP && next->stream == first->stream &&
         next->private_pool == first->private_pool;)
        end = ebb_segment_end(next);
    return end;
}

static ebb_segment_holder scan_segment(const ebb_pool_cursor *pool, uint64_t begin, uint64_t end,
                                       uint64_t *largest_bytes) {
    const ebb_block_location *locations = pool->trace->history.locations.at;
    ebb_segment_holder holder = {EBB_NONE, .segment_bytes = end - begin};
    for (uint64_t at = begin; at < end;) {
        ebb_pair next;
        bool found = ebb_tree_ceiling(&pool->blocks, (ebb_pair){at, 0}, &next) && next.first < end;
        uint64_t free_bytes = (found ? next.first : end) - at;
        holder.free_bytes += free_bytes;
        *largest_bytes = EBB_MAX(*largest_bytes, free_bytes);
        if (!found)
            break;
        if (!holder.block_count++ ||
            locations[next.second].held_bytes > locations[holder.block].held_bytes)
            holder.block = (uint32_t)next.second;
        at = next.first + EBB_MAX(locations[next.second].held_bytes, 1);
    }
    return holder;
}

static int most_free_first(const void *left, const void *right) {
    const ebb_segment_holder *a = left, *b = right;
    EBB_ORDER_BY(b->free_bytes, a->free_bytes);
    return EBB_COMPARE(a->block, b->block);
}

void ebb_free_memory_find(const ebb_pool_cursor *pool, const ebb_pool_change *request,
                          ebb_free_memory *found) {
    const ebb_trace *trace = pool->trace;
    uint64_t *pools_bytes = EBB_NEW(uint64_t, UINT16_MAX + 1), most_bytes = 0, end = 0;
    *found = (ebb_free_memory){0};
    for (const ebb_pool_change *first; (first = ebb_segment_from(&pool->segments, end));) {
        uint64_t largest_bytes = 0;
        end = range_end(&pool->segments, first);
        ebb_segment_holder holder = scan_segment(pool, first->address, end, &largest_bytes);
        ebb_free_kind kind = ebb_free_kind_of(
            request, first, holder.block_count ? trace->blocks.at[holder.block].size_bytes : 0);
        found->bytes[kind] += (int64_t)holder.free_bytes;
        found->largest_bytes[kind] = EBB_MAX(found->largest_bytes[kind], (int64_t)largest_bytes);
        if (holder.block_count && holder.free_bytes)
            EBB_PUSH(found->holders, holder);
        if (kind != EBB_FREE_OTHER_POOL || !holder.free_bytes)
            continue;
        uint64_t *bytes = &pools_bytes[first->private_pool];
        found->pool_count += !*bytes;
        if ((*bytes += holder.free_bytes) > most_bytes) {
            most_bytes = *bytes;
            found->pool = *first;
        }
    }
    EBB_SORT(found->holders, most_free_first);
    free(pools_bytes);
}
