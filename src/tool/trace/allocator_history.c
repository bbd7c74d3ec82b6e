#include "tool/trace/trace.h"

const char *const ebb_phase_names[] = {"unknown", "set-up", "forward", "backward", "optimizer"};
const char *const ebb_pool_names[] = {"reserve", "release", "map", "unmap", "oom"};

const ebb_pool_change *ebb_last_oom(const ebb_allocator_history *history) {
    for (size_t i = history->changes.count; i-- > 0;)
        if (history->changes.at[i].kind == EBB_POOL_OOM)
            return &history->changes.at[i];
    return NULL;
}

static bool is_in_range(uint64_t address, uint64_t size_bytes, uint64_t *total_bytes) {
    return address < EBB_MAX_ADDRESS && size_bytes <= EBB_MAX_BLOCK_BYTES &&
           (*total_bytes += size_bytes) <= UINT64_C(1) << 60;
}

ebb_status ebb_check_history(const ebb_trace *trace, ebb_error *err) {
    const ebb_allocator_history *h = &trace->history;
    size_t initial = h->initial_blocks;
    bool valid = initial <= trace->blocks.count && h->initial_changes <= h->changes.count &&
                 (!initial || trace->blocks.at[initial - 1].alloc_event == initial - 1) &&
                 (!h->locations.count || h->locations.count == trace->blocks.count);
    uint64_t total_bytes = 0;
    for (size_t i = 0; valid && i < h->locations.count; i++)
        valid =
            is_in_range(h->locations.at[i].address, h->locations.at[i].held_bytes, &total_bytes) &&
            h->locations.at[i].held_bytes >= trace->blocks.at[i].size_bytes;
    EBB_EACH (change, h->changes)
        valid = valid && is_in_range(change->address, change->size_bytes, &total_bytes) &&
                change->device_free_bytes <= (int64_t)EBB_MAX_BLOCK_BYTES &&
                (change == h->changes.at || change->event >= change[-1].event);
    EBB_EACH (step, h->steps)
        valid = valid && step->begin_ns <= step->end_ns;
    return valid ? EBB_OK
                 : ebb_fail(err, EBB_BAD_INPUT,
                            "the allocator history is out of order or out of range");
}

void ebb_allocator_history_free(ebb_allocator_history *history) {
    free(history->locations.at);
    free(history->changes.at);
    free(history->steps.at);
    free(history->settings);
}
