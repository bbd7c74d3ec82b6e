/* In a steady step, an allocation's counterpart is at the same event offset. But the longest batch
 * may have come in the first step, or in one that also logged or evaluated; and with gradient
 * accumulation it may come in a different micro-batch next time. So an allocation is also
 * identified by its position in the network: its op, counted from the previous op that used a
 * trained block (an anchor), and again from the next one. Allocations with the same position form a
 * group. */
#include "tool/steps/planned_sizes.h"

#include "tool/steps/step_signature.h"

enum { FROM_PREVIOUS, FROM_NEXT, SIDES };

/* A block of constant size is not raised to its group's maximum if that is this many times
 * larger. */
enum { MAX_RAISE = 64 };

/* Sizes vary apart if their maxima add up to this fraction of the peak load more than any step had.
 * They also do if most steps only move bytes between them, as routing does: the growth is within a
 * factor of the shrinkage, and both exceed the last fraction. */
enum { PEAK_PER_EXCESS = 5, COMPARABLE = 2, PEAK_PER_EXCHANGE = 1000 };

typedef struct {
    uint64_t name, anchor; /* anchor is 0 unless the op uses a trained block */
    uint32_t first, count; /* its allocations */
} site;

/* A step's allocations, in order. */
typedef struct {
    EBB_VEC(uint32_t) blocks;
    uint64_t *positions[SIDES]; /* 0 for none */
    size_t op_count;
} step_allocations;

typedef struct {
    uint32_t last;             /* of its members */
    uint32_t next;             /* the last member not yet matched in the current step */
    double scale;              /* counterpart size / own size; 0 if none is matched */
    bool varies_independently; /* as accumulated micro-batches do */
    uint64_t largest_bytes;
} position_group;

typedef struct {
    uint64_t largest_bytes;
    double total_bytes, count; /* of its counterparts */
    bool varied, at_peak;      /* the second: it is live at the reference step's peak */
    uint32_t group[SIDES], previous[SIDES]; /* EBB_NONE if it has none */
    uint32_t counterpart;                   /* in the current step, or EBB_NONE */
} member;

typedef struct {
    const ebb_trace *trace;
    bool *trained;
    step_allocations reference;
    member *members; /* one for each allocation of the reference step */
    EBB_VEC(position_group) groups;
    ebb_map group_at;
    uint32_t *member_of; /* by block, or EBB_NONE */
    bool ops_vary;       /* from step to step, as when experts are idle */
    /* Of the blocks at the peak, against the reference step: */
    int64_t most_growth_bytes;
    size_t changed_steps, exchanging_steps;
} size_matcher;

static void compute_positions(step_allocations *s, const site *sites, size_t count, int side) {
    uint64_t *positions = s->positions[side] = EBB_NEW(uint64_t, s->blocks.count);
    uint64_t anchor = side == FROM_NEXT; /* a step's end is an anchor; its start is not */
    ebb_map seen = {0};                  /* ops of each name since the anchor */
    for (size_t i = 0; i < count; i++) {
        const site *at = &sites[side == FROM_PREVIOUS ? i : count - 1 - i];
        if (at->anchor) {
            anchor = at->anchor;
            ebb_map_free(&seen);
        }
        if (!anchor || !at->count)
            continue;
        uint32_t rank = ebb_map_get(&seen, at->name);
        rank = rank == EBB_NONE ? 0 : rank + 1;
        ebb_map_put(&seen, at->name, rank);
        uint64_t position = ebb_mix(ebb_mix(ebb_mix(anchor + side) + at->name) + rank) + at->count;
        for (uint32_t k = 0; k < at->count; k++)
            positions[at->first + k] = ebb_mix(ebb_mix(position) + k) | 1;
    }
    ebb_map_free(&seen);
}

/* An allocation outside any op is a site of its own. */
static step_allocations list_allocations(const size_matcher *ctx, ebb_event_range range) {
    step_allocations s = {0};
    EBB_VEC(site) sites = {0};
    size_t open = 0;
    for (size_t i = range.begin; i < range.end; i++) {
        const ebb_event *event = &ctx->trace->events.at[i];
        bool op = event->kind == EBB_EVENT_OP;
        if (!open && (op || event->kind == EBB_EVENT_ALLOC))
            EBB_PUSH(sites, {op ? event->subject : EBB_NONE, 0, (uint32_t)s.blocks.count, 0});
        s.op_count += op;
        open += op;
        open -= open && event->kind == EBB_EVENT_OP_END;
        if (!sites.count)
            continue;
        site *at = &sites.at[sites.count - 1];
        if (event->kind == EBB_EVENT_ALLOC) {
            EBB_PUSH(s.blocks, event->subject);
            at->count++;
        } else if (open && ebb_is_access(event) && ctx->trained[event->subject]) {
            at->anchor = ebb_mix(ebb_mix(at->anchor + at->name) + event->subject) | 1;
        }
    }
    for (int side = 0; side < SIDES; side++)
        compute_positions(&s, sites.at, sites.count, side);
    free(sites.at);
    return s;
}

static void free_allocations(step_allocations *s) {
    free(s->blocks.at);
    for (int side = 0; side < SIDES; side++)
        free(s->positions[side]);
}

static uint64_t size_of(const size_matcher *ctx, uint32_t block) {
    return ctx->trace->blocks.at[block].size_bytes;
}

static void find_groups(size_matcher *ctx) {
    for (uint32_t i = 0; i < ctx->reference.blocks.count; i++)
        for (int side = 0; side < SIDES; side++) {
            uint64_t position = ctx->reference.positions[side][i];
            uint32_t index = position ? ebb_map_get(&ctx->group_at, position) : EBB_NONE;
            if (position && index == EBB_NONE) {
                ebb_map_put(&ctx->group_at, position, index = (uint32_t)ctx->groups.count);
                EBB_PUSH(ctx->groups, {.last = EBB_NONE});
            }
            ctx->members[i].group[side] = index;
            if (!position)
                continue;
            ctx->members[i].previous[side] = ctx->groups.at[index].last;
            ctx->groups.at[index].last = i;
        }
}

static void merge_counterparts(size_matcher *ctx) {
    EBB_EACH (group, ctx->groups)
        group->scale = 0;
    int64_t changes_bytes[2] = {0}; /* by whether they grew */
    for (uint32_t i = 0; i < ctx->reference.blocks.count; i++) {
        member *m = &ctx->members[i];
        uint64_t own = size_of(ctx, ctx->reference.blocks.at[i]);
        if (m->counterpart == EBB_NONE)
            continue;
        uint64_t bytes = size_of(ctx, m->counterpart);
        changes_bytes[bytes > own] += m->at_peak ? llabs((int64_t)(bytes - own)) : 0;
        m->total_bytes += (double)bytes;
        m->count++;
        double scale = (double)EBB_MAX(bytes, 1) / (double)EBB_MAX(own, 1);
        ctx->member_of[m->counterpart] = i;
        m->largest_bytes = EBB_MAX(m->largest_bytes, bytes);
        m->varied |= bytes != own;
        for (int side = 0; side < SIDES; side++) {
            if (m->group[side] == EBB_NONE)
                continue;
            position_group *group = &ctx->groups.at[m->group[side]];
            group->varies_independently |=
                group->scale > 0 && (scale > 1.001 * group->scale || group->scale > 1.001 * scale);
            group->scale = scale;
        }
    }
    int64_t less = EBB_MIN(changes_bytes[0], changes_bytes[1]);
    ctx->most_growth_bytes = EBB_MAX(ctx->most_growth_bytes, changes_bytes[1] - changes_bytes[0]);
    ctx->changed_steps += changes_bytes[0] || changes_bytes[1];
    ctx->exchanging_steps += less > (int64_t)ctx->trace->peak_load_bytes / PEAK_PER_EXCHANGE &&
                             COMPARABLE * less >= EBB_MAX(changes_bytes[0], changes_bytes[1]);
}

static void add_steady(size_matcher *ctx, ebb_event_range reference, ebb_event_range range) {
    for (size_t i = 0; i < ctx->reference.blocks.count; i++) {
        size_t offset =
            ctx->trace->blocks.at[ctx->reference.blocks.at[i]].alloc_event - reference.begin;
        ctx->members[i].counterpart = ctx->trace->events.at[range.begin + offset].subject;
    }
    merge_counterparts(ctx);
}

/* A group's members are matched from the last, since set-up and evaluation come before a step's
 * training. A step that lacks much of the reference step is a different variant, and is ignored,
 * unless all steps differ so. */
static void add_other(size_matcher *ctx, ebb_event_range range) {
    step_allocations s = list_allocations(ctx, range);
    size_t found = 0;
    for (size_t i = 0; i < ctx->reference.blocks.count; i++)
        ctx->members[i].counterpart = EBB_NONE;
    EBB_EACH (group, ctx->groups)
        group->next = group->last;
    for (int side = 0; side < SIDES; side++)
        for (size_t i = s.blocks.count; i-- > 0;) {
            uint32_t index = ebb_map_get(&ctx->group_at, s.positions[side][i]);
            if (index == EBB_NONE || ctx->groups.at[index].next == EBB_NONE)
                continue;
            member *m = &ctx->members[ctx->groups.at[index].next];
            ctx->groups.at[index].next = m->previous[side];
            if (m->counterpart != EBB_NONE || s.blocks.at[i] == EBB_NONE)
                continue;
            m->counterpart = s.blocks.at[i];
            s.blocks.at[i] = EBB_NONE;
            found++;
        }
    if (ctx->ops_vary || (10 * s.op_count >= 9 * ctx->reference.op_count &&
                          5 * found >= 4 * ctx->reference.blocks.count))
        merge_counterparts(ctx);
    free_allocations(&s);
}

/* Adds the other steps whose last mark is at the same point of the cycle as the reference's. The
 * first includes set-up. */
static void add_others(size_matcher *ctx, const ebb_steps *steps) {
    const ebb_event *events = ctx->trace->events.at;
    ebb_event_range reference = steps->steady.at[steps->reference], range = {0};
    const ebb_pauses *pauses = &ctx->trace->pauses;
    uint64_t before = steps->marks_before + ebb_skipped_steps(pauses, reference.begin);
    size_t span = 0, marks = 0, steady = 0;
    for (size_t i = reference.begin; i < reference.end; i++)
        span += events[i].kind == EBB_EVENT_STEP;
    for (size_t i = 0; span && i < ctx->trace->events.count; i++) {
        if (events[i].kind != EBB_EVENT_STEP ||
            (++marks + ebb_skipped_steps(pauses, i)) % span != before % span)
            continue;
        range = (ebb_event_range){range.end, i + 1};
        if (steady < steps->steady.count && steps->steady.at[steady].end == range.end)
            steady++;
        else if (!ebb_is_paused_in(pauses, range.begin, range.end))
            add_other(ctx, range);
    }
}

static void raise_to_group_max(size_matcher *ctx) {
    const member *end = ctx->members + ctx->reference.blocks.count;
    for (const member *m = ctx->members; m < end; m++)
        for (int side = 0; side < SIDES; side++)
            if (m->group[side] != EBB_NONE) {
                position_group *group = &ctx->groups.at[m->group[side]];
                group->largest_bytes = EBB_MAX(group->largest_bytes, m->largest_bytes);
            }
    for (member *m = ctx->members; m < end; m++)
        for (int side = 0; side < SIDES; side++) {
            const position_group *group =
                m->group[side] == EBB_NONE ? NULL : &ctx->groups.at[m->group[side]];
            if (group && group->varies_independently &&
                (m->varied || group->largest_bytes / MAX_RAISE <= m->largest_bytes))
                m->largest_bytes = EBB_MAX(m->largest_bytes, group->largest_bytes);
        }
}

/* The sizes are by block. Returns whether that changes anything. */
static bool find_members_at_peak(size_matcher *ctx, ebb_event_range reference,
                                 const uint64_t *sizes_bytes) {
    int64_t load_bytes = 0, peak_bytes = 0;
    size_t peak = reference.begin;
    for (size_t i = reference.begin; i < reference.end; i++) {
        const ebb_event *event = &ctx->trace->events.at[i];
        if (event->kind <= EBB_EVENT_FREE)
            load_bytes +=
                (event->kind == EBB_EVENT_ALLOC ? 1 : -1) * (int64_t)sizes_bytes[event->subject];
        peak = load_bytes > peak_bytes ? i : peak;
        peak_bytes = EBB_MAX(peak_bytes, load_bytes);
    }
    bool changed = false;
    for (size_t i = 0; i < ctx->reference.blocks.count; i++) {
        const ebb_block *block = &ctx->trace->blocks.at[ctx->reference.blocks.at[i]];
        bool at_peak = block->alloc_event <= peak && block->free_event > peak;
        changed |= at_peak != ctx->members[i].at_peak;
        ctx->members[i].at_peak = at_peak;
    }
    return changed;
}

static void compare_steps(size_matcher *ctx, const ebb_steps *steps) {
    for (size_t i = 0; i < ctx->reference.blocks.count; i++)
        ctx->members[i].total_bytes = ctx->members[i].count = 0;
    ctx->most_growth_bytes = 0;
    ctx->changed_steps = ctx->exchanging_steps = 0;
    EBB_EACH (range, steps->steady)
        add_steady(ctx, steps->steady.at[steps->reference], *range);
    if (ctx->reference.op_count)
        add_others(ctx, steps);
    raise_to_group_max(ctx);
}

static void write_sizes(const size_matcher *ctx, bool vary_apart, ebb_planned_sizes *sizes) {
    for (size_t block = 0; block < ctx->trace->blocks.count; block++)
        if (ctx->member_of[block] != EBB_NONE) {
            const member *m = &ctx->members[ctx->member_of[block]];
            sizes->bytes[block] = m->largest_bytes;
            sizes->varies_apart[block] = vary_apart && m->varied;
        }
}

/* If sizes vary apart, gives each that varies its mean, scaled so that they add up to the most that
 * any step had at its peak. Returns whether they do. */
static bool use_mean_sizes(size_matcher *ctx) {
    double most_bytes = (double)ctx->most_growth_bytes, largest_bytes = 0, mean_bytes = 0;
    for (size_t i = 0; i < ctx->reference.blocks.count; i++) {
        const member *m = &ctx->members[i];
        if (!m->varied || !m->at_peak)
            continue;
        most_bytes += (double)size_of(ctx, ctx->reference.blocks.at[i]);
        largest_bytes += (double)m->largest_bytes;
        mean_bytes += m->total_bytes / m->count;
    }
    if (2 * ctx->exchanging_steps <= ctx->changed_steps &&
        largest_bytes - most_bytes <= (double)ctx->trace->peak_load_bytes / PEAK_PER_EXCESS)
        return false;
    for (size_t i = 0; i < ctx->reference.blocks.count; i++) {
        member *m = &ctx->members[i];
        double share_bytes = m->total_bytes / m->count * most_bytes / mean_bytes + 1;
        m->largest_bytes = m->varied ? (uint64_t)EBB_MIN(share_bytes, EBB_MAX_BLOCK_BYTES)
                                     : size_of(ctx, ctx->reference.blocks.at[i]);
    }
    return true;
}

ebb_planned_sizes ebb_plan_block_sizes(const ebb_trace *trace, const ebb_steps *steps) {
    ebb_planned_sizes sizes = {EBB_NEW(uint64_t, trace->blocks.count),
                               EBB_NEW(bool, trace->blocks.count), false};
    for (size_t block = 0; block < trace->blocks.count; block++)
        sizes.bytes[block] = trace->blocks.at[block].size_bytes;
    if (steps->kind != EBB_STEPS_MARKED && steps->kind != EBB_STEPS_REPEATED)
        return sizes;

    ebb_event_range reference = steps->steady.at[steps->reference];
    size_matcher ctx = {trace, ebb_trained_blocks(trace),
                        .member_of = EBB_NEW(uint32_t, trace->blocks.count),
                        .ops_vary = steps->routed || steps->irregular};
    for (size_t block = 0; block < trace->blocks.count; block++)
        ctx.member_of[block] = EBB_NONE;
    ctx.reference = list_allocations(&ctx, reference);
    ctx.members = EBB_NEW(member, ctx.reference.blocks.count);
    find_groups(&ctx);
    find_members_at_peak(&ctx, reference, sizes.bytes);
    compare_steps(&ctx, steps);
    write_sizes(&ctx, false, &sizes);
    sizes.flexible = steps->routed;
    for (size_t i = 0; i < ctx.reference.blocks.count; i++)
        sizes.flexible |= steps->sizes_vary && ctx.members[i].varied;
    sizes.flexible &= ebb_is_recording(trace->origin.source) && steps->kind == EBB_STEPS_MARKED &&
                      !steps->of_worker && ctx.reference.op_count;
    bool vary_apart = sizes.flexible && use_mean_sizes(&ctx);
    /* The largest sizes may add up to a peak where no real step has its own. */
    if (sizes.flexible && !vary_apart && find_members_at_peak(&ctx, reference, sizes.bytes)) {
        compare_steps(&ctx, steps);
        vary_apart = use_mean_sizes(&ctx);
    }
    write_sizes(&ctx, vary_apart, &sizes);

    free_allocations(&ctx.reference);
    ebb_map_free(&ctx.group_at);
    free(ctx.groups.at);
    free(ctx.members);
    free(ctx.member_of);
    free(ctx.trained);
    return sizes;
}

void ebb_planned_sizes_free(ebb_planned_sizes *sizes) {
    free(sizes->bytes);
    free(sizes->varies_apart);
}
