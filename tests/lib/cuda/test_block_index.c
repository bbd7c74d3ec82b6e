#include "lib/cuda/device/block_index.h"
#include "support/unit/suites.h"

enum { BLOCKS = 64, ROUNDS = 2000 };

typedef struct {
    uint64_t from, to;
} range;

static uint32_t holder(const range *blocks, uint64_t from, uint64_t to) {
    for (uint32_t i = 1; i <= BLOCKS; i++)
        if (blocks[i].from < to && from < blocks[i].to)
            return i;
    return 0;
}

static uint64_t of_any_scale(uint64_t *random, int most_bits) {
    return ebb_random(random) >> (63 - below(random, most_bits));
}

START_TEST(index_agrees_with_a_list) {
    uint64_t random = _i, middle = (UINT64_C(1) << 46) + UINT64_C(256) * below(&random, 1 << 22);
    range blocks[BLOCKS + 1] = {0};
    ebb_block_index index = {0};
    for (int round = 0; round < ROUNDS; round++) {
        uint32_t number = 1 + below(&random, BLOCKS);
        range was = blocks[number];
        uint64_t distance = 256 * of_any_scale(&random, 25), size = 1 + of_any_scale(&random, 31);
        uint64_t from = round % 2 ? middle + distance : middle - distance;
        if (was.to) {
            ebb_block_index_set(&index, was.from, was.to - was.from, 0);
            blocks[number] = (range){0};
        } else if (!holder(blocks, from, from + size)) {
            ebb_block_index_set(&index, from, size, number);
            was = blocks[number] = (range){from, ebb_round_up(from + size, 256)};
        }
        uint64_t probes[] = {was.from - 1, was.from, was.from / 2 + was.to / 2, was.to - 1, was.to,
                             from,         0,        ebb_random(&random)};
        for (size_t i = 0; i < EBB_LENGTH(probes); i++)
            EXPECT(ebb_block_index_find(&index, probes[i]) ==
                   holder(blocks, probes[i], probes[i] + 1));
    }
    ebb_block_index_free(&index);
}
END_TEST

START_TEST(a_large_block_takes_back_the_nodes_of_small_ones) {
    ebb_block_index index = {0};
    size_t first_count = 0;
    for (uint64_t round = 0; round < 100; round++) {
        uint64_t base = (1 + round) << 24;
        for (uint64_t i = 0; i < 500; i++)
            ebb_block_index_set(&index, base + 32768 * i, 512, 1);
        ebb_block_index_set(&index, base, 1 << 24, 0);
        first_count = round ? first_count : index.nodes.count;
    }
    ck_assert_uint_le(index.nodes.count, first_count + 3); /* for the further roots */
    ebb_block_index_free(&index);
}
END_TEST

void add_block_index_tests(TCase *tests) {
    tcase_add_loop_test(tests, index_agrees_with_a_list, 0, 20);
    tcase_add_test(tests, a_large_block_takes_back_the_nodes_of_small_ones);
}
