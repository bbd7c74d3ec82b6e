#include "replayable_program.h"

#include "suites.h"

enum { WEIGHTS = 4, CARRIED = TENSORS - 1, GRADIENTS = TENSORS - 3, WINDOW = 4, TRACED_STEPS = 6 };

typedef struct {
    replayable_program code;
    uint64_t random;
    uint32_t count; /* of the tensors so far, the persistent ones included */
    bool saved[TENSORS], freed[TENSORS];
} generator;

tensor_op op_on_nothing(const char *name) {
    return (tensor_op){name,
                       {EBB_NONE, EBB_NONE, EBB_NONE},
                       {EBB_NONE, EBB_NONE},
                       EBB_NONE,
                       EBB_NONE,
                       .duration_ns = 1000};
}

/* Few sizes, so that an op's allocations are often alike. */
static uint64_t any_size(generator *g) {
    uint32_t kind = below(&g->random, 8);
    return (kind ? 4 + 2 * below(&g->random, 3) : 0) * TEST_PAGE + (kind < 2 ? 200 : 0);
}

static tensor_op timed_op(generator *g, const char *name) {
    tensor_op op = op_on_nothing(name);
    op.duration_ns = 2000 * (int64_t)(1 + below(&g->random, below(&g->random, 3) ? 5 : 60));
    return op;
}

static void add_result(generator *g, tensor_op *op, int index) {
    g->saved[g->count] = below(&g->random, 3);
    op->results[index] = g->count++;
    op->result_bytes[index] = any_size(g);
}

static void add_free(generator *g, uint32_t tensor) {
    tensor_op op = op_on_nothing(NULL);
    op.updated = tensor;
    g->freed[tensor] = true;
    EBB_PUSH(g->code.step, op);
}

static uint32_t recent_tensor(generator *g) {
    return g->count - 1 - below(&g->random, EBB_MIN(g->count - PERSISTENT_TENSORS, WINDOW));
}

static void add_layer(generator *g) {
    static const char *const names[] = {"in_place", "in_place", "norm",    "dropout", "sort",
                                        "fill",     "product",  "product", "mul",     "gelu"};
    enum { LAST_IN_PLACE = 1, NORM, DROPOUT, FORBIDDEN, FILL, LAST_WITH_WEIGHT = 7 };
    uint32_t kind = below(&g->random, EBB_LENGTH(names)), last = g->count - 1;
    tensor_op op = timed_op(g, names[kind]);
    op.replayable = kind != FORBIDDEN;
    op.preallocates = below(&g->random, 4) == 0;
    op.sources[0] = kind == FILL ? EBB_NONE : last;
    op.sources[1] = kind != FILL && below(&g->random, 2) ? recent_tensor(g) : EBB_NONE;
    if (kind == NORM)
        op.side_effect = WEIGHTS + below(&g->random, PERSISTENT_TENSORS - WEIGHTS);
    if (kind > FILL && kind <= LAST_WITH_WEIGHT)
        op.sources[2] = below(&g->random, WEIGHTS);
    op.temporary_bytes = below(&g->random, 4) ? 0 : any_size(g);
    if (kind <= LAST_IN_PLACE) {
        op.updated = last;
        op.sources[0] = EBB_NONE;
    } else {
        add_result(g, &op, 0);
    }
    if (kind == DROPOUT)
        add_result(g, &op, 1);
    EBB_PUSH(g->code.step, op);
    for (uint32_t tensor = PERSISTENT_TENSORS; tensor + WINDOW < g->count; tensor++)
        if (!g->saved[tensor] && !g->freed[tensor])
            add_free(g, tensor);
}

static void update_weight(generator *g, uint32_t weight) {
    tensor_op op = timed_op(g, "optimize");
    op.updated = weight;
    EBB_PUSH(g->code.step, op);
}

static void add_backward_pass(generator *g, bool carries) {
    uint32_t gradient = EBB_NONE;
    for (uint32_t tensor = g->count; tensor-- > PERSISTENT_TENSORS;) {
        if (g->freed[tensor])
            continue;
        uint32_t earlier = PERSISTENT_TENSORS + below(&g->random, tensor + 1 - PERSISTENT_TENSORS);
        tensor_op op = timed_op(g, "backward");
        op.sources[0] = gradient;
        op.sources[1] = tensor;
        op.sources[2] = !g->freed[earlier] && below(&g->random, 5) == 0 ? earlier : EBB_NONE;
        op.results[0] = GRADIENTS + (gradient == GRADIENTS);
        op.result_bytes[0] = any_size(g);
        EBB_PUSH(g->code.step, op);
        if (gradient != EBB_NONE)
            add_free(g, gradient);
        add_free(g, tensor);
        gradient = op.results[0];
        if (below(&g->random, 24) == 0)
            update_weight(g, below(&g->random, WEIGHTS));
    }
    tensor_op carry = timed_op(g, "carry");
    carry.sources[0] = gradient;
    carry.results[0] = CARRIED;
    carry.result_bytes[0] = UINT64_C(3) * TEST_PAGE;
    if (carries)
        EBB_PUSH(g->code.step, carry);
    add_free(g, gradient);
}

replayable_program replayable_program_make(uint64_t seed, bool marked) {
    generator g = {.code.marked = marked, .random = seed, .count = PERSISTENT_TENSORS};
    for (uint32_t tensor = 0; tensor < PERSISTENT_TENSORS; tensor++)
        g.code.persistent_bytes[tensor] = tensor < WEIGHTS ? 5 * TEST_PAGE : 128;
    tensor_op load = timed_op(&g, "load");
    add_result(&g, &load, 0);
    EBB_PUSH(g.code.step, load);
    for (uint32_t layers = 16 + below(&g.random, 24); layers; layers--)
        add_layer(&g);
    add_backward_pass(&g, below(&g.random, 3) == 0);
    for (uint32_t weight = 0; weight < WEIGHTS; weight++)
        update_weight(&g, weight);
    return g.code;
}

typedef struct {
    ebb_trace *trace;
    int64_t time_ns;
    uint32_t blocks[TENSORS];
} tracer;

static void add_event(tracer *t, ebb_event_kind kind, uint32_t subject, uint8_t flags) {
    ebb_error err;
    if (subject != EBB_NONE)
        EXPECT(!ebb_trace_add(t->trace, (ebb_event){t->time_ns, subject, 0, (uint8_t)kind, flags},
                              &err));
}

static uint32_t block_of_tensor(const tracer *t, uint32_t tensor) {
    return tensor == EBB_NONE ? EBB_NONE : t->blocks[tensor];
}

static uint32_t trace_alloc(tracer *t, uint64_t size_bytes) {
    ebb_error err;
    if (!size_bytes)
        return EBB_NONE;
    EXPECT(
        !ebb_trace_alloc(t->trace, (ebb_event){.time_ns = t->time_ns}, size_bytes, EBB_NONE, &err));
    return (uint32_t)t->trace->blocks.count - 1;
}

static void trace_op(tracer *t, const tensor_op *op) {
    uint32_t results[MAX_RESULTS];
    for (int i = 0; i < MAX_RESULTS; i++)
        results[i] = trace_alloc(t, op->preallocates ? op->result_bytes[i] : 0);
    add_event(t, EBB_EVENT_OP, ebb_names_add(&t->trace->names, op->name), 0);
    for (int i = 0; i < MAX_SOURCES; i++)
        add_event(t, EBB_EVENT_READ, block_of_tensor(t, op->sources[i]), 0);
    add_event(t, EBB_EVENT_READ, block_of_tensor(t, op->updated), 0);
    add_event(t, EBB_EVENT_WRITE, block_of_tensor(t, op->updated), 0);
    add_event(t, EBB_EVENT_READ, block_of_tensor(t, op->side_effect), 0);
    add_event(t, EBB_EVENT_WRITE, block_of_tensor(t, op->side_effect), EBB_EVENT_SIDE_EFFECT);
    uint32_t temporary = trace_alloc(t, op->temporary_bytes);
    for (int i = 0; i < MAX_RESULTS; i++) {
        results[i] = op->preallocates ? results[i] : trace_alloc(t, op->result_bytes[i]);
        add_event(t, EBB_EVENT_WRITE, results[i], 0);
    }
    add_event(t, EBB_EVENT_FREE, temporary, 0);
    t->time_ns += op->duration_ns;
    add_event(t, EBB_EVENT_OP_END, 0, op->replayable ? EBB_EVENT_REPLAYABLE : 0);
    for (int i = 0; i < MAX_RESULTS && op->results[i] != EBB_NONE; i++) {
        add_event(t, EBB_EVENT_FREE, t->blocks[op->results[i]], 0);
        t->blocks[op->results[i]] = results[i];
    }
}

void replayable_program_analyze(const replayable_program *code, ebb_analyzed_trace *analyzed) {
    *analyzed = (ebb_analyzed_trace){.trace.origin = {EBB_SOURCE_HOST, .alignment_bytes = 64,
                                                      .page_bytes = TEST_PAGE,
                                                      .page_is_fixed = true, .has_recipes = true}};
    tracer t = {.trace = &analyzed->trace};
    for (uint32_t tensor = 0; tensor < TENSORS; tensor++)
        t.blocks[tensor] =
            trace_alloc(&t, tensor < PERSISTENT_TENSORS ? code->persistent_bytes[tensor] : 0);
    for (int step = 0; step < TRACED_STEPS; step++) {
        EBB_EACH (op, code->step) {
            if (op->name) {
                trace_op(&t, op);
                continue;
            }
            add_event(&t, EBB_EVENT_FREE, t.blocks[op->updated], 0);
            t.blocks[op->updated] = EBB_NONE;
        }
        add_event(&t, EBB_EVENT_STEP, code->marked ? 0 : EBB_NONE, 0);
    }
    ebb_analyzed_trace_init(analyzed);
}
