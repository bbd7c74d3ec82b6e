/* A job whose forward ops offer recipes: layers_with_recipes STEPS [FLAW].
 *
 * Each letter of STEPS is a step, `t` of training or `f` of fine-tuning with other ops. It prints a
 * hash of all that it computed. FLAW keeps the activations from being dropped: `escape` gives their
 * addresses away in one step, `foreign` has their ops read memory from malloc, and `seldom` offers
 * no recipe for them in one step.
 *
 * A plan in tests/formats must keep matching it, so do not change its ops or sizes. */
#include <ebbtide/ebbtide.h>

#include <inttypes.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { LAYERS = 10, WORDS = 32 * 1024, BYTES = WORDS * sizeof(uint64_t), FLAWED_STEP = 3 };

typedef struct {
    const uint64_t *in, *weights;
    uint64_t *out;
    uint64_t seed;
} arguments;

static uint64_t *weights, *statistics, *from_malloc;
static const char *flaw = "";
static int step;

static bool has_flaw(const char *name) {
    return strcmp(flaw, name) == 0;
}

static uint64_t *new_block(size_t size_bytes) {
    uint64_t *block = ebb_alloc(size_bytes);
    if (!block)
        exit(1);
    return block;
}

static uint64_t mix(uint64_t a, uint64_t b) {
    return (a ^ a >> 29) * 1099511628211 + b;
}

static void compute(arguments a) {
    for (size_t i = 0; i < WORDS; i++)
        a.out[i] = mix(mix(a.seed, a.in ? a.in[i] : i), a.weights ? a.weights[i] : 0);
}

static int replay(void *context) {
    const arguments *a = context;
    compute((arguments){a->in ? ebb_replay_address(a->in) : NULL,
                        a->weights ? ebb_replay_address(a->weights) : NULL,
                        ebb_replay_address(a->out), a->seed});
    return 0;
}

static void finish_op(arguments a, bool offers) {
    compute(a);
    if (offers && ebb_op_offer_recipe()) {
        arguments *kept = malloc(sizeof *kept);
        if (!kept)
            exit(1);
        *kept = a;
        ebb_op_set_recipe(&(ebb_recipe){replay, free, kept});
    }
    ebb_op_end();
}

/* A result that the op allocates, a side effect, and then an update in place. */
static uint64_t *layer(const char *name, const uint64_t *in) {
    ebb_op_begin(name,
                 (ebb_access[]){{in, EBB_READ},
                                {weights, EBB_READ},
                                {statistics, EBB_SIDE_EFFECT},
                                {has_flaw("foreign") ? from_malloc : NULL, EBB_READ}},
                 4);
    uint64_t *out = new_block(BYTES);
    ebb_op_begin(NULL, &(ebb_access){out, EBB_WRITE}, 1);
    ebb_op_end();
    *statistics = mix(*statistics, *in);
    finish_op((arguments){in, weights, out, 1}, !has_flaw("seldom") || step != FLAWED_STEP);
    ebb_op_begin("activate", &(ebb_access){out, EBB_READ_WRITE}, 1);
    finish_op((arguments){out, NULL, out, 2}, true);
    if (has_flaw("escape") && step == FLAWED_STEP)
        ebb_escape(out);
    return out;
}

/* A result that was allocated earlier, from no input. */
static uint64_t *noise(uint64_t seed) {
    uint64_t *out = new_block(BYTES);
    ebb_op_begin("noise", &(ebb_access){out, EBB_WRITE}, 1);
    finish_op((arguments){NULL, NULL, out, seed}, true);
    return out;
}

static void train(const char *name, int layers) {
    uint64_t *x[LAYERS + 1] = {noise(step)}, *masks[LAYERS];
    for (int i = 0; i < layers; i++) {
        x[i + 1] = layer(name, x[i]);
        masks[i] = noise(mix(step, i));
    }
    uint64_t *gradient = noise(0);
    for (int i = layers; i-- > 0;) {
        ebb_op_begin(
            "backward",
            (ebb_access[]){{x[i + 1], EBB_READ}, {masks[i], EBB_READ}, {gradient, EBB_READ_WRITE}},
            3);
        for (size_t k = 0; k < WORDS; k++)
            gradient[k] = mix(mix(gradient[k], x[i + 1][k]), masks[i][k]);
        ebb_op_end();
        ebb_free(x[i + 1]);
        ebb_free(masks[i]);
    }
    ebb_op_begin("update", (ebb_access[]){{gradient, EBB_READ}, {weights, EBB_READ_WRITE}}, 2);
    finish_op((arguments){gradient, weights, weights, 3}, false);
    ebb_free(gradient);
    ebb_free(x[0]);
    ebb_step();
}

int main(int argc, char **argv) {
    flaw = argc > 2 ? argv[2] : "";
    statistics = new_block(sizeof *statistics);
    ebb_use_recipes(); /* a recording has begun by now */
    from_malloc = malloc(sizeof *from_malloc);
    *statistics = 0;
    weights = noise(0);
    for (const char *steps = argc > 1 ? argv[1] : ""; steps[step]; step++)
        train(steps[step] == 'f' ? "adapt" : "linear", steps[step] == 'f' ? LAYERS - 1 : LAYERS);
    ebb_op_begin("hash", (ebb_access[]){{weights, EBB_READ}, {statistics, EBB_READ}}, 2);
    uint64_t hash = *statistics;
    for (size_t i = 0; i < WORDS; i++)
        hash = mix(hash, weights[i]);
    ebb_op_end();
    printf("%016" PRIx64 "\n", hash);
    free(from_malloc);
    return 0;
}
