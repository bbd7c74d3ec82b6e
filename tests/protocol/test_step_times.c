/* The step times that a run reports. */
#include "protocol/step_times.h"
#include "support/unit/suites.h"

START_TEST(the_median_step_leaves_out_the_first) {
    ebb_step_times t = {0};
    ebb_compiled_plan part = {.marks_per_cycle = 1};
    ebb_step_times_add(&t, &part, (ebb_step_time){1500, 900});
    ck_assert_int_eq(ebb_median_step(&t).step_ns, 1500);
    for (int64_t i = 0; i < 3; i++)
        ebb_step_times_add(&t, &part, (ebb_step_time){i == 1 ? 999 : 230 + i, i});
    ck_assert(t.first.step_ns == 1500 && ebb_median_step(&t).step_ns == 232);
    ck_assert_int_eq(ebb_median_step(&t).stall_ns, 1);

    t.begun = false; /* a new plan, with two marks to its cycle, and steps that grow */
    part.marks_per_cycle = 2;
    for (int64_t i = 0; i <= 100000; i++) {
        ebb_step_times_add(&t, &part, (ebb_step_time){2 * i, 0});
        ebb_step_times_add(&t, &part, (ebb_step_time){0, 0});
    }
    ck_assert_int_eq(t.first.step_ns, 0);
    ck_assert_double_eq_tol((double)ebb_median_step(&t).step_ns, 50000, 10000);
}
END_TEST

void add_step_times_tests(TCase *tests) {
    tcase_add_test(tests, the_median_step_leaves_out_the_first);
}
