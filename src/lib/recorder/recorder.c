#include "lib/recorder/recorder.h"

#include "lib/recorder/memory_recording.h"
#include "lib/recorder/pause.h"
#include "lib/recorder/recorder_control.h"
#include "lib/recorder/spool_writer.h"

static bool started;

void ebb_recorder_start(const char *directory, uint64_t steps, uint64_t page_bytes) {
    static char *own_directory;
    int64_t began_ns = ebb_now_ns();
    own_directory = directory ? ebb_format("%s", directory) : NULL;
    ebb_spool_init(own_directory, page_bytes, began_ns);
    ebb_recorder_control_init(own_directory, began_ns, steps);
    started = true;
}

void ebb_recorder_start_in_memory(uint64_t page_bytes) {
    ebb_the_spool_state = EBB_SPOOL_FINISHED;
    ebb_recorder_start(NULL, 0, page_bytes);
}

bool ebb_recorder_is_writing(void) {
    return ebb_the_spool_state == EBB_SPOOL_WRITING;
}

void ebb_record_alloc(const void *address, uint64_t size_bytes) {
    if (!ebb_pause_defers_alloc(0, (uintptr_t)address, size_bytes, 0))
        ebb_spool_put_now(EBB_EVENT_ALLOC, (uintptr_t)address, size_bytes);
}

void ebb_record_free(const void *address) {
    if (!ebb_pause_defers_free(0, (uintptr_t)address))
        ebb_spool_put_now(EBB_EVENT_FREE, (uintptr_t)address, 0);
}

void ebb_record_op(const char *name, uint64_t name_hash, const ebb_access *accesses, size_t count) {
    if (ebb_pause_skips_op(0))
        return;
    if (ebb_the_spool_state == EBB_SPOOL_WRITING)
        ebb_spool_put_name(name, name_hash, EBB_NAME_BYTES);
    ebb_spool_put_now(EBB_EVENT_OP, name_hash, 0);
    ebb_spool_put_accesses(0, accesses, count);
}

void ebb_record_accesses(const ebb_access *accesses, size_t count) {
    if (!ebb_pause_skips_access(0))
        ebb_spool_put_accesses(0, accesses, count);
}

void ebb_record_io_pin_until_freed(const void *address) {
    if (!ebb_pause_skips_access(0))
        ebb_spool_put_now(EBB_RECORD_IO_PIN_UNTIL_FREED, (uintptr_t)address, 0);
}

void ebb_record_io_pin_change(const void *address, bool beginning) {
    if (!ebb_pause_skips_access(0))
        ebb_spool_put_now(EBB_RECORD_IO_PIN_CHANGE, (uintptr_t)address, beginning);
}

void ebb_record_op_end(void) {
    if (!ebb_pause_skips_op_end(0))
        ebb_spool_put_now(EBB_EVENT_OP_END, 0, 0);
}

void ebb_record_uses_recipes(void) {
    if (ebb_spool_set_uses_recipes())
        ebb_spool_put_now(EBB_RECORD_USES_RECIPES, 0, 0);
}

void ebb_record_replayable(int device) {
    if (!started || ebb_pause_skips_access((unsigned)(1 + device)))
        return;
    if (device >= 0)
        ebb_spool_select_gpu(device);
    ebb_spool_writer *w = ebb_spool_reserve(1);
    if (w)
        ebb_spool_put(w, EBB_RECORD_REPLAYABLE, device >= 0 ? EBB_RECORD_ON_DEVICE : 0, 0);
}

void ebb_record_host_escape(const void *address) {
    if (started && !ebb_the_pause)
        ebb_spool_put_now(EBB_RECORD_HOST_ESCAPE, (uintptr_t)address, 0);
}

void ebb_record_failure(int device, const ebb_budget_failure *failure) {
    if (!started || ebb_the_pause || !ebb_recorder_is_writing())
        return;
    if (device >= 0)
        ebb_spool_select_gpu(device);
    ebb_spool_put_payload(EBB_RECORD_FAILURE, device >= 0 ? EBB_RECORD_ON_DEVICE : 0, failure,
                          sizeof *failure);
}

void ebb_record_paging(int64_t began_ns) {
    if (started && !ebb_the_pause)
        ebb_spool_put_now(EBB_RECORD_PAGING, (uint64_t)began_ns, 0);
}
