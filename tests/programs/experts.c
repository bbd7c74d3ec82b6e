/* A mixture of experts whose routing is random: experts SEED STEPS.
 *
 * Each letter of STEPS is a step: `t` trains, `l` trains on a fifth more tokens, `L` on four times
 * as many, and `e` evaluates three batches first. Some experts are idle in most steps, and each
 * gets its optimizer state when it is first trained. It prints a hash of all that it computed.
 *
 * A plan in tests/formats must keep matching it, so do not change its ops or sizes. */
#include <ebbtide/ebbtide.h>

#include <inttypes.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>

enum { LAYERS = 3, EXPERTS = 12, ALL_EXPERTS = LAYERS * EXPERTS };
enum { TOKENS = 240, TOKEN_WORDS = 1024, WEIGHT_WORDS = 8192 };

typedef struct {
    uint64_t *words;
    size_t count;
} tensor;

typedef struct {
    tensor weights, gradient, state, hidden, activated;
} expert;

typedef struct {
    tensor first, second, out;
} arguments;

static expert experts[ALL_EXPERTS];
static uint64_t random_state;

static uint64_t mix(uint64_t a, uint64_t b) {
    return (a ^ a >> 29) * 1099511628211 + b;
}

static size_t below(size_t limit) {
    random_state = random_state * 6364136223846793005 + 1442695040888963407;
    return (random_state >> 33) % limit;
}

static void compute(arguments a) {
    for (size_t i = 0; i < a.out.count; i++)
        a.out.words[i] = mix(a.first.words ? a.first.words[i % a.first.count] : i,
                             a.second.words ? a.second.words[i % a.second.count] : 1);
}

static tensor in_replay(tensor t) {
    return (tensor){t.words ? ebb_replay_address(t.words) : NULL, t.count};
}

static int replay(void *context) {
    const arguments *a = context;
    compute((arguments){in_replay(a->first), in_replay(a->second), in_replay(a->out)});
    return 0;
}

static tensor make(const char *name, tensor first, tensor second, size_t count, bool has_recipe) {
    ebb_op_begin(name, (ebb_access[]){{first.words, EBB_READ}, {second.words, EBB_READ}}, 2);
    arguments a = {first, second, {ebb_alloc(count * sizeof(uint64_t)), count}};
    if (!a.out.words)
        exit(1);
    ebb_op_begin(NULL, &(ebb_access){a.out.words, EBB_WRITE}, 1);
    ebb_op_end();
    compute(a);
    arguments *kept = has_recipe && ebb_op_offer_recipe() ? malloc(sizeof *kept) : NULL;
    if (kept) {
        *kept = a;
        ebb_op_set_recipe(&(ebb_recipe){replay, free, kept});
    }
    ebb_op_end();
    return a.out;
}

static void update(const char *name, tensor into, tensor from) {
    ebb_op_begin(name, (ebb_access[]){{into.words, EBB_READ_WRITE}, {from.words, EBB_READ}}, 2);
    for (size_t i = 0; into.count && from.count && (i < into.count || i < from.count); i++)
        into.words[i % into.count] = mix(into.words[i % into.count], from.words[i % from.count]);
    ebb_op_end();
}

static void release(tensor *t) {
    ebb_free(t->words);
    *t = (tensor){0};
}

/* Each token chooses among the experts that are not idle in this layer and step. */
static void route(size_t tokens, size_t counts[EXPERTS]) {
    size_t first_idle = 1 + below(EXPERTS), idle = below(4);
    while (tokens) {
        size_t chosen = below(EXPERTS), many = 1 + below(6);
        many = chosen - first_idle < idle ? 0 : many < tokens ? many : tokens;
        counts[chosen] += many;
        tokens -= many;
    }
}

static void forward(tensor x[LAYERS + 1], size_t tokens) {
    const tensor none = {0};
    x[0] = make("embed", none, none, tokens * TOKEN_WORDS / 8, true);
    for (int layer = 0; layer < LAYERS; layer++) {
        size_t counts[EXPERTS] = {0};
        route(tokens, counts);
        x[layer + 1] = make("copy", x[layer], none, x[layer].count, true);
        for (int index = 0; index < EXPERTS; index++) {
            expert *e = &experts[layer * EXPERTS + index];
            if (!counts[index])
                continue;
            e->hidden = make("product", x[layer], e->weights, counts[index] * TOKEN_WORDS, true);
            e->activated = make("activate", e->hidden, none, e->hidden.count, true);
            update("add", x[layer + 1], e->activated);
        }
    }
}

static void release_activations(tensor x[LAYERS + 1]) {
    for (int layer = 0; layer <= LAYERS; layer++)
        release(&x[layer]);
    for (expert *e = experts; e < experts + ALL_EXPERTS; e++) {
        release(&e->hidden);
        release(&e->activated);
    }
}

static void backward(tensor x[LAYERS + 1]) {
    tensor flowing = make("loss", x[LAYERS], (tensor){0}, x[LAYERS].count, false);
    for (expert *e = experts + ALL_EXPERTS; e-- > experts;) {
        if (!e->hidden.words)
            continue;
        tensor own = make("gather", flowing, e->activated, e->hidden.count, false);
        release(&e->activated);
        update("activate_backward", own, e->hidden);
        release(&e->hidden);
        e->gradient = make("product", own, e->weights, WEIGHT_WORDS, false);
        update("add", flowing, own);
        release(&own);
    }
    release(&flowing);
    release_activations(x);
}

static void optimize(void) {
    for (expert *e = experts; e < experts + ALL_EXPERTS; e++) {
        if (!e->gradient.words)
            continue;
        if (!e->state.words)
            e->state = make("zeros", (tensor){0}, (tensor){0}, WEIGHT_WORDS, false);
        update("average", e->state, e->gradient);
        update("descend", e->weights, e->state);
        release(&e->gradient);
    }
}

int main(int argc, char **argv) {
    if (argc != 3)
        return 2;
    random_state = strtoull(argv[1], NULL, 10);
    ebb_use_recipes();
    tensor hash = make("zeros", (tensor){0}, (tensor){0}, 1, false), x[LAYERS + 1];
    for (expert *e = experts; e < experts + ALL_EXPERTS; e++)
        e->weights =
            make("initialize", hash, e > experts ? e[-1].weights : hash, WEIGHT_WORDS, false);
    for (const char *step = argv[2]; *step; step++) {
        for (int batch = 0; *step == 'e' && batch < 3; batch++) {
            forward(x, TOKENS);
            update("score", hash, x[LAYERS]);
            release_activations(x);
        }
        forward(x, *step == 'l' ? TOKENS * 6 / 5 : *step == 'L' ? 4 * TOKENS : TOKENS);
        backward(x);
        optimize();
        ebb_step();
    }
    for (expert *e = experts; e < experts + ALL_EXPERTS; e++)
        update("score", hash, e->weights);
    printf("%016" PRIx64 "\n", *hash.words);
    return 0;
}
