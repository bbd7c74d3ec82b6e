/* What every entry point of the libcuda double shares: the lock, the settings, the counters,
 * handles and injected failures. */
#ifndef CUDA_DOUBLE_ENTRY_POINTS_H
#define CUDA_DOUBLE_ENTRY_POINTS_H

#include "base/alloc.h"
#include "base/btree.h"
#include "base/numbers.h"
#include "double.h"
#include "observer.h"

#include <cupti_driver_cbid.h>
#include <string.h>

enum { DBL_DEVICES = 16 };

typedef struct {
    uint64_t seed, devices, device_bytes, pinned_bytes, mappings, granularity, no_host_handles;
    uint64_t late_downloads, blank_downloads, dry_copies;
    uint64_t free_waits, poison, ready_percent, kernel_ns, link_bytes_per_s, latency_ns;
    uint64_t null_launch, no_peers, context_bytes, deadlock_ms, link_in_bytes_per_s, duplex_percent;
    uint64_t mapping_times, version;
} dbl_settings;

extern dbl_settings dbl_config;
extern cuda_double_counters dbl_count;
extern const dbl_observer *_Atomic dbl_the_observer;

typedef enum { DBL_UNINITIALISED, DBL_READY, DBL_TORN_DOWN, DBL_FORKED } dbl_phase;
extern dbl_phase dbl_the_phase;

enum {
    DBL_ANY_TIME = 0,
    DBL_INIT = 1,
    DBL_CONTEXT = 2 | DBL_INIT, /* a current context with no sticky error */
    DBL_UNSAFE = 4,             /* forbidden during a capture that is not relaxed */
    DBL_TAKES_MEMORY = 8,
    DBL_LOOKUP = 16, /* never made to fail */
    DBL_LAUNCH = 32, /* skipped with NULL_LAUNCH */
};

typedef struct {
    const char *name;
    void (*address)(void);
    uint32_t callback_id, since, needs;
    bool per_thread;
    uint64_t calls;
} dbl_entry;

/* The call that this thread is in. */
typedef struct {
    const char *name;
    bool per_thread;
    uint32_t correlation;
    uint32_t repeats; /* of the same function, just before */
} dbl_call;
extern _Thread_local dbl_call dbl_the_call;

/* Both are always called, and the lock is held between them. */
CUresult dbl_enter(dbl_entry *entry, CUfunction launched, dbl_call_note *note);
CUresult dbl_leave(dbl_call_note *note, CUresult result);

void dbl_lock(void);
void dbl_unlock(void);

/* Every export, gathered by the linker. */
extern dbl_entry *const dbl_entries[] __asm__("__start_dbl_entries");
extern dbl_entry *const dbl_entries_end[] __asm__("__stop_dbl_entries");

/* launch.c defines this as the launched function. */
#ifndef DBL_LAUNCHED
#define DBL_LAUNCHED NULL
#endif

#define DBL_EXPORTED(name, body, since, needs, per_thread, params, args)                           \
    DBL_EXPORT CUresult name params;                                                               \
    static dbl_entry entry_##name =                                                                \
        {#name, (void (*)(void))(name), CUPTI_DRIVER_TRACE_CBID_##name, since, needs, per_thread,  \
         0};                                                                                       \
    static dbl_entry *const listed_##name __attribute__((used, section("dbl_entries"))) =          \
        &entry_##name;                                                                             \
    CUresult name params {                                                                         \
        if ((DBL_LAUNCH & (needs)) && dbl_config.null_launch)                                      \
            return CUDA_SUCCESS;                                                                   \
        dbl_call_note note;                                                                        \
        CUresult refusal = dbl_enter(&entry_##name, DBL_LAUNCHED, &note);                          \
        return dbl_leave(&note, refusal ? refusal : body args);                                    \
    }

/* Defines an export, whose body follows. `since` is the version from which cuGetProcAddress gives
 * it. DBL_STREAM_ENTRY adds the form with a suffix, in which stream 0 is the thread's own. */
#define DBL_ENTRY(name, since, needs, params, args)                                                \
    static CUresult do_##name params;                                                              \
    DBL_EXPORTED(name, do_##name, since, needs, false, params, args)                               \
    static CUresult do_##name params

#define DBL_STREAM_ENTRY(name, suffix, since, needs, params, args)                                 \
    static CUresult do_##name params;                                                              \
    DBL_EXPORTED(name, do_##name, since, needs, false, params, args)                               \
    DBL_EXPORTED(name##suffix, do_##name, since, needs, true, params, args)                        \
    static CUresult do_##name params

#define DBL_TRY(call)                                                                              \
    do {                                                                                           \
        CUresult tried = (call);                                                                   \
        if (tried)                                                                                 \
            return tried;                                                                          \
    } while (0)

#define DBL_REQUIRE(condition, code) DBL_TRY((condition) ? CUDA_SUCCESS : CUDA_ERROR_##code)

_Noreturn void dbl_violation(const char *rule, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

/* The calling thread has pinned host memory, or launched a kernel. */
void dbl_note_pinning(uint64_t size);
void dbl_note_launch(void);

/* A seeded random number in [0, bound). */
uint64_t dbl_random(uint64_t bound);

void dbl_set_failure(const char *which);
void dbl_write_report(void);

/* Device addresses, handles and the keys of trees are integers. */
static inline void *dbl_pointer(uint64_t value) {
    return (void *)(uintptr_t)value;
}

/* Handles are never reused, so a stale one is always detected. */
typedef enum {
    DBL_A_CONTEXT = 1,
    DBL_A_STREAM,
    DBL_AN_EVENT,
    DBL_A_MEMORY,
    DBL_A_MODULE,
    DBL_A_LIBRARY,
    DBL_A_FUNCTION,
    DBL_A_KERNEL,
    DBL_A_GRAPH,
    DBL_AN_EXECUTABLE,
} dbl_kind;

void *dbl_handle_new(dbl_kind kind, void *object);
void *dbl_handle_find(dbl_kind kind, const void *handle); /* NULL if it is not one */
void dbl_handle_drop(const void *handle);

/* Iterates: returns the object after *handle, which starts as NULL and may have been dropped since.
 */
void *dbl_handle_next(dbl_kind kind, void **handle);

#endif
