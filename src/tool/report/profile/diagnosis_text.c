/* Puts a trace's diagnosis into sentences: out of memory, a leak, fragmentation, or what fills the
 * peak. */
#include "tool/report/profile/profile.h"

#include <string.h>

enum { SITE_WIDTH = 60 };

static ebb_text size(int64_t bytes) {
    return ebb_size_text((uint64_t)EBB_MAX(bytes, 0));
}

static void explain_failure(const ebb_diagnosis *d, ebb_lines *verdict) {
    const ebb_oom *f = &d->oom;
    ebb_text request = ebb_size_text(f->change->size_bytes);
    switch (d->cause) {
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
        ebb_add_line(verdict,
                     "Out of memory from fragmentation: %s was cached, but not in one piece.",
                     size(f->breakdown.cached_bytes).text);
        break;
    case EBB_CAUSE_OUTSIDE:
        ebb_add_line(verdict,
                     "Out of memory because %s was in use outside PyTorch's allocator, by other "
                     "processes or libraries.",
                     size(f->breakdown.outside_bytes).text);
        break;
    default:
        ebb_add_line(verdict,
                     "Out of memory from too much live data: it needed %s, and had room for %s.",
                     size(f->need_bytes).text, size(f->available_bytes).text);
    }
    char largest[64] = "", device[64] = "";
    if (f->largest_free_bytes >= 0)
        snprintf(largest, sizeof largest, "; the largest free block was %s",
                 size(f->largest_free_bytes).text);
    if (f->change->device_free_bytes >= 0)
        snprintf(device, sizeof device, "; the device had %s free",
                 size(f->change->device_free_bytes).text);
    ebb_add_line(verdict, "It asked for %s%s%s.", request.text, largest, device);
    if (!f->fatal)
        ebb_add_line(verdict, "The program caught the error and continued.");
}

static void explain_budget_failure(const ebb_trace *trace, ebb_lines *verdict) {
    ebb_add_line(verdict, "Out of memory under ebbtide's budget: %s.",
                 ebb_budget_failure_text(&trace->failure).message);
    ebb_add_line(verdict, "The recording ends there, partway through a step, so it cannot tell "
                          "what that whole step needs.");
}

/* Names the source line in the first row of a table of allocation sites. */
static void name_top_site(const ebb_table *sites, const char *lead, ebb_lines *verdict) {
    const ebb_cell *row = sites ? sites->cells.at : NULL;
    if (!row || row[EBB_SITE_NAME].text[0] == '(')
        return;
    const char *whole = row[EBB_SITE_NAME].text, *site = whole;
    for (const char *slash; strlen(site) > SITE_WIDTH && (slash = strpbrk(site + 1, "/\\"));)
        site = slash;
    ebb_add_line(verdict, "%s %s%s: %s.", lead, site == whole ? "" : "...", site,
                 size(row[EBB_SITE_BYTES].number).text);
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
    if (!ebb_table_find(tables, "leaks"))
        name_top_site(ebb_table_find(tables, "sites"), "The largest share is allocated at",
                      verdict);
    name_top_site(ebb_table_find(tables, "leaks"), "Look for what holds on to tensors from",
                  verdict);
}

static void explain_leak(const ebb_growth *growth, ebb_lines *verdict) {
    size_t rises = 0, later = growth->steps.count - 1;
    for (size_t i = 0; i < later; i++)
        rises += growth->steps.at[i + 1].end_bytes > growth->steps.at[i].end_bytes;
    if (rises == later)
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
        explain_failure(d, verdict);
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
}
