/* Gives ops recipes, so that a plan can drop their results and rebuild them, and needs no swaps.
 * It fits the factors of a chain of squashing functions by gradient descent.
 *
 *     cc -Iinclude examples/recipes.c -Lbuild/lib -lebbtide -Wl,-rpath,$PWD/build/lib -o recipes
 *     ebbtide run --budget 14MiB --swap none --recompute search --planning wait -- ./recipes
 */
#include <ebbtide/ebbtide.h>

#include <stdio.h>
#include <stdlib.h>

enum { LAYERS = 16, COUNT = 256 * 1024, STEPS = 10 };

static void *checked(void *memory) {
    if (!memory) {
        perror("recipes");
        exit(1);
    }
    return memory;
}

static float magnitude(float value) {
    return value < 0 ? -value : value;
}

/* All that the op needs to run again. The factor is copied, since training changes it. */
typedef struct {
    const float *x;
    float *y;
    float factor;
} arguments;

static void squash(const float *x, float *y, float factor) {
    for (size_t i = 0; i < COUNT; i++)
        y[i] = factor * x[i] / (1 + magnitude(x[i]));
}

/* The blocks may have been freed by now, so it asks where their bytes are. */
static int replay(void *context) {
    const arguments *a = context;
    squash(ebb_replay_address(a->x), ebb_replay_address(a->y), a->factor);
    return 0;
}

static float *forward(const float *x, float factor) {
    float *y = checked(ebb_alloc(COUNT * sizeof *y));
    ebb_op_begin("forward", (ebb_access[]){{x, EBB_READ}, {y, EBB_WRITE}}, 2);
    squash(x, y, factor);
    if (ebb_op_offer_recipe()) {
        arguments *a = checked(malloc(sizeof *a));
        *a = (arguments){x, y, factor};
        ebb_op_set_recipe(&(ebb_recipe){replay, free, a});
    }
    ebb_op_end();
    return y;
}

/* An op that offers no recipe is never replayed. */
static float *make_batch(int step) {
    ebb_op_begin("batch", NULL, 0);
    float *x = checked(ebb_alloc(COUNT * sizeof *x));
    for (size_t i = 0; i < COUNT; i++)
        x[i] = (float)((i + step) % 100 + 1) / 50;
    ebb_op_end();
    return x;
}

/* Half the mean squared distance of y from 2. Returns its gradient. */
static float *measure_loss(const float *y, double *loss) {
    ebb_op_begin("loss", &(ebb_access){y, EBB_READ}, 1);
    float *gradient = checked(ebb_alloc(COUNT * sizeof *gradient));
    for (size_t i = 0; i < COUNT; i++) {
        gradient[i] = (y[i] - 2) / COUNT;
        *loss += (y[i] - 2) * gradient[i] / 2;
    }
    ebb_op_end();
    return gradient;
}

/* Passes the gradient through a layer, and updates its factor. */
static void backward(const float *x, float *gradient, float *factor) {
    double sum = 0;
    ebb_op_begin("backward", (ebb_access[]){{x, EBB_READ}, {gradient, EBB_READ_WRITE}}, 2);
    for (size_t i = 0; i < COUNT; i++) {
        float divisor = 1 + magnitude(x[i]);
        sum += gradient[i] * x[i] / divisor;
        gradient[i] *= *factor / (divisor * divisor);
    }
    ebb_op_end();
    *factor -= 0.5F * (float)sum;
}

int main(void) {
    float factors[LAYERS], *x[LAYERS + 1];
    ebb_use_recipes();
    for (int layer = 0; layer < LAYERS; layer++)
        factors[layer] = 2;
    for (int step = 0; step < STEPS; step++) {
        x[0] = make_batch(step);
        for (int layer = 0; layer < LAYERS; layer++)
            x[layer + 1] = forward(x[layer], factors[layer]);
        double loss = 0;
        float *gradient = measure_loss(x[LAYERS], &loss);
        ebb_free(x[LAYERS]);
        for (int layer = LAYERS - 1; layer >= 0; layer--) {
            backward(x[layer], gradient, &factors[layer]);
            ebb_free(x[layer]);
        }
        ebb_free(gradient);
        ebb_step();
        printf("step %d loss %.17g\n", step, loss);
    }
    return 0;
}
