/* One rank of a job, quickly: one_rank LAYERS KIB [STEPS [ENDING [LEND]]].
 *
 * Each step makes a block of KIB for each layer and uses them again in reverse. It exits with 1 if
 * a byte is wrong or a lent block has moved. With ENDING, it raises that signal halfway through its
 * last step. With LEND, each step also lends a block to work that ends after one layer, or in every
 * LEND-th step after all. With $MEET, it waits after its first step for a second process to get as
 * far, at the FIFO of that name. */
#include "ebbtide/ebbtide.h"

#include <fcntl.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

enum { MAX_LAYERS = 64, WEIGHT_BYTES = 40000, OP_NS = 300000 };

static void begin(const char *name, const void *weights, const void *block) {
    ebb_op_begin(name, (ebb_access[]){{weights, EBB_READ_WRITE}, {block, EBB_READ}}, block ? 2 : 1);
    nanosleep(&(struct timespec){0, OP_NS}, NULL);
}

static int is_on_disk(const void *address) {
    FILE *maps = fopen("/proc/self/maps", "re");
    char line[4096], *rest;
    int found = 0;
    while (maps && fgets(line, sizeof line, maps))
        found |= strtoull(line, &rest, 16) <= (uintptr_t)address &&
                 (uintptr_t)address < strtoull(rest + 1, NULL, 16) && strstr(line, "ebbtide-swap");
    if (maps)
        fclose(maps);
    return found;
}

/* Whichever comes first reads, and opening either end waits for the other. */
static void meet(const char *fifo) {
    int first = open("first to meet", O_CREAT | O_EXCL, 0600) >= 0;
    if (open(fifo, first ? O_RDONLY : O_WRONLY) < 0)
        exit(2);
}

static int argument(int argc, char **argv, int index, int otherwise) {
    return index < argc ? (int)strtol(argv[index], NULL, 10) : otherwise;
}

int main(int argc, char **argv) {
    int layers = argument(argc, argv, 1, 8), steps = argument(argc, argv, 3, 5);
    int late = argument(argc, argv, 5, 0);
    size_t size_bytes = (size_t)argument(argc, argv, 2, 256) << 10;
    if (layers < 1 || layers > MAX_LAYERS)
        return 2;
    char *weights = ebb_alloc(WEIGHT_BYTES), *blocks[MAX_LAYERS];
    for (int step = 0; step < steps; step++) {
        char *lent = late ? ebb_alloc(2 * size_bytes) : NULL;
        if (lent)
            ebb_lend(lent, 2 * size_bytes);
        for (int i = 0; i < layers; i++) {
            begin("forward", weights, i ? blocks[i - 1] : NULL);
            blocks[i] = ebb_alloc(size_bytes);
            memset(blocks[i], step + i, size_bytes);
            ebb_op_end();
            if (lent && i == (step % late == late - 1 ? layers - 1 : 0)) {
                if (is_on_disk(lent + size_bytes))
                    return 1;
                ebb_take_back(lent, 2 * size_bytes);
                ebb_free(lent);
            }
        }
        if (step == steps - 1)
            raise(argument(argc, argv, 4, 0));
        for (int i = layers; i-- > 0;) {
            begin("backward", weights, blocks[i]);
            if (blocks[i][0] != (char)(step + i) ||
                memcmp(blocks[i], blocks[i] + 1, size_bytes - 1) != 0)
                return 1;
            ebb_op_end();
            ebb_free(blocks[i]);
        }
        ebb_step();
        const char *fifo = step == 0 ? getenv("MEET") : NULL;
        if (fifo)
            meet(fifo);
    }
    ebb_free(weights);
    return 0;
}
