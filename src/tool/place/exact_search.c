/* Builds a placement from the bottom up, and learns from each dead end. Every item has a *low*, the
 * smallest offset still possible for it. A decision takes an item that no unplaced neighbour fits
 * beneath, puts it at its low, and raises those neighbours' lows above it. A dead end is a moment
 * whose unplaced items no longer fit between their lows and the ceiling. This much follows
 * MiniMalloc (Moffitt, ASPLOS 2023).
 *
 * A dead end is explained by a nogood, as in a SAT solver. Decisions that raised none of its items
 * are undone without a second try. The one that did is reversed: its item must lie above one of
 * those that it raised. If that fails too, the two nogoods resolve into one that backjumps further.
 * Nogoods are kept, so that the same skyline reached by another route fails at once.
 *
 * Exponential at worst. A decision takes time linear in the instance's size. */
#include "tool/place/exact_search.h"

#include "tool/place/bitset.h"
#include "tool/place/item_order.h"
#include "tool/place/nogoods.h"

#include <string.h>

enum {
    HEURISTICS = 8,       /* later ones repeat these with random jitter */
    DECISION_WORK = 64,   /* besides what its loops count */
    SETUP_WORK = 400,     /* for each item */
    PAIR_WORK = 10,       /* allowed for each pair of items, times work_scale */
    MAX_HISTORY = 1 << 23 /* trail entries and reasons: 128 MiB */
};

typedef struct {
    uint32_t item;
    bool reversed;
    size_t trail, reasons; /* how many there were before it */
} decision;

typedef struct {
    int64_t ceiling_bytes; /* less what must stay free above */
    int64_t slack_bytes;   /* that, minus the unplaced sizes; one must start below */
    uint32_t witness;      /* the last item found to start within the slack */
} moment;

typedef struct {
    const ebb_exact_instance *instance;
    const ebb_pack_item *items;
    size_t words;
    int64_t *lows_bytes, *highs_bytes; /* the offsets left to each item */
    ebb_span *hulls;
    moment *moments;
    uint64_t *unplaced;
    EBB_VEC(decision) decisions;
    EBB_VEC(ebb_offset_bound) trail;   /* earlier lows, for undoing */
    EBB_VEC(ebb_offset_bound) reasons; /* the nogoods that reversed decisions */
    /* The nogood that explains the current dead end: its items, and the lower bound on each one's
     * offset. */
    uint64_t *conflict;
    int64_t *conflict_bytes;
    bool resolved; /* it came from resolution, so is worth storing */
    ebb_nogoods *nogoods;
    uint64_t *priorities; /* the highest breaks a tie */
    uint64_t activity_bump, work;
    bool by_level; /* branch on the lowest item overall, not at the fullest moment */
} solver;

static int64_t size_bytes(const solver *s, uint32_t item) {
    return (int64_t)s->items[item].size_bytes;
}

static int64_t top_bytes(const solver *s, uint32_t item) {
    return s->lows_bytes[item] + size_bytes(s, item);
}

static void raise_low(solver *s, uint32_t item, int64_t low_bytes) {
    EBB_PUSH(s->trail, {item, s->lows_bytes[item]});
    s->lows_bytes[item] = (int64_t)ebb_item_align(&s->items[item], (uint64_t)low_bytes);
}

static void flip_placed(solver *s, uint32_t item) {
    ebb_bits_flip(s->unplaced, item);
    int64_t change_bytes =
        ebb_bits_has(s->unplaced, item) ? -size_bytes(s, item) : size_bytes(s, item);
    EBB_EACH_SPAN (span, &s->instance->packing, &s->items[item]) {
        for (moment *m = s->moments + span->from; m < s->moments + span->to; m++)
            m->slack_bytes += change_bytes;
        s->work += span->to - span->from;
    }
}

static void undo(solver *s, const decision *d) {
    while (s->trail.count > d->trail) {
        ebb_offset_bound old = s->trail.at[--s->trail.count];
        s->lows_bytes[old.item] = old.min_offset_bytes;
    }
    if (!d->reversed)
        flip_placed(s, d->item);
}

/* The bound is weakened to the smallest value that alignment rounds up to the same offset. */
static void add_to_conflict(solver *s, uint32_t item, int64_t min_offset_bytes) {
    if (min_offset_bytes <= (int64_t)s->instance->margins[item].below_bytes)
        return;
    min_offset_bytes = ((min_offset_bytes - 1) & -(int64_t)s->items[item].alignment_bytes) + 1;
    if (!ebb_bits_has(s->conflict, item))
        ebb_bits_flip(s->conflict, item);
    else if (s->conflict_bytes[item] > min_offset_bytes)
        return;
    s->conflict_bytes[item] = min_offset_bytes;
}

static bool fits_moment(solver *s, uint32_t time) {
    moment *m = &s->moments[time];
    if (m->slack_bytes == m->ceiling_bytes ||
        (s->lows_bytes[m->witness] <= m->slack_bytes && ebb_bits_has(s->unplaced, m->witness)))
        return true;
    const uint64_t *present = ebb_items_present_at(s->instance, time);
    s->work += 8 + s->words;
    EBB_EACH_COMMON (item, s->unplaced, present, s->words) {
        s->work++;
        if (s->lows_bytes[item] <= m->slack_bytes) {
            m->witness = item;
            return true;
        }
    }
    EBB_EACH_COMMON (item, s->unplaced, present, s->words)
        add_to_conflict(s, item, m->slack_bytes + 1);
    return false;
}

static bool violates_nogood(solver *s, uint32_t item) {
    ebb_nogood violated = ebb_nogoods_find_violated(s->nogoods, item, s->lows_bytes, &s->work);
    for (size_t i = 0; i < violated.count; i++)
        add_to_conflict(s, violated.at[i].item, violated.at[i].min_offset_bytes);
    return violated.at;
}

/* Whether the lows raised since trail entry `first` lead to a dead end. If so, sets the
 * conflict. */
static bool is_dead_end(solver *s, size_t first) {
    memset(s->conflict, 0, s->words * sizeof *s->conflict);
    s->resolved = false;
    s->work += 4 * (s->trail.count - first);
    ebb_span changed = {UINT32_MAX, 0};
    for (size_t i = first; i < s->trail.count; i++) {
        uint32_t item = s->trail.at[i].item;
        if (s->lows_bytes[item] > s->highs_bytes[item]) {
            add_to_conflict(s, item, s->highs_bytes[item] + 1);
            return true;
        }
        changed.from = EBB_MIN(changed.from, s->hulls[item].from);
        changed.to = EBB_MAX(changed.to, s->hulls[item].to);
    }
    for (uint32_t time = changed.from; time < changed.to; time++, s->work++)
        if (!fits_moment(s, time))
            return true;
    for (size_t i = first; i < s->trail.count; i++)
        if (violates_nogood(s, s->trail.at[i].item))
            return true;
    return false;
}

/* The undone decision's item must lie above one of the conflict's items that it had raised. Returns
 * false if there is none, so that the decision played no part. */
static bool reverse(solver *s, decision *d) {
    uint32_t lowest = EBB_NONE;
    EBB_EACH_COMMON (item, s->conflict, ebb_item_conflicts(s->instance, d->item), s->words) {
        s->work++;
        if (s->conflict_bytes[item] > s->lows_bytes[item] &&
            (lowest == EBB_NONE || top_bytes(s, item) < top_bytes(s, lowest)))
            lowest = item;
    }
    if (lowest == EBB_NONE)
        return false;
    EBB_EACH_COMMON (item, s->conflict, s->conflict, s->words) {
        EBB_PUSH(s->reasons, {item, s->conflict_bytes[item]});
        s->priorities[item] += s->activity_bump;
    }
    ebb_nogood reason = {s->reasons.at + d->reasons, s->reasons.count - d->reasons};
    s->work += 8 * reason.count;
    if (s->resolved)
        ebb_nogoods_add(s->nogoods, reason, (ebb_offset_bound){lowest, s->conflict_bytes[lowest]});
    d->reversed = true;
    raise_low(s, d->item, top_bytes(s, lowest));
    return true;
}

/* Replaces a bound that depends on an undone reversal by the bounds that forced that reversal. */
static void resolve(solver *s, const decision *d) {
    if (!ebb_bits_has(s->conflict, d->item) || s->conflict_bytes[d->item] <= s->lows_bytes[d->item])
        return;
    int64_t bound_bytes = s->conflict_bytes[d->item];
    ebb_bits_flip(s->conflict, d->item);
    for (size_t i = d->reasons; i < s->reasons.count; i++) {
        ebb_offset_bound reason = s->reasons.at[i];
        if (reason.min_offset_bytes <= s->lows_bytes[reason.item]) {
            add_to_conflict(s, reason.item, reason.min_offset_bytes);
            continue;
        }
        /* Whichever of the two is lower implies the bound on the other. */
        add_to_conflict(s, reason.item, bound_bytes - size_bytes(s, reason.item));
        add_to_conflict(s, d->item, reason.min_offset_bytes - size_bytes(s, d->item));
    }
    s->work += 8 * (s->reasons.count - d->reasons);
    s->resolved = true;
}

/* Returns false if the dead end follows from no decision at all. */
static bool backtrack(solver *s) {
    for (; s->decisions.count; s->decisions.count--) {
        decision *d = &s->decisions.at[s->decisions.count - 1];
        undo(s, d);
        if (d->reversed)
            resolve(s, d);
        else if (reverse(s, d))
            return true;
        s->reasons.count = d->reasons;
    }
    return false;
}

static bool comes_before(const solver *s, uint32_t item, uint32_t other) {
    if (other == EBB_NONE || s->lows_bytes[item] < s->lows_bytes[other])
        return true;
    return s->lows_bytes[item] == s->lows_bytes[other] &&
           s->priorities[item] > s->priorities[other];
}

/* The lowest unplaced item of a set that could end by the address. */
static uint32_t lowest_of(solver *s, const uint64_t *set, int64_t end_bytes) {
    uint32_t lowest = EBB_NONE;
    uint64_t seen = s->words;
    EBB_EACH_COMMON (item, s->unplaced, set, s->words) {
        seen++;
        if (comes_before(s, item, lowest) && top_bytes(s, item) <= end_bytes)
            lowest = item;
    }
    s->work += 2 * seen;
    return lowest;
}

static uint32_t choose_at_fullest(solver *s) {
    uint32_t fullest = EBB_NONE, length = s->instance->packing.length;
    int64_t min_offset_bytes = INT64_MAX;
    for (uint32_t time = 0; time < length; time++) {
        const moment *m = &s->moments[time];
        if (m->slack_bytes < min_offset_bytes && m->slack_bytes != m->ceiling_bytes) {
            min_offset_bytes = m->slack_bytes;
            fullest = time;
        }
    }
    s->work += length;
    if (fullest == EBB_NONE)
        return EBB_NONE;
    uint32_t item, beneath = lowest_of(s, ebb_items_present_at(s->instance, fullest), INT64_MAX);
    do {
        item = beneath;
        beneath = lowest_of(s, ebb_item_conflicts(s->instance, item), s->lows_bytes[item]);
    } while (beneath != EBB_NONE);
    return item;
}

/* Returns false if every item has been placed. */
static bool decide(solver *s) {
    uint32_t item = s->by_level ? lowest_of(s, s->unplaced, INT64_MAX) : choose_at_fullest(s);
    if (item == EBB_NONE)
        return false;
    EBB_PUSH(s->decisions, {item, false, s->trail.count, s->reasons.count});
    flip_placed(s, item);
    int64_t end_bytes = top_bytes(s, item);
    EBB_EACH_COMMON (other, s->unplaced, ebb_item_conflicts(s->instance, item), s->words)
        if (s->lows_bytes[other] < end_bytes)
            raise_low(s, other, end_bytes);
    return true;
}

static ebb_fit_result search(solver *s, const ebb_attempt *attempt) {
    uint64_t count = s->instance->packing.items.count + 32;
    uint64_t max_work = attempt->work_scale * PAIR_WORK * count * count;
    max_work = EBB_MIN(max_work, attempt->max_work);
    bool stuck = is_dead_end(s, 0);
    for (size_t iteration = 1; stuck ? backtrack(s) : decide(s); iteration++) {
        s->work += DECISION_WORK;
        if (s->work > max_work || s->trail.count + s->reasons.count > MAX_HISTORY ||
            ebb_attempt_is_cut_off(attempt, iteration))
            return EBB_UNDECIDED;
        stuck = is_dead_end(s, s->decisions.at[s->decisions.count - 1].trail);
    }
    return stuck ? EBB_CANNOT_FIT : EBB_FITS;
}

/* A priority's high half counts the item's conflicts. Its low half is a rank, with random jitter of
 * up to a tenth of the range. */
static void set_heuristic(solver *s, const ebb_packing *packing, ebb_attempt *attempt) {
    static const char *const keys[HEURISTICS / 2] = {"WZ", "UTAW", "TWZ", "UAW"};
    size_t count = s->instance->packing.items.count;
    uint32_t *order = ebb_order_items(packing, keys[attempt->heuristic_id % HEURISTICS / 2]);
    s->by_level = attempt->heuristic_id % 2;
    s->activity_bump = (uint64_t)s->by_level << 32;
    uint64_t jitter = attempt->heuristic_id < HEURISTICS ? 1 : count / 10 + 3;
    for (size_t rank = 0; rank < count; rank++)
        s->priorities[order[rank]] = count - rank + ebb_random(&attempt->random) % jitter;
    free(order);
}

static void add_item(solver *s, uint32_t item, int64_t ceiling_bytes) {
    const ebb_margins *margins = &s->instance->margins[item];
    ceiling_bytes -= (int64_t)margins->above_bytes;
    s->highs_bytes[item] = ceiling_bytes - size_bytes(s, item);
    s->hulls[item] = ebb_item_hull(&s->instance->packing, &s->items[item]);
    EBB_EACH_SPAN (span, &s->instance->packing, &s->items[item])
        for (moment *m = s->moments + span->from; m < s->moments + span->to; m++) {
            int64_t gain_bytes = EBB_MAX(ceiling_bytes - m->ceiling_bytes, 0);
            *m = (moment){m->ceiling_bytes + gain_bytes, m->slack_bytes + gain_bytes, item};
        }
    flip_placed(s, item);
    raise_low(s, item, (int64_t)margins->below_bytes);
}

static solver make_solver(const ebb_exact_instance *instance, uint64_t ceiling_bytes) {
    size_t count = instance->packing.items.count;
    solver s = {.instance = instance,
                .items = instance->packing.items.at,
                .words = instance->words,
                .lows_bytes = EBB_NEW(int64_t, count),
                .highs_bytes = EBB_NEW(int64_t, count),
                .hulls = EBB_NEW(ebb_span, count),
                .moments = EBB_NEW(moment, instance->packing.length),
                .unplaced = EBB_NEW(uint64_t, instance->words),
                .conflict = EBB_NEW(uint64_t, instance->words),
                .conflict_bytes = EBB_NEW(int64_t, count),
                .nogoods = ebb_nogoods_new(count),
                .priorities = EBB_NEW(uint64_t, count)};
    for (uint32_t item = 0; item < count; item++)
        add_item(&s, item, (int64_t)ceiling_bytes);
    return s;
}

static void free_solver(solver *s) {
    free(s->lows_bytes);
    free(s->highs_bytes);
    free(s->hulls);
    free(s->moments);
    free(s->unplaced);
    free(s->decisions.at);
    free(s->trail.at);
    free(s->reasons.at);
    free(s->conflict);
    free(s->conflict_bytes);
    ebb_nogoods_free(s->nogoods);
    free(s->priorities);
}

ebb_fit_result ebb_solve_exact(const ebb_packing *packing, const ebb_margins *margins,
                               ebb_attempt *attempt, uint64_t *offsets_bytes) {
    size_t count = packing->items.count;
    if (count > EBB_EXACT_ITEMS)
        return EBB_UNDECIDED;
    ebb_exact_instance instance = ebb_exact_instance_new(packing, margins);
    solver s = make_solver(&instance, attempt->ceiling_bytes);
    set_heuristic(&s, packing, attempt);
    ebb_fit_result result = search(&s, attempt);
    for (size_t item = 0; result == EBB_FITS && item < count; item++)
        offsets_bytes[item] = (uint64_t)s.lows_bytes[item];
    attempt->work += s.work + SETUP_WORK * count;
    free_solver(&s);
    ebb_exact_instance_free(&instance);
    return result;
}
