/* The conformance program's tensors and ops. Streams are numbered, and wait for each other only
 * where the data requires it, so the program never hides a wait that ebbtide lacks. */
#ifndef CONFORMANCE_TENSOR_H
#define CONFORMANCE_TENSOR_H

#include "allocator.h"
#include "options.h"

/* The last is only for capturing. */
enum { MAIN = 0, CAPTURE = MOST_STREAMS, STREAMS };

typedef struct {
    allocation memory; /* its address is 0 for no tensor */
    int home;
    uint64_t written[STREAMS], used[STREAMS]; /* the number of the last such op on each stream */
} tensor;

extern CUstream streams[STREAMS];

void open_streams(void);
void close_streams(void);

/* A tensor that is given only a size gets its memory inside the op that first writes it. */
static inline tensor sized(size_t size) {
    return (tensor){.memory.size = size};
}

void drop(tensor *dropped);

typedef enum { BY_TABLE, UNSEEN } launch_way;

void fold(const char *name, int stream, tensor *out, tensor *a, tensor *b, uint32_t salt);
void fill(int stream, tensor *out, uint32_t value);
void copy(int stream, tensor *out, tensor *from);
void upload(int stream, tensor *out, const void *from);
void download(int stream, void *to, tensor *from);

/* Folds `a` into `out` on the main stream, with neither among the arguments that ebbtide can see.
 * For BY_TABLE, the arguments are put in `table`. */
void fold_hidden(launch_way way, tensor *table, tensor *out, tensor *a, uint32_t salt);

/* Replays a graph that reads and writes the tensors. It is no op, and names nothing. */
void replay(int stream, CUgraphExec graph, tensor *const *tensors, size_t count);

#endif
