/* Myers's greedy algorithm, in O((n + m) d) time for d differences. After MAX_EDITS it keeps the
 * path that has come furthest and starts again from there, which bounds its memory. */
#include "tool/batches/sequence_diff.h"

#include "base/numbers.h"

#include <stdbool.h>

enum { MAX_EDITS = 1024 };

/* A path with d edits ends on one of d + 1 diagonals, numbered by how many of its edits skipped a
 * token of `a`. */
typedef struct {
    const ebb_tokens *a, *b;
    int64_t a_start, b_start;
    int64_t *reach; /* by edits, then diagonal: the furthest position in `a`; -1 if there is none */
} diff_search;

typedef struct {
    int64_t edits, skipped;
} path;

static int64_t *reach_of(const diff_search *s, path p) {
    return &s->reach[p.edits * (p.edits + 1) / 2 + p.skipped];
}

static int64_t b_position(const diff_search *s, path p, int64_t a_position) {
    return s->b_start + (a_position - s->a_start) + p.edits - 2 * p.skipped;
}

/* Where in `a` the path stands after its last edit, or -1. */
static int64_t last_edit(const diff_search *s, path p, bool *skips_a) {
    if (!p.edits)
        return s->a_start;
    int64_t over_a = p.skipped ? *reach_of(s, (path){p.edits - 1, p.skipped - 1}) : -1;
    int64_t over_b = p.skipped < p.edits ? *reach_of(s, (path){p.edits - 1, p.skipped}) : -1;
    over_a = over_a >= 0 && over_a < (int64_t)s->a->count ? over_a + 1 : -1;
    over_b = over_b >= 0 && b_position(s, p, over_b) <= (int64_t)s->b->count ? over_b : -1;
    *skips_a = over_a > over_b;
    return EBB_MAX(over_a, over_b);
}

static path find_furthest(const diff_search *s) {
    int64_t a_count = (int64_t)s->a->count, b_count = (int64_t)s->b->count, most = -1;
    path best = {0};
    for (path p = {0}; p.edits <= MAX_EDITS && most < a_count + b_count; p.edits++)
        for (p.skipped = 0; p.skipped <= p.edits; p.skipped++) {
            bool skips_a;
            int64_t i = last_edit(s, p, &skips_a), j = b_position(s, p, i);
            for (; i >= 0 && i < a_count && j < b_count && s->a->at[i] == s->b->at[j]; j++)
                i++;
            *reach_of(s, p) = i;
            if (i >= 0 && i + j > most) {
                most = i + j;
                best = p;
            }
        }
    return best;
}

uint32_t *ebb_match_tokens(const ebb_tokens *a, const ebb_tokens *b) {
    uint32_t *matches = EBB_NEW(uint32_t, b->count);
    for (size_t j = 0; j < b->count; j++)
        matches[j] = EBB_NONE;
    size_t edits = EBB_MIN(a->count + b->count, (size_t)MAX_EDITS);
    diff_search s = {a, b, .reach = EBB_NEW(int64_t, (edits + 1) * (edits + 2) / 2)};
    while (s.a_start < (int64_t)a->count && s.b_start < (int64_t)b->count) {
        path last = find_furthest(&s);
        for (path p = last; p.edits >= 0; p.edits--) {
            bool skips_a = false;
            for (int64_t i = last_edit(&s, p, &skips_a); i < *reach_of(&s, p); i++)
                matches[b_position(&s, p, i)] = (uint32_t)i;
            p.skipped -= skips_a;
        }
        int64_t a_end = *reach_of(&s, last);
        s.b_start = b_position(&s, last, a_end);
        s.a_start = a_end;
    }
    free(s.reach);
    return matches;
}
