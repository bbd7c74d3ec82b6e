#include "lib/recorder/pause.h"

#include "lib/recorder/spool_writer.h"

#include <pthread.h>

enum { MAX_PENDING_CALLS = 1 << 24 }; /* correlation ids wrap; no record is later */

typedef struct {
    ebb_spooled_change change; /* its transient_count is a running total until written */
    uint64_t serial;
    unsigned no_swap_reasons;
} paused_alloc;

typedef struct {
    uint64_t size_bytes, allocated, written;
    uint8_t memory;
} size_counts;

typedef struct {
    int64_t begin_ns, end_ns;
    uint32_t last_call, call_count;
} pause_interval;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

/* The state of the current pause. */
static struct {
    EBB_VEC(paused_alloc) allocs; /* that are still live */
    EBB_VEC(ebb_spooled_change) frees;
    EBB_VEC(size_counts) sizes;
    ebb_map alloc_at, free_at, size_at;
    uint64_t alloc_count;
    bool start_written; /* in the spool */
} current;

static EBB_VEC(pause_interval) intervals;
static _Atomic bool ever_paused;

_Atomic bool ebb_the_pause;
_Thread_local uint64_t ebb_in_skipped_op __attribute__((tls_model("initial-exec")));
_Thread_local uint64_t ebb_skipped_op_site __attribute__((tls_model("initial-exec")));

/* Written lazily, so that a process with nothing to record, such as a launcher, creates no file. */
static void put_pause_start(void) {
    if (!current.start_written)
        ebb_spool_put_now(EBB_RECORD_PAUSE, (uint64_t)intervals.at[intervals.count - 1].begin_ns,
                          0);
    current.start_written = true;
}

static uint64_t key_of(uint64_t number, unsigned memory) {
    return number << 8 | memory;
}

static size_counts *counts_for(const ebb_spooled_change *change) {
    uint64_t key = key_of(change->size_bytes, change->memory);
    uint32_t index = ebb_map_get(&current.size_at, key);
    if (index == EBB_NONE) {
        index = (uint32_t)current.sizes.count;
        ebb_map_put(&current.size_at, key, index);
        EBB_PUSH(current.sizes, {change->size_bytes, .memory = change->memory});
    }
    return &current.sizes.at[index];
}

static void add_alloc(ebb_spooled_change change) {
    change.transient_count = counts_for(&change)->allocated++;
    ebb_map_put(&current.alloc_at, key_of(change.address, change.memory),
                (uint32_t)current.allocs.count);
    EBB_PUSH(current.allocs, {change, current.alloc_count++, 0});
}

/* Memory from malloc may be freed again and again at one address. */
static void add_free(ebb_spooled_change change) {
    uint64_t key = key_of(change.address, change.memory);
    uint32_t index = ebb_map_take(&current.alloc_at, key);
    if (index != EBB_NONE) {
        const paused_alloc *last = &current.allocs.at[--current.allocs.count];
        if (index < current.allocs.count)
            ebb_map_put(&current.alloc_at, key_of(last->change.address, last->change.memory),
                        index);
        current.allocs.at[index] = *last;
    } else if (ebb_map_get(&current.free_at, key) == EBB_NONE) {
        ebb_map_put(&current.free_at, key, 0);
        EBB_PUSH(current.frees, change);
    }
}

bool ebb_pause_defers_change(ebb_spooled_change change) {
    if (!ebb_thread_writer)
        ebb_spool_reserve_slow(0); /* for the thread's number */
    change.thread = ebb_thread_writer->thread;
    change.site = change.memory && ebb_in_skipped_op >> change.memory & 1 ? ebb_skipped_op_site : 0;
    pthread_mutex_lock(&lock);
    bool paused = ebb_the_pause;
    if (paused)
        put_pause_start();
    if (paused && change.kind == EBB_CHANGE_ALLOC)
        add_alloc(change);
    else if (paused)
        add_free(change);
    pthread_mutex_unlock(&lock);
    return paused;
}

bool ebb_pause_defers_no_swap(unsigned memory, uint64_t address, unsigned reason) {
    pthread_mutex_lock(&lock);
    uint32_t index = ebb_map_get(&current.alloc_at, key_of(address, memory));
    if (index != EBB_NONE)
        current.allocs.at[index].no_swap_reasons |= 1U << reason;
    pthread_mutex_unlock(&lock);
    return index != EBB_NONE;
}

/* Ids from different threads may arrive out of order. */
static void extend_call_range(pause_interval *now, uint32_t correlation) {
    uint32_t ahead = correlation - now->last_call;
    if (!now->call_count || ahead <= INT32_MAX) {
        now->call_count = now->call_count ? now->call_count + ahead : 1;
        now->last_call = correlation;
    } else {
        now->call_count = EBB_MAX(now->call_count, 1 - ahead);
    }
    if (now->call_count <= MAX_PENDING_CALLS)
        return;
    now->call_count = MAX_PENDING_CALLS;
    intervals.at[0] = *now;
    intervals.count = 1;
}

bool ebb_pause_skips_call(uint32_t correlation) {
    pthread_mutex_lock(&lock);
    bool paused = ebb_the_pause;
    if (paused)
        extend_call_range(&intervals.at[intervals.count - 1], correlation);
    pthread_mutex_unlock(&lock);
    return paused;
}

bool ebb_pause_contains_call(uint32_t correlation) {
    if (!ever_paused)
        return false;
    bool found = false;
    pthread_mutex_lock(&lock);
    for (size_t i = intervals.count; !found && i-- > 0;) {
        uint32_t behind = intervals.at[i].last_call - correlation;
        if (intervals.at[i].call_count && behind > INT32_MAX)
            break;
        found = behind < intervals.at[i].call_count;
    }
    pthread_mutex_unlock(&lock);
    return found;
}

bool ebb_pause_contains_time(int64_t time_ns) {
    if (!ever_paused)
        return false;
    bool found = false;
    pthread_mutex_lock(&lock);
    for (size_t i = intervals.count; !found && i-- > 0 && time_ns < intervals.at[i].end_ns;)
        found = time_ns >= intervals.at[i].begin_ns;
    pthread_mutex_unlock(&lock);
    return found;
}

void ebb_pause_begin(void) {
    pthread_mutex_lock(&lock);
    EBB_PUSH(intervals, {ebb_now_ns(), .end_ns = INT64_MAX});
    if (ebb_the_spool_order)
        put_pause_start();
    ever_paused = ebb_the_pause = true;
    pthread_mutex_unlock(&lock);
}

static int by_serial(const void *left, const void *right) {
    return EBB_COMPARE(((const paused_alloc *)left)->serial, ((const paused_alloc *)right)->serial);
}

static void put_change(ebb_spooled_change change) {
    ebb_spool_put_payload(EBB_RECORD_CHANGE, 0, &change, sizeof change);
}

static void put_alloc(paused_alloc b) {
    size_counts *same_size = counts_for(&b.change);
    b.change.transient_count -= same_size->written;
    same_size->written += b.change.transient_count + 1;
    put_change(b.change);
    if (b.no_swap_reasons)
        ebb_spool_select_gpu(b.change.memory - 1);
    for (unsigned reason = 0; b.no_swap_reasons >> reason; reason++)
        if (b.no_swap_reasons >> reason & 1)
            ebb_spool_put_now(EBB_RECORD_NO_SWAP, b.change.address, reason);
}

/* Frees come first, so the trace never shows more memory in use than the program had. */
static void put_changes(void) {
    if (ebb_spool_reserve(1))
        ebb_thread_writer->time_ns = ebb_now_ns();
    EBB_EACH (freed, current.frees)
        put_change(*freed);
    EBB_SORT(current.allocs, by_serial);
    EBB_EACH (b, current.allocs)
        put_alloc(*b);
    EBB_EACH (same_size, current.sizes)
        if (same_size->allocated > same_size->written)
            put_change(
                (ebb_spooled_change){.size_bytes = same_size->size_bytes,
                                     .transient_count = same_size->allocated - same_size->written,
                                     .kind = EBB_CHANGE_NONE,
                                     .memory = same_size->memory});
}

void ebb_pause_end(uint64_t steps) {
    pthread_mutex_lock(&lock);
    if (steps || ebb_the_spool_order) {
        put_pause_start();
        put_changes();
        ebb_spool_put_now(EBB_RECORD_RESUME, steps, 0);
    }
    intervals.at[intervals.count - 1].end_ns = ebb_now_ns();
    ebb_the_pause = false;
    free(current.allocs.at);
    free(current.frees.at);
    free(current.sizes.at);
    ebb_map_free(&current.alloc_at);
    ebb_map_free(&current.free_at);
    ebb_map_free(&current.size_at);
    current = (__typeof__(current)){0};
    pthread_mutex_unlock(&lock);
}
