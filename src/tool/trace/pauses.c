#include "tool/trace/pauses.h"

#include "base/binary_search.h"

void ebb_pauses_add(ebb_pauses *pauses, ebb_pause pause) {
    pause.steps_so_far = pause.steps + ebb_skipped_steps(pauses, SIZE_MAX);
    EBB_PUSH(pauses->list, pause);
}

void ebb_pauses_free(ebb_pauses *pauses) {
    free(pauses->list.at);
    free(pauses->allocations.at);
    *pauses = (ebb_pauses){0};
}

static size_t count_ended_before(const ebb_pauses *pauses, size_t event) {
    return EBB_PARTITION_POINT(i, pauses->list.count, pauses->list.at[i].end < event);
}

bool ebb_is_paused_in(const ebb_pauses *pauses, size_t begin, size_t end) {
    size_t next = count_ended_before(pauses, begin);
    return next < pauses->list.count && pauses->list.at[next].begin < end;
}

uint64_t ebb_skipped_steps(const ebb_pauses *pauses, size_t event) {
    size_t count = count_ended_before(pauses, event + (event < SIZE_MAX));
    return count ? pauses->list.at[count - 1].steps_so_far : 0;
}

void ebb_count_paused_allocations(const ebb_pauses *pauses, uint32_t block, size_t *next,
                                  ebb_map *counts) {
    for (; *next < pauses->allocations.count && pauses->allocations.at[*next].block <= block;
         ++*next) {
        const ebb_paused_allocations *paused = &pauses->allocations.at[*next];
        uint32_t count = ebb_map_get(counts, paused->size_bytes);
        uint64_t sum = paused->count + (count == EBB_NONE ? 0 : count);
        ebb_map_put(counts, paused->size_bytes, (uint32_t)EBB_MIN(sum, INT32_MAX));
    }
}

void ebb_pauses_for_subtrace(const ebb_pauses *whole, const uint32_t *sources, size_t count,
                             ebb_pauses *mapped) {
    uint32_t kept = 0;
    EBB_EACH (pause, whole->list) {
        ebb_pause copy = *pause;
        while (kept < count && sources[kept] < pause->begin)
            kept++;
        copy.begin = kept;
        while (kept < count && sources[kept] < pause->end)
            kept++;
        copy.end = kept;
        copy.steps = 0; /* they may have been any thread's */
        ebb_pauses_add(mapped, copy);
    }
}
