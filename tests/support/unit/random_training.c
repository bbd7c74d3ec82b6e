#include "random_training.h"

#include "suites.h"

enum { WEIGHTS = 4, STATISTICS = WEIGHTS, MAX_VALUES = 160, WINDOW = 4, STEPS = 5 };

typedef struct {
    ebb_trace *trace;
    uint64_t random;
    int64_t time_ns;
    uint32_t values[MAX_VALUES], count; /* the forward pass's blocks; EBB_NONE once freed */
    bool saved[MAX_VALUES];             /* for the backward pass */
    uint32_t carried;                   /* from the previous step */
} trainer;

static void add(trainer *t, ebb_event_kind kind, uint32_t subject) {
    ebb_error err;
    EXPECT(!ebb_trace_add(t->trace, (ebb_event){t->time_ns, subject, .kind = (uint8_t)kind}, &err));
}

static void flag_last_event(trainer *t, uint8_t flags) {
    t->trace->events.at[t->trace->events.count - 1].flags = flags;
}

static uint32_t allocate(trainer *t, uint64_t size_bytes) {
    ebb_error err;
    EXPECT(
        !ebb_trace_alloc(t->trace, (ebb_event){.time_ns = t->time_ns}, size_bytes, EBB_NONE, &err));
    return (uint32_t)t->trace->blocks.count - 1;
}

/* Mostly whole pages; sometimes tiny, or a page and a bit. */
static uint32_t allocate_any(trainer *t) {
    uint32_t kind = below(&t->random, 8);
    return allocate(t, (kind ? 1 + below(&t->random, 6) : 0) * EBB_MIB + (kind < 2 ? 4096 : 0));
}

static void begin_op(trainer *t, const char *name) {
    add(t, EBB_EVENT_OP, ebb_names_add(&t->trace->names, name));
}

static void end_op(trainer *t) {
    t->time_ns += 20000 * (int64_t)(1 + below(&t->random, below(&t->random, 3) ? 5 : 60));
    add(t, EBB_EVENT_OP_END, 0);
}

static void add_output(trainer *t) {
    t->saved[t->count] = below(&t->random, 3);
    t->values[t->count++] = allocate_any(t);
    if (!t->trace->origin.has_recipes)
        add(t, EBB_EVENT_READ, t->values[t->count - 1]);
}

static uint32_t recent_value(trainer *t) {
    return t->values[t->count - 1 - below(&t->random, EBB_MIN(t->count, WINDOW))];
}

static void add_named_op(trainer *t) {
    static const char *const names[] = {"aten::add_", "aten::batch_norm", "aten::dropout",
                                        "aten::sort", "aten::conv2d",     "aten::conv2d",
                                        "aten::mul",  "aten::mul",        "aten::gelu"};
    enum { IN_PLACE, NORM, DROPOUT, FORBIDDEN, LAST_WITH_WEIGHT = 5 };
    uint32_t kind = below(&t->random, EBB_LENGTH(names)), last = t->values[t->count - 1];
    begin_op(t, names[kind]);
    add(t, EBB_EVENT_READ, last);
    if (kind != NORM && below(&t->random, 2))
        add(t, EBB_EVENT_READ, recent_value(t));
    if (kind == NORM)
        add(t, EBB_EVENT_READ, STATISTICS + below(&t->random, 3));
    uint32_t temporary = EBB_NONE;
    if (kind > FORBIDDEN && kind <= LAST_WITH_WEIGHT) {
        add(t, EBB_EVENT_READ, below(&t->random, WEIGHTS));
        temporary = allocate_any(t);
    }
    if (kind == IN_PLACE)
        add(t, EBB_EVENT_WRITE, last);
    else
        add_output(t);
    if (kind == DROPOUT)
        add_output(t);
    if (temporary != EBB_NONE)
        add(t, EBB_EVENT_FREE, temporary);
    end_op(t);
}

static void add_op_with_recipe(trainer *t) {
    enum { IN_PLACE, SAVES_COPY, OVERWRITES, FILLS, NORM, FORBIDDEN, TWO_RESULTS, KINDS = 10 };
    uint32_t kind = below(&t->random, KINDS), last = t->values[t->count - 1], first = t->count;
    if (kind == FILLS) {
        begin_op(t, "empty");
        add_output(t);
        end_op(t);
    }
    begin_op(t, "op");
    if (kind != OVERWRITES && kind != FILLS)
        add(t, EBB_EVENT_READ, last);
    if (below(&t->random, 2))
        add(t, EBB_EVENT_READ, below(&t->random, 2) ? recent_value(t) : below(&t->random, WEIGHTS));
    if (kind == NORM) {
        add(t, EBB_EVENT_WRITE, STATISTICS + below(&t->random, 3));
        flag_last_event(t, EBB_EVENT_SIDE_EFFECT);
    }
    uint32_t temporary = below(&t->random, 4) ? EBB_NONE : allocate_any(t);
    if (kind <= OVERWRITES)
        add(t, EBB_EVENT_WRITE, last);
    for (int i = (kind == SAVES_COPY || kind > FILLS) + (kind == TWO_RESULTS); i > 0; i--)
        add_output(t);
    for (uint32_t i = first; kind != SAVES_COPY && i < t->count; i++)
        add(t, EBB_EVENT_WRITE, t->values[i]);
    if (temporary != EBB_NONE)
        add(t, EBB_EVENT_FREE, temporary);
    end_op(t);
    flag_last_event(t, kind == FORBIDDEN ? 0 : EBB_EVENT_REPLAYABLE);
}

static void add_layer(trainer *t) {
    (t->trace->origin.has_recipes ? add_op_with_recipe : add_named_op)(t);
    for (uint32_t i = 0; i + WINDOW < t->count; i++)
        if (!t->saved[i] && t->values[i] != EBB_NONE) {
            add(t, EBB_EVENT_FREE, t->values[i]);
            t->values[i] = EBB_NONE;
        }
}

static void update_weight(trainer *t, uint32_t weight) {
    begin_op(t, "aten::_foreach_add_");
    add(t, EBB_EVENT_WRITE, weight);
    end_op(t);
}

static void add_step(trainer *t, uint32_t layers) {
    bool carries = below(&t->random, 3) == 0;
    t->count = 0;
    begin_op(t, "aten::randn");
    add_output(t);
    end_op(t);
    for (uint32_t layer = 0; layer < layers; layer++) {
        add_layer(t);
        if (layer == layers / 2 && t->carried != EBB_NONE) {
            begin_op(t, "aten::mul");
            add(t, EBB_EVENT_READ, t->carried);
            add_output(t);
            end_op(t);
            add(t, EBB_EVENT_FREE, t->carried);
        }
    }
    uint32_t gradient = allocate_any(t);
    for (uint32_t i = t->count; i-- > 0;) {
        if (t->values[i] == EBB_NONE)
            continue;
        begin_op(t, "aten::convolution_backward");
        add(t, EBB_EVENT_READ, gradient);
        add(t, EBB_EVENT_READ, t->values[i]);
        uint32_t earlier = t->values[below(&t->random, i + 1)], next = allocate_any(t);
        if (earlier != EBB_NONE && below(&t->random, 5) == 0)
            add(t, EBB_EVENT_READ, earlier);
        end_op(t);
        add(t, EBB_EVENT_FREE, gradient);
        add(t, EBB_EVENT_FREE, t->values[i]);
        gradient = next;
        if (below(&t->random, 16) == 0)
            update_weight(t, below(&t->random, WEIGHTS));
    }
    if (carries)
        t->carried = gradient;
    else
        add(t, EBB_EVENT_FREE, gradient);
    for (uint32_t weight = 0; weight < WEIGHTS; weight++)
        update_weight(t, weight);
    add(t, EBB_EVENT_STEP, 0);
}

static void build(uint64_t seed, uint32_t layers, bool has_recipes, ebb_analyzed_trace *analyzed) {
    *analyzed =
        (ebb_analyzed_trace){.trace.origin = {EBB_SOURCE_CUDA, .alignment_bytes = 512,
                                              .page_bytes = EBB_MIB, .has_recipes = has_recipes}};
    trainer t = {&analyzed->trace, .carried = EBB_NONE};
    for (uint32_t block = 0; block < STATISTICS + 3; block++)
        allocate(&t, block < WEIGHTS ? EBB_MIB : 512);
    for (int step = 0; step < STEPS; step++) {
        t.random = seed;
        add_step(&t, layers);
    }
    ebb_analyzed_trace_init(analyzed);
}

void build_random_training(uint64_t seed, uint32_t layers, ebb_analyzed_trace *analyzed) {
    build(seed, layers, false, analyzed);
}

void build_random_training_with_recipes(uint64_t seed, uint32_t layers,
                                        ebb_analyzed_trace *analyzed) {
    build(seed, layers, true, analyzed);
}
