#include "lib/cuda/launch/arg_scan.h"

#include "lib/cuda/device/block_lookup.h"

#include <string.h>

static inline void scan(ebb_gpu_thread *t, const char *bytes, size_t size_bytes,
                        bool is_direct_arg) {
    size_t count = t->candidates.count;
    EBB_RESERVE(t->candidates, count + size_bytes / sizeof(uint64_t));
    uint64_t lowest = t->scan_lowest, span = t->scan_span;
    ebb_pointer_candidate *found = t->candidates.at;
    for (size_t at = 0; at + sizeof(uint64_t) <= size_bytes; at += sizeof(uint64_t)) {
        uint64_t word;
        memcpy(&word, bytes + at, sizeof word);
        found[count] = (ebb_pointer_candidate){word, is_direct_arg};
        count += word - lowest < span;
    }
    t->candidates.count = count;
}

/* Returns whether the arguments could be read. */
static bool scan_kernel(ebb_gpu_thread *t, const ebb_gpu_launch *launch,
                        const ebb_kernel_info *kernel) {
    const char *buffer = NULL;
    size_t buffer_bytes = 0;
    for (void **pair = launch->extra; pair && pair[0] != CU_LAUNCH_PARAM_END; pair += 2) {
        if (pair[0] == CU_LAUNCH_PARAM_BUFFER_POINTER)
            buffer = pair[1];
        else if (pair[0] == CU_LAUNCH_PARAM_BUFFER_SIZE && pair[1])
            buffer_bytes = *(const size_t *)pair[1];
    }
    if (!buffer && !launch->parameters)
        return true;
    if (!kernel->known && buffer)
        scan(t, buffer, buffer_bytes, false);
    if (!kernel->known)
        return buffer;
    EBB_EACH (parameter, kernel->parameters) {
        size_t size_bytes = parameter->size_bytes, padding = -parameter->offset_bytes % 8;
        if (buffer && parameter->offset_bytes + size_bytes > buffer_bytes)
            size_bytes = buffer_bytes - EBB_MIN(buffer_bytes, parameter->offset_bytes);
        const char *bytes =
            buffer ? buffer + parameter->offset_bytes : launch->parameters[parameter->number];
        if (bytes && size_bytes > padding)
            scan(t, bytes + padding, size_bytes - padding, size_bytes == sizeof(uint64_t));
    }
    return true;
}

bool ebb_scan_arguments(ebb_gpu_thread *t, const ebb_gpu_launch *launch,
                        const ebb_kernel_info *kernel, bool foreign) {
    uint64_t end = ebb_the_cuda.bounds.end, lowest = ebb_the_cuda.bounds.lowest;
    uint64_t pinned_end = foreign ? ebb_the_cuda.pinned.end : 0;
    if (pinned_end) {
        end = EBB_MAX(end, pinned_end);
        lowest = EBB_MIN(lowest, ebb_the_cuda.pinned.lowest);
    }
    t->scan_lowest = lowest;
    t->scan_span = end ? end - lowest : 0;
    t->candidates.count = 0;
    if (kernel)
        return scan_kernel(t, launch, kernel);
    if (launch->kind == EBB_LAUNCH_GRAPH)
        return !ebb_the_cuda.built_graphs;
    for (size_t i = 0; i < EBB_LENGTH(launch->operands); i++)
        if (launch->operands[i].bytes)
            scan(t, launch->operands[i].bytes, launch->operands[i].size_bytes,
                 launch->operands[i].is_direct_arg);
    return launch->kind != EBB_LAUNCH_UNKNOWN;
}

static ebb_block_hits all_captured(ebb_gpu_thread *t, const ebb_gpu *g) {
    t->hits.count = 0;
    EBB_EACH (number, g->captured)
        EBB_PUSH(t->hits, {&g->blocks.at[*number], true});
    return (ebb_block_hits){t->hits.at, t->hits.count};
}

ebb_block_hits ebb_scan_hits(ebb_gpu_thread *t, const ebb_gpu *g, const ebb_gpu_launch *launch) {
    if (launch->kind == EBB_LAUNCH_GRAPH)
        return all_captured(t, g);
    size_t candidate_count = g->blocks.count ? t->candidates.count : 0, count = 0;
    EBB_RESERVE(t->hits, candidate_count);
    const ebb_pointer_candidate *candidates = t->candidates.at;
    ebb_block_hit *found = t->hits.at;
    for (size_t i = 0; i < candidate_count; i++)
        ebb_gpu_prefetch(g, candidates[i].address);
    for (size_t i = 0; i < candidate_count; i++) {
        ebb_gpu_block *block = ebb_gpu_find(g, candidates[i].address);
        if (block)
            found[count++] = (ebb_block_hit){block, candidates[i].is_direct_arg};
    }
    return (ebb_block_hits){found, count};
}
