/* A CUDA program whose output must be the same with and without ebbtide, on a GPU or on the driver
 * double. */
#include "base/numbers.h"
#include "job.h"
#include "kernels.h"
#include "tensor.h"

#include <pthread.h>
#include <stdio.h>

/* The host waits for the device only when this many digests have piled up. */
enum { RING = 50 };

static uint32_t (*digests)[DIGEST_WORDS];
static pthread_barrier_t turn;

static void *run_backward_passes(void *unused) {
    CU(cuCtxSetCurrent, cu.context);
    for (uint64_t step = 0; step < opt.steps; step++) {
        pthread_barrier_wait(&turn);
        backward();
        pthread_barrier_wait(&turn);
    }
    return unused;
}

static void print_checksums(uint64_t first_step, uint64_t count) {
    CU(cuStreamSynchronize, streams[MAIN]);
    if (cu.the_double)
        cu.the_double->host_access(digests, count * sizeof *digests, 0);
    for (uint64_t i = 0; i < count; i++) {
        uint64_t checksum = 0;
        for (int word = 0; word < DIGEST_WORDS; word++)
            checksum = ebb_mix(checksum + digests[i][word]);
        printf("step %lu %016lx\n", first_step + i, checksum);
    }
    fflush(stdout);
}

static void print_counters(uint64_t step) {
    cuda_double_counters count;
    if (!cu.the_double)
        fatal("--counters needs the driver double");
    cu.the_double->count(&count);
    fprintf(stderr,
            "{\"step\": %lu, \"device_bytes\": %lu, \"host_bytes\": %lu, \"events\": %lu, "
            "\"streams\": %lu, \"mappings\": %lu, \"records\": %lu, \"maps\": %lu}\n",
            step, count.device_bytes, count.host_bytes, count.events, count.streams, count.mappings,
            count.records, cu.the_double->calls("cuMemMap"));
}

static void train(void) {
    for (uint64_t step = 0; step < opt.steps; step++) {
        forward(step);
        if (opt.backward_thread) {
            pthread_barrier_wait(&turn);
            pthread_barrier_wait(&turn);
        } else {
            backward();
        }
        update(digests[step % RING]);
        if (ebb.attached)
            ebb.ebb_step();
        if ((step + 1) % RING == 0 || step + 1 == opt.steps)
            print_checksums(step - step % RING, step % RING + 1);
        if (opt.counters_every && (step + 1) % opt.counters_every == 0)
            print_counters(step + 1);
    }
}

int main(int argc, char **argv) {
    parse_options(argc, argv);
    open_allocator();
    open_driver();
    load_kernels();
    open_streams();
    CU(cuMemHostAlloc, (void **)&digests, RING * sizeof *digests, 0);
    open_job();

    pthread_t thread;
    bool threaded = opt.backward_thread;
    if (threaded && (pthread_barrier_init(&turn, NULL, 2) ||
                     pthread_create(&thread, NULL, run_backward_passes, NULL)))
        fatal("cannot start a thread");
    train();
    if (threaded)
        pthread_join(thread, NULL);

    CU(cuCtxSynchronize, );
    close_job();
    CU(cuCtxSynchronize, );
    close_allocator();
    close_streams();
    CU(cuMemFreeHost, digests);
    return 0;
}
