/* No one pass is best on every trace, so several race. The lowest wins, and the earliest in the
 * list breaks a tie. A pass is cut off only once it cannot win, so the winner does not depend on
 * which thread is faster. */
#include "tool/place/greedy_portfolio.h"

#include "base/parallel.h"
#include "tool/place/greedy_pass.h"
#include "tool/place/item_order.h"

#include <pthread.h>
#include <string.h>

static const struct {
    ebb_greedy_pass *pass;
    const char *keys;
} recipes[] = {
    {ebb_skyline_fit, "UTWZ"}, {ebb_skyline_fit, "UAW"}, {ebb_first_fit, "Z"},
    {ebb_best_fit, "Z"},       {ebb_first_fit, "UTZW"},  {ebb_skyline_fit, "WZ"},
    {ebb_skyline_fit, "UZW"},  {ebb_first_fit, "TWZ"},   {ebb_first_fit, "UAW"},
};

/* The first few, which include SmartPool's, always run. The others are spared when the height is
 * within a hair of the bound. */
enum { FEW_RECIPES = 5, RECIPES = EBB_LENGTH(recipes), HAIRS = 10000 };
enum { MAX_RACING_SPANS = 2000000 }; /* since each pass needs some 100 bytes a span */
enum { GRACE_NS = 500000000, GRACE_NS_A_SPAN = 8000 };

typedef struct {
    ebb_reduced_problem *problem;
    size_t first; /* of the recipes in this heat */
    ebb_cutoff cutoffs[RECIPES];
    pthread_mutex_t lock; /* of the problem's placement, and of lowering a ceiling */
} race;

static void offer(race *r, size_t index, uint64_t height_bytes, const uint64_t *offsets_bytes) {
    ebb_reduced_problem *p = r->problem;
    pthread_mutex_lock(&r->lock);
    if (height_bytes <= r->cutoffs[index].ceiling_bytes) {
        p->height_bytes = height_bytes;
        memcpy(p->offsets_bytes, offsets_bytes, p->packing.items.count * sizeof *offsets_bytes);
        uint64_t lower_bytes = height_bytes > p->bound_bytes ? height_bytes - 1 : 0;
        for (size_t i = 0; i < RECIPES; i++)
            r->cutoffs[i].ceiling_bytes = i < index ? height_bytes : lower_bytes;
    }
    pthread_mutex_unlock(&r->lock);
}

static void run(void *context, size_t job) {
    race *r = context;
    size_t index = r->first + job;
    const ebb_reduced_problem *p = r->problem;
    if (ebb_is_cut_off(&r->cutoffs[index], p->bound_bytes, 0))
        return;
    uint32_t *order = ebb_order_items(&p->packing, recipes[index].keys);
    uint64_t *offsets_bytes = EBB_NEW(uint64_t, p->packing.items.count);
    uint64_t height_bytes =
        recipes[index].pass(&p->packing, order, &r->cutoffs[index], offsets_bytes);
    if (height_bytes != EBB_NO_HEIGHT)
        offer(r, index, EBB_MAX(height_bytes, p->bound_bytes), offsets_bytes);
    free(offsets_bytes);
    free(order);
}

static void run_heat(race *r, size_t first, size_t end) {
    r->first = first;
    if (r->problem->packing.spans.count <= MAX_RACING_SPANS)
        ebb_parallel(end - first, run, r);
    else
        for (size_t job = 0; job < end - first; job++)
            run(r, job);
}

/* The first pass may outlast the deadline. Only items with gaps can make it slow, so only with them
 * is there a limit to that. */
static int64_t first_deadline_ns(const ebb_packing *packing, int64_t deadline_ns) {
    if (packing->spans.count == packing->items.count)
        return INT64_MAX;
    int64_t fair_ns = ebb_now_ns() + GRACE_NS + GRACE_NS_A_SPAN * (int64_t)packing->spans.count;
    return EBB_MAX(deadline_ns, fair_ns);
}

static void place_without_gaps(ebb_reduced_problem *p) {
    ebb_packing hulls = {.length = p->packing.length};
    EBB_EACH (item, p->packing.items) {
        EBB_PUSH(hulls.items,
                 {item->size_bytes, item->alignment_bytes, (uint32_t)hulls.spans.count, 1});
        EBB_PUSH(hulls.spans, ebb_item_hull(&p->packing, item));
    }
    uint32_t *order = ebb_order_items(&hulls, recipes[0].keys);
    uint64_t height_bytes =
        ebb_skyline_fit(&hulls, order, &(ebb_cutoff){EBB_NO_HEIGHT, INT64_MAX}, p->offsets_bytes);
    p->height_bytes = EBB_MAX(height_bytes, p->bound_bytes);
    free(order);
    ebb_packing_free(&hulls);
}

void ebb_place_greedily(ebb_reduced_problem *problem, const ebb_effort *effort) {
    race r = {problem, .lock = PTHREAD_MUTEX_INITIALIZER};
    for (size_t i = 0; i < RECIPES; i++)
        r.cutoffs[i] = (ebb_cutoff){EBB_NO_HEIGHT, effort->deadline_ns};
    r.cutoffs[0].deadline_ns = first_deadline_ns(&problem->packing, effort->deadline_ns);
    run_heat(&r, 0, FEW_RECIPES);
    if (problem->height_bytes == EBB_NO_HEIGHT)
        place_without_gaps(problem);
    uint64_t near_bytes = problem->bound_bytes + problem->bound_bytes / HAIRS;
    if (effort->greedy_only || problem->height_bytes <= EBB_MAX(near_bytes, effort->target_bytes))
        return;
    run_heat(&r, FEW_RECIPES, RECIPES);
}
