/* The matching of two sequences, against dynamic programming. */
#include "support/unit/suites.h"
#include "tool/batches/sequence_diff.h"

enum { MAX_LENGTH = 40 };

static size_t count_valid_matches(const ebb_tokens *a, const ebb_tokens *b) {
    uint32_t *matches = ebb_match_tokens(a, b), next = 0;
    size_t count = 0;
    for (size_t j = 0; j < b->count; j++) {
        if (matches[j] == EBB_NONE)
            continue;
        EXPECT(matches[j] >= next && matches[j] < a->count && a->at[matches[j]] == b->at[j]);
        next = matches[j] + 1;
        count++;
    }
    free(matches);
    return count;
}

START_TEST(the_matches_are_a_longest_common_subsequence) {
    uint64_t random = (uint64_t)_i;
    for (int round = 0; round < 100; round++) {
        ebb_tokens sides[2] = {0};
        uint32_t symbols = 1 + below(&random, 6);
        for (int side = 0; side < 2; side++)
            for (uint32_t left = below(&random, MAX_LENGTH); left; left--)
                EBB_PUSH(sides[side], below(&random, symbols));
        size_t longest[MAX_LENGTH][MAX_LENGTH] = {0};
        for (size_t i = 1; i <= sides[0].count; i++)
            for (size_t j = 1; j <= sides[1].count; j++)
                longest[i][j] = sides[0].at[i - 1] == sides[1].at[j - 1]
                                    ? longest[i - 1][j - 1] + 1
                                    : EBB_MAX(longest[i - 1][j], longest[i][j - 1]);
        EXPECT(count_valid_matches(&sides[0], &sides[1]) ==
               longest[sides[0].count][sides[1].count]);
        free(sides[0].at);
        free(sides[1].at);
    }
}
END_TEST

START_TEST(thousands_of_insertions_lose_no_match) {
    enum { COMMON = 20000 };
    uint64_t random = 0;
    ebb_tokens sides[2] = {0};
    for (uint64_t token = 0; token < COMMON; token++)
        for (int side = 0; side < 2; side++) {
            if (!below(&random, 10))
                EBB_PUSH(sides[side], COMMON + (uint64_t)side);
            EBB_PUSH(sides[side], token);
        }
    ck_assert_uint_eq(count_valid_matches(&sides[0], &sides[1]), COMMON);
    free(sides[0].at);
    free(sides[1].at);
}
END_TEST

void add_sequence_diff_tests(TCase *tests) {
    tcase_add_loop_test(tests, the_matches_are_a_longest_common_subsequence, 0, 5);
    tcase_add_test(tests, thousands_of_insertions_lose_no_match);
}
