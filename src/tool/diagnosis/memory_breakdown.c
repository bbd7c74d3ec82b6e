#include "tool/diagnosis/memory_breakdown.h"

static void set_reserved(ebb_memory_breakdown *ledger, int64_t reserved_bytes) {
    int64_t cached_bytes = reserved_bytes - ledger->live_bytes - ledger->rounding_bytes;
    ledger->reserved_bytes = reserved_bytes;
    ledger->cached_bytes = EBB_MAX(cached_bytes, -1); /* a paged pool holds less than is live */
}

ebb_memory_breakdown ebb_memory_breakdown_at(const ebb_pool_cursor *pool) {
    const ebb_allocator_history *history = &pool->trace->history;
    ebb_memory_breakdown ledger = {pool->live_bytes, pool->held_bytes - pool->live_bytes, -1, -1,
                                   -1};
    if (history->changes.count)
        set_reserved(&ledger, EBB_MAX(pool->reserved_bytes, 0));
    return ledger;
}

/* A recording samples its pool now and then, so only the largest is set beside the peak. */
static void add_usage(const ebb_trace *trace, ebb_memory_breakdown *ledger) {
    EBB_EACH (usage, trace->gpu.usage) {
        set_reserved(ledger, EBB_MAX(ledger->reserved_bytes, (int64_t)usage->pool_bytes));
        if (usage->used_bytes && usage->used_bytes >= usage->pool_bytes)
            ledger->outside_bytes =
                EBB_MAX(ledger->outside_bytes, (int64_t)(usage->used_bytes - usage->pool_bytes));
    }
}

void ebb_memory_summary_make(const ebb_trace *trace, ebb_memory_summary *accounts) {
    ebb_pool_cursor pool = {.trace = trace};
    while (!ebb_pool_cursor_is_initialized(&pool) && ebb_pool_cursor_advance(&pool))
        continue;
    ebb_memory_breakdown now = ebb_memory_breakdown_at(&pool);
    *accounts = (ebb_memory_summary){now, now, now, now, .peak_held_bytes = pool.held_bytes};
    for (size_t i = pool.change; i < trace->history.changes.count; i++)
        accounts->changes[trace->history.changes.at[i].kind]++;
    while (ebb_pool_cursor_advance(&pool)) {
        now = ebb_memory_breakdown_at(&pool);
        accounts->peak_held_bytes = EBB_MAX(accounts->peak_held_bytes, pool.held_bytes);
        if (now.live_bytes > accounts->peak.live_bytes)
            accounts->peak = now;
        if (now.reserved_bytes > accounts->most_reserved.reserved_bytes ||
            (now.reserved_bytes == accounts->most_reserved.reserved_bytes &&
             now.live_bytes > accounts->most_reserved.live_bytes))
            accounts->most_reserved = now;
    }
    accounts->end = now;
    add_usage(trace, &accounts->peak);
    add_usage(trace, &accounts->most_reserved);
}
