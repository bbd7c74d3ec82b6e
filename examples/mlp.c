/* A training loop on ebbtide's C API: a deep perceptron, fitted to random data by SGD.
 *
 *     cc -Iinclude examples/mlp.c -Lbuild/lib -lebbtide -Wl,-rpath,$PWD/build/lib -o mlp
 *     ebbtide record -o mlp.db -- ./mlp
 */
#include <ebbtide/ebbtide.h>

#include <stdio.h>
#include <stdlib.h>

enum { LAYERS = 12, WIDTH = 32, BATCH = 4096, STEPS = 6 };

static float *new_floats(size_t count) {
    float *values = ebb_alloc(count * sizeof *values);
    if (!values) {
        perror("mlp");
        exit(1);
    }
    return values;
}

static float *random_floats(size_t count, float scale) {
    static unsigned state = 1;
    ebb_op_begin("random", NULL, 0);
    float *values = new_floats(count);
    for (size_t i = 0; i < count; i++) {
        state = state * 1664525 + 1013904223;
        values[i] = scale * ((float)(state >> 8) / (1 << 23) - 1);
    }
    ebb_op_end();
    return values;
}

static void add_scaled(float *restrict sums, float scale, const float *restrict row) {
    for (size_t i = 0; i < WIDTH; i++)
        sums[i] += scale * row[i];
}

/* y = relu(x w), for x and y of BATCH by WIDTH, and w of WIDTH by WIDTH. */
static float *forward(const float *x, const float *w) {
    ebb_op_begin("forward", (ebb_access[]){{x, EBB_READ}, {w, EBB_READ}}, 2);
    float *y = new_floats((size_t)BATCH * WIDTH);
    for (size_t row = 0; row < BATCH; row++) {
        float sums[WIDTH] = {0};
        for (size_t in = 0; in < WIDTH; in++)
            add_scaled(sums, x[row * WIDTH + in], &w[in * WIDTH]);
        for (size_t out = 0; out < WIDTH; out++)
            y[row * WIDTH + out] = sums[out] > 0 ? sums[out] : 0;
    }
    ebb_op_end();
    return y;
}

/* Half the mean squared distance of y from 1. Returns its gradient. */
static float *measure_loss(const float *y, double *loss) {
    ebb_op_begin("loss", (ebb_access[]){{y, EBB_READ}}, 1);
    float *dy = new_floats((size_t)BATCH * WIDTH);
    for (size_t i = 0; i < (size_t)BATCH * WIDTH; i++) {
        dy[i] = y[i] > 0 ? (y[i] - 1) / (BATCH * WIDTH) : 0;
        *loss += (y[i] - 1) * (y[i] - 1) / (2 * BATCH * WIDTH);
    }
    ebb_op_end();
    return dy;
}

/* Updates w, and returns the gradient ahead of the layer below's relu. */
static float *backward(const float *x, float *w, const float *dy) {
    ebb_op_begin("backward", (ebb_access[]){{x, EBB_READ}, {w, EBB_READ_WRITE}, {dy, EBB_READ}}, 3);
    float *dx = new_floats((size_t)BATCH * WIDTH), dw[WIDTH * WIDTH] = {0};
    float transposed[WIDTH * WIDTH];
    for (size_t i = 0; i < (size_t)WIDTH * WIDTH; i++)
        transposed[i] = w[i % WIDTH * WIDTH + i / WIDTH];
    for (size_t row = 0; row < BATCH; row++) {
        float sums[WIDTH] = {0};
        for (size_t i = 0; i < WIDTH; i++) {
            add_scaled(sums, dy[row * WIDTH + i], &transposed[i * WIDTH]);
            add_scaled(&dw[i * WIDTH], x[row * WIDTH + i], &dy[row * WIDTH]);
        }
        for (size_t in = 0; in < WIDTH; in++)
            dx[row * WIDTH + in] = x[row * WIDTH + in] > 0 ? sums[in] : 0;
    }
    for (size_t i = 0; i < (size_t)WIDTH * WIDTH; i++)
        w[i] -= 0.05F * dw[i];
    ebb_op_end();
    return dx;
}

int main(void) {
    float *weights[LAYERS], *x[LAYERS + 1];
    for (int layer = 0; layer < LAYERS; layer++)
        weights[layer] = random_floats((size_t)WIDTH * WIDTH, 0.43F);
    for (int step = 0; step < STEPS; step++) {
        x[0] = random_floats((size_t)BATCH * WIDTH, 1);
        for (int layer = 0; layer < LAYERS; layer++)
            x[layer + 1] = forward(x[layer], weights[layer]);
        double loss = 0;
        float *gradient = measure_loss(x[LAYERS], &loss);
        ebb_free(x[LAYERS]);
        for (int layer = LAYERS - 1; layer >= 0; layer--) {
            float *below = backward(x[layer], weights[layer], gradient);
            ebb_free(gradient);
            ebb_free(x[layer]);
            gradient = below;
        }
        ebb_free(gradient);
        ebb_step();
        printf("step %d loss %.17g\n", step, loss);
    }
    for (int layer = 0; layer < LAYERS; layer++)
        ebb_free(weights[layer]);
    return 0;
}
