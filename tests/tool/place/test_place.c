/* The placement strategies, against a byte-by-byte implementation of SmartPool. */
#include "support/unit/suites.h"
#include "tool/place/place.h"

#include <stdbool.h>
#include <string.h>

enum { ITEMS = 300, HEIGHT = 8192 };

static bool overlap_in_time(const ebb_packing *p, const ebb_pack_item *a, const ebb_pack_item *b) {
    for (uint32_t i = a->first_span; i < a->first_span + a->span_count; i++)
        for (uint32_t k = b->first_span; k < b->first_span + b->span_count; k++)
            if (p->spans.at[i].from < p->spans.at[k].to && p->spans.at[k].from < p->spans.at[i].to)
                return true;
    return false;
}

/* SmartPool as its paper gives it, a byte at a time. */
static void place_slowly(const ebb_packing *p, bool best_fit, uint64_t *offsets) {
    bool placed[ITEMS] = {0};
    for (int round = 0; round < ITEMS; round++) {
        int next = -1;
        for (int i = 0; i < ITEMS; i++)
            if (!placed[i] &&
                (next < 0 || p->items.at[i].size_bytes > p->items.at[next].size_bytes))
                next = i;
        const ebb_pack_item *item = &p->items.at[next];
        bool used[HEIGHT] = {0};
        for (int i = 0; i < ITEMS; i++)
            if (placed[i] && overlap_in_time(p, item, &p->items.at[i]))
                memset(used + offsets[i], true, p->items.at[i].size_bytes);
        uint64_t best_length = UINT64_MAX;
        for (uint64_t low = 0, high; low < HEIGHT; low = high + 1) {
            for (high = low; high < HEIGHT && !used[high];)
                high++;
            uint64_t bottom = ebb_round_up(low, item->alignment_bytes);
            if (bottom + item->size_bytes <= high && high - bottom < best_length) {
                offsets[next] = bottom;
                best_length = best_fit ? high - bottom : 0;
            }
        }
        placed[next] = true;
    }
}

START_TEST(smartpool_agrees_with_its_definition) {
    uint64_t random = (uint64_t)_i / 2;
    bool best_fit = _i % 2;
    uint32_t length = 5U << _i / 2 % 10;
    ebb_packing p = {.length = length};
    for (int i = 0; i < ITEMS; i++) {
        ebb_pack_item item = {1 + below(&random, 24), 1U << below(&random, 3),
                              (uint32_t)p.spans.count, 0};
        for (uint32_t from = below(&random, length); from < length; item.span_count++) {
            uint32_t to = from + 1 + below(&random, below(&random, 4) ? 4 : length);
            EBB_PUSH(p.spans, {from, EBB_MIN(to, length)});
            from = to + below(&random, length);
        }
        EBB_PUSH(p.items, item);
    }
    uint64_t expected[ITEMS] = {0}, offsets[ITEMS], top = 0;
    place_slowly(&p, best_fit, expected);
    uint64_t height = (best_fit ? ebb_placer_smartpool : ebb_placer_smartpool_first_fit)
                          .place(&p, &(ebb_effort){0}, offsets);
    for (int i = 0; i < ITEMS; i++) {
        EXPECT(offsets[i] == expected[i]);
        top = EBB_MAX(top, expected[i] + p.items.at[i].size_bytes);
    }
    ck_assert_uint_eq(height, top);
    ebb_packing_free(&p);
}
END_TEST

/* Nested lifetimes are all present at once, so any gap or overlap shows in the height. */
START_TEST(thousands_of_nested_items_are_stacked) {
    enum { COUNT = 3000 };
    uint64_t random = 0, total = 0, *offsets = EBB_NEW(uint64_t, 3 * (size_t)COUNT);
    ebb_packing p = {.length = 4 * COUNT};
    for (uint32_t i = 0; i < COUNT; i++) {
        ebb_span spans[] = {{2 * i, p.length - 2 * i},
                            {2 * i, 2 * i + 1},
                            {p.length - 2 * i - 1, p.length - 2 * i}};
        for (size_t k = 0; k < EBB_LENGTH(spans); k++) {
            EBB_PUSH(p.items, {k ? 0 : 1 + below(&random, 100000), 1, (uint32_t)p.spans.count, 1});
            EBB_PUSH(p.spans, spans[k]);
            total += p.items.at[p.items.count - 1].size_bytes;
        }
    }
    ck_assert_uint_eq(ebb_placers[_i]->place(&p, &(ebb_effort){0}, offsets), total);
    free(offsets);
    ebb_packing_free(&p);
}
END_TEST

void add_place_tests(TCase *tests) {
    tcase_add_loop_test(tests, smartpool_agrees_with_its_definition, 0, 100);
    tcase_add_loop_test(tests, thousands_of_nested_items_are_stacked, 0, EBB_PLACER_COUNT);
}
