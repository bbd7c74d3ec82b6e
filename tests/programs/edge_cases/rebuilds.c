/* Cases whose only plan within the budget drops a block and rebuilds it. In step $STEP (by default
 * one that is past the checks), the program does what its recording did not show:
 *   $ROUTE    reaches $TARGET ("result" or "source") in one of the ways in rebuild_routes.c, and
 *             writes it if $WRITES is set
 *   $WHEN     is the moment of that: "first", "early", "dropped" or "rebuilt"
 *   $SURPRISE is one of the others, below */
#include "rebuilds.h"

#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

enum { STEPS = 8, USUAL_SURPRISE_STEP = 4, SCRATCH_BYTES = 4096 };

typedef enum { FIRST, EARLY, DROPPED, REBUILT } moment;

typedef struct {
    CUdeviceptr out, a, b, scratch, workspace;
    uint32_t size_bytes, offset;
} sum_arguments;

typedef struct {
    sum_arguments arguments;
    CUstream stream;
} sum_recipe;

CUstream step_stream, other_stream;
CUevent after_original;
CUfunction probe_kernel;
uniform_tensor workspace;
ebb_cuda_origin running_code = EBB_CUDA_OWN;

static CUfunction sum_kernel, spin_kernel;
static uint32_t words[BLOCK_BYTES / sizeof(uint32_t)];
static _Atomic uint32_t holds, releases, live_recipes;
static uint32_t step;

static bool is_set(const char *name, const char *value) {
    const char *set = getenv(name);
    return set && strcmp(set, value) == 0;
}

static bool is_surprise_step(void) {
    const char *chosen = getenv("STEP");
    return step == (chosen ? strtoul(chosen, NULL, 10) : USUAL_SURPRISE_STEP);
}

static bool surprised_by(const char *what) {
    return is_surprise_step() && is_set("SURPRISE", what);
}

static void write_value(CUdeviceptr address, uint32_t size_bytes, uint32_t value) {
    for (size_t i = 0; i < size_bytes / sizeof *words; i++)
        words[i] = value;
    cuda_double_control()->write(address, words, size_bytes);
}

void run_probe(const probe_arguments *a) {
    CUdeviceptr address = a->hidden ? ~a->tensor.address : a->tensor.address;
    cuda_double_control()->read(address, words, a->tensor.size_bytes);
    for (size_t i = 0; i < a->tensor.size_bytes / sizeof *words; i++)
        EXPECT(words[i] == a->tensor.value);
    if (a->next != a->tensor.value)
        write_value(address, a->tensor.size_bytes, a->next);
}

static void probe_body(const void *arguments) {
    run_probe(arguments);
}

static void peek_body(const void *arguments) {
    cuda_double_control()->read(*(const CUdeviceptr *)arguments, words, sizeof *words);
}

static void sum_body(const void *arguments) {
    const sum_arguments *sum = arguments;
    uint32_t a, b;
    cuda_double_control()->read(sum->a, &a, sizeof a);
    cuda_double_control()->read(sum->b, &b, sizeof b);
    if (sum->workspace) {
        write_value(sum->scratch, SCRATCH_BYTES, a);
        write_value(sum->workspace, SCRATCH_BYTES, 0);
    }
    write_value(sum->out, sum->size_bytes, a + b + sum->offset);
}

static int is_released(const void *arguments) {
    return releases >= *(const uint32_t *)arguments;
}

CUfunction new_kernel(const char *name, void (*body)(const void *), size_t argument_bytes) {
    CUmodule module;
    CUfunction kernel;
    cuda_double_control()->define(
        &(cuda_double_kernel){name, body, &(cuda_double_param){0, argument_bytes}, 1, 0});
    OK(cuModuleLoadData(&module, "any image"));
    OK(cuModuleGetFunction(&kernel, module, name));
    return kernel;
}

void launch_with(CUfunction kernel, void *argument, CUstream stream) {
    CUlaunchAttribute dependent = {.id = CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION,
                                   .value.programmaticStreamSerializationAllowed = 1};
    CUlaunchConfig config = {1, 1, 1, 1, 1, 1, 0, stream, &dependent, 1};
    OK(cuLaunchKernelEx(&config, kernel, &argument, NULL));
}

void probe(const uniform_tensor *tensor, uint32_t next, bool hidden, CUstream stream) {
    probe_arguments arguments = {*tensor, next, hidden};
    arguments.tensor.address = hidden ? ~tensor->address : tensor->address;
    launch_with(probe_kernel, &arguments, stream);
}

static void begin(const char *name, const uniform_tensor *tensor, ebb_mode mode, CUstream stream) {
    ebb_cuda_op_begin(
        &(ebb_cuda_op){name, NULL, stream, &(ebb_access){pointer_to(tensor), mode}, 1});
}

void probe_in_op(const char *name, const uniform_tensor *tensor, uint32_t next, CUstream stream) {
    begin(name, tensor, next == tensor->value ? EBB_READ : EBB_READ_WRITE, stream);
    probe(tensor, next, false, stream);
    ebb_cuda_op_end();
}

void order_after(CUstream waiter, CUstream stream) {
    CUevent event;
    OK(cuEventCreate(&event, CU_EVENT_DISABLE_TIMING));
    OK(cuEventRecord(event, stream));
    OK(cuStreamWaitEvent(waiter, event, 0));
    OK(cuEventDestroy(event));
}

static void hold(CUstream stream) {
    launch_with(spin_kernel, &(uint32_t){++holds}, stream);
}

static void release_holds(void) {
    releases = holds;
}

static uniform_tensor new_tensor(uint32_t size_bytes, uint32_t value, CUstream stream) {
    void *served;
    uniform_tensor made = {0, size_bytes, value};
    if (ebb_cuda_alloc(0, size_bytes, stream, &served) == EBB_CUDA_SERVED)
        return (uniform_tensor){(uintptr_t)served, size_bytes, value};
    OK(cuMemAlloc(&made.address, size_bytes));
    ebb_cuda_note_alloc(0, pointer_to(&made), size_bytes, stream);
    return made;
}

/* A block that is kept for a replay must look as freed as any other. */
static void free_tensor(const uniform_tensor *tensor) {
    size_t size_bytes = ebb_cuda_find(pointer_to(tensor), NULL);
    EXPECT(ebb_cuda_free(pointer_to(tensor)) == size_bytes);
    EXPECT(!ebb_cuda_find(pointer_to(tensor), NULL) && !ebb_cuda_free(pointer_to(tensor)));
    ebb_cuda_note_free(pointer_to(tensor));
}

static uniform_tensor load(uint32_t size_bytes, uint32_t value, CUstream stream) {
    uniform_tensor made = new_tensor(size_bytes, value, stream);
    begin("load", &made, EBB_WRITE, stream);
    OK(cuMemsetD32Async(made.address, value, size_bytes / sizeof value, stream));
    ebb_cuda_op_end();
    return made;
}

/* Allocates the result and, with a workspace, a temporary, as a framework's operator does. */
static CUdeviceptr compute_sum(sum_arguments arguments, CUstream stream) {
    arguments.out = new_tensor(arguments.size_bytes, 0, stream).address;
    if (arguments.workspace)
        arguments.scratch = new_tensor(SCRATCH_BYTES, 0, stream).address;
    launch_with(sum_kernel, &arguments, stream);
    give(arguments.scratch);
    return arguments.out;
}

static int replay_sum(void *context) {
    sum_recipe recipe = *(sum_recipe *)context;
    if (surprised_by("fails"))
        return 1;
    recipe.arguments.a = (uintptr_t)ebb_replay_address((void *)(uintptr_t)recipe.arguments.a);
    recipe.arguments.b = (uintptr_t)ebb_replay_address((void *)(uintptr_t)recipe.arguments.b);
    recipe.arguments.offset = surprised_by("differs") || surprised_by("differs while held");
    EXPECT(ebb_cuda_free((void *)(uintptr_t)compute_sum(recipe.arguments, recipe.stream)) ==
           recipe.arguments.size_bytes);
    return 0;
}

static void release_recipe(void *context) {
    live_recipes--;
    ebb_cuda_find(pointer_to(&workspace), NULL); /* it would hang under the library's lock */
    free(context);
}

/* Each of these makes an op that must not be replayed, although it offers to be. */
static void break_promise(sum_arguments *arguments, const uniform_tensor *unnamed) {
    if (surprised_by("unnamed input"))
        arguments->b = unnamed->address;
    if (surprised_by("other memory")) {
        begin(NULL, &(uniform_tensor){(uintptr_t)words, 0, 0}, EBB_READ, step_stream);
        ebb_cuda_op_end();
    }
    if (surprised_by("two streams"))
        launch_with(spin_kernel, &(uint32_t){0}, other_stream);
    if (surprised_by("calls a hook")) {
        running_code = EBB_CUDA_FOREIGN;
        launch_with(spin_kernel, &(uint32_t){0}, step_stream);
        running_code = EBB_CUDA_OWN;
    }
}

static uniform_tensor sum(const uniform_tensor *a, const uniform_tensor *b, CUstream stream,
                          CUdeviceptr with_workspace) {
    sum_arguments arguments = {0, a->address, b->address, 0, with_workspace, BLOCK_BYTES, 0};
    ebb_access inputs[] = {{pointer_to(a), EBB_READ}, {pointer_to(b), EBB_READ}};
    ebb_cuda_op_begin(
        &(ebb_cuda_op){"sum", NULL, stream, inputs, surprised_by("unnamed input") ? 1 : 2});
    bool wanted = ebb_cuda_op_offer_recipe();
    break_promise(&arguments, b);
    uniform_tensor result = {compute_sum(arguments, stream), BLOCK_BYTES, a->value + b->value};
    begin(NULL, &result, EBB_WRITE, stream);
    ebb_cuda_op_end();
    sum_recipe *recipe = wanted ? malloc(sizeof *recipe) : NULL;
    if (recipe) {
        *recipe = (sum_recipe){arguments, stream};
        live_recipes++;
        ebb_cuda_op_set_recipe(&(ebb_recipe){replay_sum, release_recipe, recipe});
    }
    ebb_cuda_op_end();
    return result;
}

static const access_route *chosen_route(void) {
    const access_route *route = access_routes;
    while (route->name && !is_set("ROUTE", route->name))
        route++;
    EXPECT(route->name || !getenv("ROUTE"));
    return route->name && is_surprise_step() ? route : NULL;
}

static moment chosen_moment(void) {
    return is_set("WHEN", "first")     ? FIRST
           : is_set("WHEN", "early")   ? EARLY
           : is_set("WHEN", "rebuilt") ? REBUILT
                                       : DROPPED;
}

/* An address that is shared early is used once the result has been dropped. */
static void follow_route(moment now, bool in_op, uniform_tensor *result, uniform_tensor *source) {
    const access_route *route = chosen_route();
    uniform_tensor *target = is_set("TARGET", "source") ? source : result;
    moment chosen = chosen_moment();
    if (!route || in_op != route->in_op)
        return;
    if (route->share && now == chosen)
        route->share(target);
    if (now == (chosen == REBUILT ? REBUILT : DROPPED)) {
        uint32_t next = target->value + (getenv("WRITES") ? 1000 : 0);
        route->touch(target, next);
        target->value = next;
    }
}

static void fork_and_free(const uniform_tensor *result) {
    pid_t child = fork();
    if (!child)
        _exit(ebb_cuda_free(pointer_to(result)) != BLOCK_BYTES);
    int status;
    EXPECT(waitpid(child, &status, 0) == child && status == 0);
}

/* The other stream's read is all that lets the step's stream go on. */
static void wait_for_reader(const uniform_tensor *result) {
    uint32_t *flag;
    OK(cuMemAllocHost((void **)&flag, sizeof *flag));
    *flag = 0;
    OK(cuStreamWaitValue32(step_stream, (uintptr_t)flag, 1, CU_STREAM_WAIT_VALUE_GEQ));
    OK(cuStreamWaitEvent(other_stream, after_original, 0));
    probe_in_op("read", result, result->value, other_stream);
    OK(cuStreamSynchronize(other_stream));
    __atomic_store_n(flag, 1, __ATOMIC_SEQ_CST);
}

static void surprise_while_dropped(const uniform_tensor *result, const uniform_tensor *filler) {
    if (surprised_by("fork"))
        fork_and_free(result);
    if (surprised_by("value wait"))
        wait_for_reader(result);
    if (surprised_by("destroyed stream")) {
        CUstream next = new_stream();
        order_after(next, step_stream);
        OK(cuStreamDestroy(step_stream));
        step_stream = next;
    }
    if (surprised_by("reset")) {
        OK(cuDevicePrimaryCtxReset(0));
        EXPECT(!live_recipes);
        exit(0);
    }
    if (surprised_by("busy pages")) {
        order_after(other_stream, step_stream);
        hold(other_stream);
        probe_in_op("read", filler, filler->value, other_stream);
    }
    if (surprised_by("read while held")) {
        hold(step_stream);
        probe_in_op("read", result, result->value, step_stream);
    }
    if (surprised_by("unseen")) {
        CUfunction peek = new_kernel("peek", peek_body, sizeof result->address);
        OK(cuda_double_control()->launch_unseen(peek, step_stream,
                                                (void *[]){(void *)&result->address}));
        exit(0);
    }
    if (is_surprise_step() && (getenv("HELD") || is_set("SURPRISE", "differs while held")))
        hold(step_stream);
}

static void run_step(void) {
    uniform_tensor freed = load(PAGE_BYTES, step, step_stream);
    uniform_tensor source = load(PAGE_BYTES, 100, step_stream), result = {0};
    follow_route(FIRST, false, &result, &source);
    result = sum(&freed, &source, step_stream, workspace.address);
    probe_in_op("forward", &result, result.value, step_stream);
    OK(cuEventRecord(after_original, step_stream));
    free_tensor(&freed);
    follow_route(EARLY, false, &result, &source);
    if (surprised_by("held before the drop"))
        hold(step_stream);
    if (surprised_by("held reader")) {
        order_after(other_stream, step_stream);
        hold(other_stream);
        probe_in_op("read", &result, result.value, other_stream);
    }

    uniform_tensor filler = load(BLOCK_BYTES, 200, step_stream);
    follow_route(DROPPED, false, &result, &source);
    begin("peak", &filler, EBB_READ, step_stream);
    follow_route(DROPPED, true, &result, &source);
    probe(&filler, filler.value, false, step_stream);
    ebb_cuda_op_end();
    surprise_while_dropped(&result, &filler);
    free_tensor(&filler);

    if (!surprised_by("unused"))
        probe_in_op("backward", &result, result.value, step_stream);
    follow_route(REBUILT, false, &result, &source);
    if (surprised_by("busy pages") || surprised_by("held reader"))
        OK(cuStreamSynchronize(step_stream));
    release_holds();
    free_tensor(&result);
    probe_in_op("update", &source, source.value, step_stream);
    free_tensor(&source);
}

static ebb_cuda_origin report_origin(void) {
    return running_code;
}

static void prepare(void) {
    ebb_use_recipes();
    ebb_cuda_set_origin_callback(report_origin);
    probe_kernel = new_kernel("probe", probe_body, sizeof(probe_arguments));
    sum_kernel = new_kernel("sum", sum_body, sizeof(sum_arguments));
    spin_kernel = new_kernel("spin", NULL, sizeof(uint32_t));
    cuda_double_control()->hold("spin", is_released);
    step_stream = getenv("PER_THREAD") ? CU_STREAM_PER_THREAD : new_stream();
    other_stream = new_stream();
    OK(cuEventCreate(&after_original, CU_EVENT_DISABLE_TIMING));
}

static void one_rebuild(void) {
    cuda_double_counters warm = {0}, last;
    uint64_t maps = 0;
    prepare();
    workspace = new_tensor(SCRATCH_BYTES, 0, step_stream);
    prepare_routes();
    for (step = 0; step < STEPS; step++) {
        if (step == STEPS - 1)
            maps = cuda_double_control()->calls("cuMemMap");
        if (step == 1)
            cuda_double_control()->count(&warm);
        run_step();
        ebb_cuda_end_step_on(0);
        ebb_step();
    }
    cuda_double_control()->count(&last);
    EXPECT(!live_recipes);
    EXPECT(!getenv("STEADY") || (maps == cuda_double_control()->calls("cuMemMap") &&
                                 last.host_bytes == warm.host_bytes));
}

/* Two results on two streams take turns on the same frames. Their replays free nothing, so
 * no other wait hides a missing one. */
static void two_rebuilds(void) {
    prepare();
    for (step = 0; step < STEPS; step++) {
        uniform_tensor a = load(PAGE_BYTES, step, step_stream);
        uniform_tensor b = load(PAGE_BYTES, 100, other_stream);
        uniform_tensor first = sum(&a, &a, step_stream, 0);
        probe_in_op("forward", &first, first.value, step_stream);
        OK(cuEventRecord(after_original, step_stream));
        if (surprised_by("held"))
            hold(other_stream);
        uniform_tensor second = sum(&b, &b, other_stream, 0);
        probe_in_op("side forward", &second, second.value, other_stream);
        probe_in_op("backward", &first, first.value, step_stream);
        release_holds();
        if (surprised_by("read elsewhere")) {
            OK(cuStreamWaitEvent(other_stream, after_original, 0));
            probe_in_op("read", &first, first.value, other_stream);
        }
        free_tensor(&first);
        probe_in_op("side backward", &second, second.value, other_stream);
        free_tensor(&second);
        free_tensor(&a);
        free_tensor(&b);
        ebb_step();
    }
}

const edge_case rebuild_cases[] = {
    {"one-rebuild", one_rebuild},
    {"two-rebuilds", two_rebuilds},
    {0},
};
