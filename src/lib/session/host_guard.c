#include "lib/session/host_guard.h"

#include "lib/host/fault_handler.h"
#include "lib/session/host_pins.h"

typedef struct {
    ebb_io_request request; /* first, so that a pointer to it is one to the whole */
    const ebb_extent *buffers;
    size_t count;
    ebb_mode mode;
} guard_request;

static ebb_io_queue guard_thread;

/* The first block in the rest of the buffer that may not be accessed as it is, or NULL. */
static const ebb_tracked_block *next_protected(const ebb_recompute *rc, ebb_extent *rest,
                                               ebb_mode mode) {
    for (const ebb_tracked_block *block; (block = ebb_lineage_first_in(&rc->lineage, *rest));) {
        uint64_t passed =
            block->extent.offset_bytes + block->extent.size_bytes - rest->offset_bytes;
        *rest = (ebb_extent){rest->offset_bytes + passed,
                             rest->size_bytes - EBB_MIN(passed, rest->size_bytes)};
        if (mode & ~block->allowed)
            return block;
    }
    return NULL;
}

static void run_guard(ebb_io_request *argument) {
    const guard_request *request = (guard_request *)argument;
    ebb_host_session *s = &ebb_the_host;
    const ebb_recompute *rc = &s->session.recompute;
    ebb_host_lock(s);
    for (size_t i = 0; i < request->count; i++) {
        ebb_extent rest = request->buffers[i];
        for (const ebb_tracked_block *block; (block = next_protected(rc, &rest, request->mode));)
            ebb_host_guard(s, ebb_recompute_address(rc, block->extent.offset_bytes), request->mode);
    }
    ebb_host_unlock(s);
}

void ebb_host_guard_buffers(ebb_host_session *s, const ebb_extent *buffers, size_t count,
                            ebb_mode mode) {
    bool needed = false;
    for (size_t i = 0; !needed && !ebb_replaying && i < count; i++) {
        ebb_extent rest = buffers[i];
        needed = next_protected(&s->session.recompute, &rest, mode);
    }
    if (!needed)
        return;
    guard_request request = {{.work = run_guard}, buffers, count, mode};
    ebb_host_unlock_keeping_signals(s);
    ebb_io_queue_submit(&guard_thread, &request.request);
    ebb_io_queue_wait(&guard_thread, &request.request);
    ebb_host_relock(s);
}

/* A fault does not say portably whether it was a write. One in a readable block may be a read that
 * was made just before the block was rebuilt, so it counts as a write only if it repeats. */
static bool serve_fault(const void *address) {
    static _Thread_local const void *retried __attribute__((tls_model("initial-exec")));
    ebb_host_session *s = &ebb_the_host;
    if (!ebb_is_host_block_address(address) || !s->session.has_runtime ||
        ebb_the_host_thread.locking || ebb_replaying)
        return false;
    int cancellation;
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancellation);
    ebb_host_lock(s);
    ebb_extent byte = {ebb_host_offset_of(s, address), 1}, rest = byte;
    bool is_ours = next_protected(&s->session.recompute, &rest, EBB_READ_WRITE);
    bool repeats = is_ours && retried == address;
    rest = byte;
    bool readable = !next_protected(&s->session.recompute, &rest, EBB_READ);
    retried = is_ours && readable && !repeats ? address : NULL;
    ebb_host_guard_buffers(s, &byte, 1, repeats && readable ? EBB_READ_WRITE : EBB_READ);
    ebb_host_unlock(s);
    pthread_setcancelstate(cancellation, NULL);
    return is_ours;
}

/* A replay may write to pages that another thread is moving. */
static void allow_faults(ebb_io_request *request) {
    (void)request;
    sigset_t signals;
    sigemptyset(&signals);
    sigaddset(&signals, SIGSEGV);
    ebb_program_sigmask(SIG_UNBLOCK, &signals, NULL);
}

void ebb_host_start_guard(void) {
    static ebb_io_request first = {.work = allow_faults};
    if (ebb_fault_server)
        return;
    ebb_io_queue_submit(&guard_thread, &first);
    ebb_fault_server = serve_fault;
}
