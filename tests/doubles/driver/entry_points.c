/* Entering and leaving a driver call: the lock, the settings, injected failures and violations. */
#include "scheduler.h"

#include <pthread.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>
#include <unistd.h>

dbl_settings dbl_config;
cuda_double_counters dbl_count;
const dbl_observer *_Atomic dbl_the_observer;
dbl_phase dbl_the_phase;
_Thread_local dbl_call dbl_the_call;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static _Thread_local const char *forbidden_from;
static uint64_t random_state;

static struct {
    const dbl_entry *entry; /* NULL for any */
    uint64_t nth, seen;     /* nth is 0 for none */
    bool onwards;
    CUresult code;
} failure;

void dbl_lock(void) {
    pthread_mutex_lock(&lock);
}

void dbl_unlock(void) {
    pthread_mutex_unlock(&lock);
}

uint64_t dbl_random(uint64_t bound) {
    return ebb_random(&random_state) % bound;
}

static _Thread_local uint64_t pinned_before_launching;
static _Thread_local bool launches;

void dbl_note_pinning(uint64_t size) {
    *(launches ? &dbl_count.launchers_host_bytes : &pinned_before_launching) += size;
}

void dbl_note_launch(void) {
    dbl_count.launchers_host_bytes += launches ? 0 : pinned_before_launching;
    launches = true;
}

void dbl_violation(const char *rule, const char *format, ...) {
    char text[1024];
    va_list args;
    va_start(args, format);
    vsnprintf(text, sizeof text, format, args);
    va_end(args);
    dprintf(STDERR_FILENO, "cuda double: %s: %s (seed %lu)\n", rule, text, dbl_config.seed);
    _exit(CUDA_DOUBLE_VIOLATION);
}

static _Noreturn void bad_setting(const char *name, const char *wanted) {
    dprintf(STDERR_FILENO, "cuda double: CUDA_DOUBLE_%s must be %s\n", name, wanted);
    _exit(2);
}

uint64_t cuda_double_setting(const char *name, uint64_t otherwise) {
    char variable[64], *end;
    snprintf(variable, sizeof variable, "CUDA_DOUBLE_%s", name);
    const char *text = getenv(variable);
    if (!text)
        return otherwise;
    uint64_t value = strtoull(text, &end, 10);
    if (*text < '0' || *text > '9' || *end)
        bad_setting(name, "a whole number");
    return value;
}

void dbl_set_failure(const char *which) {
    failure.entry = NULL;
    failure.nth = failure.seen = 0;
    if (!which)
        return;
    const char *colon = strchr(which, ':');
    for (dbl_entry *const *entry = dbl_entries; colon && entry != dbl_entries_end; entry++)
        if (!strncmp((*entry)->name, which, colon - which) && !(*entry)->name[colon - which])
            failure.entry = *entry;
    char *end;
    failure.nth = strtoull(colon ? colon + 1 : which, &end, 10);
    failure.onwards = *end == '+';
    if (!failure.nth || end[failure.onwards] || (colon && !failure.entry))
        bad_setting("FAIL", "N or N+, perhaps after the name of an export and a colon");
}

static void after_fork(void) {
    if (dbl_the_phase != DBL_UNINITIALISED)
        dbl_the_phase = DBL_FORKED;
    dbl_the_observer = NULL;
    lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
}

__attribute__((constructor)) static void read_settings(void) {
    dbl_config = (dbl_settings){
        .seed = cuda_double_setting("SEED", 1),
        .devices = cuda_double_setting("DEVICES", 1),
        .device_bytes = cuda_double_setting("DEVICE_BYTES", 16384 * EBB_MIB),
        .pinned_bytes = cuda_double_setting("PINNED_BYTES", 16384 * EBB_MIB),
        .mappings = cuda_double_setting("MAPPINGS", 500000),
        .granularity = cuda_double_setting("GRANULARITY", 2 * EBB_MIB),
        .no_host_handles = cuda_double_setting("NO_HOST_HANDLES", 0),
        .free_waits = cuda_double_setting("FREE_WAITS", 0),
        .late_downloads = cuda_double_setting("LATE_DOWNLOADS", 0),
        .dry_copies = cuda_double_setting("DRY_COPIES", 0),
        .blank_downloads = cuda_double_setting("BLANK_DOWNLOADS", 0),
        .poison = cuda_double_setting("POISON", 0xa5),
        .ready_percent = cuda_double_setting("READY_PERCENT", 25),
        .kernel_ns = cuda_double_setting("KERNEL_NS", 20000),
        .link_bytes_per_s = cuda_double_setting("LINK_BYTES_PER_S", 25000000000),
        .latency_ns = cuda_double_setting("LATENCY_NS", 5000),
        .no_peers = cuda_double_setting("NO_PEERS", 0),
        .null_launch = cuda_double_setting("NULL_LAUNCH", 0),
        .context_bytes = cuda_double_setting("CONTEXT_BYTES", 0),
        .deadlock_ms = cuda_double_setting("DEADLOCK_MS", 5000),
        .duplex_percent = cuda_double_setting("DUPLEX_PERCENT", 100),
        .mapping_times = cuda_double_setting("MAPPING_TIMES", 0),
        .version = cuda_double_setting("VERSION", 13000),
    };
    dbl_config.link_in_bytes_per_s =
        cuda_double_setting("LINK_IN_BYTES_PER_S", dbl_config.link_bytes_per_s);
    if (dbl_config.context_bytes > dbl_config.device_bytes)
        bad_setting("CONTEXT_BYTES", "at most the device's");
    if (!dbl_config.duplex_percent || dbl_config.duplex_percent > 100)
        bad_setting("DUPLEX_PERCENT", "from 1 to 100");
    if (dbl_config.devices > DBL_DEVICES)
        bad_setting("DEVICES", "at most 16");
    if (dbl_config.granularity < 4 * EBB_KIB ||
        dbl_config.granularity & (dbl_config.granularity - 1))
        bad_setting("GRANULARITY", "a power of two from 4096");
    if (!dbl_config.link_bytes_per_s)
        bad_setting("LINK_BYTES_PER_S", "above 0");
    if (!dbl_config.link_in_bytes_per_s)
        bad_setting("LINK_IN_BYTES_PER_S", "above 0");
    random_state = ebb_mix(dbl_config.seed);
    failure.code = (CUresult)cuda_double_setting("FAIL_CODE", 0);
    dbl_set_failure(getenv("CUDA_DOUBLE_FAIL"));
    pthread_atfork(NULL, NULL, after_fork);
}

void cuda_double_forbid_calls(const char *from) {
    forbidden_from = from;
}

void cuda_double_observe(const dbl_observer *observer) {
    dbl_the_observer = observer;
}

static CUresult injected_failure(const dbl_entry *entry) {
    if (!failure.nth || entry->needs & DBL_LOOKUP || (failure.entry && failure.entry != entry))
        return CUDA_SUCCESS;
    if (++failure.seen < failure.nth || (failure.seen > failure.nth && !failure.onwards))
        return CUDA_SUCCESS;
    dbl_count.failed_calls++;
    if (failure.code)
        return failure.code;
    return entry->needs & DBL_TAKES_MEMORY ? CUDA_ERROR_OUT_OF_MEMORY : CUDA_ERROR_UNKNOWN;
}

CUresult dbl_enter(dbl_entry *entry, CUfunction launched, dbl_call_note *note) {
    static _Atomic uint32_t correlations;
    if (forbidden_from)
        dbl_violation("callback", "%s was called from %s", entry->name, forbidden_from);
    const dbl_observer *observer = dbl_the_observer;
    note->name = NULL;
    if (observer) {
        dbl_lock();
        const dbl_context *context = dbl_current();
        const dbl_definition *kernel = dbl_find_kernel(launched);
        *note = (dbl_call_note){.name = entry->name,
                                .symbol = kernel ? kernel->is.name : NULL,
                                .callback_id = entry->callback_id,
                                .correlation = atomic_fetch_add(&correlations, 1) + 1,
                                .context = context ? context->handle : NULL,
                                .context_id = context ? context->id : 0};
        dbl_unlock();
        observer->call(note);
    }
    dbl_lock();
    dbl_the_call = (dbl_call){entry->name, entry->per_thread, observer ? note->correlation : 0,
                              dbl_the_call.name == entry->name ? dbl_the_call.repeats + 1 : 0};
    entry->calls++;
    dbl_count.calls++;
    DBL_TRY(injected_failure(entry));
    if (entry->needs & DBL_INIT) {
        DBL_REQUIRE(dbl_the_phase != DBL_TORN_DOWN, DEINITIALIZED);
        DBL_REQUIRE(dbl_the_phase == DBL_READY, NOT_INITIALIZED);
    }
    if ((entry->needs & DBL_CONTEXT) == DBL_CONTEXT)
        DBL_TRY(dbl_check_current());
    return entry->needs & DBL_UNSAFE ? dbl_check_unsafe_call() : CUDA_SUCCESS;
}

CUresult dbl_leave(dbl_call_note *note, CUresult result) {
    dbl_unlock();
    const dbl_observer *observer = dbl_the_observer;
    if (observer && note->name) {
        note->leaving = true;
        note->result = result;
        observer->call(note);
    }
    return result;
}
