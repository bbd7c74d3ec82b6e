#include "random_program.h"

#include "suites.h"

#include <math.h>
#include <string.h>

enum { MAX_LAYERS = 14 };
enum { WEIGHT = 0, STATE = 16, GRADIENT = 32, OUTPUT = 48, FLOW = 64, BATCH = 80, SCRATCH };

static void emit(program *p, int what, uint32_t variable, uint64_t size_bytes) {
    EBB_PUSH(p->step, {what, {variable, EBB_NONE}, size_bytes, NULL, 0});
}

static void begin(program *p, uint64_t *random, const char *name, uint32_t a, uint32_t b,
                  uint32_t c) {
    EBB_PUSH(p->step, {BEGIN, {a, b, c, EBB_NONE}, 0, name, 20000 + below(random, 400000)});
}

static void end(program *p, uint64_t *random) {
    if (below(random, 3) == 0) {
        emit(p, BIND, SCRATCH, 1 + below(random, 100000));
        emit(p, DROP, SCRATCH, 0);
    }
    emit(p, END, EBB_NONE, 0);
}

/* Sizes recur, as they do in real models, so that blocks cannot be told apart by size alone. */
static uint64_t some_size(uint64_t *random) {
    static const uint64_t common[] = {4, 1000, 70000, 131072, 200000};
    return below(random, 2) ? common[below(random, EBB_LENGTH(common))] : 1 + below(random, 400000);
}

program program_make(uint64_t seed, bool marked) {
    uint64_t *random = &seed, weights[MAX_LAYERS], outputs[MAX_LAYERS];
    uint32_t layers = 6 + below(random, MAX_LAYERS - 5);
    bool gradients_cross = below(random, 2), batch_overlaps = below(random, 2);
    program p = {.marked = marked};
    for (uint32_t i = 0; i < layers; i++) {
        emit(&p, BIND_ONCE, WEIGHT + i, weights[i] = some_size(random));
        outputs[i] = 60000 + some_size(random);
    }
    emit(&p, BIND, BATCH, some_size(random));
    for (uint32_t i = 0; i < layers; i++) {
        if (gradients_cross)
            emit(&p, DROP, GRADIENT + i, 0);
        begin(&p, random, "forward", i ? OUTPUT + i - 1 : BATCH, WEIGHT + i, EBB_NONE);
        emit(&p, BIND, OUTPUT + i, outputs[i]);
        end(&p, random);
    }
    for (uint32_t i = layers; i-- > 0;) {
        begin(&p, random, "backward", OUTPUT + i, WEIGHT + i,
              i + 1 < layers ? FLOW + i + 1 : BATCH);
        emit(&p, BIND, FLOW + i, outputs[i]);
        emit(&p, BIND, GRADIENT + i, weights[i]);
        end(&p, random);
        emit(&p, DROP, OUTPUT + i, 0);
        emit(&p, DROP, FLOW + i + 1, 0);
    }
    emit(&p, DROP, FLOW, 0);
    if (!batch_overlaps)
        emit(&p, DROP, BATCH, 0);
    for (uint32_t i = 0; i < layers; i++) {
        emit(&p, BIND_ONCE, STATE + i, weights[i]);
        begin(&p, random, i + 1 < layers ? "update" : "last update", WEIGHT + i, GRADIENT + i,
              STATE + i);
        end(&p, random);
        if (!gradients_cross)
            emit(&p, DROP, GRADIENT + i, 0);
    }
    return p;
}

program program_make_small_layers(uint64_t seed) {
    enum { LAYERS = 28, TABLE = 4 * LAYERS, SMALLEST_BYTES = 4 * SMALL_LAYERS_PAGE_BYTES };
    uint64_t *random = &seed, sizes[LAYERS];
    bool gradients_cross = below(random, 2), whole_pages = below(random, 2);
    program p = {.marked = true};
    emit(&p, BIND_ONCE, TABLE, 3 * EBB_MIB);
    for (uint32_t i = 0; i < LAYERS; i++) {
        sizes[i] = SMALLEST_BYTES + (whole_pages ? 4096 * below(random, 2) : below(random, 8000));
        emit(&p, BIND_ONCE, i, sizes[i]);
    }
    for (uint32_t i = 0; gradients_cross && i < LAYERS; i++)
        emit(&p, DROP, 2 * LAYERS + i, 0);
    for (uint32_t i = 0; i < LAYERS; i++) {
        begin(&p, random, "forward", i, i ? 3 * LAYERS + i - 1 : EBB_NONE, EBB_NONE);
        emit(&p, BIND, 3 * LAYERS + i, sizes[i]);
        end(&p, random);
    }
    begin(&p, random, "look up", TABLE, EBB_NONE, EBB_NONE);
    end(&p, random);
    for (uint32_t i = LAYERS; i-- > 0;) {
        begin(&p, random, "backward", i, 3 * LAYERS + i, EBB_NONE);
        emit(&p, BIND, 2 * LAYERS + i, sizes[i]);
        end(&p, random);
        emit(&p, DROP, 3 * LAYERS + i, 0);
    }
    for (uint32_t i = 0; i < LAYERS; i++) {
        emit(&p, BIND_ONCE, LAYERS + i, sizes[i]);
        begin(&p, random, "update", i, LAYERS + i, 2 * LAYERS + i);
        end(&p, random);
        if (!gradients_cross)
            emit(&p, DROP, 2 * LAYERS + i, 0);
    }
    return p;
}

program program_make_one_page_layers(uint64_t seed) {
    program p = program_make_small_layers(seed);
    EBB_EACH (next, p.step)
        if (next->size_bytes > ONE_PAGE_LAYERS_PAGE_BYTES)
            next->size_bytes -= next->size_bytes % ONE_PAGE_LAYERS_PAGE_BYTES;
    return p;
}

static void churn(program *p, uint64_t *random, uint32_t first, uint32_t count) {
    for (uint32_t left = below(random, 3); left; left--) {
        uint64_t size_bytes = below(random, 3) ? some_size(random) : 0;
        emit(p, size_bytes ? BIND : DROP, first + below(random, count), size_bytes);
    }
}

program program_make_irregular(uint64_t seed) {
    uint64_t *random = &seed;
    uint32_t kept = 1 + below(random, 5), others = 4 + below(random, 12), all = kept + others;
    program p = {.marked = true};
    for (uint32_t i = 0; i < kept; i++)
        emit(&p, BIND_ONCE, i, some_size(random));
    for (uint32_t ops = 4 + below(random, 25); ops; ops--) {
        churn(&p, random, kept, others);
        uint32_t first = below(random, 3) ? below(random, all) : EBB_NONE;
        uint32_t second = below(random, 2) ? below(random, all) : EBB_NONE;
        begin(&p, random, ops > 1 ? "op" : "last", first, second, EBB_NONE);
        churn(&p, random, kept, others);
        end(&p, random);
    }
    for (uint32_t i = kept; i < all; i++)
        if (below(random, 4))
            emit(&p, DROP, i, 0);
    return p;
}

typedef struct {
    ebb_trace *trace;
    uint32_t blocks[MAX_VARIABLES];
    int64_t time_ns, duration_ns;
} tracer;

static void add(tracer *t, ebb_event_kind kind, uint32_t subject) {
    ebb_error err;
    if (subject != EBB_NONE)
        EXPECT(!ebb_trace_add(t->trace, (ebb_event){t->time_ns, subject, .kind = (uint8_t)kind},
                              &err));
}

static void trace_one(tracer *t, const instruction *next) {
    ebb_error err;
    if (next->what == BEGIN) {
        add(t, EBB_EVENT_OP, ebb_names_add(&t->trace->names, next->name));
        for (const uint32_t *variable = next->variables; *variable != EBB_NONE; variable++)
            add(t, EBB_EVENT_WRITE, t->blocks[*variable]);
        t->duration_ns = next->duration_ns;
        return;
    }
    if (next->what == END) {
        t->time_ns += t->duration_ns;
        add(t, EBB_EVENT_OP_END, 0);
        return;
    }
    uint32_t *block = &t->blocks[next->variables[0]], old = *block;
    if (next->what == BIND_ONCE && old != EBB_NONE)
        return;
    *block = next->what == DROP ? EBB_NONE : (uint32_t)t->trace->blocks.count;
    if (next->what != DROP)
        EXPECT(!ebb_trace_alloc(t->trace, (ebb_event){.time_ns = t->time_ns}, next->size_bytes,
                                EBB_NONE, &err));
    add(t, EBB_EVENT_FREE, old);
}

void program_analyze(const program *p, int steps, ebb_analyzed_trace *analyzed) {
    *analyzed = (ebb_analyzed_trace){
        .trace.origin = {EBB_SOURCE_HOST, .alignment_bytes = 64, .page_bytes = 4096}};
    tracer t = {.trace = &analyzed->trace};
    memset(t.blocks, 0xff, sizeof t.blocks);
    for (int step = 0; step < steps; step++) {
        EBB_EACH (next, p->step)
            trace_one(&t, next);
        if (p->marked)
            add(&t, EBB_EVENT_STEP, 0);
    }
    ebb_analyzed_trace_init(analyzed);
}

ebb_planner_config config_at(const uint64_t *budget_bytes, const char *swap, bool winner_only) {
    return (ebb_planner_config){budget_bytes,
                                1,
                                INFINITY,
                                UINT64_MAX,
                                .time_limit_ns = INT64_C(1000000000000),
                                .work_ns = 200000000,
                                .link = {{1000000000, 900000000}, {800000000, 700000000}, 10000},
                                .swap = swap,
                                .winner_only = winner_only};
}

void compare(const ebb_analyzed_trace *analyzed, const ebb_planner_config *config,
             ebb_comparison *comparison) {
    ebb_error err = {0};
    ck_assert_msg(ebb_compare_strategies(analyzed, config, comparison, &err) == EBB_OK, "%s",
                  err.message);
}

void compare_at(const ebb_analyzed_trace *analyzed, uint64_t budget_bytes, const char *swap,
                bool winner_only, ebb_comparison *comparison) {
    ebb_planner_config config = config_at(&budget_bytes, swap, winner_only);
    compare(analyzed, &config, comparison);
}

void make_flexible(ebb_cycle *cycle, uint64_t seed) {
    bool vary_apart = seed % 2;
    cycle->flexible = cycle->kind == EBB_STEPS_MARKED;
    EBB_EACH (block, cycle->blocks)
        block->size_varies = cycle->flexible && vary_apart && block->life == EBB_LIFE_TRANSIENT &&
                             block->death_tick <= cycle->tick_count && below(&seed, 2);
}

void make_some_uses_reads(ebb_cycle *cycle) {
    for (size_t use = 0; use < cycle->use_flags.count; use += 2)
        cycle->use_flags.at[use] = EBB_USE_READ;
}
