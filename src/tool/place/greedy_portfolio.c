/* No one pass is best on every trace, so several run. The lowest wins, and the earliest in the list
 * breaks a tie. A pass is cut off only once it cannot win, so the winner does not depend on which
 * thread is faster. */
#include "tool/place/greedy_portfolio.h"

#include "base/parallel.h"
#include "tool/place/greedy_pass.h"
#include "tool/place/item_order.h"

#include <pthread.h>
#include <string.h>

static const struct {
    ebb_greedy_pass *pass;
    const char *keys;
} heuristics[] = {
    {ebb_skyline_fit, "UTWZ"}, {ebb_skyline_fit, "UAW"}, {ebb_first_fit, "Z"},
    {ebb_best_fit, "Z"},       {ebb_first_fit, "UTZW"},  {ebb_skyline_fit, "WZ"},
    {ebb_skyline_fit, "UZW"},  {ebb_first_fit, "TWZ"},   {ebb_first_fit, "UAW"},
};

/* The first batch, which includes SmartPool's passes, always runs. The rest are skipped if the
 * height is within 0.01% of the lower bound. */
enum { FIRST_BATCH = 5, HEURISTICS = EBB_LENGTH(heuristics), NEAR_BOUND_DIVISOR = 10000 };
enum { MAX_PARALLEL_SPANS = 2000000 }; /* since each pass needs some 100 bytes a span */
enum { GRACE_NS = 500000000, GRACE_NS_PER_SPAN = 8000 };

typedef struct {
    ebb_reduced_problem *problem;
    size_t first; /* the first heuristic of this batch */
    ebb_cutoff cutoffs[HEURISTICS];
    pthread_mutex_t lock; /* guards the problem's placement and the ceilings */
} portfolio;

static void submit_result(portfolio *all, size_t index, uint64_t height_bytes,
                          const uint64_t *offsets_bytes) {
    ebb_reduced_problem *p = all->problem;
    pthread_mutex_lock(&all->lock);
    if (height_bytes <= all->cutoffs[index].ceiling_bytes) {
        p->height_bytes = height_bytes;
        memcpy(p->offsets_bytes, offsets_bytes, p->packing.items.count * sizeof *offsets_bytes);
        uint64_t lower_bytes = height_bytes > p->bound_bytes ? height_bytes - 1 : 0;
        for (size_t i = 0; i < HEURISTICS; i++)
            all->cutoffs[i].ceiling_bytes = i < index ? height_bytes : lower_bytes;
    }
    pthread_mutex_unlock(&all->lock);
}

static void run(void *context, size_t job) {
    portfolio *all = context;
    size_t index = all->first + job;
    const ebb_reduced_problem *p = all->problem;
    if (ebb_is_cut_off(&all->cutoffs[index], p->bound_bytes, 0))
        return;
    uint32_t *order = ebb_order_items(&p->packing, heuristics[index].keys);
    uint64_t *offsets_bytes = EBB_NEW(uint64_t, p->packing.items.count);
    uint64_t height_bytes =
        heuristics[index].pass(&p->packing, order, &all->cutoffs[index], offsets_bytes);
    if (height_bytes != EBB_NO_HEIGHT)
        submit_result(all, index, EBB_MAX(height_bytes, p->bound_bytes), offsets_bytes);
    free(offsets_bytes);
    free(order);
}

static void run_batch(portfolio *all, size_t first, size_t end) {
    all->first = first;
    if (all->problem->packing.spans.count <= MAX_PARALLEL_SPANS)
        ebb_parallel(end - first, run, all);
    else
        for (size_t job = 0; job < end - first; job++)
            run(all, job);
}

/* The first pass may run past the deadline. Only items with several spans can make it slow, so only
 * then does it get a time limit. */
static int64_t first_deadline_ns(const ebb_packing *packing, int64_t deadline_ns) {
    if (packing->spans.count == packing->items.count)
        return INT64_MAX;
    int64_t grace_end_ns =
        ebb_now_ns() + GRACE_NS + GRACE_NS_PER_SPAN * (int64_t)packing->spans.count;
    return EBB_MAX(deadline_ns, grace_end_ns);
}

static void place_without_gaps(ebb_reduced_problem *p) {
    ebb_packing hulls = {.length = p->packing.length};
    EBB_EACH (item, p->packing.items) {
        EBB_PUSH(hulls.items,
                 {item->size_bytes, item->alignment_bytes, (uint32_t)hulls.spans.count, 1});
        EBB_PUSH(hulls.spans, ebb_item_hull(&p->packing, item));
    }
    uint32_t *order = ebb_order_items(&hulls, heuristics[0].keys);
    uint64_t height_bytes =
        ebb_skyline_fit(&hulls, order, &(ebb_cutoff){EBB_NO_HEIGHT, INT64_MAX}, p->offsets_bytes);
    p->height_bytes = EBB_MAX(height_bytes, p->bound_bytes);
    free(order);
    ebb_packing_free(&hulls);
}

void ebb_place_greedily(ebb_reduced_problem *problem, const ebb_effort *effort) {
    portfolio all = {problem, .lock = PTHREAD_MUTEX_INITIALIZER};
    for (size_t i = 0; i < HEURISTICS; i++)
        all.cutoffs[i] = (ebb_cutoff){EBB_NO_HEIGHT, effort->deadline_ns};
    all.cutoffs[0].deadline_ns = first_deadline_ns(&problem->packing, effort->deadline_ns);
    run_batch(&all, 0, FIRST_BATCH);
    if (problem->height_bytes == EBB_NO_HEIGHT)
        place_without_gaps(problem);
    uint64_t near_bytes = problem->bound_bytes + problem->bound_bytes / NEAR_BOUND_DIVISOR;
    if (effort->greedy_only || problem->height_bytes <= EBB_MAX(near_bytes, effort->target_bytes))
        return;
    run_batch(&all, FIRST_BATCH, HEURISTICS);
}
