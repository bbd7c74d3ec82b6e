/* What every C unit test includes: the list of groups, and helpers for seeded tests. */
#ifndef EBB_TESTS_SUITES_H
#define EBB_TESTS_SUITES_H

#include "base/alloc.h"
#include "base/numbers.h"

#include <assert.h>
#include <check.h>

void add_base_tests(TCase *tests);
void add_steps_tests(TCase *tests);
void add_step_times_tests(TCase *tests);
void add_copy_queues_tests(TCase *tests);
void add_sim_tests(TCase *tests);
void add_allocator_models_tests(TCase *tests);
void add_time_correction_tests(TCase *tests);
void add_place_tests(TCase *tests);
void add_exact_placement_tests(TCase *tests);
void add_autoswap_tests(TCase *tests);
void add_lower_bound_tests(TCase *tests);
void add_stitch_tests(TCase *tests);
void add_swap_search_tests(TCase *tests);
void add_swap_groups_tests(TCase *tests);
void add_plan_tests(TCase *tests);
void add_sequence_diff_tests(TCase *tests);
void add_dataflow_tests(TCase *tests);
void add_rebuild_validation_tests(TCase *tests);
void add_rebuild_search_tests(TCase *tests);
void add_runtime_tests(TCase *tests);
void add_paging_tests(TCase *tests);
void add_deviations_tests(TCase *tests);
void add_recompute_tests(TCase *tests);
void add_memory_recording_tests(TCase *tests);
void add_host_tests(TCase *tests);
void add_protection_tests(TCase *tests);
void add_block_index_tests(TCase *tests);

/* In [0, count). Property tests seed the state with their loop index. */
static inline uint32_t below(uint64_t *random, uint64_t count) {
    assert(count);
    return (uint32_t)(ebb_random(random) % count);
}

/* The number of seeds for a slow property test. */
static inline int seeds(int usually, int if_thorough) {
    return getenv("THOROUGH") ? if_thorough : usually;
}

/* Check's own assertions write to a pipe each time they pass, which is too slow for inner loops. */
#define EXPECT(condition) ((condition) ? (void)0 : ck_abort_msg("expected %s", #condition))

#endif
