/* Lending host memory to work that goes on in the background. */
#include "api/session.h"
#include "record/recorder.h"

static void count_loan(const void *address, size_t size_bytes, bool beginning) {
    ebb_session *s = ebb_session_get();
    uint64_t offset_bytes = (uintptr_t)address - s->base;
    if (!s->running || offset_bytes >= s->reserved_bytes)
        return;
    pthread_mutex_lock(&s->lock);
    ebb_pager_lend(&s->runtime.pager, offset_bytes, size_bytes, beginning);
    pthread_mutex_unlock(&s->lock);
}

void ebb_lend(const void *address, size_t size_bytes) {
    ebb_op_begin("lend", &(ebb_access){address, EBB_READ_WRITE}, 1);
    count_loan(address, size_bytes, true);
    if (ebb_session_get()->recording)
        ebb_record_loan(address);
    ebb_op_end();
}

void ebb_take_back(const void *address, size_t size_bytes) {
    count_loan(address, size_bytes, false);
}
