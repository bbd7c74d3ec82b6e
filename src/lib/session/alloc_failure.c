#include "lib/session/alloc_failure.h"

#include "lib/recorder/recorder.h"
#include "lib/session/host_session.h"
#include "lib/session/op_notes.h"

#include <stdio.h>

typedef struct {
    uint64_t total_bytes, largest_bytes;
    uint64_t paged_bytes; /* the most that their pages can come to */
} op_size;

static void add_block(op_size *size, uint64_t size_bytes, uint64_t page_bytes) {
    size->total_bytes += size_bytes;
    size->largest_bytes = EBB_MAX(size->largest_bytes, size_bytes);
    size->paged_bytes += ebb_round_up(size_bytes, page_bytes) + page_bytes;
}

static op_size measure_op(const ebb_runtime *r, const uintptr_t *addresses, size_t count,
                          uint64_t request_bytes) {
    uint64_t page_bytes = r->pager.backend->page_bytes;
    op_size size = {0};
    ebb_op_blocks blocks = {0};
    ebb_list_op_blocks(r, addresses, count, &blocks);
    add_block(&size, request_bytes, page_bytes);
    EBB_EACH (block, blocks)
        add_block(&size, block->size_bytes, page_bytes);
    free(blocks.at);
    return size;
}

/* The op may have more to allocate, and its backward op or an optimizer's commonly holds three
 * tensors of its largest size. A larger budget also has larger pages. */
static uint64_t suggest_budget(op_size size) {
    uint64_t bytes = size.paged_bytes + size.largest_bytes;
    bytes = EBB_MAX(bytes, 3 * size.largest_bytes);
    return ebb_round_up(bytes + bytes / 16, EBB_MIB);
}

void ebb_explain_system_failure(const char *op, uint64_t request_bytes) {
    ebb_error_set(&ebb_own_op_notes()->explanation,
                  "cannot get %s%s%s: the system is short of memory, mappings or swap space",
                  ebb_size_text(request_bytes).text, op ? " for " : "", op ? op : "");
}

void ebb_explain_alloc_failure(ebb_session *s, const char *op, const uintptr_t *addresses,
                               size_t count, uint64_t request_bytes) {
    ebb_run_stats *stats = s->runtime.stats;
    bool addressable = request_bytes <= UINT64_C(1) << 50;
    op_size size = measure_op(&s->runtime, addresses, count, addressable ? request_bytes : 0);
    if (!addressable || !s->runtime.strict || size.paged_bytes <= stats->limit_bytes) {
        ebb_explain_system_failure(op, request_bytes);
        if (addressable && stats->on_device && s->runtime.strict) {
            ebb_error *text = &ebb_own_op_notes()->explanation;
            ebb_error_set(text, "%s, or blocks that cannot be moved fill the budget",
                          text->message);
        }
        return;
    }
    stats->failure = (ebb_budget_failure){request_bytes, size.total_bytes, stats->limit_bytes,
                                          .suggested_bytes = suggest_budget(size)};
    snprintf(stats->failure.op, sizeof stats->failure.op, "%s", op ? op : "");
    stats->steps_at_failure = ebb_run_stats_steps(stats);
    ebb_own_op_notes()->explanation = ebb_budget_failure_text(&stats->failure);
    if (s->recorded)
        ebb_record_failure(stats->on_device ? s->device : EBB_HOST_DEVICE, &stats->failure);
}

const char *ebb_alloc_failure_text(void) {
    return ebb_own_op_notes()->explanation.message;
}

void ebb_host_explain_alloc_failure(uint64_t request_bytes) {
    const ebb_op_notes *notes = ebb_own_op_notes();
    bool in_op = ebb_the_host_thread.op.open && !ebb_replaying;
    ebb_host_lock(&ebb_the_host);
    ebb_explain_alloc_failure(&ebb_the_host.session,
                              in_op           ? notes->op
                              : ebb_replaying ? "a replay"
                                              : NULL,
                              notes->blocks.at, in_op ? notes->blocks.count : 0, request_bytes);
    ebb_host_unlock(&ebb_the_host);
}
