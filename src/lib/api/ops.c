/* The public API that marks ops on host memory, and the end of each training step. */
#include "lib/cuda/entry_points.h"
#include "lib/session/events.h"
#include "lib/session/host_pins.h"
#include "lib/session/host_startup.h"
#include "lib/session/op_notes.h"

void ebb_op_begin(const char *name, const ebb_access *accesses, size_t count) {
    ebb_session *s = &ebb_host_session_get()->session;
    ebb_open_op *op = &ebb_the_host_thread.op;
    bool outermost = ebb_the_host_thread.depth++ == 0;
    if (!s->has_runtime && !s->recorded)
        return;
    name = name ? name : "op";
    if (s->has_runtime && !ebb_replaying) {
        if (outermost)
            ebb_host_note_op_name(name);
        ebb_host_note_op_blocks(accesses, count);
    }
    if (outermost) {
        ebb_session_op_begin(s, op, name, ebb_hash_text(name, EBB_NAME_BYTES), NULL, accesses,
                             count);
    } else {
        ebb_session_access(s, op, accesses, count);
        ebb_session_record_accesses(s, accesses, count);
    }
}

void ebb_op_end(void) {
    ebb_session *s = &ebb_host_session_get()->session;
    if (!ebb_the_host_thread.depth || --ebb_the_host_thread.depth)
        return;
    ebb_session_record_op_end(s);
    if (ebb_session_op_end(s, &ebb_the_host_thread.op))
        ebb_session_poll_autoplan(s, false);
}

void ebb_step(void) {
    ebb_session *s = &ebb_host_session_get()->session;
    ebb_gpu_set gpus = ebb_gpus_ending_step();
    ebb_session_before_step(s);
    if (s->recorded && s->has_runtime)
        ebb_host_record_resident_pins(&ebb_the_host);
    ebb_session_record_step(gpus);
    if (s->has_runtime)
        ebb_session_poll_autoplan(s, true);
    ebb_session_step(s);
    ebb_gpus_step(gpus);
}
