#include "lib/session/syscall_pins.h"

#include "lib/host/write_barrier.h"
#include "lib/runtime/io_pins.h"
#include "lib/session/host_guard.h"
#include "lib/session/host_pins.h"

#include <errno.h>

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
    if (!size_bytes || !s->session.has_runtime)
        return;
    if (pins->permanent && !ebb_the_host_thread.locking) {
        thread_state state = save_state();
        ebb_host_pin_until_freed(s, address);
        restore_state(state);
        return;
    }
    ebb_extent buffer = {ebb_host_offset_of(s, address),
                         EBB_MIN(size_bytes, (size_t)s->reserved_bytes)};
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
        pins->defers_moves = !pins->may_move && ebb_write_barrier_inhibit();
    } else {
        ebb_host_lock(s);
        pins->next = s->syscalls;
        s->syscalls = pins;
        pins->listed = true;
        ebb_host_guard_buffers(s, pins->buffers, pins->count, pins->mode);
        for (size_t i = 0; !pins->may_move && i < pins->count; i++) {
            pins->pages[i] =
                ebb_pager_known_range(&s->session.runtime.pager, pins->buffers[i].offset_bytes,
                                      pins->buffers[i].size_bytes);
            ebb_io_pins_begin(&s->session.runtime, pins->pages[i], true);
        }
        ebb_host_unlock(s);
    }
    restore_state(state);
}

void ebb_syscall_pins_end(void *argument) {
    ebb_host_session *s = &ebb_the_host;
    ebb_syscall_pins *pins = argument;
    if (pins->defers_moves)
        ebb_write_barrier_allow();
    pins->defers_moves = false;
    if (!pins->listed)
        return;
    thread_state state = save_state();
    ebb_host_lock(s);
    ebb_syscall_pins **link = &s->syscalls;
    while (*link != pins)
        link = &(*link)->next;
    *link = pins->next;
    pins->listed = false;
    for (size_t i = 0; !pins->may_move && i < pins->count; i++)
        ebb_pager_io_unpin(&s->session.runtime.pager, pins->pages[i], true);
    ebb_host_unlock(s);
    restore_state(state);
}

bool ebb_syscall_uses(ebb_extent block, ebb_mode mode) {
    for (const ebb_syscall_pins *pins = ebb_the_host.syscalls; pins; pins = pins->next)
        for (size_t i = 0; pins->mode & mode && i < pins->count; i++)
            if (cover(block, pins->buffers[i]).size_bytes <
                block.size_bytes + pins->buffers[i].size_bytes)
                return true;
    return false;
}
