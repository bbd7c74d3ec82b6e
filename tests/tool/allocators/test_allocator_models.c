/* The models of online allocators, on traces that can be checked by hand. */
#include "support/unit/suites.h"
#include "support/unit/trace_builder.h"
#include "tool/allocators/registry.h"
#include "tool/allocators/torch_config.h"

START_TEST(cnmem_never_merges_across_segments) {
    ebb_analyzed_trace s;
    build_trace("", "a200 b56 c10 d10 -c -d e20 -a -b f256", 1, &s);
    ck_assert_uint_eq(ebb_allocator_cnmem.footprint_bytes(&s.trace, 0), (256 + 40) * EBB_MIB);
    ebb_analyzed_trace_free(&s);
}
END_TEST

static uint64_t mebibytes_of(const ebb_allocator *model, const char *text, uint64_t mebibytes) {
    ebb_analyzed_trace s;
    build_trace("", text, 1, &s);
    uint64_t bytes = model->footprint_bytes(&s.trace, mebibytes * EBB_MIB);
    ebb_analyzed_trace_free(&s);
    return bytes == EBB_DOES_NOT_FINISH ? 0 : bytes / EBB_MIB;
}

START_TEST(bfc_doubles_its_regions_and_splits_off_only_half_or_128_mib) {
    ck_assert_uint_eq(mebibytes_of(&ebb_allocator_bfc, "a2 b2 c2 d2", 0), 2 + 4 + 8);
    ck_assert_uint_eq(mebibytes_of(&ebb_allocator_bfc, "a8 b8", 0), 8 + 8);
    ck_assert_uint_eq(mebibytes_of(&ebb_allocator_bfc, "a9 b7", 0), 16 + 16);
    ck_assert_uint_eq(mebibytes_of(&ebb_allocator_bfc, "a384 b128", 0), 512);
    ck_assert_uint_eq(mebibytes_of(&ebb_allocator_bfc, "a385 b127", 0), 512 + 512);
}
END_TEST

START_TEST(bfc_takes_a_limit_as_one_region_and_merges_in_it) {
    ck_assert_uint_eq(mebibytes_of(&ebb_allocator_bfc, "a3 b3 c3 -a -b d6", 12), 12);
    ck_assert_uint_eq(mebibytes_of(&ebb_allocator_bfc, "a3 b3 c3 d3 -a -c e6", 12), 0);
}
END_TEST

START_TEST(torch_gives_back_idle_segments_only_when_it_must) {
    const char *grows = "a30 -a b40", *pins = "a30 -a b12 c40";
    ck_assert_uint_eq(mebibytes_of(&ebb_allocator_torch, grows, 0), 70);
    ck_assert_uint_eq(mebibytes_of(&ebb_allocator_torch, grows, 68), 40);
    ck_assert_uint_eq(mebibytes_of(&ebb_allocator_torch, pins, 68), 0);
    ck_assert_uint_eq(mebibytes_of(&ebb_allocator_torch_expandable, pins, 68), 60);
}
END_TEST

START_TEST(no_model_runs_in_less_than_the_load_or_takes_more_than_it_is_given) {
    uint64_t random = (uint64_t)_i;
    ebb_analyzed_trace s;
    build_random_trace(&random, 26, 40, &s);
    uint64_t load_bytes = s.trace.peak_load_bytes;
    for (const ebb_allocator *const *model = ebb_allocators; *model; model++) {
        uint64_t peak_bytes = (*model)->footprint_bytes(&s.trace, 0);
        ck_assert(load_bytes <= peak_bytes && peak_bytes != EBB_DOES_NOT_FINISH);
        ck_assert_uint_eq((*model)->footprint_bytes(&s.trace, load_bytes - 1), EBB_DOES_NOT_FINISH);
        uint64_t capacity_bytes = load_bytes + ebb_random(&random) % peak_bytes;
        uint64_t bytes = (*model)->footprint_bytes(&s.trace, capacity_bytes);
        ck_assert(bytes == EBB_DOES_NOT_FINISH || (load_bytes <= bytes && bytes <= capacity_bytes));
    }
    ebb_analyzed_trace_free(&s);
}
END_TEST

START_TEST(a_setting_keeps_nothing_that_a_shell_would_run) {
    char *kept = ebb_torch_config_without(
        " a : 1,b:$(x),roundup_power2_divisions:[1:2, >:4],c:'',d:2", (const char *[]){"d", NULL});
    ck_assert_str_eq(kept, "a:1,roundup_power2_divisions:[1:2,>:4]");
    free(kept);
}
END_TEST

void add_allocator_models_tests(TCase *tests) {
    tcase_add_test(tests, cnmem_never_merges_across_segments);
    tcase_add_test(tests, bfc_doubles_its_regions_and_splits_off_only_half_or_128_mib);
    tcase_add_test(tests, bfc_takes_a_limit_as_one_region_and_merges_in_it);
    tcase_add_test(tests, torch_gives_back_idle_segments_only_when_it_must);
    tcase_add_loop_test(tests, no_model_runs_in_less_than_the_load_or_takes_more_than_it_is_given,
                        0, 20);
    tcase_add_test(tests, a_setting_keeps_nothing_that_a_shell_would_run);
}
