/* Builds a placement from the bottom up, and learns from each dead end. Every item has a *low*, the
 * least offset left to it. A decision takes an item that no unplaced neighbour fits beneath, puts
 * it at its low, and lifts those neighbours above it. A dead end is a moment whose unplaced items
 * no longer fit between their lows and the ceiling; this much is MiniMalloc's (Moffitt, ASPLOS
 * 2023).
 *
 * A dead end is explained by a nogood, as in a SAT solver. Decisions that did not lift any of its
 * items are undone without a second try. The one that did is reversed: its item must lie above one
 * of those that it lifted. If that fails too, the two nogoods resolve into one that goes further
 * back. Nogoods are kept, so that the same skyline reached by another route fails at once.
 *
 * Exponential at worst. A decision takes time linear in the puzzle's size. */
#include "tool/place/exact_search.h"

#include "tool/place/bitset.h"
#include "tool/place/item_order.h"
#include "tool/place/nogoods.h"

#include <string.h>

enum {
    STYLES = 8,           /* later ones repeat these with shaken ranks */
    DECISION_WORK = 64,   /* besides what its loops count */
    SETUP_WORK = 400,     /* for each item */
    PAIR_WORK = 10,       /* what a unit of stamina allows for each pair of items */
    MAX_HISTORY = 1 << 23 /* lifts and reasons, which is 128 MiB */
};

typedef struct {
    uint32_t item;
    bool reversed;
    size_t lifts, reasons; /* how many there were before it */
} decision;

typedef struct {
    int64_t ceiling_bytes; /* less what must stay free above */
    int64_t room_bytes;    /* that, less the unplaced items: one of them must start within it */
    uint32_t witness;      /* the last item that was found to */
} moment;

typedef struct {
    const ebb_exact_instance *puzzle;
    const ebb_pack_item *items;
    size_t words;
    int64_t *lows_bytes, *highs_bytes; /* the offsets left to each item */
    ebb_span *hulls;
    moment *moments;
    uint64_t *unplaced;
    EBB_VEC(decision) decisions;
    EBB_VEC(ebb_offset_bound) lifts;   /* the lows to go back to */
    EBB_VEC(ebb_offset_bound) reasons; /* the nogoods that reversed decisions */
    /* The nogood that explains the present dead end: its items, and how high it claims each. */
    uint64_t *blamed;
    int64_t *claims_bytes;
    bool resolved; /* it is neither known nor trivial */
    ebb_nogoods *nogoods;
    uint64_t *priorities; /* the highest breaks a tie */
    uint64_t blame_reward, work;
    bool by_level; /* it takes the lowest item of all, not the lowest at the fullest moment */
} solver;

static int64_t size_bytes(const solver *s, uint32_t item) {
    return (int64_t)s->items[item].size_bytes;
}

static int64_t top_bytes(const solver *s, uint32_t item) {
    return s->lows_bytes[item] + size_bytes(s, item);
}

static void lift(solver *s, uint32_t item, int64_t low_bytes) {
    EBB_PUSH(s->lifts, {item, s->lows_bytes[item]});
    s->lows_bytes[item] = (int64_t)ebb_item_align(&s->items[item], (uint64_t)low_bytes);
}

static void flip_placed(solver *s, uint32_t item) {
    ebb_bits_flip(s->unplaced, item);
    int64_t change_bytes =
        ebb_bits_has(s->unplaced, item) ? -size_bytes(s, item) : size_bytes(s, item);
    EBB_EACH_SPAN (span, &s->puzzle->packing, &s->items[item]) {
        for (moment *m = s->moments + span->from; m < s->moments + span->to; m++)
            m->room_bytes += change_bytes;
        s->work += span->to - span->from;
    }
}

static void undo(solver *s, const decision *d) {
    while (s->lifts.count > d->lifts) {
        ebb_offset_bound old = s->lifts.at[--s->lifts.count];
        s->lows_bytes[old.item] = old.least_bytes;
    }
    if (!d->reversed)
        flip_placed(s, d->item);
}

/* A claim is weakened to the least value that alignment rounds up to the same offset. */
static void blame(solver *s, uint32_t item, int64_t least_bytes) {
    if (least_bytes <= (int64_t)s->puzzle->margins[item].below_bytes)
        return;
    least_bytes = ((least_bytes - 1) & -(int64_t)s->items[item].alignment_bytes) + 1;
    if (!ebb_bits_has(s->blamed, item))
        ebb_bits_flip(s->blamed, item);
    else if (s->claims_bytes[item] > least_bytes)
        return;
    s->claims_bytes[item] = least_bytes;
}

static bool fits_moment(solver *s, uint32_t time) {
    moment *m = &s->moments[time];
    if (m->room_bytes == m->ceiling_bytes ||
        (s->lows_bytes[m->witness] <= m->room_bytes && ebb_bits_has(s->unplaced, m->witness)))
        return true;
    const uint64_t *present = ebb_items_present_at(s->puzzle, time);
    s->work += 8 + s->words;
    EBB_EACH_COMMON (item, s->unplaced, present, s->words) {
        s->work++;
        if (s->lows_bytes[item] <= m->room_bytes) {
            m->witness = item;
            return true;
        }
    }
    EBB_EACH_COMMON (item, s->unplaced, present, s->words)
        blame(s, item, m->room_bytes + 1);
    return false;
}

static bool breaks_nogood(solver *s, uint32_t item) {
    ebb_nogood broken = ebb_nogoods_find_violated(s->nogoods, item, s->lows_bytes, &s->work);
    for (size_t i = 0; i < broken.count; i++)
        blame(s, broken.at[i].item, broken.at[i].least_bytes);
    return broken.at;
}

/* Whether the lifts from `first` on lead to a dead end, which it then explains. */
static bool is_dead_end(solver *s, size_t first) {
    memset(s->blamed, 0, s->words * sizeof *s->blamed);
    s->resolved = false;
    s->work += 4 * (s->lifts.count - first);
    ebb_span changed = {UINT32_MAX, 0};
    for (size_t i = first; i < s->lifts.count; i++) {
        uint32_t item = s->lifts.at[i].item;
        if (s->lows_bytes[item] > s->highs_bytes[item]) {
            blame(s, item, s->highs_bytes[item] + 1);
            return true;
        }
        changed.from = EBB_MIN(changed.from, s->hulls[item].from);
        changed.to = EBB_MAX(changed.to, s->hulls[item].to);
    }
    for (uint32_t time = changed.from; time < changed.to; time++, s->work++)
        if (!fits_moment(s, time))
            return true;
    for (size_t i = first; i < s->lifts.count; i++)
        if (breaks_nogood(s, s->lifts.at[i].item))
            return true;
    return false;
}

/* The undone decision's item must lie above one of the blamed items that it had lifted. Returns
 * false if there is none, so that the decision played no part. */
static bool reverse(solver *s, decision *d) {
    uint32_t lowest = EBB_NONE;
    EBB_EACH_COMMON (item, s->blamed, ebb_item_conflicts(s->puzzle, d->item), s->words) {
        s->work++;
        if (s->claims_bytes[item] > s->lows_bytes[item] &&
            (lowest == EBB_NONE || top_bytes(s, item) < top_bytes(s, lowest)))
            lowest = item;
    }
    if (lowest == EBB_NONE)
        return false;
    EBB_EACH_COMMON (item, s->blamed, s->blamed, s->words) {
        EBB_PUSH(s->reasons, {item, s->claims_bytes[item]});
        s->priorities[item] += s->blame_reward;
    }
    ebb_nogood reason = {s->reasons.at + d->reasons, s->reasons.count - d->reasons};
    s->work += 8 * reason.count;
    if (s->resolved)
        ebb_nogoods_add(s->nogoods, reason, (ebb_offset_bound){lowest, s->claims_bytes[lowest]});
    d->reversed = true;
    lift(s, d->item, top_bytes(s, lowest));
    return true;
}

/* Replaces a claim that rests on an undone reversal by the claims that forced that reversal. */
static void resolve(solver *s, const decision *d) {
    if (!ebb_bits_has(s->blamed, d->item) || s->claims_bytes[d->item] <= s->lows_bytes[d->item])
        return;
    int64_t claim_bytes = s->claims_bytes[d->item];
    ebb_bits_flip(s->blamed, d->item);
    for (size_t i = d->reasons; i < s->reasons.count; i++) {
        ebb_offset_bound reason = s->reasons.at[i];
        if (reason.least_bytes <= s->lows_bytes[reason.item]) {
            blame(s, reason.item, reason.least_bytes);
            continue;
        }
        /* Of the two, the lower one makes the claim on the other true. */
        blame(s, reason.item, claim_bytes - size_bytes(s, reason.item));
        blame(s, d->item, reason.least_bytes - size_bytes(s, d->item));
    }
    s->work += 8 * (s->reasons.count - d->reasons);
    s->resolved = true;
}

/* Returns false if the dead end follows from no decision at all. */
static bool back_up(solver *s) {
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
    uint32_t fullest = EBB_NONE, length = s->puzzle->packing.length;
    int64_t least_bytes = INT64_MAX;
    for (uint32_t time = 0; time < length; time++) {
        const moment *m = &s->moments[time];
        if (m->room_bytes < least_bytes && m->room_bytes != m->ceiling_bytes) {
            least_bytes = m->room_bytes;
            fullest = time;
        }
    }
    s->work += length;
    if (fullest == EBB_NONE)
        return EBB_NONE;
    uint32_t item, beneath = lowest_of(s, ebb_items_present_at(s->puzzle, fullest), INT64_MAX);
    do {
        item = beneath;
        beneath = lowest_of(s, ebb_item_conflicts(s->puzzle, item), s->lows_bytes[item]);
    } while (beneath != EBB_NONE);
    return item;
}

/* Returns false if every item has been placed. */
static bool decide(solver *s) {
    uint32_t item = s->by_level ? lowest_of(s, s->unplaced, INT64_MAX) : choose_at_fullest(s);
    if (item == EBB_NONE)
        return false;
    EBB_PUSH(s->decisions, {item, false, s->lifts.count, s->reasons.count});
    flip_placed(s, item);
    int64_t end_bytes = top_bytes(s, item);
    EBB_EACH_COMMON (other, s->unplaced, ebb_item_conflicts(s->puzzle, item), s->words)
        if (s->lows_bytes[other] < end_bytes)
            lift(s, other, end_bytes);
    return true;
}

static ebb_fit_result search(solver *s, const ebb_attempt *attempt) {
    uint64_t count = s->puzzle->packing.items.count + 32;
    uint64_t most_work = attempt->work_scale * PAIR_WORK * count * count;
    most_work = EBB_MIN(most_work, attempt->max_work);
    bool stuck = is_dead_end(s, 0);
    for (size_t turn = 1; stuck ? back_up(s) : decide(s); turn++) {
        s->work += DECISION_WORK;
        if (s->work > most_work || s->lifts.count + s->reasons.count > MAX_HISTORY ||
            ebb_attempt_is_cut_off(attempt, turn))
            return EBB_UNDECIDED;
        stuck = is_dead_end(s, s->decisions.at[s->decisions.count - 1].lifts);
    }
    return stuck ? EBB_CANNOT_FIT : EBB_FITS;
}

/* A priority is a count of blame, above a rank that is shaken by up to a tenth of its range. */
static void take_style(solver *s, const ebb_packing *packing, ebb_attempt *attempt) {
    static const char *const keys[STYLES / 2] = {"WZ", "UTAW", "TWZ", "UAW"};
    size_t count = s->puzzle->packing.items.count;
    uint32_t *order = ebb_order_items(packing, keys[attempt->heuristic_id % STYLES / 2]);
    s->by_level = attempt->heuristic_id % 2;
    s->blame_reward = (uint64_t)s->by_level << 32;
    uint64_t shake = attempt->heuristic_id < STYLES ? 1 : count / 10 + 3;
    for (size_t rank = 0; rank < count; rank++)
        s->priorities[order[rank]] = count - rank + ebb_random(&attempt->random) % shake;
    free(order);
}

static void add_item(solver *s, uint32_t item, int64_t ceiling_bytes) {
    const ebb_margins *margins = &s->puzzle->margins[item];
    ceiling_bytes -= (int64_t)margins->above_bytes;
    s->highs_bytes[item] = ceiling_bytes - size_bytes(s, item);
    s->hulls[item] = ebb_item_hull(&s->puzzle->packing, &s->items[item]);
    EBB_EACH_SPAN (span, &s->puzzle->packing, &s->items[item])
        for (moment *m = s->moments + span->from; m < s->moments + span->to; m++) {
            int64_t gain_bytes = EBB_MAX(ceiling_bytes - m->ceiling_bytes, 0);
            *m = (moment){m->ceiling_bytes + gain_bytes, m->room_bytes + gain_bytes, item};
        }
    flip_placed(s, item);
    lift(s, item, (int64_t)margins->below_bytes);
}

static solver make_solver(const ebb_exact_instance *puzzle, uint64_t ceiling_bytes) {
    size_t count = puzzle->packing.items.count;
    solver s = {.puzzle = puzzle,
                .items = puzzle->packing.items.at,
                .words = puzzle->words,
                .lows_bytes = EBB_NEW(int64_t, count),
                .highs_bytes = EBB_NEW(int64_t, count),
                .hulls = EBB_NEW(ebb_span, count),
                .moments = EBB_NEW(moment, puzzle->packing.length),
                .unplaced = EBB_NEW(uint64_t, puzzle->words),
                .blamed = EBB_NEW(uint64_t, puzzle->words),
                .claims_bytes = EBB_NEW(int64_t, count),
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
    free(s->lifts.at);
    free(s->reasons.at);
    free(s->blamed);
    free(s->claims_bytes);
    ebb_nogoods_free(s->nogoods);
    free(s->priorities);
}

ebb_fit_result ebb_solve_exact(const ebb_packing *packing, const ebb_margins *margins,
                               ebb_attempt *attempt, uint64_t *offsets_bytes) {
    size_t count = packing->items.count;
    if (count > EBB_EXACT_ITEMS)
        return EBB_UNDECIDED;
    ebb_exact_instance puzzle = ebb_exact_instance_new(packing, margins);
    solver s = make_solver(&puzzle, attempt->ceiling_bytes);
    take_style(&s, packing, attempt);
    ebb_fit_result verdict = search(&s, attempt);
    for (size_t item = 0; verdict == EBB_FITS && item < count; item++)
        offsets_bytes[item] = (uint64_t)s.lows_bytes[item];
    attempt->work += s.work + SETUP_WORK * count;
    free_solver(&s);
    ebb_exact_instance_free(&puzzle);
    return verdict;
}
