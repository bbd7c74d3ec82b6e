#include "support/unit/suites.h"
#include "tool/place/stitch.h"

#include <string.h>

enum { ITEMS = 50, LENGTH = 30, PAGE = 8, HEIGHT = 4096 };

typedef struct {
    ebb_packing packing;
    bool allowed[ITEMS];
    ebb_stitch_rules rules;
    uint8_t owners[LENGTH][HEIGHT]; /* one more than the item */
} fixture;

/* With `plain`, every item has one span and whole pages, and may be stitched. */
static fixture *make_rig(uint64_t *random, bool plain) {
    fixture *r = EBB_NEW(fixture, 1);
    r->packing.length = LENGTH;
    for (int i = 0; i < ITEMS; i++) {
        bool window = plain || below(random, 3) == 0;
        ebb_pack_item item = {window ? PAGE * (1 + below(random, 8)) : below(random, 60),
                              window ? PAGE : 2, (uint32_t)r->packing.spans.count, 0};
        for (uint32_t from = below(random, LENGTH); from < LENGTH; item.span_count++) {
            uint32_t to = from + 1 + below(random, 12);
            EBB_PUSH(r->packing.spans, {from, EBB_MIN(to, LENGTH)});
            from = window && !plain ? to + 1 + below(random, LENGTH) : LENGTH;
        }
        r->allowed[i] = plain || below(random, 4);
        EBB_PUSH(r->packing.items, item);
    }
    r->rules = (ebb_stitch_rules){&r->packing, PAGE, r->allowed, below(random, 40)};
    return r;
}

static void free_rig(fixture *r) {
    ebb_packing_free(&r->packing);
    free(r);
}

static bool is_free(const fixture *r, uint32_t item, uint64_t offset, uint64_t size) {
    EBB_EACH_SPAN (span, &r->packing, &r->packing.items.at[item])
        for (uint32_t time = span->from; time < span->to; time++)
            for (uint64_t byte = offset; byte < offset + size; byte++)
                if (r->owners[time][byte] && r->owners[time][byte] != item + 1)
                    return false;
    return true;
}

static uint64_t paint(fixture *r, uint32_t item, uint64_t offset, uint64_t size) {
    EXPECT(offset + size <= HEIGHT && is_free(r, item, offset, size));
    EBB_EACH_SPAN (span, &r->packing, &r->packing.items.at[item])
        for (uint32_t time = span->from; time < span->to; time++)
            memset(&r->owners[time][offset], (int)item + 1, size);
    return offset + size;
}

/* Returns the top of an item's pieces, or 0 if it has none. */
static uint64_t paint_pieces(fixture *r, const ebb_placement *placement, uint32_t index,
                             uint64_t *pages) {
    const ebb_pack_item *item = &r->packing.items.at[index];
    uint64_t count = 0, total = 0, top = 0;
    EBB_EACH (piece, placement->pieces)
        if (piece->item == index) {
            EXPECT(piece->offset_bytes % PAGE == 0 && piece->size_bytes % PAGE == 0);
            EXPECT(piece->offset_bytes >= top);
            top = paint(r, index, piece->offset_bytes, piece->size_bytes);
            total += piece->size_bytes;
            count++;
        }
    EXPECT(!count || (r->allowed[index] && count >= 2 && count <= EBB_MAX_EXTENTS &&
                      total == ebb_round_up(item->size_bytes, PAGE)));
    *pages += item->alignment_bytes == PAGE ? 0 : total / PAGE;
    return top;
}

static void check(fixture *r, const ebb_placement *placement) {
    uint64_t height = 0, pages = 0;
    memset(r->owners, 0, sizeof r->owners);
    for (uint32_t i = 0; i < ITEMS; i++) {
        const ebb_pack_item *item = &r->packing.items.at[i];
        uint64_t top = paint_pieces(r, placement, i, &pages);
        if (!top) {
            EXPECT(placement->offsets_bytes[i] % item->alignment_bytes == 0);
            top = paint(r, i, placement->offsets_bytes[i], item->size_bytes);
        }
        height = EBB_MAX(height, top);
    }
    EXPECT(height == placement->height_bytes && pages <= r->rules.max_pages);
    EXPECT(height >= ebb_packing_load_bytes(&r->packing));
}

static ebb_placement stitched(const fixture *r, uint64_t seed, uint64_t *whole_bytes) {
    ebb_effort effort = {0, INT64_MAX, seed, false};
    ebb_placement best = {.offsets_bytes = EBB_NEW(uint64_t, ITEMS)};
    best.height_bytes = *whole_bytes =
        ebb_placer_smartpool.place(&r->packing, &effort, best.offsets_bytes);
    ebb_stitch(&r->rules, &effort, &best);
    return best;
}

START_TEST(every_recipe_keeps_the_rules) {
    uint64_t random = (uint64_t)_i;
    fixture *r = make_rig(&random, false);
    for (unsigned recipe = 0; recipe < EBB_STITCH_HEURISTICS; recipe++) {
        ebb_stitch_pass pass = {recipe, ebb_packing_load_bytes(&r->packing) + below(&random, 100),
                                UINT64_MAX, INT64_MAX, 0};
        ebb_placement placement = ebb_stitch_once(&r->rules, &pass);
        check(r, &placement);
        EXPECT((pass.overflow_bytes > 0) == (placement.height_bytes > pass.ceiling_bytes));
        ebb_placement_free(&placement);
    }
    free_rig(r);
}
END_TEST

START_TEST(stitching_gains_or_is_not_done) {
    uint64_t random = (uint64_t)_i, whole_bytes;
    fixture *r = make_rig(&random, false);
    ebb_placement best = stitched(r, random, &whole_bytes);
    check(r, &best);
    ck_assert_uint_le(best.height_bytes + (best.pieces.count > 0), whole_bytes);
    ebb_placement neater = ebb_unstitch(&r->packing, &best);
    check(r, &neater);
    ck_assert_uint_le(neater.height_bytes, best.height_bytes);
    EBB_EACH (piece, neater.pieces) {
        const ebb_pack_item *item = &r->packing.items.at[piece->item];
        for (uint64_t at = 0; at + item->size_bytes <= neater.height_bytes;
             at += item->alignment_bytes)
            EXPECT(!is_free(r, piece->item, at, item->size_bytes));
    }
    ebb_placement_free(&best);
    ebb_placement_free(&neater);
    free_rig(r);
}
END_TEST

START_TEST(whole_pages_with_one_span_meet_the_load) {
    uint64_t random = (uint64_t)_i, whole_bytes;
    fixture *r = make_rig(&random, true);
    ebb_placement best = stitched(r, random, &whole_bytes);
    check(r, &best);
    ck_assert_uint_eq(best.height_bytes, ebb_packing_load_bytes(&r->packing));
    ebb_placement_free(&best);
    free_rig(r);
}
END_TEST

void add_stitch_tests(TCase *tests) {
    tcase_add_loop_test(tests, every_recipe_keeps_the_rules, 0, 40);
    tcase_add_loop_test(tests, stitching_gains_or_is_not_done, 0, 60);
    tcase_add_loop_test(tests, whole_pages_with_one_span_meet_the_load, 0, 30);
}
