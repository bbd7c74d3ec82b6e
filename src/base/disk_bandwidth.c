/* Measures the read and write bandwidth of the swap directory, for planning swaps of CPU memory. */
#include "base/numbers.h"
#include "base/swap_file.h"

#include <errno.h>
#include <pthread.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum { PIECE_BYTES = 4 << 20, PIECES = 8, SMALL_BYTES = 16 << 10, PASS_LIMIT_NS = 150000000 };

typedef struct {
    const ebb_swap_file *file;
    ebb_direction way;
    char *memory;
    uint64_t offset_bytes, size_bytes;
    size_t count;     /* of pieces to copy; then of those that there was time for */
    int64_t piece_ns; /* the median */
    int cause;
} timed_pass;

static void *run_pass(void *argument) {
    timed_pass *p = argument;
    int64_t times_ns[PIECES], began_ns = ebb_now_ns(), now_ns = began_ns;
    size_t done = 0;
    do {
        p->cause = ebb_swap_file_copy(p->file, p->way, p->memory,
                                      p->offset_bytes + done * PIECE_BYTES, p->size_bytes);
        times_ns[done] = ebb_now_ns() - now_ns;
        now_ns += times_ns[done];
    } while (++done < p->count && !p->cause && now_ns - began_ns < PASS_LIMIT_NS);
    p->count = done;
    p->piece_ns = ebb_median(times_ns, done) + 1;
    return NULL;
}

static uint64_t rate_of(const timed_pass *p) {
    return (uint64_t)((double)p->size_bytes * 1e9 / (double)p->piece_ns) + 1;
}

static int measure(const ebb_swap_file *file, char *memory, ebb_link *link) {
    uint64_t random = 0; /* so that a file system that compresses gains nothing */
    for (size_t i = 0; i < PIECE_BYTES / sizeof random; i++)
        ((uint64_t *)memory)[i] = ebb_random(&random);
    timed_pass out = {file, EBB_OUT, memory, 0, PIECE_BYTES, .count = PIECES};
    run_pass(&out); /* allocates the disk space, which a steady step need not */
    if (!out.cause)
        run_pass(&out);
    if (out.cause)
        return out.cause;
    timed_pass in = {file, EBB_IN, memory + PIECE_BYTES, 0, PIECE_BYTES, .count = out.count},
               small = in;
    small.size_bytes = SMALL_BYTES;
    run_pass(&in);
    run_pass(&small);
    *link =
        (ebb_link){{rate_of(&out), rate_of(&in)}, {rate_of(&out), rate_of(&in)}, small.piece_ns};

    pthread_t thread;
    out.offset_bytes = (uint64_t)PIECES * PIECE_BYTES;
    run_pass(&out);
    if (!out.cause && pthread_create(&thread, NULL, run_pass, &out) == 0) {
        run_pass(&in);
        pthread_join(thread, NULL);
        link->duplex_bytes_per_s[EBB_OUT] = EBB_MIN(rate_of(&out), link->bytes_per_s[EBB_OUT]);
        link->duplex_bytes_per_s[EBB_IN] = EBB_MIN(rate_of(&in), link->bytes_per_s[EBB_IN]);
    }
    return out.cause ? out.cause : in.cause;
}

ebb_status ebb_measure_disk_bandwidth(ebb_link *link, ebb_error *err) {
    ebb_swap_file file;
    EBB_TRY(ebb_swap_file_open(&file, err));
    size_t size_bytes = (size_t)2 * PIECE_BYTES;
    char *memory =
        mmap(NULL, size_bytes, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    int cause = memory == MAP_FAILED ? errno : measure(&file, memory, link);
    if (memory != MAP_FAILED)
        munmap(memory, size_bytes);
    close(file.fd);
    return cause ? ebb_fail(err, EBB_IO, "cannot measure the speed of the swap file in %s: %s",
                            ebb_swap_directory(), strerror(cause))
                 : EBB_OK;
}
