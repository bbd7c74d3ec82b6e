/* The conformance program's command-line options. */
#ifndef CONFORMANCE_OPTIONS_H
#define CONFORMANCE_OPTIONS_H

#include <stdbool.h>
#include <stdint.h>

enum { MOST_STREAMS = 3, MOST_LAYERS = 64 };

typedef enum {
    EXTRA_OP,
    OTHER_SIZES,
    EARLY_USE,
    LATE_FREE,
    SKIPPED_OP,
    EVALUATION,
    OTHER_STREAMS,
    GRAPH,
    NO_DEVIATION,
} deviation;

typedef struct {
    bool framework;
    uint64_t seed, steps, layers, streams, unit_bytes, counters_every;
    unsigned deviations; /* a bit for each */
    uint64_t deviation_seed, deviation_percent;
    bool async, structs, extra, library, per_thread, dependent, table, table_writes, bypass;
    bool by_dlsym, own_stream, backward_thread, recipes;
} options;

extern options opt;

void parse_options(int argc, char **argv);

#endif
