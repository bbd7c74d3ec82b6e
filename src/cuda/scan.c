#include "cuda/scan.h"

#include <string.h>

/* Scratch: the words that lie among the blocks' addresses, and what they turn out to be. */
static EBB_VEC(uint64_t) words;
static EBB_VEC(ebb_hit) hits;

/* Steps repeat their addresses, so the block that a word last led to is tried before the index. */
enum { GUESS_BITS = 16 };
static uint32_t guesses[1 << GUESS_BITS];

static inline void scan(const ebb_gpu *g, const char *bytes, size_t size_bytes, bool sure) {
    size_t count = words.count, most = count + size_bytes / sizeof(uint64_t);
    EBB_RESERVE(words, most);
    EBB_RESERVE(hits, most);
    const ebb_index index = g->index;
    uint64_t *found = words.at;
    ebb_hit *noted = hits.at;
    for (size_t at = 0; at + sizeof(uint64_t) <= size_bytes; at += sizeof(uint64_t)) {
        uint64_t word;
        memcpy(&word, bytes + at, sizeof word);
        found[count] = word;
        noted[count].sure = sure;
        count += ebb_index_covers(&index, word);
    }
    words.count = count;
}

/* Returns whether the arguments could be read. */
static bool scan_kernel(const ebb_gpu *g, const ebb_work *work, const ebb_kernel *kernel) {
    const char *buffer = NULL;
    size_t buffer_bytes = 0;
    for (void **pair = work->extra; pair && pair[0] != CU_LAUNCH_PARAM_END; pair += 2) {
        if (pair[0] == CU_LAUNCH_PARAM_BUFFER_POINTER)
            buffer = pair[1];
        else if (pair[0] == CU_LAUNCH_PARAM_BUFFER_SIZE && pair[1])
            buffer_bytes = *(const size_t *)pair[1];
    }
    if (!buffer && !work->parameters)
        return true;
    if (!kernel->known && buffer)
        scan(g, buffer, buffer_bytes, false);
    if (!kernel->known)
        return buffer;
    EBB_EACH (parameter, kernel->parameters) {
        size_t size_bytes = parameter->size_bytes, padding = -parameter->offset_bytes % 8;
        if (buffer && parameter->offset_bytes + size_bytes > buffer_bytes)
            size_bytes = buffer_bytes - EBB_MIN(buffer_bytes, parameter->offset_bytes);
        const char *bytes =
            buffer ? buffer + parameter->offset_bytes : work->parameters[parameter->number];
        if (bytes && size_bytes > padding)
            scan(g, bytes + padding, size_bytes - padding, size_bytes == sizeof(uint64_t));
    }
    return true;
}

/* Returns whether the words are all that the work can be using. */
static bool collect(const ebb_gpu *g, const ebb_work *work, const ebb_kernel *kernel) {
    if (kernel)
        return scan_kernel(g, work, kernel);
    if (work->kind == EBB_CALL_GRAPH) {
        EBB_EACH (number, g->captured)
            scan(g, (const char *)&g->blocks.at[*number].address, sizeof(uint64_t), true);
        return !g->built_graphs;
    }
    for (size_t i = 0; i < EBB_LENGTH(work->operands); i++)
        if (work->operands[i].bytes)
            scan(g, work->operands[i].bytes, work->operands[i].size_bytes, work->operands[i].sure);
    return work->kind != EBB_CALL_UNKNOWN;
}

static uint32_t *guess_for(uint64_t word) {
    return &guesses[word * EBB_ROLL_BASE >> (64 - GUESS_BITS)];
}

static inline bool holds(const ebb_gpu_block *block, uint64_t word) {
    return word - block->address < block->size_bytes;
}

ebb_hits ebb_scan(const ebb_gpu *g, const ebb_work *work, const ebb_kernel *kernel) {
    words.count = 0;
    bool whole = collect(g, work, kernel);
    ebb_hit *found = hits.at;
    for (size_t i = 0; g->blocks.count && i < words.count; i++) {
        found[i].block = &g->blocks.at[*guess_for(words.at[i])];
        __builtin_prefetch(found[i].block, 1);
    }
    size_t count = 0;
    for (size_t i = 0; g->blocks.count && i < words.count; i++) {
        ebb_hit hit = found[i];
        if (!holds(hit.block, words.at[i])) {
            hit.block = ebb_gpu_find(g, words.at[i]);
            if (!hit.block)
                continue;
            *guess_for(words.at[i]) = (uint32_t)(hit.block - g->blocks.at);
        }
        found[count++] = hit;
    }
    return (ebb_hits){found, count, whole};
}
