#include "tensor.h"

#include "recipes.h"

CUstream streams[STREAMS];

static CUevent events[STREAMS];

/* follows[s][t] is the last op of stream t that stream s has waited for. */
static uint64_t follows[STREAMS][STREAMS];

/* Stream 2 is a blocking stream for every other seed, to cover the legacy stream's implicit waits.
 */
void open_streams(void) {
    for (int s = 0; s < STREAMS; s++) {
        bool blocking = s == 2 && opt.seed % 2;
        if (s != MAIN || opt.own_stream)
            CU(cuStreamCreate, &streams[s], blocking ? CU_STREAM_DEFAULT : CU_STREAM_NON_BLOCKING);
        CU(cuEventCreate, &events[s], CU_EVENT_DISABLE_TIMING);
    }
}

void close_streams(void) {
    for (int s = 0; s < STREAMS; s++) {
        if (streams[s])
            CU(cuStreamDestroy_v2, streams[s]);
        CU(cuEventDestroy_v2, events[s]);
    }
}

/* What is captured runs on the stream that replays it, which does the waiting. */
static void wait_for(int stream, const uint64_t *ops) {
    for (int other = 0; stream != CAPTURE && other < CAPTURE; other++)
        if (ops[other] > follows[stream][other]) {
            CU(cuEventRecord, events[other], streams[other]);
            CU(cuStreamWaitEvent, streams[stream], events[other], 0);
            follows[stream][other] = follows[other][other];
        }
}

static void use(int stream, tensor *used, bool writes) {
    wait_for(stream, writes ? used->used : used->written);
    used->used[stream] = ++follows[stream][stream];
    if (writes)
        used->written[stream] = used->used[stream];
    if (ebb.attached && stream != used->home && stream != CAPTURE)
        ebb.ebb_cuda_use_on(as_pointer(used->memory.address), stream_for_ebbtide(streams[stream]));
}

void drop(tensor *dropped) {
    if (!dropped->memory.address)
        return;
    if (release_needs_order(&dropped->memory))
        wait_for(dropped->home, dropped->used);
    release(&dropped->memory);
    *dropped = (tensor){0};
}

/* Any of the tensors may be NULL. Returns whether it has allocated `out`. */
static bool begin(const char *name, int stream, tensor *out, tensor *a, tensor *b) {
    tensor *const named[] = {a, b, out};
    ebb_access accesses[3];
    size_t count = 0;
    for (int i = 0; i < 3; i++)
        if (named[i] && named[i]->memory.address) {
            use(stream, named[i], named[i] == out);
            accesses[count++] =
                (ebb_access){as_pointer(named[i]->memory.address), i < 2 ? EBB_READ : EBB_WRITE};
        }
    if (ebb.attached)
        ebb.ebb_cuda_op_begin(
            &(ebb_cuda_op){name, NULL, stream_for_ebbtide(streams[stream]), accesses, count});
    if (!out || out->memory.address)
        return false;
    *out = (tensor){allocate(out->memory.size, streams[stream]), .home = stream};
    use(stream, out, true);
    return true;
}

static void end(void) {
    if (ebb.attached)
        ebb.ebb_cuda_op_end();
}

static uint32_t words_of(const tensor *of) {
    return (uint32_t)(of->memory.size / 4);
}

static fold_arguments arguments_of(const tensor *out, const tensor *a, const tensor *b,
                                   uint32_t salt) {
    return (fold_arguments){out->memory.address,
                            a->memory.address,
                            b->memory.address,
                            words_of(out),
                            words_of(a),
                            words_of(b),
                            salt};
}

void fold(const char *name, int stream, tensor *out, tensor *a, tensor *b, uint32_t salt) {
    bool allocated = begin(name, stream, out, a, b);
    run_replayable(&(replayable_work){FOLD_WORK, arguments_of(out, a, b, salt), streams[stream]},
                   allocated);
    end();
}

/* A framework cannot declare such a kernel's blocks, so it opens no op for it. */
void fold_hidden(launch_way way, tensor *table, tensor *out, tensor *a, uint32_t salt) {
    fold_arguments arguments = arguments_of(out, out, a, salt);
    if (way == BY_TABLE)
        upload(MAIN, table, &arguments);
    use(MAIN, a, false);
    use(MAIN, out, true);
    if (way == BY_TABLE)
        launch_fold_from_table(table->memory.address, streams[MAIN]);
    else
        launch_fold_unseen(&arguments, streams[MAIN]);
}

void fill(int stream, tensor *out, uint32_t value) {
    bool allocated = begin("fill", stream, out, NULL, NULL);
    run_replayable(
        &(replayable_work){FILL_WORK, arguments_of(out, out, out, value), streams[stream]},
        allocated);
    end();
}

void copy(int stream, tensor *out, tensor *from) {
    bool allocated = begin("copy", stream, out, from, NULL);
    run_replayable(&(replayable_work){COPY_WORK, arguments_of(out, from, from, 0), streams[stream]},
                   allocated);
    end();
}

void upload(int stream, tensor *out, const void *from) {
    begin("upload", stream, out, NULL, NULL);
    CU(cuMemcpyHtoDAsync_v2, out->memory.address, from, out->memory.size, streams[stream]);
    end();
}

void download(int stream, void *to, tensor *from) {
    begin("download", stream, NULL, from, NULL);
    CU(cuMemcpyDtoHAsync_v2, to, from->memory.address, from->memory.size, streams[stream]);
    end();
}

void replay(int stream, CUgraphExec graph, tensor *const *tensors, size_t count) {
    for (size_t i = 0; i < count; i++)
        use(stream, tensors[i], true);
    CU(cuGraphLaunch, graph, streams[stream]);
}
