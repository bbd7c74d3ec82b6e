/* In a steady step, an allocation's counterpart is at the same event. But the longest batch may
 * have come in the first step, or in one that also logged or evaluated; and with accumulation it
 * may come next time in another of the step's passes. So an allocation is also known by where it
 * lies in the network: by its op, counted from the last op that used a trained block, and again
 * from the next. Allocations with such a place in common are kin. */
#include "tool/steps/max_sizes.h"

#include "tool/steps/step_signature.h"

enum { SINCE, UNTIL, SIDES };

/* A block whose size never varied, and is so much less than its kin's, is something else. */
enum { MAX_RAISE = 64 };

typedef struct {
    uint64_t name, anchor; /* the latter is 0 unless it uses a trained block */
    uint32_t first, count; /* of the stretch's births */
} site;

/* A stretch's allocations, in order. */
typedef struct {
    EBB_VEC(uint32_t) births;
    uint64_t *places[SIDES]; /* 0 for none */
    size_t op_count;
} survey;

typedef struct {
    uint32_t last; /* of its members */
    uint32_t next; /* the last that has no counterpart yet in the stretch at hand */
    double scale;  /* of those that have one; 0 if none has */
    bool apart;    /* its members have varied each in its own way, as accumulated batches do */
    uint64_t largest_bytes;
} kin;

typedef struct {
    uint64_t largest_bytes;
    bool varied;
    uint32_t kin[SIDES], elder[SIDES]; /* EBB_NONE if it has none */
    uint32_t counterpart;              /* in the stretch at hand, or EBB_NONE */
} member;

typedef struct {
    const ebb_trace *trace;
    bool *trained;
    survey model;
    member *members; /* as the model's births */
    EBB_VEC(kin) kins;
    ebb_map kin_at;
    uint32_t *member_of; /* by block, or EBB_NONE */
} envelope;

static void place_births(survey *s, const site *sites, size_t count, int side) {
    uint64_t *places = s->places[side] = EBB_NEW(uint64_t, s->births.count);
    uint64_t anchor = side == UNTIL; /* a step's end is a sure place, and its beginning is not */
    ebb_map seen = {0};              /* ops of each name since the anchor */
    for (size_t i = 0; i < count; i++) {
        const site *at = &sites[side == SINCE ? i : count - 1 - i];
        if (at->anchor) {
            anchor = at->anchor;
            ebb_map_free(&seen);
        }
        if (!anchor || !at->count)
            continue;
        uint32_t rank = ebb_map_get(&seen, at->name);
        rank = rank == EBB_NONE ? 0 : rank + 1;
        ebb_map_put(&seen, at->name, rank);
        uint64_t place = ebb_mix(ebb_mix(ebb_mix(anchor + side) + at->name) + rank) + at->count;
        for (uint32_t k = 0; k < at->count; k++)
            places[at->first + k] = ebb_mix(ebb_mix(place) + k) | 1;
    }
    ebb_map_free(&seen);
}

/* An allocation outside any op is a site of its own. */
static survey survey_make(const envelope *e, ebb_event_range stretch) {
    survey s = {0};
    EBB_VEC(site) sites = {0};
    size_t open = 0;
    for (size_t i = stretch.begin; i < stretch.end; i++) {
        const ebb_event *event = &e->trace->events.at[i];
        bool op = event->kind == EBB_EVENT_OP;
        if (!open && (op || event->kind == EBB_EVENT_ALLOC))
            EBB_PUSH(sites, {op ? event->subject : EBB_NONE, 0, (uint32_t)s.births.count, 0});
        s.op_count += op;
        open += op;
        open -= open && event->kind == EBB_EVENT_OP_END;
        if (!sites.count)
            continue;
        site *at = &sites.at[sites.count - 1];
        if (event->kind == EBB_EVENT_ALLOC) {
            EBB_PUSH(s.births, event->subject);
            at->count++;
        } else if (open && ebb_is_access(event) && e->trained[event->subject]) {
            at->anchor = ebb_mix(ebb_mix(at->anchor + at->name) + event->subject) | 1;
        }
    }
    for (int side = 0; side < SIDES; side++)
        place_births(&s, sites.at, sites.count, side);
    free(sites.at);
    return s;
}

static void survey_free(survey *s) {
    free(s->births.at);
    for (int side = 0; side < SIDES; side++)
        free(s->places[side]);
}

static uint64_t size_of(const envelope *e, uint32_t block) {
    return e->trace->blocks.at[block].size_bytes;
}

static void find_kins(envelope *e) {
    for (uint32_t i = 0; i < e->model.births.count; i++)
        for (int side = 0; side < SIDES; side++) {
            uint64_t place = e->model.places[side][i];
            uint32_t index = place ? ebb_map_get(&e->kin_at, place) : EBB_NONE;
            if (place && index == EBB_NONE) {
                ebb_map_put(&e->kin_at, place, index = (uint32_t)e->kins.count);
                EBB_PUSH(e->kins, {.last = EBB_NONE});
            }
            e->members[i].kin[side] = index;
            if (!place)
                continue;
            e->members[i].elder[side] = e->kins.at[index].last;
            e->kins.at[index].last = i;
        }
}

static void take_counterparts(envelope *e) {
    EBB_EACH (group, e->kins)
        group->scale = 0;
    for (uint32_t i = 0; i < e->model.births.count; i++) {
        member *m = &e->members[i];
        if (m->counterpart == EBB_NONE)
            continue;
        uint64_t bytes = size_of(e, m->counterpart), own = size_of(e, e->model.births.at[i]);
        double scale = (double)EBB_MAX(bytes, 1) / (double)EBB_MAX(own, 1);
        e->member_of[m->counterpart] = i;
        m->largest_bytes = EBB_MAX(m->largest_bytes, bytes);
        m->varied |= bytes != own;
        for (int side = 0; side < SIDES; side++) {
            if (m->kin[side] == EBB_NONE)
                continue;
            kin *group = &e->kins.at[m->kin[side]];
            group->apart |=
                group->scale > 0 && (scale > 1.001 * group->scale || group->scale > 1.001 * scale);
            group->scale = scale;
        }
    }
}

static void add_steady(envelope *e, ebb_event_range model, ebb_event_range stretch) {
    for (size_t i = 0; i < e->model.births.count; i++) {
        size_t offset = e->trace->blocks.at[e->model.births.at[i]].alloc_event - model.begin;
        e->members[i].counterpart = e->trace->events.at[stretch.begin + offset].subject;
    }
    take_counterparts(e);
}

/* Kin are paired from the last, since set-up and evaluation come ahead of a step's training. A
 * stretch that lacks much of the model is another kind of step. */
static void add_other(envelope *e, ebb_event_range stretch) {
    survey s = survey_make(e, stretch);
    size_t found = 0;
    for (size_t i = 0; i < e->model.births.count; i++)
        e->members[i].counterpart = EBB_NONE;
    EBB_EACH (group, e->kins)
        group->next = group->last;
    for (int side = 0; side < SIDES; side++)
        for (size_t i = s.births.count; i-- > 0;) {
            uint32_t index = ebb_map_get(&e->kin_at, s.places[side][i]);
            if (index == EBB_NONE || e->kins.at[index].next == EBB_NONE)
                continue;
            member *m = &e->members[e->kins.at[index].next];
            e->kins.at[index].next = m->elder[side];
            if (m->counterpart != EBB_NONE || s.births.at[i] == EBB_NONE)
                continue;
            m->counterpart = s.births.at[i];
            s.births.at[i] = EBB_NONE;
            found++;
        }
    if (10 * s.op_count >= 9 * e->model.op_count && 5 * found >= 4 * e->model.births.count)
        take_counterparts(e);
    survey_free(&s);
}

/* Those that end at a mark of the model's phase. The first takes in the set-up. */
static void add_others(envelope *e, const ebb_steps *steps) {
    const ebb_event *events = e->trace->events.at;
    ebb_event_range model = steps->steady.at[steps->reference], stretch = {0};
    const ebb_pauses *pauses = &e->trace->pauses;
    uint64_t before = steps->marks_before + ebb_skipped_steps(pauses, model.begin);
    size_t span = 0, marks = 0, steady = 0;
    for (size_t i = model.begin; i < model.end; i++)
        span += events[i].kind == EBB_EVENT_STEP;
    for (size_t i = 0; span && i < e->trace->events.count; i++) {
        if (events[i].kind != EBB_EVENT_STEP ||
            (++marks + ebb_skipped_steps(pauses, i)) % span != before % span)
            continue;
        stretch = (ebb_event_range){stretch.end, i + 1};
        if (steady < steps->steady.count && steps->steady.at[steady].end == stretch.end)
            steady++;
        else if (!ebb_is_paused_in(pauses, stretch.begin, stretch.end))
            add_other(e, stretch);
    }
}

static void raise_to_kin(envelope *e) {
    const member *end = e->members + e->model.births.count;
    for (const member *m = e->members; m < end; m++)
        for (int side = 0; side < SIDES; side++)
            if (m->kin[side] != EBB_NONE) {
                kin *group = &e->kins.at[m->kin[side]];
                group->largest_bytes = EBB_MAX(group->largest_bytes, m->largest_bytes);
            }
    for (member *m = e->members; m < end; m++)
        for (int side = 0; side < SIDES; side++) {
            const kin *group = m->kin[side] == EBB_NONE ? NULL : &e->kins.at[m->kin[side]];
            if (group && group->apart &&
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

    ebb_event_range model = steps->steady.at[steps->reference];
    envelope e = {trace, ebb_trained_blocks(trace),
                  .member_of = EBB_NEW(uint32_t, trace->blocks.count)};
    for (size_t block = 0; block < trace->blocks.count; block++)
        e.member_of[block] = EBB_NONE;
    e.model = survey_make(&e, model);
    e.members = EBB_NEW(member, e.model.births.count);
    find_kins(&e);
    EBB_EACH (stretch, steps->steady)
        add_steady(&e, model, *stretch);
    if (e.model.op_count)
        add_others(&e, steps);
    raise_to_kin(&e);
    for (size_t block = 0; block < trace->blocks.count; block++)
        if (e.member_of[block] != EBB_NONE)
            sizes_bytes[block] = e.members[e.member_of[block]].largest_bytes;

    survey_free(&e.model);
    ebb_map_free(&e.kin_at);
    free(e.kins.at);
    free(e.members);
    free(e.member_of);
    free(e.trained);
    return sizes_bytes;
}
