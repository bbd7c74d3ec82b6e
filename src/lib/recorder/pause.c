#include "lib/recorder/pause.h"

#include "lib/recorder/spool_writer.h"

#include <pthread.h>

enum { MOST_CALLS_OWED = 1 << 24 }; /* correlation ids wrap round, and no work is later than this */

typedef struct {
    ebb_spooled_change change; /* until it is written, `unseen` counts all of its size before it */
    uint64_t serial;
    unsigned holds;
} birth;

typedef struct {
    uint64_t size_bytes, made, told;
    uint8_t memory;
} size_class;

typedef struct {
    int64_t begin_ns, end_ns;
    uint32_t last_call, call_count;
} interval;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

/* Of the pause that is under way. */
static struct {
    EBB_VEC(birth) births; /* that still live */
    EBB_VEC(ebb_spooled_change) deaths;
    EBB_VEC(size_class) sizes;
    ebb_map birth_at, death_at, size_at;
    uint64_t birth_count;
    bool is_marked; /* in the spool */
} held;

static EBB_VEC(interval) intervals;
static _Atomic bool ever_paused;

_Atomic bool ebb_the_pause;
_Thread_local uint64_t ebb_in_unseen_op __attribute__((tls_model("initial-exec")));
_Thread_local uint64_t ebb_unseen_site __attribute__((tls_model("initial-exec")));

/* A process that has nothing to record, such as a launcher, makes no file even so. */
static void put_beginning(void) {
    if (!held.is_marked)
        ebb_spool_put_now(EBB_RECORD_PAUSE, (uint64_t)intervals.at[intervals.count - 1].begin_ns,
                          0);
    held.is_marked = true;
}

static uint64_t key_of(uint64_t number, unsigned memory) {
    return number << 8 | memory;
}

static size_class *class_of(const ebb_spooled_change *change) {
    uint64_t key = key_of(change->size_bytes, change->memory);
    uint32_t index = ebb_map_get(&held.size_at, key);
    if (index == EBB_NONE) {
        index = (uint32_t)held.sizes.count;
        ebb_map_put(&held.size_at, key, index);
        EBB_PUSH(held.sizes, {change->size_bytes, .memory = change->memory});
    }
    return &held.sizes.at[index];
}

static void add_birth(ebb_spooled_change change) {
    change.transient_count = class_of(&change)->made++;
    ebb_map_put(&held.birth_at, key_of(change.address, change.memory), (uint32_t)held.births.count);
    EBB_PUSH(held.births, {change, held.birth_count++, 0});
}

/* Memory from malloc may be freed again and again at one address. */
static void add_death(ebb_spooled_change change) {
    uint64_t key = key_of(change.address, change.memory);
    uint32_t index = ebb_map_take(&held.birth_at, key);
    if (index != EBB_NONE) {
        const birth *last = &held.births.at[--held.births.count];
        if (index < held.births.count)
            ebb_map_put(&held.birth_at, key_of(last->change.address, last->change.memory), index);
        held.births.at[index] = *last;
    } else if (ebb_map_get(&held.death_at, key) == EBB_NONE) {
        ebb_map_put(&held.death_at, key, 0);
        EBB_PUSH(held.deaths, change);
    }
}

bool ebb_pause_takes_change(ebb_spooled_change change) {
    if (!ebb_thread_writer)
        ebb_spool_reserve_slow(0); /* for the thread's number */
    change.thread = ebb_thread_writer->thread;
    change.site = change.memory && ebb_in_unseen_op >> change.memory & 1 ? ebb_unseen_site : 0;
    pthread_mutex_lock(&lock);
    bool paused = ebb_the_pause;
    if (paused)
        put_beginning();
    if (paused && change.kind == EBB_CHANGE_ALLOC)
        add_birth(change);
    else if (paused)
        add_death(change);
    pthread_mutex_unlock(&lock);
    return paused;
}

bool ebb_pause_takes_hold(unsigned memory, uint64_t address, unsigned why) {
    pthread_mutex_lock(&lock);
    uint32_t index = ebb_map_get(&held.birth_at, key_of(address, memory));
    if (index != EBB_NONE)
        held.births.at[index].holds |= 1U << why;
    pthread_mutex_unlock(&lock);
    return index != EBB_NONE;
}

/* Threads may come with their ids out of order. */
static void widen(interval *now, uint32_t correlation) {
    uint32_t ahead = correlation - now->last_call;
    if (!now->call_count || ahead <= INT32_MAX) {
        now->call_count = now->call_count ? now->call_count + ahead : 1;
        now->last_call = correlation;
    } else {
        now->call_count = EBB_MAX(now->call_count, 1 - ahead);
    }
    if (now->call_count <= MOST_CALLS_OWED)
        return;
    now->call_count = MOST_CALLS_OWED;
    intervals.at[0] = *now;
    intervals.count = 1;
}

bool ebb_pause_takes_call(uint32_t correlation) {
    pthread_mutex_lock(&lock);
    bool paused = ebb_the_pause;
    if (paused)
        widen(&intervals.at[intervals.count - 1], correlation);
    pthread_mutex_unlock(&lock);
    return paused;
}

bool ebb_pause_took_call(uint32_t correlation) {
    if (!ever_paused)
        return false;
    bool took = false;
    pthread_mutex_lock(&lock);
    for (size_t i = intervals.count; !took && i-- > 0;) {
        uint32_t behind = intervals.at[i].last_call - correlation;
        if (intervals.at[i].call_count && behind > INT32_MAX)
            break;
        took = behind < intervals.at[i].call_count;
    }
    pthread_mutex_unlock(&lock);
    return took;
}

bool ebb_pause_took_time(int64_t time_ns) {
    if (!ever_paused)
        return false;
    bool took = false;
    pthread_mutex_lock(&lock);
    for (size_t i = intervals.count; !took && i-- > 0 && time_ns < intervals.at[i].end_ns;)
        took = time_ns >= intervals.at[i].begin_ns;
    pthread_mutex_unlock(&lock);
    return took;
}

void ebb_pause_begin(void) {
    pthread_mutex_lock(&lock);
    EBB_PUSH(intervals, {ebb_now_ns(), .end_ns = INT64_MAX});
    if (ebb_the_spool_order)
        put_beginning();
    ever_paused = ebb_the_pause = true;
    pthread_mutex_unlock(&lock);
}

static int by_serial(const void *left, const void *right) {
    return EBB_COMPARE(((const birth *)left)->serial, ((const birth *)right)->serial);
}

static void put_change(ebb_spooled_change change) {
    ebb_spool_put_payload(EBB_RECORD_CHANGE, 0, &change, sizeof change);
}

static void put_birth(birth b) {
    size_class *alike = class_of(&b.change);
    b.change.transient_count -= alike->told;
    alike->told += b.change.transient_count + 1;
    put_change(b.change);
    if (b.holds)
        ebb_spool_select_gpu(b.change.memory - 1);
    for (unsigned why = 0; b.holds >> why; why++)
        if (b.holds >> why & 1)
            ebb_spool_put_now(EBB_RECORD_NO_SWAP, b.change.address, why);
}

/* Frees come first, so the load never passes one that the program had. */
static void put_changes(void) {
    if (ebb_spool_reserve(1))
        ebb_thread_writer->time_ns = ebb_now_ns();
    EBB_EACH (death, held.deaths)
        put_change(*death);
    EBB_SORT(held.births, by_serial);
    EBB_EACH (b, held.births)
        put_birth(*b);
    EBB_EACH (alike, held.sizes)
        if (alike->made > alike->told)
            put_change((ebb_spooled_change){.size_bytes = alike->size_bytes,
                                            .transient_count = alike->made - alike->told,
                                            .kind = EBB_CHANGE_NONE,
                                            .memory = alike->memory});
}

void ebb_pause_end(uint64_t steps) {
    pthread_mutex_lock(&lock);
    if (steps || ebb_the_spool_order) {
        put_beginning();
        put_changes();
        ebb_spool_put_now(EBB_RECORD_RESUME, steps, 0);
    }
    intervals.at[intervals.count - 1].end_ns = ebb_now_ns();
    ebb_the_pause = false;
    free(held.births.at);
    free(held.deaths.at);
    free(held.sizes.at);
    ebb_map_free(&held.birth_at);
    ebb_map_free(&held.death_at);
    ebb_map_free(&held.size_at);
    held = (__typeof__(held)){0};
    pthread_mutex_unlock(&lock);
}
