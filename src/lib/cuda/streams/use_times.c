#include "lib/cuda/streams/use_times.h"

#include "base/numbers.h"

#include <string.h>

/* If no group is free, the two oldest are merged, with the later time. */
void ebb_use_times_add_slow(ebb_use_times *uses, ebb_stream_set streams, uint64_t at) {
    __typeof__(*uses->groups) all[EBB_USE_GROUPS + 1];
    size_t count = 0;
    for (size_t i = 0; i < EBB_USE_GROUPS; i++)
        streams &= uses->groups[i].at > at ? ~uses->groups[i].streams : EBB_ALL_STREAMS;
    for (size_t i = 0; i <= EBB_USE_GROUPS; i++) {
        __typeof__(*all) group = {streams, at};
        if (i < EBB_USE_GROUPS)
            group = (__typeof__(*all)){uses->groups[i].streams & ~streams, uses->groups[i].at};
        if (!group.streams)
            continue;
        size_t place = count++;
        for (; place && all[place - 1].at < group.at; place--)
            all[place] = all[place - 1];
        all[place] = group;
    }
    if (count > EBB_USE_GROUPS)
        all[EBB_USE_GROUPS - 1].streams |= all[--count].streams;
    *uses = (ebb_use_times){0};
    memcpy(uses->groups, all, count * sizeof *all);
}

static void drop_independent(const ebb_stream_tracker *t, ebb_use_times *uses) {
    ebb_use_times kept = {0};
    for (uint32_t entry = 0; entry < t->streams.count; entry++) {
        uint64_t at = ebb_use_times_latest(uses, entry);
        const ebb_host_deps *deps = ebb_tracker_deps_of_use(&t->streams.at[entry], at);
        if (deps && !ebb_tracker_has_deps(t, NULL, deps))
            ebb_use_times_add(&kept, ebb_stream_bit(entry), at);
    }
    *uses = kept;
}

void ebb_use_times_merge(const ebb_stream_tracker *t, ebb_use_times *uses,
                         const ebb_use_times *others) {
    for (size_t i = 0; i < EBB_USE_GROUPS && others->groups[i].streams; i++) {
        if (uses->groups[EBB_USE_GROUPS - 1].streams)
            drop_independent(t, uses);
        ebb_use_times_add(uses, others->groups[i].streams, others->groups[i].at);
    }
}

uint64_t ebb_use_times_latest(const ebb_use_times *uses, uint32_t entry) {
    uint64_t at = 0;
    for (size_t i = 0; i < EBB_USE_GROUPS; i++)
        if (uses->groups[i].streams & ebb_stream_bit(entry))
            at = EBB_MAX(at, uses->groups[i].at);
    return at;
}
