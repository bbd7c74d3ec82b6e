#include "tool/cli/commands/report_batches.h"

#include "tool/cli/common/shell_quote.h"
#include "tool/report/batch_section.h"

#include <ctype.h>
#include <inttypes.h>
#include <string.h>

enum { OPTION_BATCHES = EBB_OPTION_FIRST_LOCAL + 16 }; /* after the figures' options */

static ebb_status parse_sizes(const char *text, uint32_t *sizes, ebb_error *err) {
    const char *next = text;
    for (int i = 0; i < 2; i++) {
        char *rest;
        unsigned long long size = strtoull(next, &rest, 10);
        if (!isdigit((unsigned char)*next) || *rest != (i ? '\0' : ',') || !size ||
            size > EBB_MAX_BATCH)
            return ebb_fail(err, EBB_BAD_INPUT,
                            "'%s' is not the two traces' batch sizes, such as 4,8", text);
        sizes[i] = (uint32_t)size;
        next = rest + 1;
    }
    return sizes[0] == sizes[1] ? ebb_fail(err, EBB_BAD_INPUT, "the two sizes must differ")
                                : EBB_OK;
}

static error_t parse(int key, char *text, struct argp_state *state) {
    ebb_error err;
    if (key != OPTION_BATCHES)
        return ARGP_ERR_UNKNOWN;
    ebb_check_option("--batches", parse_sizes(text, ((ebb_batches *)state->input)->sizes, &err),
                     &err);
    return 0;
}

static const struct argp_option options[] = {
    {"batches", OPTION_BATCHES, "A,B", 0,
     "The two traces are of one job at these batch sizes, or lengths. Find the largest that fits "
     "in --budget",
     0},
    {0},
};

const struct argp ebb_batches_parser = {.options = options, parse};

/* The length of what precedes a number at the end of a word, as in `4` or `--batch=4`; or -1. */
static int prefix_of_number(const char *word, size_t length, uint32_t number) {
    ebb_text digits;
    size_t count = (size_t)snprintf(digits.text, sizeof digits.text, "%" PRIu32, number);
    if (length < count || strncmp(word + length - count, digits.text, count) != 0)
        return -1;
    return length == count || word[length - count - 1] == '=' ? (int)(length - count) : -1;
}

/* The second trace's command at another batch. That is known only if exactly one word holds the
 * batch size in both commands. Otherwise NULL. */
static char *command_at(const char *first, const char *second, const uint32_t *sizes,
                        uint32_t batch) {
    const char *number = NULL;
    size_t found = 0;
    for (const char *a = first, *b = second; a && b && *a && *b;) {
        size_t a_length = strcspn(a, " "), b_length = strcspn(b, " ");
        int prefix = prefix_of_number(b, b_length, sizes[1]);
        if (prefix >= 0 && prefix == prefix_of_number(a, a_length, sizes[0])) {
            number = b + prefix;
            found++;
        }
        a += a_length + (a[a_length] != '\0');
        b += b_length + (b[b_length] != '\0');
    }
    if (found != 1)
        return NULL;
    return ebb_format("%.*s%" PRIu32 "%s", (int)(number - second), second, batch,
                      number + strcspn(number, " "));
}

/* A percentage is of this trace's peak load, so the new recording needs it as a size. */
static char *budget_argument(const ebb_planning *p) {
    const char *given = NULL;
    for (size_t i = 1; i < p->given_args.count; i += 2)
        given = strcmp(p->given_args.at[i - 1], "--budget") == 0 ? p->given_args.at[i] : given;
    return given && !strchr(given, '%') ? ebb_shell_quote(given)
                                        : ebb_format("%" PRIu64, *p->config.budgets_bytes);
}

static char *other_plan_options(const ebb_planning *p) {
    char *all = ebb_format("%s", p->analyzed.swap_scanned ? " --swap-scanned" : "");
    for (size_t i = 1; i < p->given_args.count; i += 2) {
        if (strcmp(p->given_args.at[i - 1], "--budget") == 0)
            continue;
        char *value = ebb_shell_quote(p->given_args.at[i]);
        char *longer = ebb_format("%s %s %s", all, p->given_args.at[i - 1], value);
        free(value);
        free(all);
        all = longer;
    }
    return all;
}

static ebb_lines list_commands(const ebb_batches *batches, const ebb_planning *p,
                               ebb_trace_info *info) {
    const ebb_largest_batch *largest = &batches->largest;
    uint32_t planned = largest->planned.at[largest->advised].batch;
    uint32_t batch = EBB_MAX(planned, largest->stock.batch);
    ebb_lines commands = {0};
    if (!batch)
        return commands;
    char *known =
        command_at(info->before.trace.command, p->analyzed.trace.command, batches->sizes, batch);
    const char *program = known ? known : "COMMAND";
    if (!known)
        ebb_add_line(&info->document.notes, "COMMAND is the job with a batch of %" PRIu32 ".",
                     batch);
    char *budget = budget_argument(p), *others = other_plan_options(p);
    if (planned > largest->stock.batch) {
        ebb_add_line(&commands, "ebbtide record --budget %s -o batch%" PRIu32 ".db -- %s", budget,
                     batch, program);
        ebb_add_line(&commands, "ebbtide plan batch%" PRIu32 ".db --budget %s%s -o plan.db", batch,
                     budget, others);
        ebb_add_line(&commands, "ebbtide run --plan plan.db --budget %s -- %s", budget, program);
    } else {
        ebb_add_line(&commands, "%s", program);
    }
    free(known);
    free(budget);
    free(others);
    return commands;
}

ebb_status ebb_report_batches(ebb_batches *batches, ebb_planning *p, ebb_trace_info *info,
                              const char *command, ebb_error *err) {
    if (!info->compares)
        return ebb_fail(err, EBB_BAD_INPUT,
                        "--batches needs two traces of one job, one at each batch size");
    if (p->budget_parts != 1)
        return ebb_fail(err, EBB_BAD_INPUT, "--batches needs one --budget, such as 20GiB");
    if (p->external.count)
        return ebb_fail(err, EBB_BAD_INPUT, "--with is for one batch size, so not for --batches");
    EBB_TRY(ebb_planning_prepare(p, err));
    info->before.swap_scanned = info->before.cycle.swap_scanned = p->analyzed.swap_scanned;
    ebb_batch_sample samples[] = {{&info->before, batches->sizes[0]},
                                  {&p->analyzed, batches->sizes[1]}};
    EBB_TRY(ebb_largest_batch_find(samples, &p->config, &batches->largest, err));
    ebb_profile_make(&p->analyzed, &info->profile);
    p->report.comparison = NULL;
    p->report.largest_batch = &batches->largest;
    p->report.profile = &info->profile;
    p->report.document = &info->document;
    p->report.all = info->all;
    ebb_lines commands = list_commands(batches, p, info);
    ebb_batches_document(&p->report, command, &commands, &info->document);
    if (commands.count)
        info->document.next = ebb_format("%s", *commands.at);
    EBB_EACH (line, commands)
        free(*line);
    free(commands.at);
    return ebb_trace_info_finish(info, p->common.force, err);
}

ebb_status ebb_batches_status(const ebb_batches *batches, const ebb_planning *p, ebb_error *err) {
    const ebb_largest_batch *largest = &batches->largest;
    if (largest->stock.batch || largest->planned.at[largest->asked].batch)
        return EBB_OK;
    return ebb_fail(err, EBB_NO_FIT, "%s", p->common.json ? *p->report.document->verdict.at : "");
}
