#include "lib/session/host_pins.h"

#include "base/units.h"
#include "lib/recorder/recorder.h"
#include "lib/runtime/io_pins.h"
#include "lib/session/host_guard.h"

#include <time.h>

/* Pinning for a device waits this long for a system call that is using swapped-out pages. */
enum { DEVICE_WAITS = 5000, DEVICE_WAIT_NS = 1000000 };

static bool is_pinnable(const ebb_host_session *s, const void *address) {
    return ebb_is_host_block_address(address) && s->session.has_runtime;
}

static ebb_page_range pages_of(const ebb_host_session *s, const void *address, size_t size_bytes) {
    return ebb_pager_known_range(&s->session.runtime.pager, ebb_host_offset_of(s, address),
                                 size_bytes);
}

/* No block exists before the session starts, and a GPU program may never start it. */
static bool is_recording(const ebb_host_session *s) {
    return s->started && s->session.recorded;
}

/* The last loan that begins in these bytes. */
static bool find_loan(const ebb_host_session *s, ebb_extent bytes, ebb_pair *loan) {
    ebb_pair last = {bytes.offset_bytes + bytes.size_bytes - 1, UINT64_MAX};
    return ebb_tree_floor(&s->lent, last, loan) && loan->first >= bytes.offset_bytes;
}

bool ebb_host_is_lent(const ebb_host_session *s, ebb_extent block) {
    ebb_pair loan;
    return find_loan(s, block, &loan) ||
           ebb_map_get(&s->session.runtime.pinned_until_freed, block.offset_bytes) != EBB_NONE;
}

static void guard_loan(ebb_host_session *s, const void *address) {
    if (ebb_recompute_is_active(&s->session.recompute))
        ebb_recompute_guard_loan(&s->session.recompute, address);
}

/* Pins go by pages, and would make a block's neighbours seem lent too. */
static void begin_loan(ebb_host_session *s, const void *address) {
    uint64_t offset_bytes = ebb_host_offset_of(s, address);
    ebb_pair last;
    bool nested = find_loan(s, (ebb_extent){offset_bytes, 1}, &last);
    ebb_tree_insert(&s->lent, (ebb_pair){offset_bytes, nested ? last.second + 1 : 0});
    guard_loan(s, address);
}

static void end_loan(ebb_host_session *s, const void *address) {
    ebb_pair last;
    if (find_loan(s, (ebb_extent){ebb_host_offset_of(s, address), 1}, &last))
        ebb_tree_remove(&s->lent, last);
}

void ebb_host_pin(const void *address, size_t size_bytes, bool in_op) {
    ebb_host_session *s = &ebb_the_host;
    if (is_pinnable(s, address)) {
        ebb_host_lock(s);
        ebb_host_update_limit(s);
        begin_loan(s, address);
        ebb_page_range pages = pages_of(s, address, size_bytes);
        if (!in_op && ebb_io_pins_place(&s->session.runtime, ebb_host_offset_of(s, address), pages))
            ebb_host_read_ahead(&s->host, pages);
        ebb_io_pins_begin(&s->session.runtime, pages, false);
        ebb_host_unlock(s);
    }
    if (is_recording(s) && in_op)
        ebb_record_io_pin_until_freed(address);
    if (is_recording(s))
        ebb_record_io_pin_change(address, true);
}

static void make_resident(ebb_host_session *s, const void *address, size_t size_bytes) {
    const ebb_run_stats *stats = s->session.runtime.stats;
    ebb_host_lock(s);
    ebb_host_update_limit(s);
    begin_loan(s, address);
    ebb_page_range pages = pages_of(s, address, size_bytes);
    ebb_io_pins_begin(&s->session.runtime, pages, false);
    for (int i = 0; !ebb_io_pins_make_resident(&s->session.runtime, pages) && i < DEVICE_WAITS;
         i++) {
        ebb_host_unlock(s);
        nanosleep(&(struct timespec){.tv_nsec = DEVICE_WAIT_NS}, NULL);
        ebb_host_lock(s);
    }
    static bool warned;
    if (!warned && stats->peak_bytes > stats->limit_bytes && !s->settings->device_has_budget &&
        s->session.runtime.strict) {
        ebb_log("warning: exceeding the budget of %s, because memory that is pinned for a device "
                "cannot be swapped",
                ebb_size_text(stats->limit_bytes).text);
        warned = true;
    }
    ebb_host_unlock(s);
}

void ebb_host_pin_for_device(const void *address, size_t size_bytes) {
    ebb_host_session *s = &ebb_the_host;
    if (is_pinnable(s, address))
        make_resident(s, address, size_bytes);
    if (is_recording(s))
        ebb_record_io_pin_until_freed(address);
}

void ebb_host_unpin(const void *address, size_t size_bytes) {
    ebb_host_session *s = &ebb_the_host;
    if (is_recording(s))
        ebb_record_io_pin_change(address, false);
    if (!is_pinnable(s, address))
        return;
    ebb_host_lock(s);
    end_loan(s, address);
    ebb_pager_io_unpin(&s->session.runtime.pager, pages_of(s, address, size_bytes), false);
    ebb_host_unlock(s);
}

void ebb_host_pin_until_freed(ebb_host_session *s, const void *address) {
    ebb_host_lock(s);
    guard_loan(s, address);
    ebb_io_pins_begin_until_freed(&s->session.runtime, ebb_host_offset_of(s, address));
    ebb_host_unlock(s);
}

/* On the host an escaped address can only break a system call, and the wrappers pin for each call.
 * Without them, the block stays pinned. A write to a source faults, so a source is left as it is.
 */
void ebb_host_escape(const void *address) {
    ebb_host_session *s = &ebb_the_host;
    if (is_recording(s))
        ebb_record_host_escape(address);
    if (!is_pinnable(s, address))
        return;
    ebb_host_lock(s);
    ebb_host_guard(s, address, EBB_READ);
    ebb_host_unlock(s);
    if (!s->wraps_syscalls)
        ebb_host_pin_until_freed(s, address);
}

void ebb_host_record_resident_pins(ebb_host_session *s) {
    ebb_host_lock(s);
    if (s->session.runtime.pager.io_pinned_frames && ebb_recorder_is_writing())
        EBB_EACH (block, s->session.runtime.heap.blocks)
            if (ebb_io_pins_hold_frames(&s->session.runtime, block))
                ebb_record_io_pin_until_freed((const void *)(s->base + block->offset_bytes));
    ebb_host_unlock(s);
}
