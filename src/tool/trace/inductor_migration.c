#include "tool/trace/inductor_migration.h"

#include "base/kernel_names.h"
#include "base/text.h"

enum { BY_ATEN = 0, BY_INDUCTOR = 1, BY_OTHER = 2 };

static uint8_t user_named(const char *name) {
    if (ebb_is_inductor_kernel(name))
        return BY_INDUCTOR;
    return ebb_has_prefix(name, "aten::") ? BY_ATEN : BY_OTHER;
}

void ebb_trace_migrate_inductor(ebb_trace *trace) {
    uint8_t *of_block = EBB_NEW(uint8_t, trace->blocks.count);
    uint8_t *of_thread = EBB_NEW(uint8_t, UINT16_MAX + 1);
    EBB_VEC(uint8_t) of_op = {0};
    EBB_EACH (event, trace->events) {
        if (event->kind == EBB_EVENT_OP) {
            of_thread[event->thread] = user_named(ebb_name(&trace->names, event->subject));
            EBB_PUSH(of_op, of_thread[event->thread]);
        } else if (ebb_is_access(event)) {
            of_block[event->subject] |= of_thread[event->thread];
        }
    }
    EBB_EACH (hit, trace->gpu.hits)
        if (hit->block != EBB_NONE && hit->op < of_op.count)
            of_block[hit->block] |= of_op.at[hit->op] == BY_INDUCTOR ? BY_INDUCTOR : BY_OTHER;
    for (size_t i = 0; i < trace->blocks.count; i++)
        if (of_block[i] == BY_INDUCTOR)
            trace->blocks.at[i].no_swap_reasons &= (uint8_t) ~(1 << EBB_NO_SWAP_SCANNED);
    free(of_op.at);
    free(of_thread);
    free(of_block);
}
