#include "base/rank.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define LOCAL "local:"

/* Innermost first, since Slurm may start torchrun, whose workers then have both. Slurm's counts are
 * a step's: SLURM_NTASKS is set in a batch script too, where one process runs alone. */
static const struct {
    const char *number, *local_number, *count, *local_count;
} launchers[] = {
    {"RANK", "LOCAL_RANK", "WORLD_SIZE", "LOCAL_WORLD_SIZE"},
    {"OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_LOCAL_RANK", "OMPI_COMM_WORLD_SIZE",
     "OMPI_COMM_WORLD_LOCAL_SIZE"},
    {"PMI_RANK", "MPI_LOCALRANKID", "PMI_SIZE", "MPI_LOCALNRANKS"},
    {"SLURM_PROCID", "SLURM_LOCALID", "SLURM_STEP_NUM_TASKS", NULL},
};

static bool parse_number(const char **text, uint32_t *number) {
    if (!isdigit((unsigned char)**text))
        return false;
    char *rest;
    unsigned long value = strtoul(*text, &rest, 10);
    if (value > EBB_MAX_RANK)
        return false;
    *text = rest;
    *number = (uint32_t)value;
    return true;
}

static bool skip_word(const char **text, const char *word) {
    bool found = strncmp(*text, word, strlen(word)) == 0;
    *text += found ? strlen(word) : 0;
    return found;
}

static bool read_variable(const char *name, uint32_t *number) {
    const char *text = name ? getenv(name) : NULL;
    uint32_t value;
    if (!text || !parse_number(&text, &value) || *text)
        return false;
    *number = value;
    return true;
}

/* "4(x2),3" is two nodes of four tasks and one of three. */
static uint32_t tasks_on_node(void) {
    const char *text = getenv("SLURM_STEP_TASKS_PER_NODE");
    uint32_t node = 0, tasks;
    read_variable("SLURM_NODEID", &node);
    while (text && parse_number(&text, &tasks)) {
        uint32_t nodes = 1;
        if (skip_word(&text, "(x") && !(parse_number(&text, &nodes) && skip_word(&text, ")")))
            break;
        if (node < nodes)
            return tasks;
        node -= nodes;
        skip_word(&text, ",");
    }
    return 0;
}

ebb_rank ebb_own_rank(void) {
    ebb_rank rank = {0};
    gethostname(rank.host, sizeof rank.host - 1);
    for (size_t i = 0; !rank.known && i < sizeof launchers / sizeof *launchers; i++) {
        if (!read_variable(launchers[i].number, &rank.number))
            continue;
        rank.known = true;
        read_variable(launchers[i].count, &rank.count);
        read_variable(launchers[i].local_count, &rank.local_count);
        read_variable(launchers[i].local_number, &rank.local_number);
    }
    uint32_t tasks = 0; /* if Slurm's tasks are the ranks, it knows the local numbers */
    if (rank.known && !rank.local_count && read_variable("SLURM_STEP_NUM_TASKS", &tasks) &&
        tasks == rank.count) {
        rank.local_count = tasks_on_node();
        read_variable("SLURM_LOCALID", &rank.local_number);
    }
    return rank;
}

/* Returns whether the list is well formed. */
static bool parse_list(const char *list, const ebb_rank *rank, bool *found) {
    *found = strcmp(list, "all") == 0;
    if (*found)
        return true;
    uint32_t number = skip_word(&list, LOCAL) ? rank->local_number : rank->number;
    do {
        uint32_t first, last;
        if (!parse_number(&list, &first))
            return false;
        last = first;
        if (skip_word(&list, "-") && (!parse_number(&list, &last) || last < first))
            return false;
        *found |= first <= number && number <= last;
    } while (skip_word(&list, ","));
    return !*list;
}

ebb_status ebb_check_ranks(const char *list, ebb_error *err) {
    bool found;
    if (parse_list(list, &(ebb_rank){0}, &found))
        return EBB_OK;
    return ebb_fail(err, EBB_BAD_INPUT,
                    "'%s' is not a list of ranks such as 0,4-7 or " LOCAL "0 or all", list);
}

bool ebb_rank_is_listed(const char *list, const ebb_rank *rank) {
    bool found = true;
    return !list || (parse_list(list, rank, &found) && found);
}
