#include "tool/cli/common/plan_options.h"

#include "protocol/autoplan.h"

#include <string.h>

static const struct argp_option options[] = {
    {.doc = "Planning:", .group = 1},
    {"budget", EBB_OPTION_BUDGET, "SIZE", 0,
     "Find the fastest plan that fits in SIZE, such as 20GiB, or 60% of the peak load. report also "
     "takes a range, such as 40%:100%:5%",
     0},
    {"max-slowdown", EBB_OPTION_SLOWDOWN, "PERCENT", 0,
     "Find the smallest plan that slows a step by at most this much (default without a budget: 1%)",
     0},
    {"host-budget", EBB_OPTION_HOST_BUDGET, "SIZE", 0,
     "Offload at most this much at a time, over all the ranks of one host", 0},
    {"link", EBB_OPTION_LINK, "LINK", 0,
     "The bandwidth for swapping: pcie3, pcie4, pcie5, or RATE[,LATENCY] such as 12GB/s,10us "
     "(default: as measured when recording, else pcie4)",
     0},
    {"link-ranks", EBB_OPTION_LINK_RANKS, "N", 0,
     "How many ranks share that bandwidth (default: all the ranks of one host)", 0},
    {"swap", EBB_OPTION_SWAP, "NAME", 0,
     "Use only this strategy to choose what to swap; 'none' swaps nothing (default: search, and "
     "report tries all)",
     0},
    {"swap-scanned", EBB_OPTION_SWAP_SCANNED, NULL, 0,
     "On a GPU, also swap memory whose uses were found only by scanning kernel arguments. The plan "
     "must then pass 'ebbtide run --validate'",
     0},
    {"recompute", EBB_OPTION_RECOMPUTE, "none|search", 0,
     "With 'search', also drop idle tensors and rebuild them by running their operators again. "
     "That is the default for a recording, unless --swap is given. From other inputs, such a plan "
     "is an estimate",
     0},
    {"place", EBB_OPTION_PLACE, "NAME", 0,
     "Use only this strategy to assign addresses (default: search, and report tries all)", 0},
    {"time-limit", EBB_OPTION_TIME_LIMIT, "TIME", 0, "Stop searching after this long (default: 5s)",
     0},
    {"seed", EBB_OPTION_SEED, "N", 0, "The random seed for the search (default: 0)", 0},
    {"with", EBB_OPTION_WITH, "NAME=PLAN", 0,
     "Your own plan, in the format of 'ebbtide plan --json'. report compares it with ebbtide's, "
     "and export draws it",
     0},
    {0},
};

static ebb_status parse_budget(ebb_planning *p, const char *text, ebb_error *err) {
    char *copy = ebb_format("%s", text), *rest = copy;
    ebb_status status = EBB_OK;
    for (p->budget_parts = 0; status == EBB_OK && rest && p->budget_parts < 3; p->budget_parts++) {
        const char *part = strsep(&rest, ":");
        ebb_budget_value *amount = &p->budget[p->budget_parts];
        *amount = (ebb_budget_value){0};
        status = strchr(part, '%') ? ebb_parse_percent(part, &amount->fraction, err)
                                   : ebb_parse_size(part, &amount->bytes, err);
    }
    if (status == EBB_OK && (rest || p->budget_parts == 2))
        status = ebb_fail(err, EBB_BAD_INPUT, "a range is FROM:TO:STEP, as in 40%%:100%%:5%%");
    free(copy);
    return status;
}

/* The name appears in tables and legends, so it must be short and plain. */
static ebb_status parse_with(ebb_planning *p, const char *text, ebb_error *err) {
    static const char plain[] =
        "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789 ()+-._";
    ebb_external_plan external = {0};
    size_t length = strcspn(text, "=");
    if (p->config.winner_only)
        return ebb_fail(err, EBB_BAD_INPUT, "only 'report' and 'export' take a plan of your own");
    if (!length || !text[length] || !text[length + 1])
        return ebb_fail(err, EBB_BAD_INPUT, "give NAME=PLAN, as in mine=plan.json");
    if (length >= sizeof external.plan.swap_name || strspn(text, plain) < length)
        return ebb_fail(err, EBB_BAD_INPUT,
                        "a name has at most %zu letters, digits, spaces and ()+-._",
                        sizeof external.plan.swap_name - 1);
    memcpy(external.plan.swap_name, text, length);
    external.path = text + length + 1;
    EBB_EACH (other, p->external)
        if (strcmp(other->plan.swap_name, external.plan.swap_name) == 0)
            return ebb_fail(err, EBB_BAD_INPUT, "two plans are named '%s'", other->plan.swap_name);
    EBB_PUSH(p->external, external);
    return EBB_OK;
}

static ebb_status parse_value(ebb_planning *p, int key, const char *text, ebb_error *err) {
    ebb_planner_config *config = &p->config;
    switch (key) {
    case EBB_OPTION_BUDGET:
        return parse_budget(p, text, err);
    case EBB_OPTION_SLOWDOWN:
        p->slowdown_given = true;
        return ebb_parse_percent(text, &config->max_slowdown, err);
    case EBB_OPTION_HOST_BUDGET:
        return ebb_parse_size(text, &config->host_budget_bytes, err);
    case EBB_OPTION_LINK:
        return ebb_parse_link(text, &config->link, err);
    case EBB_OPTION_LINK_RANKS:
        p->job.link_count =
            (uint32_t)EBB_MIN(ebb_parse_count_option("--link-ranks", text), EBB_MAX_RANK);
        return p->job.link_count ? EBB_OK : ebb_fail(err, EBB_BAD_INPUT, "give at least 1");
    case EBB_OPTION_TIME_LIMIT:
        return ebb_parse_duration(text, &config->time_limit_ns, err);
    case EBB_OPTION_RECOMPUTE:
        p->recompute_given = true;
        return ebb_parse_none_or_search(text, &config->recompute, err);
    case EBB_OPTION_SEED:
        config->seed = (uint64_t)ebb_parse_count_option("--seed", text);
        return EBB_OK;
    default:
        *(key == EBB_OPTION_SWAP ? &config->swap : &config->place) = text;
        return EBB_OK;
    }
}

static error_t parse(int key, char *text, struct argp_state *state) {
    ebb_planning *p = state->input;
    if (key == ARGP_KEY_INIT) {
        state->child_inputs[0] = &p->common;
        p->config.host_budget_bytes = UINT64_MAX;
        p->config.time_limit_ns = 5000000000;
        return 0;
    }
    if (key == EBB_OPTION_SWAP_SCANNED) {
        p->analyzed.swap_scanned = true;
        return 0;
    }
    ebb_error err;
    if (key == EBB_OPTION_WITH) {
        ebb_check_option("--with", parse_with(p, text, &err), &err);
        return 0;
    }
    for (const struct argp_option *option = &options[1]; option->name;
         option++) /* after the heading */
        if (option->key == key) {
            char *flag = ebb_format("--%s", option->name);
            EBB_PUSH(p->given_args, flag);
            bool sized = key == EBB_OPTION_BUDGET || key == EBB_OPTION_HOST_BUDGET;
            text = sized ? ebb_size_argument(text, state) : ebb_format("%s", text);
            EBB_PUSH(p->given_args, text);
            ebb_check_option(flag, parse_value(p, key, text, &err), &err);
            return 0;
        }
    return ARGP_ERR_UNKNOWN;
}

static const struct argp_child children[] = {{.argp = &ebb_input_parser}, {0}};
const struct argp ebb_planning_parser = {options, parse, .children = children};
