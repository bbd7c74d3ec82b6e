#include "lib/session/host_pins.h"

#include "base/units.h"
#include "lib/cuda/gpus.h"
#include "lib/host/write_barrier.h"
#include "lib/recorder/recorder.h"
#include "lib/runtime/loans.h"

#include <errno.h>
#include <time.h>

/* Pinning for a device waits this long for a system call that is using swapped-out pages. */
enum { DEVICE_WAITS = 5000, DEVICE_WAIT_NS = 1000000 };

static bool is_pinnable(const ebb_host_session *s, const void *address) {
    return ebb_is_host_block_address(address) && s->running;
}

static uint64_t offset_of(const ebb_host_session *s, const void *address) {
    return (uintptr_t)address - s->base;
}

static ebb_page_range pages_of(const ebb_host_session *s, const void *address, size_t size_bytes) {
    return ebb_pager_known_range(&s->runtime.pager, offset_of(s, address), size_bytes);
}

/* No block exists before the session starts, and a GPU program may never start it. */
static bool is_recording(const ebb_host_session *s) {
    return s->started && s->recording;
}

void ebb_lend(const void *address, size_t size_bytes) {
    ebb_host_session *s = &ebb_the_host;
    bool in_op = ebb_the_host_thread.depth;
    if (in_op) {
        ebb_op_begin(NULL, &(ebb_access){address, EBB_READ_WRITE}, 1);
        ebb_op_end();
    }
    if (is_pinnable(s, address)) {
        ebb_host_lock(s);
        ebb_host_update_limit(s);
        ebb_page_range pages = pages_of(s, address, size_bytes);
        if (!in_op && ebb_loans_place(&s->runtime, offset_of(s, address), pages))
            ebb_host_read_ahead(&s->host, pages);
        ebb_loans_begin(&s->runtime, pages, false);
        ebb_host_unlock(s);
    }
    if (is_recording(s) && in_op)
        ebb_record_loan(address);
    if (is_recording(s))
        ebb_record_loan_edge(address, true);
}

static void make_resident(ebb_host_session *s, const void *address, size_t size_bytes) {
    const ebb_run_stats *stats = s->runtime.stats;
    ebb_host_lock(s);
    ebb_host_update_limit(s);
    ebb_page_range pages = pages_of(s, address, size_bytes);
    ebb_loans_begin(&s->runtime, pages, false);
    for (int i = 0; !ebb_loans_make_resident(&s->runtime, pages) && i < DEVICE_WAITS; i++) {
        ebb_host_unlock(s);
        nanosleep(&(struct timespec){.tv_nsec = DEVICE_WAIT_NS}, NULL);
        ebb_host_lock(s);
    }
    static bool warned;
    if (!warned && stats->peak_bytes > stats->limit_bytes && !s->settings->device_has_budget &&
        s->runtime.strict) {
        ebb_log("warning: memory that is pinned for a device needs more than the budget of %s, and "
                "is being given it",
                ebb_size_text(stats->limit_bytes).text);
        warned = true;
    }
    ebb_host_unlock(s);
}

void ebb_lend_to_device(const void *address, size_t size_bytes) {
    ebb_host_session *s = &ebb_the_host;
    if (is_pinnable(s, address))
        make_resident(s, address, size_bytes);
    if (is_recording(s))
        ebb_record_loan(address);
}

void ebb_take_back(const void *address, size_t size_bytes) {
    ebb_host_session *s = &ebb_the_host;
    if (is_recording(s))
        ebb_record_loan_edge(address, false);
    if (!is_pinnable(s, address))
        return;
    ebb_host_lock(s);
    ebb_pager_take_back(&s->runtime.pager, pages_of(s, address, size_bytes), false);
    ebb_host_unlock(s);
}

static void pin_until_freed(ebb_host_session *s, const void *address) {
    ebb_host_lock(s);
    ebb_loans_begin_until_freed(&s->runtime, offset_of(s, address));
    ebb_host_unlock(s);
}

/* On the host an escaped address can only break a system call, and the wrappers pin for each call.
 * Without them, the block stays pinned. */
void ebb_escape(const void *address) {
    ebb_host_session *s = &ebb_the_host;
    if (is_pinnable(s, address) && !s->wraps_syscalls)
        pin_until_freed(s, address);
    ebb_gpus_escape(address);
}

void ebb_host_record_resident_pins(ebb_host_session *s) {
    ebb_host_lock(s);
    if (s->runtime.pager.lent_frames && ebb_recorder_is_writing())
        EBB_EACH (block, s->runtime.heap.blocks)
            if (ebb_loans_hold_frames(&s->runtime, block))
                ebb_record_loan((const void *)(s->base + block->offset_bytes));
    ebb_host_unlock(s);
}

/* The smallest extent that covers both. */
static ebb_extent cover(ebb_extent a, ebb_extent b) {
    uint64_t first = EBB_MIN(a.offset_bytes, b.offset_bytes);
    uint64_t end = EBB_MAX(a.offset_bytes + a.size_bytes, b.offset_bytes + b.size_bytes);
    return (ebb_extent){first, end - first};
}

/* The runtime may wait for the disk, and a thread cancelled there would exit holding the lock. */
typedef struct {
    int cancellation, saved_errno;
} thread_state;

static thread_state save_state(void) {
    thread_state state = {.saved_errno = errno};
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &state.cancellation);
    return state;
}

static void restore_state(thread_state state) {
    pthread_setcancelstate(state.cancellation, NULL);
    errno = state.saved_errno;
}

void ebb_syscall_pins_add(ebb_syscall_pins *pins, const void *address, size_t size_bytes) {
    ebb_host_session *s = &ebb_the_host;
    if (!size_bytes || !s->running)
        return;
    if (pins->permanent && !ebb_the_host_thread.locking) {
        thread_state state = save_state();
        pin_until_freed(s, address);
        restore_state(state);
        return;
    }
    ebb_extent buffer = {offset_of(s, address), EBB_MIN(size_bytes, (size_t)s->reserved_bytes)};
    if (pins->count < EBB_SYSCALL_BUFFERS) {
        pins->buffers[pins->count++] = buffer;
        return;
    }
    ebb_extent *nearest = pins->buffers;
    for (ebb_extent *other = nearest + 1; other < pins->buffers + EBB_SYSCALL_BUFFERS; other++)
        if (cover(*other, buffer).size_bytes - other->size_bytes <
            cover(*nearest, buffer).size_bytes - nearest->size_bytes)
            nearest = other;
    *nearest = cover(*nearest, buffer);
}

/* If this thread already holds or wants the lock, the call is the library's own or comes from a
 * signal handler. */
void ebb_syscall_pins_begin(ebb_syscall_pins *pins) {
    ebb_host_session *s = &ebb_the_host;
    thread_state state = save_state();
    if (ebb_the_host_thread.locking) {
        pins->count = 0;
        pins->defers_moves = ebb_write_barrier_inhibit();
    } else {
        ebb_host_lock(s);
        for (size_t i = 0; i < pins->count; i++) {
            pins->pages[i] = ebb_pager_known_range(&s->runtime.pager, pins->buffers[i].offset_bytes,
                                                   pins->buffers[i].size_bytes);
            ebb_loans_begin(&s->runtime, pins->pages[i], true);
        }
        ebb_host_unlock(s);
    }
    restore_state(state);
}

void ebb_syscall_pins_end(void *argument) {
    ebb_host_session *s = &ebb_the_host;
    const ebb_syscall_pins *pins = argument;
    if (pins->defers_moves)
        ebb_write_barrier_allow();
    if (!pins->count)
        return;
    thread_state state = save_state();
    ebb_host_lock(s);
    for (size_t i = 0; i < pins->count; i++)
        ebb_pager_take_back(&s->runtime.pager, pins->pages[i], true);
    ebb_host_unlock(s);
    restore_state(state);
}
