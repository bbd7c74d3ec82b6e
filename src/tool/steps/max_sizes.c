/* In a steady step, an allocation's counterpart is at the same event offset. But the longest batch
 * may have come in the first step, or in one that also logged or evaluated; and with gradient
 * accumulation it may come in a different micro-batch next time. So an allocation is also
 * identified by its position in the network: its op, counted from the previous op that used a
 * trained block (an anchor), and again from the next one. Allocations with the same position form a
 * group. */
#include "tool/steps/max_sizes.h"

#include "tool/steps/step_signature.h"

enum { FROM_PREVIOUS, FROM_NEXT, SIDES };

/* A block of constant size is not raised to its group's maximum if that is this many times
 * larger. */
enum { MAX_RAISE = 64 };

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
    bool varied;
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
    for (uint32_t i = 0; i < ctx->reference.blocks.count; i++) {
        member *m = &ctx->members[i];
        if (m->counterpart == EBB_NONE)
            continue;
        uint64_t bytes = size_of(ctx, m->counterpart),
                 own = size_of(ctx, ctx->reference.blocks.at[i]);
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
 * training. A step that lacks much of the reference step is a different variant, and is ignored. */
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
    if (10 * s.op_count >= 9 * ctx->reference.op_count &&
        5 * found >= 4 * ctx->reference.blocks.count)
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

uint64_t *ebb_max_block_sizes(const ebb_trace *trace, const ebb_steps *steps) {
    uint64_t *sizes_bytes = EBB_NEW(uint64_t, trace->blocks.count);
    for (size_t block = 0; block < trace->blocks.count; block++)
        sizes_bytes[block] = trace->blocks.at[block].size_bytes;
    if (steps->kind != EBB_STEPS_MARKED && steps->kind != EBB_STEPS_REPEATED)
        return sizes_bytes;

    ebb_event_range reference = steps->steady.at[steps->reference];
    size_matcher ctx = {trace, ebb_trained_blocks(trace),
                        .member_of = EBB_NEW(uint32_t, trace->blocks.count)};
    for (size_t block = 0; block < trace->blocks.count; block++)
        ctx.member_of[block] = EBB_NONE;
    ctx.reference = list_allocations(&ctx, reference);
    ctx.members = EBB_NEW(member, ctx.reference.blocks.count);
    find_groups(&ctx);
    EBB_EACH (range, steps->steady)
        add_steady(&ctx, reference, *range);
    if (ctx.reference.op_count)
        add_others(&ctx, steps);
    raise_to_group_max(&ctx);
    for (size_t block = 0; block < trace->blocks.count; block++)
        if (ctx.member_of[block] != EBB_NONE)
            sizes_bytes[block] = ctx.members[ctx.member_of[block]].largest_bytes;

    free_allocations(&ctx.reference);
    ebb_map_free(&ctx.group_at);
    free(ctx.groups.at);
    free(ctx.members);
    free(ctx.member_of);
    free(ctx.trained);
    return sizes_bytes;
}
