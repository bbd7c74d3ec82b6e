#include "tool/cli/commands/run_mark_validated.h"

#include "tool/import/common/file_reader.h"
#include "tool/import/input.h"
#include "tool/store/plan_tables.h"

#include <errno.h>
#include <inttypes.h>
#include <string.h>

static uint64_t identity_of(const ebb_plan_set *set) {
    uint64_t hash = 0;
    EBB_EACH (plan, set->plans)
        hash = ebb_rolling_hash(
            hash, ebb_hash_text(ebb_plan_validation_hash(plan).text, sizeof(ebb_text)));
    return hash;
}

static size_t count_stamps(const ebb_plan_set *set) {
    size_t count = 0;
    EBB_EACH (plan, set->plans)
        count += plan->validated_by_run;
    return count;
}

ebb_status ebb_stamp_open(ebb_stamp *stamp, const char *path, ebb_error *err) {
    stamp->path = realpath(path, NULL);
    if (!stamp->path || stat(stamp->path, &stamp->before) != 0)
        return ebb_fail(err, EBB_IO, "cannot find %s: %s", path, strerror(errno));
    if (!S_ISREG(stamp->before.st_mode))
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
    stamp->identity = identity_of(&set);
    stamp->stamp_count = count_stamps(&set);
    ebb_plan_set_free(&set);
    return ebb_output_open(&stamp->out, stamp->path, true, err);
}

static bool is_unchanged(const ebb_stamp *stamp) {
    const struct stat *before = &stamp->before;
    struct stat now;
    return stat(stamp->path, &now) == 0 && now.st_ino == before->st_ino &&
           now.st_size == before->st_size && now.st_mtim.tv_sec == before->st_mtim.tv_sec &&
           now.st_mtim.tv_nsec == before->st_mtim.tv_nsec;
}

/* The first part that swaps scanned blocks and was followed for no whole cycle, or EBB_NONE. */
static uint32_t untried_part(const ebb_plan *plan, const ebb_run_stats *s) {
    uint32_t number = 0;
    EBB_EACH_PLAN (part, plan) {
        if (ebb_part_swaps_scanned(part) &&
            s->steps_on_part[number] < EBB_MAX(part->cycle->marks.count, 1))
            return number;
        number++;
    }
    return EBB_NONE;
}

/* An untried part is a failure only if it leaves no GPU's plan passed. */
static ebb_status stamp_followed(ebb_plan_set *set, const ebb_summaries *all, uint64_t steps,
                                 ebb_error *err) {
    uint32_t untried = EBB_NONE;
    size_t passed = 0;
    EBB_EACH (s, *all) {
        if (!s->on_device || s->steps_on_plan < steps)
            continue;
        ebb_plan *plan = ebb_plan_of_rank(set, &s->rank, (uint32_t)s->gpu);
        uint32_t part = untried_part(plan, s);
        if (part == EBB_NONE) {
            plan->validated_by_run = true;
            passed++;
        } else {
            untried = part;
        }
    }
    if (passed || untried == EBB_NONE)
        return EBB_OK;
    return ebb_fail(err, EBB_BAD_INPUT,
                    "part %" PRIu32
                    " of the plan, for another kind of thread or step, swaps scanned blocks and "
                    "was never followed; validate with a run that reaches it",
                    untried);
}

ebb_status ebb_stamp_apply(ebb_stamp *stamp, const ebb_summaries *all, uint64_t steps,
                           ebb_error *err) {
    ebb_plan_set set;
    ebb_status status = ebb_input_plans(stamp->path, &set, err);
    size_t before = count_stamps(&set);
    if (!is_unchanged(stamp) &&
        (identity_of(&set) != stamp->identity || before <= stamp->stamp_count))
        status = ebb_fail(err, EBB_BAD_INPUT, "%s changed while the program ran", stamp->path);
    if (status == EBB_OK)
        status = stamp_followed(&set, all, steps, err);
    if (status == EBB_OK && count_stamps(&set) > before) {
        status = ebb_plan_set_save(&set, &stamp->out, err);
        status = ebb_output_close(&stamp->out, status, err);
    }
    size_t lacking = 0;
    EBB_EACH (plan, set.plans)
        lacking += !plan->validated_by_run && ebb_plan_swaps_scanned(plan);
    if (status == EBB_OK && lacking)
        ebb_log("warning: %zu of the %zu plans in %s, for other ranks or GPUs, have yet to be "
                "validated",
                lacking, set.plans.count, stamp->path);
    ebb_plan_set_free(&set);
    return status;
}

void ebb_stamp_free(ebb_stamp *stamp) {
    ebb_error unused;
    ebb_output_close(&stamp->out, EBB_IO, &unused);
    free(stamp->path);
}
