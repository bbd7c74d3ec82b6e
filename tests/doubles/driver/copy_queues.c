/* The two PCIe copy queues, in simulated time. A copy is timed as it is queued, so one that could
 * start before earlier copies goes first only if it would not delay them. */
#include "scheduler.h"

enum { MOST_SPANS = 4096 };

/* A queue is busy with one stream's copies. */
typedef struct {
    uint64_t start_ns, end_ns;
    uint32_t stream;
} span;

typedef EBB_VEC(span) queue;
static queue queues[DBL_DEVICES][2]; /* out, and in */

/* The first span that ends after a time. */
static size_t span_after(const queue *q, uint64_t ns) {
    size_t i = q->count;
    while (i && q->at[i - 1].end_ns > ns)
        i--;
    return i;
}

static uint64_t duration_ns(const dbl_record *copy, uint64_t start_ns) {
    bool in = copy->to == DBL_DEVICE;
    const queue *other = &queues[copy->device][!in];
    size_t i = span_after(other, start_ns);
    double rate = (double)(in ? dbl_config.link_in_bytes_per_s : dbl_config.link_bytes_per_s);
    if (i < other->count && other->at[i].start_ns <= start_ns)
        rate *= (double)dbl_config.duplex_percent / 100;
    return dbl_config.latency_ns + (uint64_t)((double)copy->bytes * 1e9 / rate);
}

static void insert(queue *q, size_t i, span added) {
    if (i && q->at[i - 1].stream == added.stream && q->at[i - 1].end_ns == added.start_ns) {
        q->at[i - 1].end_ns = added.end_ns;
        return;
    }
    EBB_RESERVE(*q, q->count + 1);
    memmove(&q->at[i + 1], &q->at[i], (q->count++ - i) * sizeof(span));
    q->at[i] = added;
    if (q->count == MOST_SPANS) {
        q->count /= 2;
        memcpy(q->at, &q->at[q->count], q->count * sizeof(span));
    }
}

void dbl_queue_copy(const dbl_stream *stream, dbl_record *copy) {
    queue *q = &queues[copy->device][copy->to == DBL_DEVICE];
    uint64_t ready_ns = copy->start_ns, start_ns = ready_ns;
    size_t i = span_after(q, ready_ns);
    for (; i < q->count && start_ns + duration_ns(copy, start_ns) > q->at[i].start_ns; i++)
        start_ns = q->at[i].end_ns;
    copy->start_ns = start_ns;
    copy->end_ns = start_ns + duration_ns(copy, start_ns);
    insert(q, i, (span){copy->start_ns, copy->end_ns, stream->id});
    if (start_ns > ready_ns && (stream->implicit || stream->has_kernels)) {
        dbl_count.delayed_copies++;
        dbl_count.copy_delay_ns += start_ns - ready_ns;
    }
}
