/* Cases that block one stream until others have finished some later work, as an early receive does.
 * The blocker is the work that waits, and $BLOCKER picks it: "value", "receive", "grouped receive"
 * or "kernel". */
#include "doubles/nccl/nccl.h"
#include "edge_cases.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { STEPS = 5, WEIGHTS = 4, LONGER_THAN_TIMEOUT_US = 800000 };

static _Atomic uint32_t releases;
static uint32_t holds, *flag;
static nccl_comm *comm;
static CUstream sender;
static CUfunction spin_kernel;
static CUdeviceptr message; /* in host memory */

static bool holding_by(const char *what) {
    const char *blocker = getenv("BLOCKER");
    return strstr(blocker ? blocker : "value", what);
}

static int is_released(const void *arguments) {
    return releases >= *(const uint32_t *)arguments;
}

static void prepare(void) {
    static const cuda_double_param layout[] = {{0, sizeof holds}};
    CUmodule module;
    cuda_double_control()->define(&(cuda_double_kernel){"spin", NULL, layout, 1, 0});
    cuda_double_control()->hold("spin", is_released);
    OK(cuModuleLoadData(&module, "any image"));
    OK(cuModuleGetFunction(&spin_kernel, module, "spin"));
    setenv("NCCL_DOUBLE_RECEIVE_WAITS", "1", 1);
    OK(ncclCommInitRank(&comm, 2, (nccl_id){""}, 0));
    OK(cuMemAllocHost((void **)&flag, 3 * sizeof *flag));
    message = (uintptr_t)(flag + 1);
    sender = new_stream();
    OK(cuMemsetD32Async((uintptr_t)flag, 0, 3, sender));
    OK(cuStreamSynchronize(sender));
}

static void hold(CUstream stream) {
    holds++;
    if (holding_by("grouped"))
        OK(ncclGroupStart());
    if (holding_by("receive"))
        OK(ncclRecv(message + sizeof *flag, 1, NCCL_BYTE, 1, comm, stream));
    else if (holding_by("kernel"))
        OK(cuLaunchKernel(spin_kernel, 1, 1, 1, 1, 1, 1, 0, stream, (void *[]){&holds}, NULL));
    else
        OK(cuStreamWaitValue32(stream, (uintptr_t)flag, holds, CU_STREAM_WAIT_VALUE_GEQ));
    if (holding_by("grouped"))
        OK(ncclGroupEnd());
}

/* A receive needs a call to the driver, and the others do not. */
static void release(void) {
    if (holding_by("receive"))
        OK(ncclSend(message, 1, NCCL_BYTE, 1, comm, sender));
    __atomic_store_n(flag, ++releases, __ATOMIC_SEQ_CST);
}

static void finish_then_release(CUstream stream) {
    OK(cuStreamSynchronize(stream));
    release();
    OK(cuCtxSynchronize());
}

static void run_op(const char *name, void (*kernel)(CUdeviceptr, uint32_t, CUstream),
                   CUdeviceptr block, uint32_t value, CUstream stream) {
    ebb_access access = {(void *)(uintptr_t)block, EBB_WRITE};
    ebb_cuda_op_begin(&(ebb_cuda_op){name, NULL, stream, &access, 1});
    kernel(block, value, stream);
    ebb_cuda_op_end();
}

static CUdeviceptr make_on(CUstream stream, uint32_t value) {
    CUdeviceptr block = take(stream);
    run_op("make", fill, block, value, stream);
    return block;
}

static void use_on(CUstream stream, CUdeviceptr block, uint32_t value) {
    run_op("use", check, block, value, stream);
}

static bool surprised_by(const char *what, uint32_t step) {
    const char *surprise = getenv("SURPRISE");
    return step == 2 && surprise && strcmp(surprise, what) == 0;
}

/* Each step posts a receive, trains, reads its loss, and only then lets the receive end. */
static void early_receive(void) {
    static const char *const names[WEIGHTS] = {"first", "second", "third", "fourth"};
    CUstream side = new_stream();
    CUdeviceptr weights[WEIGHTS];
    prepare();
    for (uint32_t i = 0; i < WEIGHTS; i++)
        weights[i] = make(i);
    for (uint32_t step = 0; step < STEPS; step++) {
        CUdeviceptr scratch = make_on(side, 50);
        if (holding_by("kernel")) /* which could be using any block of its stream's */
            give(scratch);
        hold(side);
        if (surprised_by("freed", step))
            use_on(side, scratch, 50);
        if (!holding_by("kernel"))
            give(scratch);
        CUdeviceptr buffer = take(side);
        run_op("receive", fill, buffer, 100 + step, side);
        if (surprised_by("freed", step))
            give(buffer);
        for (uint32_t i = 0; i < WEIGHTS; i++) {
            CUdeviceptr brief = make(200);
            use(names[i], weights[i], i);
            give(brief);
            if (i == 1 && surprised_by("early use", step))
                use("again", weights[0], 0);
        }
        finish_then_release(NULL);
        if (!surprised_by("freed", step)) {
            use("received", buffer, 100 + step);
            give(buffer);
        }
        ebb_step();
    }
}

/* The memory was last used before the blocker, so reusing it waits only for that use. */
static void used_before(void) {
    CUstream side = new_stream();
    prepare();
    CUdeviceptr freed = make_on(side, 1), evicted = make_on(side, 2);
    use_on(side, freed, 1);
    use_on(side, evicted, 2);
    hold(side);
    give(freed);
    CUdeviceptr first = make(3), second = make(4);
    use("use", first, 3);
    use("use", second, 4);
    finish_then_release(NULL);
    use("use", evicted, 2);
}

/* Small blocks share pages with one that was freed while its work was held up. */
static void freed_behind(void) {
    CUstream side = new_stream();
    prepare();
    CUdeviceptr freed = make_on(side, 1);
    hold(side);
    use_on(side, freed, 1);
    give(freed);
    for (int i = 0; i < 300; i++) {
        void *small;
        if (ebb_cuda_alloc(0, 1000, NULL, &small) != EBB_CUDA_SERVED)
            break;
        OK(cuMemsetD8Async((uintptr_t)small, 9, 1000, NULL));
        if (i % 2)
            ebb_cuda_free(small);
    }
    use("use", make(2), 2);
    ebb_cuda_trim();
    finish_then_release(NULL);
}

static CUevent record(CUstream stream) {
    CUevent event;
    OK(cuEventCreate(&event, CU_EVENT_DISABLE_TIMING));
    OK(cuEventRecord(event, stream));
    return event;
}

static void follow(CUstream waiter, CUstream stream) {
    CUevent event = record(stream);
    OK(cuStreamWaitEvent(waiter, event, 0));
    OK(cuEventDestroy(event));
}

/* The blocker reaches the stream that frees through an event. */
static void through_an_event(void) {
    CUstream side = new_stream(), third = new_stream();
    prepare();
    CUdeviceptr freed = make(1), idle = make(2);
    OK(cuCtxSynchronize());
    hold(side);
    follow(NULL, side);
    use("use", freed, 1);
    give(freed);
    use_on(third, make_on(third, 3), 3);
    use_on(third, idle, 2);
    finish_then_release(third);
}

/* A block is first used on another stream than its own, with nothing to order the two. Its bytes
 * were another block's, whose last use is held up. */
static void unexpected_stream(void) {
    CUstream side = new_stream();
    prepare();
    CUdeviceptr freed = make(1);
    hold(NULL);
    use("use", freed, 1);
    give(freed);
    run_op("fill", fill, take(NULL), 2, side);
    release();
}

/* A stream skips the wait for a freed block's last use. It then waits for an event between the
 * blocker and that use, which makes the skipped wait safe but does not replace it. */
static void reached_later(void) {
    CUstream side = new_stream();
    prepare();
    CUdeviceptr own = make_on(side, 5), freed = make(1);
    hold(NULL);
    CUevent between = record(NULL);
    use("use", freed, 1);
    give(freed);
    CUdeviceptr taken = take(NULL);
    use_on(side, own, 5);
    OK(cuStreamWaitEvent(side, between, 0));
    run_op("fill", fill, taken, 2, side);
    release();
}

static void held_from_the_start(void) {
    prepare();
    hold(new_stream());
    CUdeviceptr first = make(1);
    use("use", make(2), 2);
    use("use", first, 1);
    finish_then_release(NULL);
}

/* A fence on the legacy stream would make the second blocking stream wait for the first. */
static void blocking_streams(void) {
    CUstream held, working;
    prepare();
    OK(cuStreamCreate(&held, CU_STREAM_DEFAULT));
    OK(cuStreamCreate(&working, CU_STREAM_DEFAULT));
    CUdeviceptr freed = make(1), idle = make_on(CU_STREAM_PER_THREAD, 2);
    hold(held);
    give(freed);
    use_on(working, make_on(working, 3), 3);
    use_on(working, make_on(working, 4), 4);
    finish_then_release(working);
    use("use", idle, 2);
}

/* A blocking stream waits for a blocker on the legacy stream. Its flags cannot be read during its
 * capture, so ebbtide must read them when the capture ends. */
static void first_used_in_a_capture(void) {
    CUstream captured, third = new_stream();
    CUgraph graph;
    prepare();
    OK(cuStreamCreate(&captured, CU_STREAM_DEFAULT));
    CUdeviceptr freed = make(1), idle = make(2);
    OK(cuCtxSynchronize());
    OK(cuStreamBeginCapture(captured, CU_STREAM_CAPTURE_MODE_GLOBAL));
    ebb_cuda_op_begin(&(ebb_cuda_op){.name = "captured", .stream = captured});
    OK(cuMemsetD32Async(message, 0, 1, captured));
    ebb_cuda_op_end();
    OK(cuStreamEndCapture(captured, &graph));
    hold(NULL);
    use_on(captured, freed, 1);
    give(freed);
    use_on(third, make_on(third, 3), 3);
    use_on(third, idle, 2);
    finish_then_release(third);
}

static void *release_later(void *unused) {
    usleep(LONGER_THAN_TIMEOUT_US);
    release();
    return unused;
}

/* The blocked work's blocks fill the budget. Once it has ended, the others are fetched. */
static void budget_held(void) {
    CUstream side = new_stream();
    prepare();
    CUdeviceptr held = make_on(side, 1);
    hold(side);
    use_on(side, held, 1);
    CUdeviceptr first = make(2), second = make(3);
    use("use", first, 2);
    give(first);
    use("use", make(4), 4);
    finish_then_release(NULL);
    use("use", second, 3);
    use("use", held, 1);
}

/* A block's copy out is behind a blocker when the program uses it, unlike in the recording. The
 * blocker ends only after that use has been queued. */
static void used_while_leaving(void) {
    prepare();
    for (uint32_t step = 0; step < STEPS; step++) {
        bool surprised = surprised_by("early use", step);
        if (surprised)
            hold(NULL);
        CUdeviceptr saved = make(step), brief = make(100);
        if (surprised) {
            use("early", saved, step);
            release();
        }
        give(brief);
        use("saved", saved, step);
        give(saved);
        ebb_step();
    }
}

/* Slow work is not blocked work: if there is no other memory, ebbtide waits for it. */
static void merely_slow(void) {
    CUstream side = new_stream(), other = new_stream();
    pthread_t thread;
    prepare();
    CUdeviceptr first = make_on(side, 1), second = make_on(other, 2);
    hold(side);
    follow(other, side);
    use_on(side, first, 1);
    use_on(other, second, 2);
    pthread_create(&thread, NULL, release_later, NULL);
    use("use", make(3), 3);
    pthread_join(thread, NULL);
    OK(cuCtxSynchronize());
    use("use", first, 1);
}

static void do_nothing(void *unused) {
    (void)unused;
}

static void *signal_then_release(void *streams) {
    CUstream first = ((CUstream *)streams)[0], second = ((CUstream *)streams)[1];
    usleep(LONGER_THAN_TIMEOUT_US);
    OK(cuCtxSetCurrent(first_context));
    follow(second, first);
    OK(cuLaunchHostFunc(second, do_nothing, NULL));
    release();
    return NULL;
}

/* One thread waits for the memory of held work. The thread that will release it first records an
 * event, waits for it, and queues a host function. */
static void events_meanwhile(void) {
    CUstream side = new_stream(), others[] = {new_stream(), new_stream()};
    pthread_t thread;
    prepare();
    CUdeviceptr held = make_on(side, 1);
    hold(side);
    use_on(side, held, 1);
    pthread_create(&thread, NULL, signal_then_release, others);
    use("use", make(2), 2);
    pthread_join(thread, NULL);
    use_on(side, held, 1);
}

static CUstream reader_stream;
static _Atomic bool reading;

static void note_read(dbl_call_note *note) {
    reading |= strstr(note->name, "cuMemcpyDtoH") != NULL;
}

static void *read_back(void *block) {
    uint32_t word = 0;
    OK(cuCtxSetCurrent(first_context));
    OK(cuMemcpyDtoHAsync(&word, *(CUdeviceptr *)block, sizeof word, reader_stream));
    EXPECT(word == 1);
    return NULL;
}

/* Another thread's read of a held stream stays in the driver. */
static void reader_waits(void) {
    pthread_t thread;
    prepare();
    reader_stream = new_stream();
    CUdeviceptr read = make_on(reader_stream, 1), idle = make(2);
    hold(reader_stream);
    observe_calls(note_read);
    pthread_create(&thread, NULL, read_back, &read);
    while (!reading)
        usleep(1000);
    use("use", make(3), 3);
    use("use", idle, 2);
    finish_then_release(NULL);
    pthread_join(thread, NULL);
}

/* No wait can be added to work during a capture. */
static void use_beside_a_capture(CUstream stream, CUdeviceptr block, uint32_t value) {
    CUstream captured = new_stream();
    CUgraph graph;
    pthread_t thread;
    pthread_create(&thread, NULL, release_later, NULL);
    OK(cuStreamBeginCapture(captured, CU_STREAM_CAPTURE_MODE_THREAD_LOCAL));
    check(block, value, stream);
    OK(cuStreamEndCapture(captured, &graph));
    pthread_join(thread, NULL);
}

static void captured_while_arriving(void) {
    CUstream side = new_stream();
    prepare();
    for (uint32_t step = 0; step < STEPS; step++) {
        CUdeviceptr saved = make(step), brief = make(100);
        if (surprised_by("capture", step))
            hold(NULL);
        give(brief);
        use("saved", saved, step);
        if (surprised_by("capture", step))
            use_beside_a_capture(side, saved, step);
        give(saved);
        ebb_step();
    }
}

/* A block's copy in is held up, and a kernel on a second stream reads the block by an address that
 * its arguments do not show. $SURPRISE says how it could have that address. */
static void hidden_while_arriving(void) {
    CUstream side = new_stream();
    CUfunction unknown;
    CUmodule module;
    prepare();
    OK(cuModuleLoadData(&module, "any image"));
    OK(cuModuleGetFunction(&unknown, module, "of unknown parameters"));
    for (uint32_t step = 0; step < STEPS; step++) {
        bool surprised = step == 2 && getenv("SURPRISE");
        CUdeviceptr saved = make(step + 1), brief = make(100);
        if (surprised) {
            OK(cuStreamSynchronize(NULL));
            hold(NULL);
        }
        give(brief);
        use("saved", saved, step + 1);
        if (surprised_by("escaped", step))
            ebb_escape((void *)(uintptr_t)saved);
        if (surprised_by("scanned", step))
            check(saved, step + 1, NULL);
        if (surprised_by("kept", step))
            ebb_cuda_keep((void *)(uintptr_t)saved);
        if (surprised) /* which leaves the plan */
            OK(cuLaunchKernel(unknown, 1, 1, 1, 1, 1, 1, 0,
                              surprised_by("opaque", step) ? side : NULL, (void *[]){&step}, NULL));
        if (surprised_by("kept", step))
            ebb_cuda_op_begin(&(ebb_cuda_op){.name = "hidden"});
        if (surprised)
            check_hidden(saved, step + 1, side);
        if (surprised_by("kept", step))
            ebb_cuda_op_end();
        if (surprised) {
            release();
            OK(cuStreamSynchronize(side));
        }
        give(saved);
        ebb_step();
    }
}

/* A blocker ends at once, and the work behind it lasts until a second stream has been given the
 * bytes that it uses. If $SURPRISE is "third", the blocker is a third stream's. */
static void long_after_a_blocker(void) {
    CUstream side = new_stream(), third = surprised_by("third", 2) ? new_stream() : NULL;
    prepare();
    CUdeviceptr weight = make(9);
    for (uint32_t step = 0; step < STEPS; step++) {
        uint32_t no_wait = 0, until = releases + 1;
        use("weight", weight, 9);
        OK(cuLaunchKernel(spin_kernel, 1, 1, 1, 1, 1, 1, 0, third, (void *[]){&no_wait}, NULL));
        if (third)
            follow(NULL, third);
        CUdeviceptr activation = make(step);
        ebb_access access = {(void *)(uintptr_t)activation, EBB_READ};
        ebb_cuda_op_begin(&(ebb_cuda_op){"layers", .accesses = &access, .count = 1});
        OK(cuLaunchKernel(spin_kernel, 1, 1, 1, 1, 1, 1, 0, NULL, (void *[]){&until}, NULL));
        check(activation, step, NULL);
        ebb_cuda_op_end();
        give(activation);
        if (step == 0) /* attaching the plan waits for all work that is not behind a blocker */
            release();
        CUdeviceptr batch = make_on(side, 7);
        if (step > 0)
            release();
        follow(NULL, side);
        use("batch", batch, 7);
        give(batch);
        OK(cuStreamSynchronize(NULL));
        ebb_step();
    }
}

/* As in sharded training, a collective's buffer is freed while the next collective is held up. With
 * $SURPRISE, something behind that one uses the buffer unseen: an op, or the end of a group. */
static void between_collectives(void) {
    CUstream side = new_stream();
    prepare();
    CUdeviceptr weight = make(9), inbox = make(0);
    for (uint32_t step = 0; step < STEPS; step++) {
        use("weight", weight, 9);
        CUdeviceptr buffer = make(step);
        follow(side, NULL);
        OK(ncclAllReduce(buffer, buffer, BLOCK_BYTES, NCCL_BYTE, 0, comm, side));
        follow(NULL, side);
        if (surprised_by("group", step)) {
            OK(ncclGroupStart());
            OK(ncclAllReduce(buffer, buffer, BLOCK_BYTES, NCCL_BYTE, 0, comm, side));
        }
        OK(ncclRecv(inbox, 1, NCCL_BYTE, 1, comm, side));
        if (surprised_by("group", step))
            OK(ncclGroupEnd());
        if (surprised_by("op", step)) {
            ebb_cuda_op_begin(&(ebb_cuda_op){.name = "hidden"});
            check_hidden(buffer, step, side);
            ebb_cuda_op_end();
        }
        if (surprised_by("op", step) || surprised_by("group", step)) {
            OK(ncclAllReduce(inbox, inbox, 1, NCCL_BYTE, 0, comm, side));
        }
        give(buffer);
        CUdeviceptr next = make(7);
        use("next", next, 7);
        give(next);
        finish_then_release(NULL);
        ebb_step();
    }
}

/* Swaps go on behind a blocker of the main stream's, while a second stream reads the weights: one
 * that arrived before the blocker, which must not wait for it, or one that arrives after. */
static void held_on_plan(void) {
    static const char *const names[WEIGHTS] = {"first", "second", "third", "fourth"};
    CUstream side = new_stream();
    CUdeviceptr weights[WEIGHTS];
    prepare();
    for (uint32_t i = 0; i < WEIGHTS; i++)
        weights[i] = make(i);
    OK(cuCtxSynchronize());
    for (uint32_t step = 0; step < STEPS; step++) {
        bool before = surprised_by("before", step), after = surprised_by("after", step);
        for (uint32_t i = 0; i < WEIGHTS; i++) {
            uint32_t last = (i + WEIGHTS - 1) % WEIGHTS, read = before ? last : i;
            ebb_access both[] = {{(void *)(uintptr_t)weights[last], EBB_READ},
                                 {(void *)(uintptr_t)weights[i], EBB_READ}};
            ebb_cuda_op_begin(&(ebb_cuda_op){names[i], .accesses = both, .count = 2});
            check(weights[last], last, NULL);
            check(weights[i], i, NULL);
            if (i == 1 && (before || after))
                hold(NULL);
            ebb_cuda_op_end();
            if (i == 2 && (before || after))
                use_on(side, weights[read], read);
            if (i == 2 && before)
                OK(cuStreamSynchronize(side));
            if (i == 2 && (before || after))
                release();
        }
        ebb_step();
    }
}

/* With no framework, a kernel that is held up may use any older block, through a pointer in
 * memory. Younger ones can still be moved. */
static void plain_receive(void) {
    CUstream side = new_stream(), working = new_stream();
    CUdeviceptr old, blocks[3];
    prepare();
    OK(cuMemAllocAsync(&old, BLOCK_BYTES, side));
    fill(old, 9, side);
    hold(side);
    check_hidden(old, 9, side);
    for (uint32_t i = 0; i < 3; i++) {
        OK(cuMemAllocAsync(&blocks[i], BLOCK_BYTES, working));
        fill(blocks[i], i, working);
    }
    for (uint32_t i = 0; i < 3; i++) {
        check(blocks[i], i, working);
        OK(cuMemFreeAsync(blocks[i], working));
    }
    finish_then_release(working);
}

/* Another GPU's work on a block is held up, as a third context is destroyed. */
static void held_peer(void) {
    CUcontext doomed, reader;
    CUdeviceptr block, other;
    pthread_t thread;
    prepare();
    OK(cuMemAlloc(&block, BLOCK_BYTES));
    fill(block, 1, NULL);
    OK(cuCtxSynchronize());
    OK(cuCtxCreate(&doomed, NULL, 0, 0));
    OK(cuCtxCreate(&reader, NULL, 0, 1));
    OK(cuCtxEnablePeerAccess(first_context, 0));
    load_kernels();
    hold(NULL);
    check(block, 1, NULL);
    OK(cuCtxSetCurrent(first_context));
    pthread_create(&thread, NULL, release_later, NULL);
    OK(cuCtxDestroy(doomed));
    OK(cuMemAlloc(&other, BLOCK_BYTES));
    pthread_join(thread, NULL);
    OK(cuCtxSetCurrent(reader));
}

static _Atomic bool launching;

static void stall_launch(dbl_call_note *note) {
    if (note->leaving || !note->symbol || strcmp(note->symbol, "fill") != 0 || launching)
        return;
    launching = true;
    usleep(LONGER_THAN_TIMEOUT_US / 8);
}

static void *fill_elsewhere(void *block) {
    OK(cuCtxSetCurrent(first_context));
    run_op("fill", fill, *(CUdeviceptr *)block, 7, NULL);
    return NULL;
}

/* With no blocker at all, one thread evicts a block while another is launching a kernel on it. */
static void stalled_op(void) {
    CUdeviceptr block = make(1);
    pthread_t thread;
    observe_calls(stall_launch);
    pthread_create(&thread, NULL, fill_elsewhere, &block);
    while (!launching)
        usleep(1000);
    make(2);
    pthread_join(thread, NULL);
    use("use", block, 7);
}

/* Seeded. Three streams make, use and free blocks of their own. Partway, one is held up, and goes
 * on queueing work on two blocks at most until the others have finished. */
static void held_at_random(void) {
    enum { STREAMS = 3, BLOCKS = 3, ACTS = 60 };
    CUstream streams[STREAMS] = {NULL, new_stream(), new_stream()};
    CUdeviceptr blocks[STREAMS][BLOCKS] = {0};
    uint32_t values[STREAMS][BLOCKS] = {0};
    unsigned seed = (unsigned)cuda_double_setting("SEED", 1);
    int held = rand_r(&seed) % STREAMS, from = rand_r(&seed) % (ACTS / 2), allowed = 2;
    prepare();
    for (int act = 0; act < ACTS; act++) {
        int s = rand_r(&seed) % STREAMS, b = rand_r(&seed) % BLOCKS, kind = rand_r(&seed) % 3;
        bool frees = blocks[s][b] && kind == 0;
        if (act == from)
            hold(streams[held]);
        if (act >= from && s == held && !frees && allowed-- <= 0)
            continue;
        if (!blocks[s][b])
            blocks[s][b] = make_on(streams[s], values[s][b] = act);
        else if (frees)
            give(blocks[s][b]);
        else
            use_on(streams[s], blocks[s][b], values[s][b]);
        blocks[s][b] = frees ? 0 : blocks[s][b];
    }
    OK(cuStreamSynchronize(streams[(held + 1) % STREAMS]));
    finish_then_release(streams[(held + 2) % STREAMS]);
    for (int s = 0; s < STREAMS; s++)
        for (int b = 0; b < BLOCKS; b++)
            if (blocks[s][b])
                use_on(streams[s], blocks[s][b], values[s][b]);
}

const edge_case blocker_cases[] = {
    {"early-receive", early_receive},
    {"used-before", used_before},
    {"freed-behind", freed_behind},
    {"through-an-event", through_an_event},
    {"blocking-streams", blocking_streams},
    {"first-used-in-a-capture", first_used_in_a_capture},
    {"budget-held", budget_held},
    {"used-while-leaving", used_while_leaving},
    {"merely-slow", merely_slow},
    {"reader-waits", reader_waits},
    {"held-on-plan", held_on_plan},
    {"captured-while-arriving", captured_while_arriving},
    {"unexpected-stream", unexpected_stream},
    {"reached-later", reached_later},
    {"events-meanwhile", events_meanwhile},
    {"hidden-while-arriving", hidden_while_arriving},
    {"long-after-a-blocker", long_after_a_blocker},
    {"between-collectives", between_collectives},
    {"held-from-the-start", held_from_the_start},
    {"stalled-op", stalled_op},
    {"held-at-random", held_at_random},
    {0},
};

const edge_case plain_blocker_cases[] = {
    {"plain-receive", plain_receive},
    {"held-peer", held_peer},
    {0},
};
