#include "tool/cli/commands/run_mark_validated.h"

#include "tool/import/common/file_reader.h"
#include "tool/import/input.h"
#include "tool/store/plan_tables.h"

#include <errno.h>
#include <inttypes.h>
#include <string.h>

static uint64_t hash_plans(const ebb_plan_set *set) {
    uint64_t hash = 0;
    EBB_EACH (plan, set->plans)
        hash = ebb_rolling_hash(
            hash, ebb_hash_text(ebb_plan_validation_hash(plan).text, sizeof(ebb_text)));
    return hash;
}

static size_t count_validated(const ebb_plan_set *set) {
    size_t count = 0;
    EBB_EACH (plan, set->plans)
        count += plan->validated_by_run;
    return count;
}

ebb_status ebb_plan_marker_open(ebb_plan_marker *marker, const char *path, ebb_error *err) {
    marker->path = realpath(path, NULL);
    if (!marker->path || stat(marker->path, &marker->before) != 0)
        return ebb_fail(err, EBB_IO, "cannot find %s: %s", path, strerror(errno));
    if (!S_ISREG(marker->before.st_mode))
        return ebb_fail(err, EBB_BAD_INPUT,
                        "--validate updates the plan, so %s must be a regular file", path);
    ebb_file_reader stream;
    ebb_status status = ebb_file_reader_open(&stream, path, err);
    if (status == EBB_OK && stream.is_gzip)
        status = ebb_fail(err, EBB_BAD_INPUT,
                          "--validate updates the plan, and %s is gzipped; gunzip it first", path);
    ebb_file_reader_close(&stream);
    EBB_TRY(status);
    ebb_plan_set set;
    EBB_TRY(ebb_input_plans(path, &set, err));
    marker->plans_hash = hash_plans(&set);
    marker->validated_count = count_validated(&set);
    ebb_plan_set_free(&set);
    return ebb_output_open(&marker->out, marker->path, true, err);
}

static bool is_unchanged(const ebb_plan_marker *marker) {
    const struct stat *before = &marker->before;
    struct stat now;
    return stat(marker->path, &now) == 0 && now.st_ino == before->st_ino &&
           now.st_size == before->st_size && now.st_mtim.tv_sec == before->st_mtim.tv_sec &&
           now.st_mtim.tv_nsec == before->st_mtim.tv_nsec;
}

/* The first part that swaps scanned blocks and was followed exactly for no whole cycle, or the very
 * first if none was followed exactly at all; or EBB_NONE. */
static uint32_t untested_variant(const ebb_plan *plan, const ebb_run_stats *s) {
    uint32_t number = 0;
    bool any_exact = false;
    EBB_EACH_PLAN (part, plan) {
        if (ebb_part_swaps_scanned(part) &&
            s->exact_steps[number] < EBB_MAX(part->cycle->marks.count, 1))
            return number;
        any_exact |= s->exact_steps[number++] > 0;
    }
    return any_exact ? EBB_NONE : 0;
}

/* An untested part is a failure only if no GPU's plan passed. */
static ebb_status mark_followed_plans(ebb_plan_set *set, const ebb_run_summary *all, uint64_t steps,
                                      ebb_error *err) {
    uint32_t untested = EBB_NONE;
    size_t passed = 0;
    EBB_EACH (s, *all) {
        if (!s->on_device || s->steps_on_plan < steps)
            continue;
        ebb_plan *plan = ebb_plan_of_rank(set, &s->rank, (uint32_t)s->gpu);
        uint32_t part = untested_variant(plan, s);
        if (part == EBB_NONE) {
            plan->validated_by_run = true;
            passed++;
        } else {
            untested = part;
        }
    }
    if (passed || untested == EBB_NONE)
        return EBB_OK;
    if (untested == 0)
        return ebb_fail(err, EBB_BAD_INPUT,
                        "the program never followed the plan for a whole cycle without needing a "
                        "block early or at a larger size, and such a block is not tested; record "
                        "more steps and plan again");
    return ebb_fail(err, EBB_BAD_INPUT,
                    "part %" PRIu32
                    " of the plan, for another kind of thread or step, swaps scanned blocks and "
                    "was never followed exactly; validate with a run that reaches it",
                    untested);
}

ebb_status ebb_mark_validated(ebb_plan_marker *marker, const ebb_run_summary *all, uint64_t steps,
                              ebb_error *err) {
    ebb_plan_set set;
    ebb_status status = ebb_input_plans(marker->path, &set, err);
    size_t before = count_validated(&set);
    if (!is_unchanged(marker) &&
        (hash_plans(&set) != marker->plans_hash || before <= marker->validated_count))
        status = ebb_fail(err, EBB_BAD_INPUT, "%s changed while the program ran", marker->path);
    if (status == EBB_OK)
        status = mark_followed_plans(&set, all, steps, err);
    if (status == EBB_OK && count_validated(&set) > before) {
        status = ebb_plan_set_save(&set, &marker->out, err);
        status = ebb_output_close(&marker->out, status, err);
    }
    size_t unvalidated = 0;
    EBB_EACH (plan, set.plans)
        unvalidated += !plan->validated_by_run && ebb_plan_swaps_scanned(plan);
    if (status == EBB_OK && unvalidated)
        ebb_log("warning: %zu of the %zu plans in %s, for other ranks or GPUs, have yet to be "
                "validated",
                unvalidated, set.plans.count, marker->path);
    ebb_plan_set_free(&set);
    return status;
}

void ebb_plan_marker_free(ebb_plan_marker *marker) {
    ebb_error unused;
    ebb_output_close(&marker->out, EBB_IO, &unused);
    free(marker->path);
}
