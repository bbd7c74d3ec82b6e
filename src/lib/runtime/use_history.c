#include "lib/runtime/use_history.h"

#include "base/alloc.h"
#include "base/numbers.h"

/* A step with more ops or uses than these gets no predictions. */
enum { KEPT_OPS = 1 << 17, KEPT_USES = 1 << 19, CONTEXT_BITS = 16 };

/* A step that gains or loses a few ops keeps its counterparts. It is taken for other work after
 * this many mismatches with no long run of matches between them. */
enum { NEARBY_OPS = 64, LONG_RUN = 16, MAX_MISMATCHES = 8 };

static const uint32_t context_lengths[EBB_CONTEXT_LENGTHS] = {1, 4, 16, 64, 256};

typedef struct {
    uint64_t name_hash, first_use;
    int64_t change_bytes, growth_bytes; /* of the load: by its end, and at most */
} past_op;

typedef struct {
    uint32_t check, op; /* the low bits of the context's hash, and of the last op that ended it */
} context_entry;

struct ebb_past_ops {
    uint64_t factors[EBB_CONTEXT_LENGTHS];
    past_op ops[KEPT_OPS];
    uint32_t idle_ops[KEPT_USES]; /* after each use; EBB_NONE until the next one */
    context_entry contexts[1 << CONTEXT_BITS];
};

void ebb_history_free(ebb_use_history *h) {
    free(h->past);
}

static past_op *op_at(const ebb_use_history *h, uint64_t op) {
    return &h->past->ops[op % KEPT_OPS];
}

static bool is_past(const ebb_use_history *h, uint64_t op) {
    return op && op < h->now && h->now - op < KEPT_OPS;
}

/* How many names up to this op equal the latest ones. */
static uint32_t matching_names(const ebb_use_history *h, uint64_t op, uint32_t most) {
    uint32_t count = 0;
    while (count < most && is_past(h, op - count) &&
           op_at(h, op - count)->name_hash == op_at(h, h->now - count)->name_hash)
        count++;
    return count;
}

/* The best match in an earlier step near the expected op, or 0. */
static uint64_t find_nearby(const ebb_use_history *h) {
    uint64_t best = 0;
    for (uint32_t i = 1, most = 0; i <= 2 * NEARBY_OPS; i++) {
        uint64_t op = i % 2 ? h->expected + (i + 1) / 2 : h->expected - i / 2;
        uint32_t count = op < h->step_began ? matching_names(h, op, LONG_RUN) : 0;
        best = count > most ? op : best;
        most = EBB_MAX(most, count);
    }
    return best;
}

/* Returns the last op that ended the longest of the same contexts, or 0. */
static uint64_t update_contexts(ebb_use_history *h, uint64_t name_hash) {
    uint64_t found = 0;
    for (size_t i = 0; i < EBB_CONTEXT_LENGTHS; i++) {
        uint32_t length = context_lengths[i];
        uint64_t oldest = h->now > length ? op_at(h, h->now - length)->name_hash : 0;
        h->contexts[i] = ebb_rolling_hash(h->contexts[i], name_hash) - oldest * h->past->factors[i];
        uint64_t key = ebb_mix(h->contexts[i] + i);
        context_entry *entry = &h->past->contexts[key >> (64 - CONTEXT_BITS)];
        uint64_t op = h->now - (uint32_t)((uint32_t)h->now - entry->op);
        if (entry->check == (uint32_t)key && is_past(h, op))
            found = op;
        *entry = (context_entry){(uint32_t)key, (uint32_t)h->now};
    }
    return found;
}

static uint64_t find_counterpart(ebb_use_history *h, uint64_t by_context) {
    if (matching_names(h, h->expected, 1)) {
        h->mismatches = ++h->matches < LONG_RUN ? h->mismatches : 0;
        return h->expected;
    }
    h->matches = 0;
    bool in_marked_step = h->expected && h->expected < h->step_began;
    return in_marked_step && ++h->mismatches <= MAX_MISMATCHES ? find_nearby(h) : by_context;
}

void ebb_history_note_op(ebb_use_history *h, uint64_t name_hash) {
    if (!h->past) {
        h->past = calloc(1, sizeof *h->past);
        if (!h->past) /* paging works without predictions */
            return;
        for (size_t i = 0; i < EBB_CONTEXT_LENGTHS; i++)
            h->past->factors[i] = ebb_rolling_hash_factor(context_lengths[i]);
    }
    *op_at(h, ++h->now) = (past_op){name_hash, .first_use = h->use_count};
    h->counterpart = find_counterpart(h, update_contexts(h, name_hash));
    if (h->counterpart)
        h->expected = h->counterpart + 1;
}

void ebb_history_note_step(ebb_use_history *h) {
    if (!h->step_is_partial && h->step_began <= h->now)
        h->whole_step_began = EBB_MAX(h->step_began, 1);
    h->step_began = h->now + 1;
    h->step_is_partial = false;
    h->expected = h->whole_step_began;
    h->mismatches = 0;
}

void ebb_history_resume(ebb_use_history *h, uint64_t ops_into_step) {
    h->step_is_partial = true;
    h->counterpart = 0;
    bool is_steady = h->whole_step_began > 1; /* the first step includes the set-up */
    h->expected = is_steady ? h->whole_step_began + ops_into_step : 0;
}

void ebb_history_note_free(ebb_use_history *h, ebb_past_use last) {
    if (last.at && h->use_count - last.number <= KEPT_USES)
        h->past->idle_ops[last.number % KEPT_USES] = (uint32_t)EBB_MIN(h->now - last.at, EBB_NONE);
}

uint64_t ebb_history_note_use(ebb_use_history *h, ebb_past_use *last) {
    if (!h->now)
        return 0;
    ebb_history_note_free(h, *last);
    *last = (ebb_past_use){h->now, h->use_count++};
    h->past->idle_ops[last->number % KEPT_USES] = EBB_NONE;
    if (!h->counterpart)
        return 0;
    uint64_t same =
        op_at(h, h->counterpart)->first_use + last->number - op_at(h, h->now)->first_use;
    if (same >= op_at(h, h->counterpart + 1)->first_use || h->use_count - same > KEPT_USES)
        return 0;
    uint32_t idle_ops = h->past->idle_ops[same % KEPT_USES];
    return idle_ops == EBB_NONE ? 0 : h->now + idle_ops;
}

void ebb_history_note_load(ebb_use_history *h, int64_t change_bytes) {
    if (!h->now)
        return;
    past_op *op = op_at(h, h->now);
    op->change_bytes += change_bytes;
    op->growth_bytes = EBB_MAX(op->growth_bytes, op->change_bytes);
}

ebb_outlook ebb_history_look_ahead(const ebb_use_history *h, uint64_t most_ops,
                                   uint64_t most_bytes) {
    int64_t load_bytes = 0, growth_bytes = 0;
    uint64_t ops = 0, allocated_bytes = 0;
    for (; ops <= most_ops && h->counterpart && is_past(h, h->counterpart + ops) &&
           (ops < 2 || allocated_bytes < most_bytes);
         ops++) {
        const past_op *op = op_at(h, h->counterpart + ops);
        growth_bytes = EBB_MAX(growth_bytes, load_bytes + op->growth_bytes);
        load_bytes += op->change_bytes;
        allocated_bytes += (uint64_t)op->growth_bytes;
    }
    growth_bytes -= ops ? op_at(h, h->now)->change_bytes : 0;
    return (ebb_outlook){ops - (ops > 0), (uint64_t)EBB_MAX(growth_bytes, 0)};
}
