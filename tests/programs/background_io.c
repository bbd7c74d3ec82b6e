/* background_io HOW [SEED]: trains for eight steps, and lends blocks in one of the ways in main. It
 * exits with 1 if a byte is wrong, a lent byte has moved or an allocation fails. */
#include "training.h"

enum { STEPS = 8, SHARDS = 16, MOST_LOANS = 6 };

typedef struct {
    const char *first; /* NULL if it is not in use */
    size_t size_bytes;
    backing ends[2];
} loan;

static loan lend(const char *first, size_t size_bytes, bool to_device) {
    (to_device ? ebb_lend_to_device : ebb_lend)(first, size_bytes);
    loan made = {first, size_bytes, {backing_of(first), backing_of(first + size_bytes - 1)}};
    REQUIRE(!to_device || (!is_on_disk(first) && !is_on_disk(first + size_bytes - 1)));
    return made;
}

static void take_back(loan *made) {
    REQUIRE(has_stayed(made->first, made->ends[0]));
    REQUIRE(has_stayed(made->first + made->size_bytes - 1, made->ends[1]));
    ebb_take_back(made->first, made->size_bytes);
    made->first = NULL;
}

static uint64_t seed;

static size_t random_below(size_t bound) {
    seed = seed * 6364136223846793005U + 1442695040888963407U;
    return (seed >> 33) % bound;
}

static void lend_briefly(void) {
    const char *weight = weights[random_below(LAYERS)];
    loan made = lend(weight, LAYER_BYTES, false);
    ebb_escape(weight);
    take_back(&made);
}

/* It keeps to one kind of loan, since one to a device moves what another has kept on disk. */
static bool devices;

static void lend_at_random(void) {
    static loan loans[MOST_LOANS];
    loan *chosen = &loans[random_below(MOST_LOANS)];
    size_t first = random_below(LAYER_BYTES), size_bytes = 1 + random_below(LAYER_BYTES - first);
    if (chosen->first)
        take_back(chosen);
    else if (random_below(3) == 0)
        *chosen = lend(weights[random_below(LAYERS)] + first, size_bytes, devices);
}

/* The loans of the set-up and of the ending span ops, and those in the steps do not. */
static void lend_outside_steps(void) {
    for (int round = 0; round < 2; round++) {
        for (int i = 0; i < LAYERS; i++)
            ebb_lend(weights[i], LAYER_BYTES);
        name_in_op(weights[LAYERS - 1]);
        for (int i = 0; i < LAYERS; i++)
            ebb_take_back(weights[i], LAYER_BYTES);
        for (int step = 0; !round && step < STEPS; step++)
            train(step, step % 3 ? NULL : lend_briefly);
    }
}

static void lend_dataset(void) {
    loan shards[SHARDS];
    for (int i = 0; i < SHARDS; i++)
        shards[i] = lend(filled(LAYER_BYTES, i), LAYER_BYTES, false);
    for (int step = 0; step < STEPS; step++) {
        for (int i = 0; i < SHARDS; i++)
            name_in_op(shards[i].first);
        train(step, NULL);
    }
    for (int i = 0; i < SHARDS; i++) {
        REQUIRE(is_all(shards[i].first, LAYER_BYTES, i));
        take_back(&shards[i]);
    }
}

static void lend_each_step(bool anew) {
    char *batch = filled(LAYER_BYTES, 0);
    for (int step = 0; step < STEPS; step++) {
        name_in_op(batch);
        loan made = lend(batch, LAYER_BYTES, false);
        train(step, NULL);
        take_back(&made);
        if (anew) {
            ebb_free(batch);
            batch = filled(LAYER_BYTES, 0);
        }
    }
}

int main(int argc, char **argv) {
    const char *how = argc > 1 ? argv[1] : "";
    seed = argc > 2 ? strtoull(argv[2], NULL, 10) : 0;
    devices = seed % 3 == 2;
    make_weights();
    if (strcmp(how, "outside") == 0)
        lend_outside_steps();
    else if (strcmp(how, "dataset") == 0)
        lend_dataset();
    else if (strcmp(how, "batches") == 0 || strcmp(how, "buffer") == 0)
        lend_each_step(strcmp(how, "batches") == 0);
    else
        for (int step = 0; step < STEPS; step++)
            train(step, strcmp(how, "random") == 0 && step > 1 ? lend_at_random : NULL);
    return 0;
}
