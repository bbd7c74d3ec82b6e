#include "job.h"

#include "base/numbers.h"
#include "kernels.h"
#include "tensor.h"

enum { BATCHES = 61 };

typedef enum { BRANCH, MASK, CLONE, EXTRAS } extra_kind;

typedef struct {
    size_t out_bytes, temporary_bytes, extra_bytes;
    extra_kind kind;
    int side; /* the stream of its extra tensor, its gradient and its update */
    tensor weight, bias, moment, gradient;
    tensor input, extra; /* kept from forward to backward */
} layer;

static layer layers[MOST_LAYERS + 1]; /* the last has only an input */
static tensor digest, table, straggler;
static uint32_t *data; /* pinned, and never written again */

/* How this step departs from the usual one, and at which layer. */
static struct {
    uint32_t salt;
    deviation kind;
    uint64_t layer, draw;
} now;

static struct {
    CUgraphExec executable;
    layer *layer;
    tensor scratch;
} graph;

static size_t draw_size(uint64_t *state, size_t least, size_t most) {
    return (least + ebb_random(state) % (most - least + 1)) / 4 * 4;
}

static size_t draw_small(uint64_t *state) {
    return draw_size(state, 256, opt.unit_bytes / 8);
}

static size_t draw_large(uint64_t *state) {
    if (ebb_random(state) % 4 == 0)
        return opt.unit_bytes / 4 * 4 * (1 + ebb_random(state) % 3);
    return draw_size(state, opt.unit_bytes, 3 * opt.unit_bytes);
}

void open_job(void) {
    uint64_t state = ebb_mix(opt.seed);
    size_t data_words = opt.unit_bytes / 4 + BATCHES;
    CU(cuMemHostAlloc, (void **)&data, data_words * sizeof *data, 0);
    for (size_t i = 0; i < data_words; i++)
        data[i] = (uint32_t)ebb_random(&state);
    digest = sized(DIGEST_WORDS * sizeof *data);
    table = sized(sizeof(fold_arguments));
    upload(MAIN, &digest, data);
    for (uint32_t i = 0; i < opt.layers; i++) {
        layer *l = &layers[i];
        l->out_bytes = draw_large(&state);
        l->temporary_bytes = i % 2 ? draw_small(&state) : draw_large(&state);
        l->kind = (extra_kind)((i + opt.seed) % EXTRAS);
        l->extra_bytes = ebb_random(&state) % 3 ? draw_large(&state) : draw_small(&state);
        l->side = (int)((i + 1) % opt.streams);
        l->weight = l->moment = sized(i % 3 == 1 ? draw_large(&state) : draw_small(&state));
        l->bias = sized(draw_size(&state, 256, 2048));
        fold("initialise", MAIN, &l->weight, &digest, &digest, i);
        fold("initialise", MAIN, &l->bias, &l->weight, &digest, i);
    }
}

void close_job(void) {
    if (graph.executable)
        CU(cuGraphExecDestroy, graph.executable);
    for (layer *l = layers; l < layers + opt.layers; l++) {
        drop(&l->weight);
        drop(&l->bias);
        drop(&l->moment);
    }
    drop(&graph.scratch);
    drop(&straggler);
    drop(&table);
    drop(&digest);
    CU(cuMemFreeHost, data);
}

static bool deviates(deviation kind, const layer *at) {
    return now.kind == kind && (!at || at == &layers[now.layer]);
}

static void choose_deviation(uint64_t step) {
    uint64_t state = ebb_mix(ebb_mix(opt.deviation_seed) + step);
    now.salt = (uint32_t)step;
    now.kind = NO_DEVIATION;
    now.layer = ebb_random(&state) % opt.layers;
    now.draw = ebb_random(&state);
    if (opt.deviations && ebb_random(&state) % 100 < opt.deviation_percent)
        do
            now.kind = (deviation)(ebb_random(&state) % NO_DEVIATION);
        while (!(opt.deviations >> now.kind & 1));
}

/* From the chosen layer on, ops move to another stream, even one that the job does not use. */
static int on(int stream, const layer *at) {
    bool moved = now.kind == OTHER_STREAMS && at >= &layers[now.layer];
    return moved ? (int)((stream + 1 + now.draw % 2) % MOST_STREAMS) : stream;
}

static tensor output(size_t usual_bytes, const layer *at) {
    bool other = now.kind == OTHER_SIZES && at >= &layers[now.layer];
    return sized(other ? usual_bytes * (2 + now.draw % 5) / 16 * 4 : usual_bytes);
}

static void absorb(const char *name, tensor *absorbed) {
    fold(name, MAIN, &digest, &digest, absorbed, now.salt);
}

static void evaluate(void) {
    tensor x = sized(opt.unit_bytes / 8 * 4);
    upload(MAIN, &x, data);
    for (uint64_t i = 0; i < 2 * opt.layers; i++) {
        layer *l = &layers[i % opt.layers];
        tensor y = sized(l->out_bytes / 8 * 4);
        fold("evaluate", MAIN, &y, &x, &l->weight, now.salt);
        drop(&x);
        x = y;
    }
    absorb("score", &x);
    drop(&x);
}

/* The graph uses state that a plan may want to swap, and a replay does not say so. */
static void play_graph(void) {
    if (!graph.executable) {
        CUgraph captured;
        graph.layer = &layers[1];
        graph.scratch = sized(opt.unit_bytes / 4 * 4);
        if (!opt.framework) /* only a pool can allocate during a capture */
            fill(MAIN, &graph.scratch, 0);
        CU(cuStreamBeginCapture_v2, streams[CAPTURE], CU_STREAM_CAPTURE_MODE_GLOBAL);
        fold("captured", CAPTURE, &graph.scratch, &graph.layer->moment, &graph.layer->weight, 1);
        fold("captured", CAPTURE, &graph.layer->moment, &graph.layer->moment, &graph.scratch, 2);
        CU(cuStreamEndCapture, streams[CAPTURE], &captured);
        CU(cuGraphInstantiateWithFlags, &graph.executable, captured, 0);
        CU(cuGraphDestroy, captured);
    }
    tensor *const used[] = {&graph.scratch, &graph.layer->moment, &graph.layer->weight};
    replay(MAIN, graph.executable, used, 3);
}

/* A pager may be copying any of them. */
static void rewrite_by_table(const layer *at) {
    for (layer *l = layers;
         opt.table_writes && now.salt % 3 == 2 && at == &layers[now.layer] && l <= at; l++)
        fold_hidden(BY_TABLE, &table, &l->input, &digest, now.salt);
}

/* What may happen between layers, in either pass. */
static void deviate_between_layers(layer *l) {
    rewrite_by_table(l);
    if (deviates(EXTRA_OP, l)) {
        tensor extra = sized(l->out_bytes);
        fold("surprise", MAIN, &extra, &l->input, &l->bias, now.salt);
        absorb("surprise", &extra);
        drop(&extra);
    }
    if (deviates(GRAPH, l) && layers[1].moment.memory.address)
        play_graph();
}

static void make_extra(layer *l, tensor *temporary) {
    int side = on(l->side, l);
    l->extra = output(l->extra_bytes, l);
    if (l->kind == BRANCH) {
        fold("branch", side, &l->extra, temporary, &l->bias, now.salt);
    } else if (l->kind == MASK) {
        fill(side, &l->extra, now.salt * 0x01010101U + 7);
    } else {
        l->extra = sized(temporary->memory.size);
        copy(side, &l->extra, temporary);
    }
}

void forward(uint64_t step) {
    choose_deviation(step);
    if (deviates(EVALUATION, NULL))
        evaluate();
    layers[0].input = sized(opt.unit_bytes / 4 * 4);
    upload(MAIN, &layers[0].input, data + step % BATCHES);
    for (layer *l = layers; l < layers + opt.layers; l++) {
        tensor temporary = output(l->temporary_bytes, l);
        fold("linear", on(MAIN, l), &temporary, &l->input, &l->weight, now.salt);
        make_extra(l, &temporary);
        l[1].input = output(l->out_bytes, l);
        fold("activate", on(MAIN, l), &l[1].input, &temporary, &l->bias, now.salt);
        drop(&temporary);
        if (now.draw % 2)
            deviate_between_layers(l);
    }

    /* The peak, when a plan has the most blocks swapped out. */
    for (layer *l = layers; opt.table && l < layers + opt.layers; l++)
        fold_hidden(BY_TABLE, &table, &digest, &l->input, now.salt);
    if (opt.bypass)
        fold_hidden(UNSEEN, NULL, &digest, &layers[1].input, now.salt);
    if (deviates(EARLY_USE, NULL)) {
        layer *early = &layers[now.layer / 2];
        tensor *used = now.draw % 4 ? &early->input : &early->extra;
        if (now.draw / 4 % 2)
            fold("early write", MAIN, used, used, &digest, now.salt);
        absorb("early read", used);
    }
}

void backward(void) {
    layer *last = &layers[opt.layers];
    tensor incoming = sized(last->input.memory.size);
    absorb("loss", &last->input);
    fold("loss backward", MAIN, &incoming, &last->input, &digest, now.salt);
    drop(&last->input);
    if (straggler.memory.address) /* it has outlived its step, and must still hold its bytes */
        absorb("straggler", &straggler);
    drop(&straggler);
    for (layer *l = last; l-- > layers;) {
        if (now.draw % 2 == 0)
            deviate_between_layers(l);
        tensor outgoing = sized(l->input.memory.size);
        fold("input gradient", on(MAIN, l), &outgoing, &incoming, &l->input, now.salt);
        l->gradient = sized(l->weight.memory.size);
        fold("weight gradient", on(l->side, l), &l->gradient, &incoming, &l->extra, now.salt);
        if (!deviates(SKIPPED_OP, l))
            fold("normalise", on(MAIN, l), &outgoing, &outgoing, &l->weight, now.salt);
        drop(&incoming);
        drop(&l->extra);
        if (deviates(LATE_FREE, l))
            straggler = l->input;
        else
            drop(&l->input);
        incoming = outgoing;
    }
    absorb("gradient norm", &incoming);
    drop(&incoming);
}

void update(uint32_t *digest_copy) {
    for (layer *l = layers; l < layers + opt.layers; l++) {
        int side = on(l->side, l);
        if (!l->moment.memory.address) /* allocated late, like an optimizer's state */
            fill(side, &l->moment, 0);
        fold("moment", side, &l->moment, &l->moment, &l->gradient, now.salt);
        drop(&l->gradient);
        fold("update", side, &l->weight, &l->weight, &l->moment, now.salt);
    }
    for (layer *l = layers; l < layers + opt.layers; l++)
        absorb("weight norm", &l->weight);
    download(MAIN, digest_copy, &digest);
}
