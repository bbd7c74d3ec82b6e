/* Stitched placements, checked byte by byte. */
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
static fixture *make_fixture(uint64_t *random, bool plain) {
    fixture *f = EBB_NEW(fixture, 1);
    f->packing.length = LENGTH;
    for (int i = 0; i < ITEMS; i++) {
        bool window = plain || below(random, 3) == 0;
        ebb_pack_item item = {window ? PAGE * (1 + below(random, 8)) : below(random, 60),
                              window ? PAGE : 2, (uint32_t)f->packing.spans.count, 0};
        for (uint32_t from = below(random, LENGTH); from < LENGTH; item.span_count++) {
            uint32_t to = from + 1 + below(random, 12);
            EBB_PUSH(f->packing.spans, {from, EBB_MIN(to, LENGTH)});
            from = window && !plain ? to + 1 + below(random, LENGTH) : LENGTH;
        }
        f->allowed[i] = plain || below(random, 4);
        EBB_PUSH(f->packing.items, item);
    }
    f->rules = (ebb_stitch_rules){&f->packing, PAGE, f->allowed, below(random, 40)};
    return f;
}

static void free_fixture(fixture *f) {
    ebb_packing_free(&f->packing);
    free(f);
}

static bool is_free(const fixture *f, uint32_t item, uint64_t offset, uint64_t size) {
    EBB_EACH_SPAN (span, &f->packing, &f->packing.items.at[item])
        for (uint32_t time = span->from; time < span->to; time++)
            for (uint64_t byte = offset; byte < offset + size; byte++)
                if (f->owners[time][byte] && f->owners[time][byte] != item + 1)
                    return false;
    return true;
}

static uint64_t occupy(fixture *f, uint32_t item, uint64_t offset, uint64_t size) {
    EXPECT(offset + size <= HEIGHT && is_free(f, item, offset, size));
    EBB_EACH_SPAN (span, &f->packing, &f->packing.items.at[item])
        for (uint32_t time = span->from; time < span->to; time++)
            memset(&f->owners[time][offset], (int)item + 1, size);
    return offset + size;
}

/* Returns the top of an item's pieces, or 0 if it has none. */
static uint64_t occupy_pieces(fixture *f, const ebb_placement *placement, uint32_t index,
                              uint64_t *pages) {
    const ebb_pack_item *item = &f->packing.items.at[index];
    uint64_t count = 0, total = 0, top = 0;
    EBB_EACH (piece, placement->pieces)
        if (piece->item == index) {
            EXPECT(piece->offset_bytes % PAGE == 0 && piece->size_bytes % PAGE == 0);
            EXPECT(piece->offset_bytes >= top);
            top = occupy(f, index, piece->offset_bytes, piece->size_bytes);
            total += piece->size_bytes;
            count++;
        }
    EXPECT(!count || (f->allowed[index] && count >= 2 && count <= EBB_MAX_EXTENTS &&
                      total == ebb_round_up(item->size_bytes, PAGE)));
    *pages += item->alignment_bytes == PAGE ? 0 : total / PAGE;
    return top;
}

static void check(fixture *f, const ebb_placement *placement) {
    uint64_t height = 0, pages = 0;
    memset(f->owners, 0, sizeof f->owners);
    for (uint32_t i = 0; i < ITEMS; i++) {
        const ebb_pack_item *item = &f->packing.items.at[i];
        uint64_t top = occupy_pieces(f, placement, i, &pages);
        if (!top) {
            EXPECT(placement->offsets_bytes[i] % item->alignment_bytes == 0);
            top = occupy(f, i, placement->offsets_bytes[i], item->size_bytes);
        }
        height = EBB_MAX(height, top);
    }
    EXPECT(height == placement->height_bytes && pages <= f->rules.max_pages);
    EXPECT(height >= ebb_packing_load_bytes(&f->packing));
}

static ebb_placement stitched(const fixture *f, uint64_t seed, uint64_t *whole_bytes) {
    ebb_effort effort = {0, INT64_MAX, seed, false};
    ebb_placement best = {.offsets_bytes = EBB_NEW(uint64_t, ITEMS)};
    best.height_bytes = *whole_bytes =
        ebb_placer_smartpool.place(&f->packing, &effort, best.offsets_bytes);
    ebb_stitch(&f->rules, &effort, &best);
    return best;
}

START_TEST(every_heuristic_keeps_the_rules) {
    uint64_t random = (uint64_t)_i;
    fixture *f = make_fixture(&random, false);
    for (unsigned heuristic = 0; heuristic < EBB_STITCH_HEURISTICS; heuristic++) {
        ebb_stitch_pass pass = {heuristic,
                                ebb_packing_load_bytes(&f->packing) + below(&random, 100),
                                UINT64_MAX, INT64_MAX, 0};
        ebb_placement placement = ebb_stitch_once(&f->rules, &pass);
        check(f, &placement);
        EXPECT((pass.overflow_bytes > 0) == (placement.height_bytes > pass.ceiling_bytes));
        ebb_placement_free(&placement);
    }
    free_fixture(f);
}
END_TEST

START_TEST(stitching_gains_or_is_not_done) {
    uint64_t random = (uint64_t)_i, whole_bytes;
    fixture *f = make_fixture(&random, false);
    ebb_placement best = stitched(f, random, &whole_bytes);
    check(f, &best);
    ck_assert_uint_le(best.height_bytes + (best.pieces.count > 0), whole_bytes);
    ebb_placement unstitched = ebb_unstitch(&f->packing, &best);
    check(f, &unstitched);
    ck_assert_uint_le(unstitched.height_bytes, best.height_bytes);
    EBB_EACH (piece, unstitched.pieces) {
        const ebb_pack_item *item = &f->packing.items.at[piece->item];
        for (uint64_t at = 0; at + item->size_bytes <= unstitched.height_bytes;
             at += item->alignment_bytes)
            EXPECT(!is_free(f, piece->item, at, item->size_bytes));
    }
    ebb_placement_free(&best);
    ebb_placement_free(&unstitched);
    free_fixture(f);
}
END_TEST

START_TEST(whole_pages_with_one_span_meet_the_load) {
    uint64_t random = (uint64_t)_i, whole_bytes;
    fixture *f = make_fixture(&random, true);
    ebb_placement best = stitched(f, random, &whole_bytes);
    check(f, &best);
    ck_assert_uint_eq(best.height_bytes, ebb_packing_load_bytes(&f->packing));
    ebb_placement_free(&best);
    free_fixture(f);
}
END_TEST

void add_stitch_tests(TCase *tests) {
    tcase_add_loop_test(tests, every_heuristic_keeps_the_rules, 0, 40);
    tcase_add_loop_test(tests, stitching_gains_or_is_not_done, 0, 60);
    tcase_add_loop_test(tests, whole_pages_with_one_span_meet_the_load, 0, 30);
}
