/* Runs the C unit tests. CK_RUN_CASE=runtime picks one group, and CK_FORK=no keeps it in one
 * process for a debugger. */
#include "suites.h"

int main(void) {
    static const struct {
        const char *name;
        void (*add)(TCase *tests);
    } groups[] = {
        {"base", add_base_tests},
        {"steps", add_steps_tests},
        {"sim", add_sim_tests},
        {"allocator_models", add_allocator_models_tests},
        {"time_correction", add_time_correction_tests},
        {"place", add_place_tests},
        {"autoswap", add_autoswap_tests},
        {"plan", add_plan_tests},
        {"sequence_diff", add_sequence_diff_tests},
        {"dataflow", add_dataflow_tests},
        {"rebuild_validation", add_rebuild_validation_tests},
        {"rebuild_search", add_rebuild_search_tests},
        {"runtime", add_runtime_tests},
        {"recompute", add_recompute_tests},
        {"memory_recording", add_memory_recording_tests},
        {"host", add_host_tests},
        {"protection", add_protection_tests},
        {"block_index", add_block_index_tests},
        {"lower_bound", add_lower_bound_tests},
        {"stitch", add_stitch_tests},
        {"swap_search", add_swap_search_tests},
        {"exact_placement", add_exact_placement_tests},
        {"paging", add_paging_tests},
        {"swap_groups", add_swap_groups_tests},
        {"deviations", add_deviations_tests},
        {"step_times", add_step_times_tests},
        {"copy_queues", add_copy_queues_tests},
    };
    Suite *suite = suite_create("ebbtide");
    for (size_t i = 0; i < EBB_LENGTH(groups); i++) {
        TCase *tests = tcase_create(groups[i].name);
        tcase_set_timeout(tests, seeds(300, 1200)); /* only a guard against hanging */
        groups[i].add(tests);
        suite_add_tcase(suite, tests);
    }
    SRunner *runner = srunner_create(suite);
    srunner_run_all(runner, CK_ENV);
    int failed = srunner_ntests_failed(runner);
    srunner_free(runner);
    return failed != 0;
}
