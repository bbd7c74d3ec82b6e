#include "options.h"

#include "base/alloc.h"

#include <argp.h>
#include <string.h>

options opt = {.seed = 1,
               .steps = 12,
               .layers = 6,
               .streams = 1,
               .unit_bytes = 2 << 20,
               .deviation_seed = 1,
               .deviation_percent = 25};

static const char *const deviation_names[NO_DEVIATION] = {
    "extra", "sizes", "early", "late", "skip", "evaluation", "streams", "graph",
};

static const struct {
    const char *name, *help;
    uint64_t *value, least, most;
} numbers[] = {
    {"seed", "Chooses the model (1)", &opt.seed, 0, UINT64_MAX},
    {"steps", "Training steps (12)", &opt.steps, 1, UINT32_MAX},
    {"layers", "Layers (6)", &opt.layers, 2, MOST_LAYERS},
    {"streams", "Streams, 1 to 3 (1)", &opt.streams, 1, MOST_STREAMS},
    {"unit", "An activation takes 1 to 3 times this many bytes (2097152)", &opt.unit_bytes, 4096,
     1 << 28},
    {"deviation-seed", "Chooses the steps that deviate, and how (1)", &opt.deviation_seed, 0,
     UINT64_MAX},
    {"deviation-percent", "How many steps deviate (25)", &opt.deviation_percent, 0, 100},
    {"counters", "On the driver double, print its counters to stderr every N steps",
     &opt.counters_every, 1, UINT32_MAX},
};

static const struct {
    const char *name, *help;
    bool *value;
} flags[] = {
    {"async", "In plain mode, allocate with cuMemAllocAsync", &opt.async},
    {"structs", "Pass arguments in a struct that also holds stale addresses", &opt.structs},
    {"extra", "Pass arguments as one buffer, in `extra`", &opt.extra},
    {"library", "Launch CUkernel handles", &opt.library},
    {"per-thread", "Use the entry points in which stream 0 is the thread's own", &opt.per_thread},
    {"dependent", "Use programmatic dependent launch (needs compute capability 9)", &opt.dependent},
    {"table", "In each step, read an activation through a pointer table on the device", &opt.table},
    {"table-writes", "In every third step, rewrite the activations through such a table",
     &opt.table_writes},
    {"bypass", "In each step, launch through no public entry point (driver double only)",
     &opt.bypass},
    {"dlsym", "Find the driver's functions by dlsym, not cuGetProcAddress", &opt.by_dlsym},
    {"own-stream", "Make the main stream, in place of stream 0", &opt.own_stream},
    {"backward-thread", "Run the backward pass on a second thread", &opt.backward_thread},
    {"recipes", "In framework mode, say how to replay each op", &opt.recipes},
};

enum { DEVIATE = 256, FIRST_NUMBER, FIRST_FLAG = FIRST_NUMBER + EBB_LENGTH(numbers) };

static void parse_deviations(char *list, const struct argp_state *state) {
    for (const char *name; (name = strsep(&list, ","));) {
        unsigned named = 0;
        for (int i = 0; i < NO_DEVIATION; i++)
            named |= (unsigned)(!strcmp(name, deviation_names[i]) || !strcmp(name, "all")) << i;
        if (!named)
            argp_error(state, "there is no deviation '%s'", name);
        opt.deviations |= named;
    }
}

static void parse_number(size_t i, const char *text, const struct argp_state *state) {
    char *end;
    uint64_t value = *numbers[i].value = strtoull(text, &end, 10);
    if (*text < '0' || *text > '9' || *end || value < numbers[i].least || value > numbers[i].most)
        argp_error(state, "--%s takes a number from %lu to %lu", numbers[i].name, numbers[i].least,
                   numbers[i].most);
}

static error_t parse(int key, char *text, struct argp_state *state) {
    if (key == DEVIATE) {
        parse_deviations(text, state);
    } else if (key >= FIRST_NUMBER && key < FIRST_FLAG) {
        parse_number(key - FIRST_NUMBER, text, state);
    } else if (key >= FIRST_FLAG && key < FIRST_FLAG + (int)EBB_LENGTH(flags)) {
        *flags[key - FIRST_FLAG].value = true;
    } else if (key == ARGP_KEY_ARG) {
        opt.framework = !strcmp(text, "framework");
        if (state->arg_num || (!opt.framework && strcmp(text, "plain") != 0))
            argp_error(state, "give one mode: framework or plain");
    } else if (key == ARGP_KEY_NO_ARGS) {
        argp_state_help(state, stderr, ARGP_HELP_STD_HELP | ARGP_HELP_EXIT_ERR);
    } else if (key == ARGP_KEY_END) {
        if (opt.async && opt.framework)
            argp_error(state, "--async is for plain mode");
        if (opt.per_thread && opt.backward_thread && !opt.own_stream)
            argp_error(state, "--per-thread with --backward-thread needs --own-stream");
    } else {
        return ARGP_ERR_UNKNOWN;
    }
    return 0;
}

void parse_options(int argc, char **argv) {
    struct argp_option known[EBB_LENGTH(numbers) + EBB_LENGTH(flags) + 2] = {
        {"deviate", DEVIATE, "KINDS",
         .doc = "Depart from the usual step in these ways: all, or some of extra, sizes, early, "
                "late, skip, evaluation, streams and graph, with commas"}};
    struct argp_option *next = known + 1;
    for (int i = 0; i < (int)EBB_LENGTH(numbers); i++)
        *next++ =
            (struct argp_option){numbers[i].name, FIRST_NUMBER + i, "N", .doc = numbers[i].help};
    for (int i = 0; i < (int)EBB_LENGTH(flags); i++)
        *next++ = (struct argp_option){flags[i].name, FIRST_FLAG + i, .doc = flags[i].help};
    struct argp parser = {
        known, parse, "framework|plain",
        .doc = "Plays a seeded job that is shaped like training, and prints a checksum of each "
               "step. As a framework it has a pool of its own, and tells ebbtide of its blocks, "
               "ops and steps. A plain program only calls the driver.\vExit status: 0, 2 for bad "
               "usage, 3 when the driver or the allocator refuses."};
    argp_err_exit_status = 2;
    argp_parse(&parser, argc, argv, 0, NULL, NULL);
}
