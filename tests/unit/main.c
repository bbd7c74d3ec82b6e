/* CK_RUN_CASE=runtime picks one group, and CK_FORK=no keeps it in one process for a debugger. */
#include "suites.h"

int main(void) {
    static const struct {
        const char *name;
        void (*add)(TCase *tests);
    } groups[] = {
        {"base", add_base_tests},       {"trace", add_trace_tests},
        {"sim", add_sim_tests},         {"place", add_place_tests},
        {"swap", add_swap_tests},       {"plan", add_plan_tests},
        {"runtime", add_runtime_tests}, {"host", add_host_tests},
        {"index", add_index_tests},     {"bound", add_bound_tests},
        {"stitch", add_stitch_tests},   {"pursuit", add_pursuit_tests},
        {"search", add_search_tests},   {"straying", add_straying_tests},
        {"times", add_times_tests},     {"queues", add_queues_tests},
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
