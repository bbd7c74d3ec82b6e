#include "tool/trace/paging_time.h"

#include "base/numbers.h"

typedef struct {
    const ebb_paging_wait *waits; /* sorted and disjoint */
    int64_t *before_ns;           /* for each, the sum of the earlier ones */
    size_t count;
} wait_list;

static int by_begin_time(const void *left, const void *right) {
    return EBB_COMPARE(((const ebb_paging_wait *)left)->begin_ns,
                       ((const ebb_paging_wait *)right)->begin_ns);
}

/* Trims each wait to the part after earlier waits and after the GPU work that had started. Returns
 * how many waits remain. */
static size_t make_disjoint(const ebb_gpu_trace *gpu, ebb_paging_wait *waits, size_t count) {
    EBB_VEC(ebb_paging_wait) busy = {0};
    EBB_EACH (work, gpu->work)
        EBB_PUSH(busy, {work->start_ns, work->end_ns});
    EBB_SORT(busy, by_begin_time);
    qsort(waits, count, sizeof *waits, by_begin_time);
    size_t kept = 0;
    int64_t from_ns = 0;
    for (size_t i = 0, next = 0; i < count; i++) {
        for (; next < busy.count && busy.at[next].begin_ns < waits[i].end_ns; next++)
            from_ns = EBB_MAX(from_ns, busy.at[next].end_ns);
        ebb_paging_wait rest = {EBB_MAX(from_ns, waits[i].begin_ns), waits[i].end_ns};
        if (rest.begin_ns < rest.end_ns) {
            waits[kept++] = rest;
            from_ns = rest.end_ns;
        }
    }
    free(busy.at);
    return kept;
}

static void shift_time(const wait_list *c, int64_t *time_ns) {
    size_t begun = 0;
    for (size_t end = c->count; begun < end;) {
        size_t middle = begun + (end - begun) / 2;
        if (c->waits[middle].begin_ns < *time_ns)
            begun = middle + 1;
        else
            end = middle;
    }
    if (begun)
        *time_ns = EBB_MAX(*time_ns, c->waits[begun - 1].end_ns) - c->before_ns[begun];
}

void ebb_trace_remove_paging_time(ebb_trace *trace, ebb_paging_wait *waits, size_t count) {
    if (!count)
        return;
    wait_list c = {waits, EBB_NEW(int64_t, count + 1), make_disjoint(&trace->gpu, waits, count)};
    for (size_t i = 0; i < c.count; i++)
        c.before_ns[i + 1] = c.before_ns[i] + (waits[i].end_ns - waits[i].begin_ns);
    trace->paging_ns += c.before_ns[c.count];
    EBB_EACH (event, trace->events)
        shift_time(&c, &event->time_ns);
    EBB_EACH (work, trace->gpu.work) {
        shift_time(&c, &work->start_ns);
        shift_time(&c, &work->end_ns);
    }
    EBB_EACH (range, trace->gpu.ranges) {
        shift_time(&c, &range->begin_ns);
        shift_time(&c, &range->end_ns);
    }
    EBB_EACH (usage, trace->gpu.usage)
        shift_time(&c, &usage->time_ns);
    EBB_EACH (pause, trace->pauses.list) {
        shift_time(&c, &pause->begin_ns);
        shift_time(&c, &pause->end_ns);
    }
    free(c.before_ns);
}
