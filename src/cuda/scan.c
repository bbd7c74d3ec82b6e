#include "cuda/scan.h"

#include <string.h>

/* Scratch: the words that lie among the blocks' addresses, and what they turn out to be. */
static EBB_VEC(uint64_t) words;
static EBB_VEC(uint32_t) numbers;
static EBB_VEC(ebb_hit) hits;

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
    if (work->kind == EBB_WORK_GRAPH) {
        EBB_EACH (number, g->captured)
            scan(g, (const char *)&g->blocks.at[*number].address, sizeof(uint64_t), true);
        return !g->built_graphs;
    }
    for (size_t i = 0; i < EBB_LENGTH(work->operands); i++)
        if (work->operands[i].bytes)
            scan(g, work->operands[i].bytes, work->operands[i].size_bytes, work->operands[i].sure);
    return work->kind != EBB_WORK_UNKNOWN;
}

ebb_hits ebb_scan(const ebb_gpu *g, const ebb_work *work, const ebb_kernel *kernel) {
    words.count = 0;
    bool whole = collect(g, work, kernel);
    EBB_RESERVE(numbers, words.count);
    ebb_index_find(&g->index, words.at, words.count, numbers.at);
    size_t count = 0;
    for (size_t i = 0; i < words.count; i++) {
        ebb_gpu_block *block = &g->blocks.at[numbers.at[i]]; /* the first has no size */
        hits.at[count] = (ebb_hit){block, hits.at[i].sure};
        count += words.at[i] - block->address < block->size_bytes;
    }
    return (ebb_hits){hits.at, count, whole};
}
