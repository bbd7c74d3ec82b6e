/* The exact placement search and its solvers, against brute force and known optima. */
#include "support/unit/suites.h"
#include "tool/place/exact_search.h"
#include "tool/place/exact_solvers.h"

#include <sched.h>
#include <string.h>

enum { FEW = 7, MANY = 1500 };

static const ebb_cutoff never = {EBB_NO_HEIGHT, INT64_MAX};

typedef struct {
    uint32_t items, length, longest, largest_bytes;
    uint32_t irregular_one_in; /* how rarely an item has gaps, wraps or is aligned */
} shape;

/* Spans start at a random time, and are split where they wrap around the end. */
static void add_spans(ebb_packing *p, ebb_pack_item *item, const shape *s, uint64_t *random) {
    uint32_t from = below(random, s->length), end = s->length;
    end += below(random, s->irregular_one_in) ? 0 : from;
    while (from < end) {
        uint32_t to = from + 1 + below(random, s->longest);
        to = EBB_MIN(to, from < s->length ? s->length : end);
        uint32_t lap = from / s->length * s->length;
        EBB_PUSH(p->spans, {from - lap, to - lap});
        item->span_count++;
        if (to != s->length && below(random, s->irregular_one_in))
            return;
        from = to + (to == s->length ? 0 : below(random, s->longest + 2));
    }
}

static ebb_packing random_packing(shape s, uint64_t seed) {
    ebb_packing p = {.length = s.length};
    for (uint32_t i = 0; i < s.items; i++) {
        ebb_pack_item item = {1 + below(&seed, s.largest_bytes), 1, (uint32_t)p.spans.count, 0};
        if (!below(&seed, s.irregular_one_in))
            item.alignment_bytes = 2U << below(&seed, 3);
        add_spans(&p, &item, &s, &seed);
        EBB_PUSH(p.items, item);
    }
    return p;
}

static bool overlap_in_time(const ebb_packing *p, size_t one, size_t other) {
    const ebb_pack_item *a = &p->items.at[one], *b = &p->items.at[other];
    for (uint32_t i = a->first_span; i < a->first_span + a->span_count; i++)
        for (uint32_t k = b->first_span; k < b->first_span + b->span_count; k++)
            if (p->spans.at[i].from < p->spans.at[k].to && p->spans.at[k].from < p->spans.at[i].to)
                return true;
    return false;
}

/* Checks every pair. */
static uint64_t valid_height(const ebb_packing *p, const uint64_t *offsets) {
    uint64_t height = 0;
    for (size_t i = 0; i < p->items.count; i++) {
        uint64_t top = offsets[i] + p->items.at[i].size_bytes;
        EXPECT(offsets[i] % p->items.at[i].alignment_bytes == 0);
        for (size_t k = 0; k < i; k++) {
            uint64_t other_top = offsets[k] + p->items.at[k].size_bytes;
            EXPECT(EBB_MAX(offsets[i], offsets[k]) >= EBB_MIN(top, other_top) ||
                   !overlap_in_time(p, i, k));
        }
        height = EBB_MAX(height, top);
    }
    EXPECT(height >= ebb_packing_load_bytes(p));
    return height;
}

static uint64_t search(const ebb_packing *p, ebb_effort effort, uint64_t *offsets) {
    uint64_t height = ebb_placer_search.place(p, &effort, offsets);
    EXPECT(height == valid_height(p, offsets));
    return height;
}

/* Drops the items in every order. A top of 0 is an item yet to come. */
static uint64_t min_height(const ebb_packing *p, const ebb_margins *margins, uint64_t *tops) {
    uint64_t least = UINT64_MAX;
    for (size_t i = 0; i < p->items.count; i++) {
        if (tops[i])
            continue;
        uint64_t low = margins[i].below_bytes;
        for (size_t k = 0; k < p->items.count; k++)
            if (tops[k] > low && overlap_in_time(p, i, k))
                low = tops[k];
        tops[i] = ebb_round_up(low, p->items.at[i].alignment_bytes) + p->items.at[i].size_bytes;
        uint64_t later = min_height(p, margins, tops);
        least = EBB_MIN(least, EBB_MAX(later, tops[i] + margins[i].above_bytes));
        tops[i] = 0;
    }
    return least == UINT64_MAX ? 0 : least;
}

static ebb_packing few_items(uint64_t seed) {
    return random_packing((shape){FEW, 8, 3, 9, 1 + seed % 4}, seed);
}

START_TEST(the_exact_search_agrees_with_brute_force) {
    for (uint64_t seed = 50 * (uint64_t)_i, end = seed + 50; seed < end; seed++) {
        ebb_packing p = few_items(seed);
        ebb_margins margins[FEW] = {0};
        uint64_t random = seed, offsets[FEW] = {0};
        for (size_t i = 0; _i % 2 && i < FEW; i++)
            margins[i] = (ebb_margins){below(&random, 8), below(&random, 8)};
        uint64_t least = min_height(&p, margins, offsets);
        for (uint64_t heuristic = 0; heuristic < 12; heuristic++) {
            ebb_attempt attempt = {least - 1, 1000,   heuristic,
                                   seed,      &never, .max_work = UINT64_MAX};
            EXPECT(ebb_solve_exact(&p, margins, &attempt, offsets) == EBB_CANNOT_FIT);
            attempt.ceiling_bytes = least;
            EXPECT(ebb_solve_exact(&p, margins, &attempt, offsets) == EBB_FITS);
            valid_height(&p, offsets);
            for (size_t i = 0; i < FEW; i++)
                EXPECT(offsets[i] >= margins[i].below_bytes &&
                       offsets[i] + p.items.at[i].size_bytes + margins[i].above_bytes <= least);
        }
        ebb_packing_free(&p);
    }
}
END_TEST

/* A budget just below the optimum ends only by a proof. */
START_TEST(the_placer_finds_and_proves_the_optimum) {
    for (uint64_t seed = 20 * (uint64_t)_i, end = seed + 20; seed < end; seed++) {
        ebb_packing p = few_items(seed);
        uint64_t offsets[FEW] = {0}, least = min_height(&p, (ebb_margins[FEW]){0}, offsets);
        uint64_t budgets[] = {0, least - 1, least};
        for (size_t i = 0; i < EBB_LENGTH(budgets); i++)
            EXPECT(search(&p, (ebb_effort){budgets[i], INT64_MAX, seed, false}, offsets) == least);
        ebb_packing_free(&p);
    }
}
END_TEST

/* Fills a rectangle from the bottom up and keeps most of the pieces, so its height is enough. */
static ebb_packing tiling(uint32_t length, uint64_t height, uint64_t random) {
    ebb_packing p = {.length = length};
    uint64_t *floors = EBB_NEW(uint64_t, length);
    for (;;) {
        uint32_t from = 0;
        for (uint32_t time = 0; time < length; time++)
            from = floors[time] < floors[from] ? time : from;
        uint64_t floor = floors[from], size = 1 + below(&random, height / 4);
        if (floor == height)
            break;
        size = EBB_MIN(size, height - floor);
        uint32_t to = from, most = from + 1 + below(&random, 8);
        while (to < EBB_MIN(most, length) && floors[to] == floor)
            floors[to++] += size;
        if (!below(&random, 4))
            continue;
        EBB_PUSH(p.items, {size, 1, (uint32_t)p.spans.count, 1});
        EBB_PUSH(p.spans, {from, to});
    }
    free(floors);
    return p;
}

/* These are too large for brute force, but a false proof would stop short of the known height. */
START_TEST(a_tiling_is_put_back_together) {
    ebb_packing p = tiling(_i % 10 ? 30 : 400, 64, (uint64_t)_i);
    uint64_t *offsets = EBB_NEW(uint64_t, p.items.count);
    ck_assert_uint_le(search(&p, (ebb_effort){64, INT64_MAX, 0, false}, offsets), 64);
    free(offsets);
    ebb_packing_free(&p);
}
END_TEST

START_TEST(every_solver_lowers_a_stack) {
    static ebb_subproblem_solver *const solvers[] = {ebb_solve_whole, ebb_solve_peak_core,
                                                     ebb_solve_largest_core, ebb_solve_windows};
    ebb_packing p = random_packing((shape){200, 300, 20, 50, 6}, (uint64_t)_i);
    ebb_reduced_problem problem = ebb_reduced_problem_new(&p);
    problem.height_bytes = 0;
    for (size_t i = 0; i < p.items.count; i++) {
        problem.offsets_bytes[i] = ebb_round_up(problem.height_bytes, 8);
        problem.height_bytes = problem.offsets_bytes[i] + p.items.at[i].size_bytes;
    }
    uint64_t *offsets = EBB_NEW(uint64_t, p.items.count);
    ebb_attempt attempt = {problem.height_bytes / 2, 10, (uint64_t)_i, 0, &never,
                           .max_work = UINT64_MAX};
    ck_assert(solvers[_i % EBB_LENGTH(solvers)](&problem, &attempt, offsets) == EBB_FITS);
    ck_assert_uint_lt(valid_height(&p, offsets), problem.height_bytes);
    free(offsets);
    ebb_reduced_problem_free(&problem);
    ebb_packing_free(&p);
}
END_TEST

START_TEST(even_a_greedy_search_is_no_higher_than_smartpool) {
    ebb_packing p = random_packing((shape){(uint32_t)_i * 5, 100, 30, 1000, 3}, (uint64_t)_i);
    for (size_t i = 0; i < p.items.count; i += 7) /* some have no size, and some no span */
        if (i % 2)
            p.items.at[i].size_bytes = 0;
        else
            p.items.at[i].span_count = 0;
    uint64_t *offsets = EBB_NEW(uint64_t, p.items.count);
    uint64_t height = search(&p, (ebb_effort){0, INT64_MAX, 0, true}, offsets);
    for (size_t i = 0; i < EBB_PLACER_COUNT; i++)
        EXPECT(height <= ebb_placers[i]->place(&p, &(ebb_effort){0}, offsets));
    search(&p, (ebb_effort){0}, offsets); /* the deadline has passed */
    free(offsets);
    ebb_packing_free(&p);
}
END_TEST

/* Odd rounds end by giving up, and even ones by meeting a budget on a large problem. */
START_TEST(the_number_of_cores_makes_no_difference) {
    ebb_packing p = _i % 2 ? random_packing((shape){40, 30, 6, 1000, 3}, (uint64_t)_i)
                           : random_packing((shape){MANY, MANY, 40, 1000, 50}, (uint64_t)_i);
    uint64_t *together = EBB_NEW(uint64_t, MANY), *alone = EBB_NEW(uint64_t, MANY);
    ebb_effort effort = {_i % 2 ? 0 : ebb_packing_load_bytes(&p) * 101 / 100, INT64_MAX,
                         (uint64_t)_i, false};
    search(&p, effort, together);
    cpu_set_t all, one;
    CPU_ZERO(&one);
    CPU_SET(sched_getcpu(), &one);
    ck_assert(!sched_getaffinity(0, sizeof all, &all) && !sched_setaffinity(0, sizeof one, &one));
    search(&p, effort, alone);
    ck_assert(!sched_setaffinity(0, sizeof all, &all));
    ck_assert(memcmp(together, alone, MANY * sizeof *alone) == 0);
    free(together);
    free(alone);
    ebb_packing_free(&p);
}
END_TEST

void add_exact_placement_tests(TCase *tests) {
    tcase_add_loop_test(tests, the_exact_search_agrees_with_brute_force, 0, 10);
    tcase_add_loop_test(tests, the_placer_finds_and_proves_the_optimum, 0, 10);
    tcase_add_loop_test(tests, a_tiling_is_put_back_together, 0, 30);
    tcase_add_loop_test(tests, every_solver_lowers_a_stack, 0, 20);
    tcase_add_loop_test(tests, even_a_greedy_search_is_no_higher_than_smartpool, 0, 40);
    tcase_add_loop_test(tests, the_number_of_cores_makes_no_difference, 0, 12);
}
