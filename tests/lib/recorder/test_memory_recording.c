/* The short in-memory recordings that automatic planning makes, one after another. */
#include "lib/recorder/gpu_activity.h"
#include "lib/recorder/memory_recording.h"
#include "support/unit/suites.h"

static unsigned begin_recording(void) {
    ebb_error err;
    ck_assert_int_eq(ebb_memory_recording_begin(EBB_MIB, &err), EBB_OK);
    return ebb_memory_recording_id();
}

static uint64_t records_added_by_work(unsigned recording_id) {
    uint64_t before = ebb_memory_recording_last_order();
    ebb_record_work(recording_id, "kernel", &(ebb_spooled_work){.start_ns = 1, .end_ns = 2});
    return ebb_memory_recording_last_order() - before;
}

/* CUPTI's thread can be partway through a buffer when one recording ends and the next begins. */
START_TEST(gpu_work_of_one_recording_stays_out_of_the_next) {
    ebb_recorder_start_in_memory(4096);
    unsigned first = begin_recording();
    ebb_memory_recording_end();
    unsigned second = begin_recording();
    ck_assert_uint_eq(records_added_by_work(second), 2); /* the name and the work */
    ck_assert_uint_eq(records_added_by_work(second), 1);
    ck_assert_uint_eq(records_added_by_work(first), 0);
    ebb_memory_recording_end();
}
END_TEST

void add_memory_recording_tests(TCase *tests) {
    tcase_add_test(tests, gpu_work_of_one_recording_stays_out_of_the_next);
}
