/* A job whose steps are spelled out: each letter of its argument is a step, `t` of training, `f` of
 * fine-tuning with other ops, `e` of training with an evaluation ahead of it, `m` of training on a
 * batch that is an eighth larger, and `l` on one that is half as large again. */
#include <ebbtide/ebbtide.h>

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

enum { LAYERS = 12, WORDS = 32 * 1024 };

static uint64_t sum = 1;
static size_t made_words = WORDS;

/* Mixes two blocks, either of which may be NULL, into a new one. */
static uint64_t *op(const char *name, const uint64_t *a, const uint64_t *b) {
    ebb_op_begin(name, (ebb_access[]){{a, EBB_READ}, {b, EBB_READ}}, 2);
    uint64_t *made = ebb_alloc(made_words * sizeof *made);
    if (!made)
        exit(1);
    for (size_t i = 0; i < WORDS; i++)
        made[i] = sum = (sum ^ sum >> 29) * 1099511628211 + (a ? a[i] : i) + (b ? b[i] : 0);
    ebb_op_end();
    return made;
}

static void pass(const char *forward, const char *backward, int layers, const uint64_t *weights) {
    uint64_t *x[LAYERS + 1] = {op("batch", NULL, NULL)};
    for (int layer = 0; layer < layers; layer++)
        x[layer + 1] = op(forward, x[layer], layer ? NULL : weights);
    for (int layer = layers; layer > 0; layer--) {
        uint64_t *below = op(backward, x[layer], x[layer - 1]);
        ebb_free(x[layer]);
        ebb_free(x[layer - 1]);
        x[layer - 1] = below;
    }
    ebb_free(x[0]);
}

int main(int argc, char **argv) {
    uint64_t *weights = op("weights", NULL, NULL);
    for (const char *step = argc > 1 ? argv[1] : ""; *step; step++) {
        made_words = *step == 'l' ? WORDS * 3 / 2 : *step == 'm' ? WORDS * 9 / 8 : WORDS;
        if (*step == 'e')
            pass("encode", "decode", LAYERS - 1, weights);
        if (*step == 'f')
            pass("adapt", "adapt back", LAYERS - 2, weights);
        else
            pass("forward", "backward", LAYERS, weights);
        ebb_step();
    }
    printf("%016" PRIx64 "\n", sum);
    return 0;
}
