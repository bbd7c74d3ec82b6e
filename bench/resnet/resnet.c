/* resnet BATCH STEPS: the allocations and ops of training ResNet-50 in bf16 with SGD, as a
 * framework on the driver double. Kernels compute nothing, and last in proportion to the bytes that
 * they use. Prints the nanoseconds of each step, on the double's clock. */
#include "../../tests/doubles/driver/double.h"
#include "base/alloc.h"
#include "ebbtide/cuda.h"

#include <stdbool.h>
#include <stdio.h>

/* The rate gives a step at batch 256 about the 65 ms that an H100 took. */
enum { BYTES_PER_US = 1800000, LONGEST_US = 20000, OPERANDS = 4, MOST_LAYERS = 256 };

#define CALL(call) ((call) ? fail(#call) : (void)0)

typedef struct {
    void *address;
    size_t size_bytes;
} tensor;

typedef struct {
    tensor weight, gradient, momentum;
} parameter;

/* A convolution, a batch norm and a ReLU, and what they save for the backward pass. */
typedef struct {
    parameter *filter, *scale;
    tensor input, convolved, output;
} layer;

typedef struct {
    layer reduce, spatial, expand, shortcut; /* the last has no filter if it is the identity */
} bottleneck;

static const tensor none;
static unsigned attached;
static size_t batch, parameter_count;
static parameter parameters[MOST_LAYERS];
static CUmodule module;

static void fail(const char *what) {
    fprintf(stderr, "resnet: %s failed\n", what);
    exit(1);
}

static tensor allocate(size_t size_bytes) {
    tensor t = {NULL, size_bytes};
    CUdeviceptr address;
    if (attached & EBB_CUDA_RUNNING) {
        CALL(ebb_cuda_alloc(0, size_bytes, NULL, &t.address));
        return t;
    }
    CALL(cuMemAllocAsync(&address, size_bytes, NULL));
    t.address = (void *)(uintptr_t)address;
    if (attached) {
        ebb_cuda_note_pool(0, (int64_t)size_bytes);
        ebb_cuda_note_alloc(0, t.address, size_bytes, NULL);
    }
    return t;
}

static void release(tensor t) {
    if (attached & EBB_CUDA_RUNNING) {
        ebb_cuda_free(t.address);
        return;
    }
    if (attached) {
        ebb_cuda_note_free(t.address);
        ebb_cuda_note_pool(0, -(int64_t)t.size_bytes);
    }
    CALL(cuMemFreeAsync((uintptr_t)t.address, NULL));
}

static CUfunction kernel_lasting(uint64_t us) {
    static const cuda_double_param layout = {0, OPERANDS * sizeof(void *)};
    static CUfunction kernels[LONGEST_US + 1];
    char name[32];
    if (us > LONGEST_US)
        fail("timing so large a batch");
    if (!kernels[us]) {
        snprintf(name, sizeof name, "kernel_%lu", us);
        cuda_double_control()->define(&(cuda_double_kernel){name, NULL, &layout, 1, 1000 * us});
        CALL(cuModuleGetFunction(&kernels[us], module, name));
    }
    return kernels[us];
}

/* Allocates a result of this size, or with a size of 0 updates the first operand. */
static tensor op(const char *name, size_t size_bytes, tensor a, tensor b, tensor c) {
    ebb_access accesses[] = {{a.address, size_bytes ? EBB_READ : EBB_READ_WRITE},
                             {b.address, EBB_READ},
                             {c.address, EBB_READ}};
    ebb_cuda_op_begin(&(ebb_cuda_op){name, NULL, NULL, accesses, EBB_LENGTH(accesses)});
    tensor result = size_bytes ? allocate(size_bytes) : a;
    void *pointers[OPERANDS] = {result.address, a.address, b.address, c.address};
    size_t used_bytes = result.size_bytes + a.size_bytes + b.size_bytes + c.size_bytes;
    CALL(cuLaunchKernel(kernel_lasting(3 + used_bytes / BYTES_PER_US), 1, 1, 1, 1, 1, 1, 0, NULL,
                        (void *[]){pointers}, NULL));
    ebb_cuda_op_end();
    return result;
}

static parameter *next_parameter(size_t count) {
    parameter *p = &parameters[parameter_count++];
    if (!p->weight.address) {
        p->weight = op("normal", count * sizeof(float), none, none, none);
        p->momentum = op("zeros", count * sizeof(float), none, none, none);
    }
    return p;
}

static size_t activation_bytes(size_t channels, size_t side) {
    return 2 * batch * channels * side * side;
}

static layer forward(tensor input, size_t fan_in, size_t channels, size_t side, bool relu) {
    layer l = {next_parameter(fan_in * channels), .input = input};
    l.scale = next_parameter(2 * channels);
    l.convolved = op("conv", activation_bytes(channels, side), input, l.filter->weight, none);
    l.output = op("batch_norm", l.convolved.size_bytes, l.convolved, l.scale->weight, none);
    if (relu)
        op("relu_", 0, l.output, none, none);
    return l;
}

static tensor backward_relu(tensor gradient, tensor output) {
    tensor result = op("relu_backward", gradient.size_bytes, gradient, output, none);
    release(gradient);
    release(output);
    return result;
}

/* Of the batch norm and the convolution. The gradient is freed unless it is `shared`. */
static tensor backward(const layer *l, tensor gradient, bool shared) {
    l->scale->gradient = op("sum", l->scale->weight.size_bytes, gradient, none, none);
    tensor inner =
        op("batch_norm_backward", gradient.size_bytes, gradient, l->convolved, l->scale->weight);
    if (!shared)
        release(gradient);
    release(l->convolved);
    l->filter->gradient = op("conv_wgrad", l->filter->weight.size_bytes, inner, l->input, none);
    tensor result = op("conv_dgrad", l->input.size_bytes, inner, l->filter->weight, none);
    release(inner);
    return result;
}

static bottleneck forward_block(tensor input, size_t channels, size_t width, size_t side_in,
                                size_t side) {
    bottleneck b = {.reduce = forward(input, channels, width, side_in, true)};
    b.spatial = forward(b.reduce.output, 9 * width, width, side, true);
    b.expand = forward(b.spatial.output, width, 4 * width, side, false);
    if (channels != 4 * width)
        b.shortcut = forward(input, channels, 4 * width, side, false);
    op("add_", 0, b.expand.output, b.shortcut.filter ? b.shortcut.output : input, none);
    if (b.shortcut.filter)
        release(b.shortcut.output);
    op("relu_", 0, b.expand.output, none, none);
    return b;
}

static tensor backward_block(const bottleneck *b, tensor gradient) {
    tensor skip = backward_relu(gradient, b->expand.output);
    gradient = backward(&b->expand, skip, true);
    if (b->shortcut.filter)
        skip = backward(&b->shortcut, skip, false);
    gradient = backward(&b->spatial, backward_relu(gradient, b->spatial.output), false);
    gradient = backward(&b->reduce, backward_relu(gradient, b->reduce.output), false);
    op("add_", 0, gradient, skip, none);
    release(skip);
    return gradient;
}

static void train(void) {
    static const size_t depths[] = {3, 4, 6, 3};
    bottleneck blocks[16], *next = blocks;
    parameter_count = 0;
    layer stem =
        forward(op("randn", activation_bytes(3, 224), none, none, none), 147, 64, 112, true);
    tensor indices = op("max_pool", 4 * activation_bytes(64, 56), stem.output, none, none);
    tensor pooled = op("gather", activation_bytes(64, 56), indices, none, none), x = pooled;
    for (size_t stage = 0, channels = 64, side = 56; stage < EBB_LENGTH(depths); stage++)
        for (size_t i = 0; i < depths[stage]; i++) {
            *next = forward_block(x, channels, 64U << stage, side, 56U >> stage);
            x = next++->expand.output;
            channels = 256U << stage;
            side = 56U >> stage;
        }
    tensor gradient = op("loss_backward", x.size_bytes, x, none, none);
    while (next > blocks)
        gradient = backward_block(--next, gradient);
    release(pooled);
    tensor unpooled = op("max_pool_backward", stem.output.size_bytes, gradient, indices, none);
    release(gradient);
    release(indices);
    release(backward(&stem, backward_relu(unpooled, stem.output), false));
    release(stem.input);
    for (parameter *p = parameters; p < parameters + parameter_count; p++) {
        op("add_", 0, p->momentum, p->gradient, none);
        op("add_", 0, p->weight, p->momentum, none);
        release(p->gradient);
    }
}

int main(int argc, char **argv) {
    CUcontext context;
    CUevent began, ended;
    if (argc != 3)
        fail("reading BATCH and STEPS");
    batch = strtoul(argv[1], NULL, 10);
    CALL(cuInit(0));
    CALL(cuDevicePrimaryCtxRetain(&context, 0));
    CALL(cuCtxSetCurrent(context));
    CALL(cuModuleLoadData(&module, "any image"));
    CALL(cuEventCreate(&began, 0));
    CALL(cuEventCreate(&ended, 0));
    attached = ebb_cuda_attach();
    for (unsigned long steps = strtoul(argv[2], NULL, 10); steps; steps--) {
        float ms;
        CALL(cuEventRecord(began, NULL));
        train();
        ebb_step();
        CALL(cuEventRecord(ended, NULL));
        CALL(cuEventSynchronize(ended));
        CALL(cuEventElapsedTime(&ms, began, ended));
        printf("%.0f\n", 1e6 * ms);
    }
    return 0;
}
