#include "tool/planner/external_plan.h"

#include "tool/import/imported_plan.h"
#include "tool/planner/result_ranking.h"
#include "tool/sim/memory_loads.h"
#include "tool/sim/replay.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

/* The validator sees only the cycle, so it would treat a block with no known uses as idle. */
static ebb_status check_swappable(const ebb_plan *plan, const ebb_analyzed_trace *analyzed,
                                  ebb_error *err) {
    EBB_EACH (swap, plan->swaps) {
        const ebb_cycle_block *block = &plan->cycle->blocks.at[swap->block];
        const char *why = ebb_why_no_swaps(analyzed);
        if (!why && block->scanned && !analyzed->swap_scanned)
            why = "some blocks " EBB_SCANNED_ADVICE;
        if (why)
            return ebb_fail(err, EBB_BAD_INPUT, "block %s cannot be swapped, because %s",
                            ebb_name(&plan->cycle->names, block->label), why);
    }
    return EBB_OK;
}

/* Ignores the program's own copies: an exported trace does not show them to the plan's author. Nor
 * does it show that the cycle is flexible or from a GPU, so the step may be timed either way. */
static double step_on_own_link_ns(const ebb_plan *plan) {
    ebb_cycle alone = *plan->cycle;
    alone.ops.at = EBB_NEW(ebb_cycle_op, alone.ops.count);
    for (size_t op = 0; op < alone.ops.count; op++)
        alone.ops.at[op].duration_ns = plan->cycle->ops.at[op].duration_ns;
    double step_ns = ebb_replay(&alone, &plan->swaps, &plan->link, NULL);
    alone.source = EBB_SOURCE_ACCESSES;
    step_ns = fmin(step_ns, ebb_replay(&alone, &plan->swaps, &plan->link, NULL));
    free(alone.ops.at);
    return step_ns;
}

/* A plan's stated footprint and step time are optional, but must be true, on its own link. */
static ebb_status check_claims(const ebb_imported_plan *imported, ebb_plan *plan, ebb_error *err) {
    const double *claims = imported->claims;
    uint64_t height_bytes = 0;
    EBB_EACH (extent, imported->extents)
        height_bytes = EBB_MAX(height_bytes, extent->offset_bytes + extent->size_bytes);
    if (claims[EBB_CLAIM_FOOTPRINT] < (double)height_bytes)
        return ebb_fail(err, EBB_BAD_INPUT,
                        "it states a footprint of %.0f bytes but needs %" PRIu64
                        "; correct footprint_bytes, or leave it out",
                        claims[EBB_CLAIM_FOOTPRINT], height_bytes);
    double out = claims[EBB_CLAIM_OUT_RATE], in = claims[EBB_CLAIM_IN_RATE],
           latency_ns = claims[EBB_CLAIM_LATENCY];
    if (!plan->cycle->ops.count || isnan(out) || isnan(in) || isnan(latency_ns))
        return EBB_OK;
    if (fmin(out, in) < 1 || latency_ns < 0 || fmax(fmax(out, in), latency_ns) > 0x1p62)
        return ebb_fail(err, EBB_BAD_INPUT,
                        "its link is out of range; give rates of at least 1 byte/s and a "
                        "latency of at least 0");
    plan->link = (ebb_link){.bytes_per_s = {llround(out), llround(in)},
                            .duplex_bytes_per_s = {llround(out), llround(in)},
                            .latency_ns = llround(latency_ns)};
    double step_ns = step_on_own_link_ns(plan);
    if (step_ns > claims[EBB_CLAIM_STEP] * 1.001)
        return ebb_fail(
            err, EBB_BAD_INPUT,
            "it states %.0f ns per step but takes %.0f on its own link; correct step_ns, "
            "or leave it out",
            claims[EBB_CLAIM_STEP], step_ns);
    return EBB_OK;
}

static ebb_status apply_and_validate(const ebb_imported_plan *imported,
                                     const ebb_analyzed_trace *analyzed, ebb_plan *plan,
                                     ebb_error *err) {
    uint64_t height_bytes = 0;
    if (ebb_has_workers(&analyzed->parts))
        return ebb_fail(err, EBB_BAD_INPUT,
                        "--with does not support a job that trains in several threads");
    plan->cycle = &analyzed->cycle;
    snprintf(plan->place_name, sizeof plan->place_name, "given");
    if (imported->rebuilds.replays.count && ebb_why_no_swaps(analyzed))
        return ebb_fail(err, EBB_BAD_INPUT, "nothing can be recomputed, because %s",
                        ebb_why_no_swaps(analyzed));
    EBB_TRY(ebb_imported_plan_apply(imported, plan, err));
    EBB_TRY(check_swappable(plan, analyzed, err));
    EBB_EACH (extent, plan->extents)
        height_bytes = EBB_MAX(height_bytes, extent->offset_bytes + extent->size_bytes);
    plan->footprint_bytes = ebb_layout_footprint_bytes(plan->cycle, height_bytes);
    EBB_TRY(ebb_plan_validate(plan, err));
    return check_claims(imported, plan, err);
}

static void note_other_link(const ebb_plan *plan, const ebb_link *link) {
    const ebb_link *own = &plan->link;
    if (plan->swaps.count && own->bytes_per_s[EBB_OUT] &&
        (memcmp(own->bytes_per_s, link->bytes_per_s, sizeof own->bytes_per_s) != 0 ||
         own->latency_ns != link->latency_ns))
        ebb_log("note: %s was made for --link %gGB/s,%gus, and is scored on this report's link",
                plan->swap_name, (double)own->bytes_per_s[EBB_OUT] / 1e9,
                (double)own->latency_ns / 1e3);
}

ebb_status ebb_external_plan_read(ebb_external_plan *external, const ebb_analyzed_trace *analyzed,
                                  ebb_error *err) {
    ebb_imported_plan imported = {0};
    ebb_status status = ebb_imported_plan_read(external->path, &imported, err);
    if (status == EBB_OK &&
        (status = apply_and_validate(&imported, analyzed, &external->plan, err)) != EBB_OK)
        ebb_error_set(err, "%s: %s", external->path, err->message);
    ebb_imported_plan_free(&imported);
    return status;
}

/* Without swaps, a footprint covers the whole trace. A plan lists only one step, so the rest is
 * packed as it is for the planner's own plans. */
static uint64_t whole_bytes(const ebb_analyzed_trace *analyzed, const ebb_planner_config *config,
                            uint64_t step_bytes) {
    if (analyzed->steps.kind != EBB_STEPS_MARKED && analyzed->steps.kind != EBB_STEPS_REPEATED)
        return 0;
    const ebb_placer *placer = &ebb_placer_search;
    for (size_t i = 0; config->place && i < EBB_PLACER_COUNT; i++)
        placer = strcmp(config->place, ebb_placers[i]->name) == 0 ? ebb_placers[i] : placer;
    uint64_t unit = ebb_is_recording(analyzed->cycle.source) ? analyzed->cycle.page_bytes : 1;
    ebb_effort effort = {step_bytes, ebb_planner_deadline_ns(config), config->seed, false};
    for (size_t i = config->budget_count; i-- > 0;)
        if (config->budgets_bytes[i] >= analyzed->trace.peak_load_bytes)
            effort.target_bytes = EBB_MAX(step_bytes, config->budgets_bytes[i] / unit * unit);
    return ebb_round_up(ebb_whole_trace_bytes(&analyzed->trace, placer, effort), unit);
}

static ebb_plan scored(const ebb_plan *given, const ebb_analyzed_trace *analyzed,
                       const ebb_planner_config *config) {
    const ebb_cycle *cycle = given->cycle;
    ebb_plan plan = {.cycle = cycle,
                     .rebuilds = given->rebuilds,
                     .link = config->link,
                     .footprint_bytes = given->footprint_bytes,
                     .load_bytes = ebb_resident_peak_bytes(cycle, &given->swaps, false),
                     .moved_bytes = ebb_moved_bytes(cycle, &given->swaps),
                     .host_bytes = ebb_host_peak_bytes(cycle, &given->swaps),
                     .step_ns = cycle->step_ns};
    memcpy(plan.swap_name, given->swap_name, sizeof plan.swap_name);
    memcpy(plan.place_name, given->place_name, sizeof plan.place_name);
    if (given->swaps.count) {
        plan.step_ns = llround(ebb_replay(cycle, &given->swaps, &plan.link, NULL));
        plan.stall_ns = plan.step_ns - cycle->step_ns;
    } else if (!given->rebuilds) {
        uint64_t bytes = whole_bytes(analyzed, config, plan.footprint_bytes);
        plan.footprint_bytes = EBB_MAX(plan.footprint_bytes, bytes);
        plan.load_bytes = EBB_MAX(plan.load_bytes, analyzed->trace.peak_load_bytes);
    }
    return plan;
}

void ebb_external_plan_score(const ebb_external_plan *external, const ebb_analyzed_trace *analyzed,
                             const ebb_planner_config *config, ebb_comparison *comparison) {
    const ebb_swaps *swaps = &external->plan.swaps;
    note_other_link(&external->plan, &config->link);
    ebb_plan plan = scored(&external->plan, analyzed, config);
    double stall_ns = (double)plan.stall_ns, step_ns = (double)analyzed->cycle.step_ns;
    double allowed_ns = isinf(config->max_slowdown) ? INFINITY : step_ns * config->max_slowdown;
    bool allowed =
        (double)ebb_added_ns(&plan) <= allowed_ns && plan.host_bytes <= config->host_budget_bytes;
    /* With no budget, the bound covers every plan within the allowed stall. */
    if (!config->budgets_bytes[0] && isfinite(allowed_ns))
        stall_ns = fmax(stall_ns, allowed_ns);
    ebb_rebuild_bounds rebuild_bounds;
    bool rebuilds =
        plan.rebuilds || (swaps->count && config->recompute && !ebb_why_no_rebuilds(analyzed));
    if (rebuilds)
        ebb_rebuild_bounds_find(&analyzed->cycle, &plan.link, &rebuild_bounds);
    ebb_bounds bounds = {0};
    if (swaps->count)
        bounds = ebb_bounds_find(&analyzed->cycle, &plan.link, stall_ns + 0.5);
    plan.bound_bytes =
        swaps->count ? ebb_footprint_bound(&bounds, stall_ns + 0.5) : plan.load_bytes;
    for (size_t i = 0; i < config->budget_count; i++) {
        uint64_t budget_bytes = plan.budget_bytes = config->budgets_bytes[i];
        ebb_strategy_result result = {
            plan, allowed && (!budget_bytes || plan.footprint_bytes <= budget_bytes), -1,
            .external = true};
        if (budget_bytes && result.fits)
            result.stall_bound_ns =
                swaps->count ? (int64_t)ebb_stall_bound_ns(&bounds, budget_bytes) : 0;
        if (rebuilds)
            ebb_set_rebuild_bounds(&rebuild_bounds, config, &result);
        result.plan.swaps = ebb_swaps_copy(swaps);
        ebb_rebuilds_retain(plan.rebuilds);
        ebb_comparison_insert(comparison, result);
    }
}
