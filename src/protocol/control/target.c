#include "protocol/control/target.h"

#include "base/numbers.h"
#include "base/text.h"
#include "protocol/control/proc_status.h"

#include <inttypes.h>
#include <string.h>
#include <unistd.h>

enum { MAX_DIGITS = 9 };

typedef struct {
    enum { ALL, PID, PROCESS_TREE, RANKS, RECORDING } kind;
    int64_t first, last;
    uint64_t path; /* its hash */
    const char *text;
} selector;

typedef EBB_VEC(selector) selectors;

/* Moves past a number, or returns -1. */
static int64_t parse_number(const char **text) {
    size_t count = strspn(*text, "0123456789");
    int64_t number = count && count <= MAX_DIGITS ? strtol(*text, NULL, 10) : -1;
    *text += count;
    return number;
}

static selector recording_named(const char *name) {
    char *path = ebb_absolute_path(name);
    selector p = {RECORDING, .path = ebb_recorder_id_hash(path), name};
    free(path);
    return p;
}

static bool has_spool(const char *name) {
    char *spool = ebb_format("%s.spool", name);
    bool found = *name && access(spool, F_OK) == 0;
    free(spool);
    return found;
}

static bool skip_prefix(const char **text, const char *word) {
    bool found = ebb_has_prefix(*text, word);
    *text += found ? strlen(word) : 0;
    return found;
}

/* After ranks, a bare number is one more rank. */
static bool parse_selector(const char *text, bool after_ranks, selector *p) {
    *p = (selector){ALL, .text = text};
    if (strcmp(text, "all") == 0)
        return true;
    bool pid = skip_prefix(&text, "pid:") || skip_prefix(&text, "pid=");
    bool explicit_kind = pid || skip_prefix(&text, "rank:") || skip_prefix(&text, "rank=");
    bool rank = !pid && (explicit_kind || after_ranks);
    p->kind = pid ? PID : rank ? RANKS : PROCESS_TREE;
    p->first = p->last = parse_number(&text);
    if (rank && skip_prefix(&text, "-"))
        p->last = parse_number(&text);
    if (!*text && p->first >= !rank && p->last >= p->first)
        return true;
    *p = recording_named(p->text);
    return !explicit_kind && (strpbrk(p->text, "./") || has_spool(p->text));
}

static ebb_status parse_selectors(char *text, selectors *list, ebb_error *err) {
    selector p = {.kind = ALL};
    if (strchr(text, ',') && has_spool(text)) {
        EBB_PUSH(*list, recording_named(text));
        return EBB_OK;
    }
    for (const char *word; (word = strsep(&text, ","));) {
        if (!parse_selector(word, p.kind == RANKS, &p))
            return ebb_fail(err, EBB_BAD_INPUT,
                            "'%s' is not a target; give all, a pid, rank:N, rank:N-M, or the "
                            "output file of a running recording",
                            word);
        EBB_PUSH(*list, p);
    }
    return EBB_OK;
}

static bool descends(int pid, int64_t ancestor) {
    while (pid && pid != ancestor)
        pid = ebb_proc_status_number(pid, "PPid:\t");
    return pid;
}

static bool selects(const selector *p, const ebb_ctl_address *address, bool in_job) {
    if (p->kind == PID)
        return address->pid == p->first;
    if (p->kind == PROCESS_TREE)
        return descends(address->pid, p->first);
    if (p->kind == RECORDING)
        return address->id.output == p->path || address->id.spool == p->path;
    return in_job &&
           (p->kind == ALL || (address->id.rank >= p->first && address->id.rank <= p->last));
}

static int by_rank(const void *left, const void *right) {
    const ebb_ctl_address *a = left, *b = right;
    EBB_ORDER_BY(a->id.rank, b->id.rank);
    return EBB_COMPARE(a->pid, b->pid);
}

static void report_unmatched(const selector *p, bool scoped, ebb_error *unmatched) {
    if (unmatched->message[0] || p->kind == ALL)
        return;
    if (p->kind == PID)
        ebb_error_set(unmatched, "process %" PRId64 " is not a running recorder of yours",
                      p->first);
    else if (p->kind == PROCESS_TREE)
        ebb_error_set(unmatched, "no recorder of yours runs in process %" PRId64 " or below it",
                      p->first);
    else if (p->kind == RECORDING)
        ebb_error_set(unmatched, "no running recorder writes %s", p->text);
    else
        ebb_error_set(unmatched, "no running recorder%s on this machine has rank %s",
                      scoped ? " of this job" : "", p->text + strcspn(p->text, "0123456789"));
}

static void choose(const selectors *list, bool for_peers, ebb_ctl_addresses *found,
                   ebb_error *unmatched) {
    ebb_recorder_id own = ebb_own_recorder_id();
    bool scoped = for_peers || own.job || own.spool;
    bool one_pid = list->count == 1 && list->at->kind == PID;
    ebb_find_recorders(one_pid ? (int)list->at->first : 0, found);
    bool *chosen = EBB_NEW(bool, found->count);
    EBB_EACH (p, *list) {
        bool any = false;
        for (size_t i = 0; i < found->count; i++)
            if (selects(p, &found->at[i], !scoped || ebb_is_same_job(&own, &found->at[i].id)))
                any = chosen[i] = true;
        if (!any && !(for_peers && !own.spool && p->kind == RANKS)) /* nobody is recording it */
            report_unmatched(p, scoped, unmatched);
    }
    size_t kept = 0;
    for (size_t i = 0; i < found->count; i++)
        if (chosen[i])
            found->at[kept++] = found->at[i];
    found->count = kept;
    free(chosen);
    EBB_SORT(*found, by_rank);
}

ebb_status ebb_target_find(const char *target, bool for_peers, ebb_ctl_addresses *found,
                           ebb_error *unmatched, ebb_error *err) {
    char *text = ebb_format("%s", target);
    selectors list = {0};
    *found = (ebb_ctl_addresses){0};
    unmatched->message[0] = '\0';
    ebb_status status = parse_selectors(text, &list, err);
    if (status == EBB_OK)
        choose(&list, for_peers, found, unmatched);
    free(list.at);
    free(text);
    return status;
}
