/* Undoes needless stitching. A pass stitches an item without knowing what comes after it; with
 * everything placed, many turn out to fit in one piece. O(n) for each stitched item. */
#include "tool/place/range_set.h"
#include "tool/place/stitch.h"

#define MAX_COMPARISONS 100000000 /* of one item with another */

typedef struct {
    const ebb_packing *packing;
    const ebb_placement *from;
    uint64_t *offsets_bytes;
    uint32_t *first_piece; /* by item, and one more */
    bool *joined;
    EBB_VEC(ebb_offset_range) taken;
} joiner;

static bool overlap_in_time(const ebb_packing *packing, const ebb_pack_item *a,
                            const ebb_pack_item *b) {
    EBB_EACH_SPAN (x, packing, a)
        EBB_EACH_SPAN (y, packing, b)
            if (x->from < y->to && y->from < x->to)
                return true;
    return false;
}

static bool is_stitched(const joiner *j, uint32_t item) {
    return j->first_piece[item] < j->first_piece[item + 1] && !j->joined[item];
}

static void add_ranges(joiner *j, uint32_t item) {
    uint64_t offset_bytes = j->offsets_bytes[item];
    if (!is_stitched(j, item))
        EBB_PUSH(j->taken, {offset_bytes, offset_bytes + j->packing->items.at[item].size_bytes});
    for (uint32_t i = j->first_piece[item]; is_stitched(j, item) && i < j->first_piece[item + 1];
         i++) {
        const ebb_piece *piece = &j->from->pieces.at[i];
        EBB_PUSH(j->taken, {piece->offset_bytes, piece->offset_bytes + piece->size_bytes});
    }
}

static int by_low(const void *left, const void *right) {
    return EBB_COMPARE(((const ebb_offset_range *)left)->low,
                       ((const ebb_offset_range *)right)->low);
}

static void try_to_join(joiner *j, uint32_t index) {
    const ebb_pack_item *items = j->packing->items.at, *item = &items[index];
    j->taken.count = 0;
    for (uint32_t other = 0; other < j->packing->items.count; other++)
        if (other != index && items[other].size_bytes &&
            overlap_in_time(j->packing, item, &items[other]))
            add_ranges(j, other);
    EBB_SORT(j->taken, by_low);
    uint64_t offset_bytes = 0;
    EBB_EACH (range, j->taken) {
        if (offset_bytes + item->size_bytes <= range->low)
            break;
        offset_bytes = EBB_MAX(offset_bytes, ebb_item_align(item, range->high));
    }
    j->joined[index] = offset_bytes + item->size_bytes <= j->from->height_bytes;
    j->offsets_bytes[index] = offset_bytes;
}

ebb_placement ebb_unstitch(const ebb_packing *packing, const ebb_placement *from) {
    uint32_t count = (uint32_t)packing->items.count;
    joiner j = {packing, from, EBB_NEW(uint64_t, count), EBB_NEW(uint32_t, count + 1),
                .joined = EBB_NEW(bool, count)};
    EBB_EACH (piece, from->pieces)
        j.first_piece[piece->item + 1]++;
    for (uint32_t item = 0; item < count; item++) {
        j.first_piece[item + 1] += j.first_piece[item];
        j.offsets_bytes[item] = from->offsets_bytes[item];
    }
    for (uint32_t item = 0, comparisons = 0, unchanged = 0;
         unchanged < count && comparisons < MAX_COMPARISONS; item = (item + 1) % count, unchanged++)
        if (is_stitched(&j, item)) {
            try_to_join(&j, item);
            unchanged = j.joined[item] ? 0 : unchanged;
            comparisons += count;
        }
    ebb_placement result = {.offsets_bytes = j.offsets_bytes};
    j.taken.count = 0;
    for (uint32_t item = 0; item < count; item++)
        add_ranges(&j, item);
    EBB_EACH (range, j.taken)
        result.height_bytes = EBB_MAX(result.height_bytes, range->high);
    EBB_EACH (piece, from->pieces)
        if (!j.joined[piece->item])
            EBB_PUSH(result.pieces, *piece);
    free(j.first_piece);
    free(j.joined);
    free(j.taken.at);
    return result;
}
