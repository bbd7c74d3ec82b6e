/* prefetch_queue STEPS DEPTH [KEPT...]: fetches batches DEPTH steps ahead, never frees those of the
 * steps KEPT, and prints a checksum. */
#include <ebbtide/ebbtide.h>

#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { BATCH_BYTES = 2 << 20, MAX_BATCHES = 100 };

static unsigned char *fetch(int number) {
    ebb_op_begin("fetch", NULL, 0);
    unsigned char *batch = ebb_alloc(BATCH_BYTES);
    if (!batch)
        exit(1);
    memset(batch, number, BATCH_BYTES);
    ebb_op_end();
    return batch;
}

static int number_in(const char *text) {
    return (int)strtol(text, NULL, 10);
}

int main(int argc, char **argv) {
    if (argc < 3)
        return 2;
    int steps = number_in(argv[1]), depth = number_in(argv[2]);
    if (depth < 0 || steps + depth > MAX_BATCHES)
        return 2;
    static unsigned char *batches[MAX_BATCHES];
    unsigned long sum = 0;
    for (int step = 0, fetched = 0; step < steps; step++) {
        for (; fetched <= step + depth; fetched++)
            batches[fetched] = fetch(fetched);
        ebb_op_begin("train", &(ebb_access){batches[step], EBB_READ}, 1);
        for (size_t i = 0; i < BATCH_BYTES; i += 512)
            sum = sum * 31 + batches[step][i];
        ebb_op_end();
        bool kept = false;
        for (int i = 3; i < argc; i++)
            kept |= number_in(argv[i]) == step;
        if (!kept)
            ebb_free(batches[step]);
        ebb_step();
    }
    printf("%lx\n", sum);
    return 0;
}
