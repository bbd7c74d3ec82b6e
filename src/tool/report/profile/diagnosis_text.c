/* Puts a trace's diagnosis into sentences: out of memory, a leak, fragmentation, or what fills the
 * peak. */
#include "tool/report/profile/profile.h"

#include "base/text.h"

#include <string.h>

enum { SITE_WIDTH = 60 };

static ebb_text size(int64_t bytes) {
    return ebb_size_text((uint64_t)EBB_MAX(bytes, 0));
}

/* PyTorch numbers the pools that it makes for graphs (N, 0), and those that users make (0, N). */
char *ebb_pool_description(const ebb_trace *trace, const ebb_free_memory *free) {
    const char *id = free->pool.site == EBB_NONE ? NULL : ebb_name(&trace->names, free->pool.site);
    char others[48] = "";
    if (free->pool_count > 1)
        snprintf(others, sizeof others, " and %zu more", free->pool_count - 1);
    if (!free->pool.private_pool)
        return ebb_format("the default pool%s", others);
    if (!id)
        return ebb_format("a private pool%s", others);
    return ebb_format("the private pool %s of %s%s", id,
                      ebb_has_prefix(id, "(0,") ? "a MemPool or CUDA graph" : "a CUDA graph",
                      others);
}

/* Free bytes that the request could not use, unless they are the cause or matter little. */
static void explain_other_owners(const ebb_trace *trace, const ebb_diagnosis *d,
                                 ebb_lines *verdict) {
    const ebb_free_memory *owners = &d->oom.free;
    const int64_t *bytes = owners->bytes;
    int64_t min_bytes = EBB_MAX((int64_t)d->oom.change->size_bytes / 2, 1);
    char *pool = ebb_pool_description(trace, owners);
    if (d->cause != EBB_CAUSE_PRIVATE_POOL && bytes[EBB_FREE_OTHER_POOL] >= min_bytes)
        ebb_add_line(verdict, "It could not use %s that was free in %s.",
                     size(bytes[EBB_FREE_OTHER_POOL]).text, pool);
    if (d->cause != EBB_CAUSE_STREAMS && bytes[EBB_FREE_OTHER_STREAM] >= min_bytes)
        ebb_add_line(verdict, "It could not use %s that was cached for other streams.",
                     size(bytes[EBB_FREE_OTHER_STREAM]).text);
    if (d->cause == EBB_CAUSE_FRAGMENTATION && bytes[EBB_FREE_OTHER_SIZE] > bytes[EBB_FREE_USABLE])
        ebb_add_line(verdict, "It could not use %s that was cached for blocks %s 1 MiB.",
                     size(bytes[EBB_FREE_OTHER_SIZE]).text,
                     d->oom.change->size_bytes > EBB_MIB ? "of up to" : "over");
    free(pool);
}

static void explain_request(const ebb_trace *trace, const ebb_oom *f, ebb_lines *verdict) {
    char largest[96] = "", device[64] = "";
    bool has_others = false;
    for (size_t kind = EBB_FREE_USABLE + 1; kind < EBB_FREE_KINDS; kind++)
        has_others |= f->free.largest_bytes[kind] > f->largest_free_bytes;
    if (f->largest_free_bytes >= (int64_t)f->change->size_bytes)
        snprintf(largest, sizeof largest, "; the allocator passed over a free block of %s",
                 size(f->largest_free_bytes).text);
    else if (!f->largest_free_bytes && has_others)
        snprintf(largest, sizeof largest, "; its own pool and stream had no free block");
    else if (f->largest_free_bytes >= 0)
        snprintf(largest, sizeof largest, "; the largest free block%s was %s",
                 has_others ? " that it could use" : "", size(f->largest_free_bytes).text);
    if (f->change->device_free_bytes >= 0)
        snprintf(device, sizeof device, "; the device had %s free",
                 size(f->change->device_free_bytes).text);
    else if (trace->history.capacity_bytes)
        snprintf(device, sizeof device, "; the GPU has %s in all",
                 ebb_size_text(trace->history.capacity_bytes).text);
    ebb_add_line(verdict, "It asked for %s%s%s%s.", ebb_size_text(f->change->size_bytes).text,
                 f->exceeds_device ? " at once, more than all the memory there was" : "", largest,
                 device);
}

static bool has_large_enough_block(const ebb_oom *f) {
    for (size_t kind = 0; kind < EBB_FREE_KINDS; kind++)
        if (f->free.largest_bytes[kind] >= (int64_t)f->change->size_bytes)
            return true;
    return false;
}

static void explain_failure(const ebb_trace *trace, const ebb_diagnosis *d, ebb_lines *verdict) {
    const ebb_oom *f = &d->oom;
    ebb_text request = ebb_size_text(f->change->size_bytes);
    char *pool = ebb_pool_description(trace, &f->free);
    switch (d->cause) {
    case EBB_CAUSE_REQUEST:
        ebb_add_line(verdict, "Out of memory from one request: %s exceeds %s %s%s.", request.text,
                     trace->history.capacity_bytes ? "the GPU's whole" : "all the",
                     size(EBB_MAX(f->available_bytes, (int64_t)trace->history.capacity_bytes)).text,
                     trace->history.capacity_bytes ? "" : " that PyTorch could have on this GPU");
        break;
    case EBB_CAUSE_PRIVATE_POOL:
        ebb_add_line(verdict, "Out of memory while %s was free in %s, which no other pool can use.",
                     size(f->free.bytes[EBB_FREE_OTHER_POOL]).text, pool);
        break;
    case EBB_CAUSE_STREAMS:
        ebb_add_line(verdict,
                     "Out of memory while %s was cached for other streams, which do not share it.",
                     size(f->free.bytes[EBB_FREE_OTHER_STREAM]).text);
        break;
    case EBB_CAUSE_LIMIT:
        ebb_add_line(verdict,
                     "Out of memory at a per-process limit, such as "
                     "set_per_process_memory_fraction: PyTorch had reserved %s.",
                     size(f->breakdown.reserved_bytes).text);
        break;
    case EBB_CAUSE_LEAK:
        ebb_add_line(verdict, "Out of memory from a leak: each step keeps %s more, %s in all.",
                     size(d->growth.step_bytes).text, size(d->growth.total_bytes).text);
        break;
    case EBB_CAUSE_FRAGMENTATION:
        ebb_add_line(verdict, "Out of memory from fragmentation: %s was cached, but %s.",
                     size(f->breakdown.cached_bytes).text,
                     f->largest_free_bytes < 0   ? "not in one piece, or for another stream or pool"
                     : has_large_enough_block(f) ? "not where this request could use it"
                                                 : "not in one piece");
        break;
    case EBB_CAUSE_OUTSIDE:
        if (f->min_outside_bytes > 0)
            ebb_add_line(verdict,
                         "Out of memory with only %s reserved: other processes or a per-process "
                         "limit kept at least %s from PyTorch.",
                         size(f->breakdown.reserved_bytes).text, size(f->min_outside_bytes).text);
        else
            ebb_add_line(verdict,
                         "Out of memory because %s was in use outside PyTorch's allocator, by "
                         "other processes or libraries.",
                         size(f->breakdown.outside_bytes).text);
        break;
    default:
        ebb_add_line(verdict, "Out of memory from too much live data: it needed %s, and had %s %s.",
                     size(f->need_bytes).text,
                     f->change->device_free_bytes < 0 &&
                             f->available_bytes == f->breakdown.reserved_bytes
                         ? "reserved"
                         : "room for",
                     size(f->available_bytes).text);
    }
    free(pool);
    if (d->cause != EBB_CAUSE_REQUEST) {
        explain_request(trace, f, verdict);
        explain_other_owners(trace, d, verdict);
    }
    if (!f->fatal)
        ebb_add_line(verdict, "The program caught the error and continued.");
}

static void explain_budget_failure(const ebb_trace *trace, ebb_lines *verdict) {
    ebb_add_line(verdict, "Out of memory under ebbtide's budget: %s.",
                 ebb_budget_failure_text(&trace->failure).message);
    ebb_add_line(verdict, "The recording ends there, partway through a step, so it cannot tell "
                          "what that whole step needs.");
}

const char *ebb_short_site(const char *site) {
    for (const char *slash; strlen(site) > SITE_WIDTH && (slash = strpbrk(site + 1, "/\\"));)
        site = slash;
    return site;
}

static void name_leaking_site(const ebb_table *leaks, ebb_lines *verdict) {
    const ebb_cell *row = leaks ? leaks->cells.at : NULL;
    if (row && ebb_table_rows(leaks) > 1 && strcmp(row[EBB_SITE_NAME].text, EBB_OLDER_SITE) == 0)
        row += leaks->width;
    if (!row || row[EBB_SITE_NAME].text[0] == '(')
        return;
    const char *whole = row[EBB_SITE_NAME].text, *site = ebb_short_site(whole);
    ebb_add_line(verdict, "Look for what holds on to tensors from %s%s: %s.",
                 site == whole ? "" : "...", site, size(row[EBB_SITE_BYTES].number).text);
}

void ebb_add_peak_summary(const ebb_table_list *tables, ebb_lines *verdict) {
    const ebb_table *kinds = ebb_table_find(tables, "kinds");
    char list[200] = "";
    for (size_t i = 0, used = 0; kinds && i < EBB_MIN(ebb_table_rows(kinds), 4); i++) {
        const ebb_cell *row = &kinds->cells.at[i * kinds->width];
        if (row[EBB_SITE_SHARE].number >= 10000)
            used +=
                (size_t)snprintf(list + used, sizeof list - used, "%s%s %.0f%%", i ? ", " : "",
                                 row[EBB_SITE_KIND].text, (double)row[EBB_SITE_SHARE].number / 1e4);
    }
    if (*list)
        ebb_add_line(verdict, "At the peak: %s.", list);
    name_leaking_site(ebb_table_find(tables, "leaks"), verdict);
}

static void explain_leak(const ebb_growth *growth, ebb_lines *verdict) {
    size_t rises = 0, later = growth->steps.count - 1;
    for (size_t i = 0; i < later; i++)
        rises += growth->steps.at[i + 1].end_bytes > growth->steps.at[i].end_bytes;
    if (growth->older_bytes && (rises == later || later < 2))
        ebb_add_line(verdict, "Memory %s: each step keeps %s more, %s in all.",
                     later < 2 ? "may leak" : "leaks", size(growth->step_bytes).text,
                     size(growth->total_bytes).text);
    else if (rises == later)
        ebb_add_line(verdict, "Memory leaks: each step keeps %s more than the one before.",
                     size(growth->step_bytes).text);
    else
        ebb_add_line(verdict,
                     "Memory may leak: it rose in %zu of %zu steps, by %s a step on average.",
                     rises, later, size(growth->step_bytes).text);
}

void ebb_add_diagnosis(const ebb_profile *profile, ebb_lines *verdict) {
    const ebb_diagnosis *d = &profile->diagnosis;
    const ebb_memory_summary *a = &d->memory;
    int64_t reserved_bytes = a->most_reserved.reserved_bytes, live_bytes = a->peak.live_bytes;
    double live_percent = ebb_percent((uint64_t)live_bytes, (uint64_t)reserved_bytes);
    if (d->oom.change)
        explain_failure(&profile->analyzed->trace, d, verdict);
    else if (ebb_trace_ends_in_failure(&profile->analyzed->trace))
        explain_budget_failure(&profile->analyzed->trace, verdict);
    else if (d->cause == EBB_CAUSE_NONE)
        ebb_add_line(verdict, "This trace has no allocations on a GPU, so it shows no peak.");
    else if (ebb_is_snapshot_without_history(&profile->analyzed->trace))
        ebb_add_line(verdict,
                     "This snapshot has no history, so its peak is only the moment of the dump: %s "
                     "live, in %s reserved.",
                     size(live_bytes).text, size(reserved_bytes).text);
    else if (d->cause == EBB_CAUSE_LEAK)
        explain_leak(&d->growth, verdict);
    else if (d->cause == EBB_CAUSE_PRIVATE_POOL)
        ebb_add_line(verdict, "Live data peaks at %s, in %s reserved.", size(live_bytes).text,
                     size(reserved_bytes).text);
    else if (d->cause == EBB_CAUSE_STREAMS)
        ebb_add_line(verdict,
                     "Each stream has its own cache: the pool grew to %s for at most %s live, with "
                     "%s free on side streams.",
                     size(reserved_bytes).text, size(live_bytes).text,
                     size(d->free.bytes[EBB_FREE_OTHER_STREAM]).text);
    else if (d->cause == EBB_CAUSE_FRAGMENTATION)
        ebb_add_line(verdict,
                     "The pool is fragmented: it grew to %s, for at most %s live (%.0f%%).",
                     size(reserved_bytes).text, size(live_bytes).text, live_percent);
    else if (reserved_bytes >= live_bytes && live_percent >= 75)
        ebb_add_line(verdict,
                     "Most of the memory is live data: %s at the peak, %.0f%% of the %s reserved.",
                     size(live_bytes).text, live_percent, size(reserved_bytes).text);
    else if (reserved_bytes >= live_bytes)
        ebb_add_line(verdict,
                     "Live data peaks at %s; the allocator had reserved %s, and this trace does "
                     "not show why.",
                     size(live_bytes).text, size(reserved_bytes).text);
    else if (ebb_needs_recording(profile->analyzed))
        ebb_add_line(verdict, "Live data peaks at %s.", size(live_bytes).text);
    if (d->oom.change || d->cause != EBB_CAUSE_PRIVATE_POOL)
        return;
    char *pool = ebb_pool_description(&profile->analyzed->trace, &d->free);
    ebb_add_line(verdict, "%s is free in %s, which no other pool can use.",
                 size(d->free.bytes[EBB_FREE_OTHER_POOL]).text, pool);
    free(pool);
}
