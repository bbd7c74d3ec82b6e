#include "tool/trace/upgrade_old_inductor_traces.h"

#include "base/kernel_names.h"
#include "base/text.h"

enum { BY_ATEN = 0, BY_INDUCTOR = 1, BY_OTHER = 2 };

static uint8_t classify_op(const char *name) {
    if (ebb_is_inductor_kernel(name))
        return BY_INDUCTOR;
    return ebb_has_prefix(name, "aten::") ? BY_ATEN : BY_OTHER;
}

void ebb_trace_migrate_inductor(ebb_trace *trace) {
    uint8_t *block_users = EBB_NEW(uint8_t, trace->blocks.count);
    uint8_t *thread_users = EBB_NEW(uint8_t, UINT16_MAX + 1);
    EBB_VEC(uint8_t) op_users = {0};
    EBB_EACH (event, trace->events) {
        if (event->kind == EBB_EVENT_OP) {
            thread_users[event->thread] = classify_op(ebb_name(&trace->names, event->subject));
            EBB_PUSH(op_users, thread_users[event->thread]);
        } else if (ebb_is_access(event)) {
            block_users[event->subject] |= thread_users[event->thread];
        }
    }
    EBB_EACH (hit, trace->gpu.hits)
        if (hit->block != EBB_NONE && hit->op < op_users.count)
            block_users[hit->block] |= op_users.at[hit->op] == BY_INDUCTOR ? BY_INDUCTOR : BY_OTHER;
    for (size_t i = 0; i < trace->blocks.count; i++)
        if (block_users[i] == BY_INDUCTOR)
            trace->blocks.at[i].no_swap_reasons &= (uint8_t) ~(1 << EBB_NO_SWAP_SCANNED);
    free(op_users.at);
    free(thread_users);
    free(block_users);
}
