#include "base/btree.h"
#include "base/free_ranges.h"
#include "base/hash_map.h"
#include "base/link_speed.h"
#include "base/units.h"
#include "support/unit/suites.h"

#include <string.h>

START_TEST(sizes_are_read_as_people_type_them) {
    static const struct {
        const char *text;
        uint64_t bytes;
    } good[] = {{"1048576", 1048576},  {"20G", 20ULL << 30}, {"20 GiB", 20ULL << 30},
                {"1.5gb", 1500000000}, {".5k", 512},         {"12.15GB", 12150000000}};
    static const char *const bad[] = {"", "GiB", "-1", "1e9", "5%", "1,5G", "20 GiBs", "9999999T"};
    ebb_error err;
    uint64_t bytes;
    for (size_t i = 0; i < EBB_LENGTH(good); i++) {
        ck_assert_int_eq(ebb_parse_size(good[i].text, &bytes, &err), EBB_OK);
        ck_assert_uint_eq(bytes, good[i].bytes);
    }
    for (size_t i = 0; i < EBB_LENGTH(bad); i++) {
        ck_assert_int_eq(ebb_parse_size(bad[i], &bytes, &err), EBB_BAD_INPUT);
        ck_assert_ptr_nonnull(strstr(err.message, bad[i]));
    }
}
END_TEST

START_TEST(links_have_a_rate_and_a_latency) {
    ebb_error err;
    ebb_link link;
    ck_assert_int_eq(ebb_parse_link("12.15GB/s,47us", &link, &err), EBB_OK);
    ck_assert_uint_eq(link.bytes_per_s[EBB_IN], 12150000000);
    ck_assert_int_eq(link.latency_ns, 47000);
    ck_assert_int_eq(ebb_parse_link("PCIe3", &link, &err), EBB_OK);
    ck_assert_uint_eq(link.duplex_bytes_per_s[EBB_OUT], 12000000000);
    ck_assert_int_eq(ebb_parse_link("12GB", &link, &err), EBB_BAD_INPUT);
    ck_assert_int_eq(ebb_parse_link("0GB/s", &link, &err), EBB_BAD_INPUT);
    ck_assert_int_eq(ebb_parse_link("1GB/s,10", &link, &err), EBB_BAD_INPUT);
}
END_TEST

START_TEST(a_map_agrees_with_an_array) {
    uint64_t random = (uint64_t)_i;
    uint32_t model[200];
    memset(model, 0xff, sizeof model);
    ebb_map map = {0};
    for (uint32_t i = 0; i < 20000; i++) {
        uint64_t key = below(&random, EBB_LENGTH(model));
        EXPECT(ebb_map_get(&map, key << 12) == model[key]);
        if (below(&random, 2)) {
            ebb_map_put(&map, key << 12, model[key] = i);
        } else {
            EXPECT(ebb_map_take(&map, key << 12) == model[key]);
            model[key] = EBB_NONE;
        }
    }
    ebb_map_free(&map);
}
END_TEST

enum { SPACE = 256 };

static uint32_t best_fit(const bool *used, uint32_t size, uint32_t alignment) {
    uint32_t best = EBB_NONE, best_length = EBB_NONE;
    for (uint32_t low = 0, high; low < SPACE; low = high + 1) {
        for (high = low; high < SPACE && !used[high];)
            high++;
        uint32_t aligned = (uint32_t)ebb_round_up(low, alignment);
        if (aligned + size <= high && high - low < best_length) {
            best = aligned;
            best_length = high - low;
        }
    }
    return best;
}

START_TEST(gaps_give_the_best_fit) {
    uint64_t random = (uint64_t)_i;
    bool used[SPACE] = {0};
    ebb_pair held[24] = {0};
    ebb_free_ranges gaps = {0};
    ebb_free_ranges_add(&gaps, 0, SPACE);
    for (int i = 0; i < 3000; i++) {
        ebb_pair *block = &held[below(&random, EBB_LENGTH(held))];
        if (block->second) {
            ebb_free_ranges_add(&gaps, block->first, block->second);
            memset(used + block->first, false, block->second);
            block->second = 0;
            continue;
        }
        uint32_t size = 1 + below(&random, 30), alignment = 1U << below(&random, 4);
        uint32_t expected = best_fit(used, size, alignment);
        EXPECT(ebb_free_ranges_take_best_fit(&gaps, size, alignment, &block->first) ==
               (expected != EBB_NONE));
        if (expected != EBB_NONE) {
            EXPECT(block->first == expected);
            memset(used + expected, true, block->second = size);
        }
    }
    ebb_free_ranges_destroy(&gaps);
}
END_TEST

static ebb_pair pair_of(uint32_t number) {
    return (ebb_pair){number / 7, number % 7 * (UINT64_MAX / 6)};
}

static void expect_nearest(const ebb_tree *tree, const bool *present, uint32_t count,
                           uint32_t bound, bool above) {
    uint32_t nearest = bound;
    while (nearest < count && !present[nearest])
        nearest += above ? 1 : -1;
    ebb_pair found = {0};
    EXPECT((above ? ebb_tree_ceiling : ebb_tree_floor)(tree, pair_of(bound), &found) ==
           (nearest < count));
    EXPECT(nearest >= count ||
           (found.first == pair_of(nearest).first && found.second == pair_of(nearest).second));
}

/* It fills and empties by turns, in a stride's order, while a few other pairs come and go. */
START_TEST(a_tree_agrees_with_an_array) {
    enum { COUNT = 3001 };
    static const uint32_t strides[] = {1, COUNT - 1, 37, 1234};
    uint64_t random = (uint64_t)_i;
    bool present[COUNT] = {0};
    ebb_tree tree = {0};
    for (uint32_t turn = 0; turn < 6 * COUNT; turn++) {
        bool stray = _i % 2 && !below(&random, 8);
        uint32_t number = stray ? below(&random, COUNT) : turn * strides[_i / 2] % COUNT;
        bool wanted = stray ? !present[number] : turn / COUNT % 2 == 0;
        if (wanted != present[number])
            (wanted ? ebb_tree_insert : ebb_tree_remove)(&tree, pair_of(number));
        present[number] = wanted;
        expect_nearest(&tree, present, COUNT, number, turn % 2);
        expect_nearest(&tree, present, COUNT, below(&random, COUNT), turn % 2);
    }
    ck_assert_uint_lt(tree.nodes.count, COUNT / 8);
    ebb_tree_free(&tree);
}
END_TEST

void add_base_tests(TCase *tests) {
    tcase_add_test(tests, sizes_are_read_as_people_type_them);
    tcase_add_test(tests, links_have_a_rate_and_a_latency);
    tcase_add_loop_test(tests, a_map_agrees_with_an_array, 0, 5);
    tcase_add_loop_test(tests, a_tree_agrees_with_an_array, 0, 8);
    tcase_add_loop_test(tests, gaps_give_the_best_fit, 0, 5);
}
