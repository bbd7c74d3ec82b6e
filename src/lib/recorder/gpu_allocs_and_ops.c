#include "lib/recorder/gpu_allocs_and_ops.h"

#include "base/error.h"
#include "base/string_table.h"
#include "lib/recorder/gpu_activity.h"
#include "lib/recorder/pause.h"
#include "lib/recorder/spool_writer.h"

#include <pthread.h>
#include <string.h>

/* A word at a time, since each kernel's record has a name of some hundred bytes. */
static uint64_t hash_long_text(const char *text) {
    size_t length = strnlen(text, EBB_LONG_NAME_BYTES), at = 0;
    uint64_t hash = length, word;
    for (; at + sizeof word <= length; at += sizeof word) {
        memcpy(&word, text + at, sizeof word);
        hash = ebb_rolling_hash(hash ^ hash >> 29, word);
    }
    return ebb_mix(hash) ^ ebb_hash_text(text + at, length - at);
}

static uint64_t put_text(const char *text) {
    uint64_t hash = hash_long_text(text);
    ebb_spool_put_name(text, hash, EBB_LONG_NAME_BYTES);
    return hash;
}

/* At the time of the thread's last record. */
static inline bool put(unsigned kind, uint64_t subject, uint64_t value) {
    ebb_spool_writer *w = ebb_spool_reserve(1);
    if (w)
        ebb_spool_put(w, kind, subject, value);
    return w;
}

static void put_even_if_finished(unsigned kind, uint64_t subject, uint64_t value) {
    ebb_spool_writer *w = ebb_spool_reserve_slow(1);
    if (w)
        ebb_spool_put(w, kind, subject, value);
}

/* Whether the step limit was reached or the spool failed. Driver calls are then not recorded, but
 * the GPU work of earlier ones still is. */
static bool has_stopped(void) {
    return ebb_the_spool_state != EBB_SPOOL_WRITING;
}

void ebb_record_device_info(int gpu, const char *name, uint64_t page_bytes, const ebb_link *link) {
    ebb_spooled_device device = {(uint64_t)gpu, page_bytes, *link};
    ebb_spool_put_payload(EBB_RECORD_DEVICE, put_text(name), &device, sizeof device);
}

/* Inside an op the clock is not read again: the GPU's times are those that matter. */
static void put_change(int gpu, ebb_event_kind kind, uint64_t address, uint64_t size_bytes) {
    if (ebb_thread_writer && ebb_thread_writer->in_device_op & ebb_gpu_bit(gpu))
        put(EBB_RECORD_ON_DEVICE + kind, address, size_bytes);
    else
        ebb_spool_put_now(EBB_RECORD_ON_DEVICE + kind, address, size_bytes);
}

void ebb_record_device_alloc(int gpu, uint64_t address, uint64_t size_bytes, uint32_t stream) {
    if (ebb_pause_defers_alloc(1 + gpu, address, size_bytes, stream))
        return;
    ebb_spool_select_gpu(gpu);
    if (stream != (ebb_thread_writer ? ebb_thread_writer->stream : EBB_NONE) &&
        put(EBB_RECORD_STREAM, 0, stream))
        ebb_thread_writer->stream = stream;
    put_change(gpu, EBB_EVENT_ALLOC, address, size_bytes);
}

void ebb_record_device_free(int gpu, uint64_t address) {
    if (ebb_pause_defers_free(1 + gpu, address))
        return;
    ebb_spool_select_gpu(gpu);
    put_change(gpu, EBB_EVENT_FREE, address, 0);
}

void ebb_record_device_op(int gpu, const char *name, uint64_t name_hash, const char *site) {
    if (ebb_pause_skips_op(1 + gpu)) {
        ebb_skipped_op_site = site && !has_stopped() ? put_text(site) : 0;
        return;
    }
    ebb_spool_select_gpu(gpu);
    if (!has_stopped())
        ebb_spool_put_name(name, name_hash, EBB_NAME_BYTES);
    ebb_spool_put_now(EBB_RECORD_ON_DEVICE + EBB_EVENT_OP, name_hash, 0);
    if (site && !has_stopped())
        put(EBB_RECORD_SITE, put_text(site), 0);
    if (ebb_thread_writer)
        ebb_thread_writer->in_device_op |= ebb_gpu_bit(gpu);
}

void ebb_record_device_accesses(int gpu, const ebb_access *accesses, size_t count) {
    if (ebb_pause_skips_access(1 + gpu))
        return;
    ebb_spool_select_gpu(gpu);
    ebb_spool_put_accesses(EBB_RECORD_ON_DEVICE, accesses, count);
}

void ebb_record_device_op_end(int gpu) {
    if (!ebb_pause_skips_op_end(1 + gpu)) {
        ebb_spool_select_gpu(gpu);
        ebb_spool_put_now(EBB_RECORD_ON_DEVICE + EBB_EVENT_OP_END, 0, 0);
    }
    if (ebb_thread_writer)
        ebb_thread_writer->in_device_op &= ~ebb_gpu_bit(gpu);
}

bool ebb_record_is_in_device_op(void) {
    return ebb_in_skipped_op >> 1 || (ebb_thread_writer && ebb_thread_writer->in_device_op);
}

void ebb_record_device_scan_hit(int gpu, uint64_t address, bool is_direct_arg) {
    if (ebb_pause_skips_access(1 + gpu))
        return;
    ebb_spool_select_gpu(gpu);
    put(EBB_RECORD_SCAN_HIT, address, is_direct_arg);
}

void ebb_record_device_no_swap(int gpu, uint64_t address, ebb_no_swap_reason reason) {
    if (ebb_the_pause && ebb_pause_defers_no_swap(1 + gpu, address, reason))
        return;
    ebb_spool_select_gpu(gpu);
    put(EBB_RECORD_NO_SWAP, address, reason);
}

void ebb_record_device_usage(int gpu, uint64_t pool_bytes, uint64_t driver_bytes,
                             uint64_t used_bytes) {
    ebb_gpu_usage usage = {ebb_now_ns(), pool_bytes, driver_bytes, used_bytes};
    if (has_stopped() || ebb_the_pause)
        return;
    ebb_spool_select_gpu(gpu);
    ebb_spool_put_payload(EBB_RECORD_USAGE, 0, &usage, sizeof usage);
}

static bool put_note(const char *text, bool is_missing_data) {
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    static ebb_names seen[2];
    static unsigned recording_id;
    pthread_mutex_lock(&lock);
    if (recording_id != ebb_the_recording_id) {
        recording_id = ebb_the_recording_id;
        ebb_names_free(&seen[false]);
        ebb_names_free(&seen[true]);
    }
    size_t count = seen[is_missing_data].starts.count;
    bool is_new = count < EBB_MAX_NOTES && ebb_names_add(&seen[is_missing_data], text) == count;
    pthread_mutex_unlock(&lock);
    if (is_new)
        put_even_if_finished(EBB_RECORD_NOTE, put_text(text), is_missing_data);
    return is_new;
}

void ebb_record_missing_data(const char *what) {
    if (!has_stopped())
        ebb_record_late_missing_data(what);
}

void ebb_record_late_missing_data(const char *what) {
    if (put_note(what, true) && !ebb_the_recording_id) /* else the planner reports it */
        ebb_log(EBB_MISSING_DATA_WARNING, what);
}

void ebb_record_device_note(const char *what) {
    put_note(what, false);
}

bool ebb_record_driver_call(uint32_t correlation, bool is_programs) {
    return (ebb_the_pause && ebb_pause_skips_call(correlation)) ||
           put(EBB_RECORD_CALL, correlation, is_programs);
}

void ebb_record_work(unsigned recording_id, const char *name, const ebb_spooled_work *work) {
    if (!ebb_pause_contains_call(work->correlation))
        ebb_spool_put_payload_in(recording_id, EBB_RECORD_WORK, put_text(name), work, sizeof *work);
}

void ebb_record_marker(const char *name, const ebb_spooled_marker *marker) {
    if (!ebb_pause_contains_time(marker->time_ns))
        ebb_spool_put_payload(EBB_RECORD_MARKER, marker->begins ? put_text(name) : 0, marker,
                              sizeof *marker);
}

void ebb_record_work_complete(void) {
    put_even_if_finished(EBB_RECORD_COMPLETE, 0, 0);
}
