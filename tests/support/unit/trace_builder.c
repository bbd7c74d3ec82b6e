#include "trace_builder.h"

#include "lib/recorder/gpu_allocs_and_ops.h"
#include "suites.h"

#include <ctype.h>
#include <stdio.h>
#include <string.h>

const ebb_link simple_link = {{RATE, RATE}, {RATE, RATE}, 0};

static void add_events(ebb_trace *trace, uint32_t *blocks, int64_t *time_ns, const char *text) {
    ebb_error err;
    for (const char *c = text; *c; c++) {
        ebb_event event = {.time_ns = *time_ns, .kind = EBB_EVENT_FREE};
        if (*c == '(') {
            event.kind = EBB_EVENT_OP;
            char name[64] = "op";
            if (sscanf(c + 1, "[%63[^]]", name) == 1)
                c += strlen(name) + 2;
            event.subject = ebb_names_add(&trace->names, name);
        } else if (*c == ')') {
            event = (ebb_event){.time_ns = *time_ns += 1000000,
                                .kind = EBB_EVENT_OP_END,
                                .flags = c[-1] == '+' ? EBB_EVENT_REPLAYABLE : 0};
            trace->origin.has_recipes |= event.flags;
        } else if (*c == '|') {
            event.kind = EBB_EVENT_STEP;
        } else if (*c == '?') {
            uint32_t block = blocks[*++c - 'a'];
            EXPECT(block < trace->blocks.count);
            EBB_PUSH(trace->gpu.hits, {(uint32_t)trace->counts[EBB_EVENT_OP] - 1, block});
            trace->blocks.at[block].no_swap_reasons |= 1 << EBB_NO_SWAP_SCANNED;
            continue;
        } else if (strchr("^%@", *c)) {
            event.flags = *c == '%' ? EBB_EVENT_SIDE_EFFECT : *c == '@' ? EBB_EVENT_UNDECLARED : 0;
            event.kind = EBB_EVENT_WRITE;
            event.subject = blocks[*++c - 'a'];
        } else if (*c == '!' || *c == '&') {
            ebb_no_swap_reason reason = *c == '!' ? EBB_NO_SWAP_GRAPH : EBB_NO_SWAP_ESCAPED;
            uint32_t block = blocks[*++c - 'a'];
            EXPECT(block < trace->blocks.count);
            trace->blocks.at[block].no_swap_reasons |= 1 << reason;
            continue;
        } else if (*c == '-' || *c == '~') {
            event.subject = *c == '-' ? blocks[c[1] - 'a'] : EBB_NONE;
            blocks[*++c - 'a'] = EBB_NONE;
        } else if (islower(*c) && isdigit(c[1])) {
            event.subject = blocks[*c - 'a'];
            blocks[*c - 'a'] = (uint32_t)trace->blocks.count;
            EXPECT(!ebb_trace_alloc(trace, event, strtoull(c + 1, NULL, 10) * EBB_MIB, EBB_NONE,
                                    &err));
        } else if (islower(*c)) {
            event.kind = EBB_EVENT_READ;
            event.subject = blocks[*c - 'a'];
        } else {
            continue;
        }
        if (event.subject != EBB_NONE)
            EXPECT(!ebb_trace_add(trace, event, &err));
    }
}

static void build(ebb_source source, const char *setup, const char *step, int repeats,
                  const char *ending, ebb_analyzed_trace *analyzed) {
    uint32_t blocks[26];
    int64_t time_ns = 0;
    memset(blocks, 0xff, sizeof blocks);
    *analyzed = (ebb_analyzed_trace){
        .trace.origin = {source, .alignment_bytes = 512, .page_bytes = EBB_MIB}};
    add_events(&analyzed->trace, blocks, &time_ns, setup);
    for (int i = 0; i < repeats; i++)
        add_events(&analyzed->trace, blocks, &time_ns, step);
    add_events(&analyzed->trace, blocks, &time_ns, ending);
    ebb_analyzed_trace_init(analyzed);
}

void build_trace(const char *setup, const char *step, int repeats, ebb_analyzed_trace *analyzed) {
    build(EBB_SOURCE_ACCESSES, setup, step, repeats, "", analyzed);
}

void build_gpu_trace(const char *setup, const char *step, int repeats, const char *ending,
                     ebb_analyzed_trace *analyzed) {
    build(EBB_SOURCE_CUDA, setup, step, repeats, ending, analyzed);
}

void add_copies_at_random(uint64_t *random, uint32_t one_in, ebb_cycle *cycle) {
    EBB_EACH (op, cycle->ops)
        for (int way = EBB_OUT; way <= EBB_IN; way++)
            if (below(random, 2 * (uint64_t)one_in) == 0)
                op->copied_bytes[way] = 1 + below(random, below(random, 2) ? 8 : 2 * EBB_MIB);
}

uint32_t block_of(const ebb_cycle *cycle, uint64_t mebibytes) {
    uint32_t found = EBB_NONE;
    for (uint32_t i = 0; i < cycle->blocks.count; i++)
        if (cycle->blocks.at[i].size_bytes == mebibytes * EBB_MIB) {
            EXPECT(found == EBB_NONE);
            found = i;
        }
    EXPECT(found != EBB_NONE);
    return found;
}

void build_random_trace(uint64_t *random, uint32_t blocks, uint32_t ops,
                        ebb_analyzed_trace *analyzed) {
    char *text = NULL;
    size_t length = 0;
    FILE *file = open_memstream(&text, &length);
    uint32_t births[26], deaths[26];
    for (uint32_t i = 0; i < blocks; i++) {
        bool persistent = below(random, 4) == 0;
        births[i] = persistent ? EBB_NONE : below(random, ops);
        deaths[i] = persistent ? EBB_NONE : births[i] + below(random, ops - births[i]);
    }
    for (uint32_t op = 0; op < ops; op++) {
        for (uint32_t i = 0; i < blocks; i++)
            if (births[i] == op || (births[i] == EBB_NONE && !op))
                fprintf(file, "%c%u ", 'a' + i, 1 + below(random, 4));
        fputs("(", file);
        for (uint32_t i = 0; i < blocks; i++) {
            bool live = births[i] == EBB_NONE || (births[i] <= op && op <= deaths[i]);
            bool edge = births[i] == op || deaths[i] == op;
            if (live && below(random, 8) < (edge ? 7 : 1))
                fprintf(file, "%c", 'a' + i);
        }
        fputs(") ", file);
        for (uint32_t i = 0; i < blocks; i++)
            if (deaths[i] == op)
                fprintf(file, "-%c ", 'a' + i);
    }
    fclose(file);
    build_trace("", text, 1, analyzed);
    free(text);
}
