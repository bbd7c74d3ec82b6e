/* Parses PYTORCH_CUDA_ALLOC_CONF, and computes the block and segment sizes that PyTorch's caching
 * allocator uses under it. */
#ifndef EBB_TOOL_ALLOCATORS_TORCH_CONFIG_H
#define EBB_TOOL_ALLOCATORS_TORCH_CONFIG_H

#include "base/numbers.h"

#include <stdbool.h>

enum {
    EBB_TORCH_UNIT_BYTES = 512,
    EBB_TORCH_SMALL_BYTES = 1 << 20, /* the largest block of a small pool */
    EBB_TORCH_SMALL_SEGMENT_BYTES = 2 << 20,
    EBB_TORCH_INTERVALS = 16
};

typedef struct {
    uint64_t max_split_bytes; /* UINT64_MAX if unset */
    uint64_t max_slack_bytes; /* max_non_split_rounding_mb */
    uint64_t large_segment_bytes;
    uint64_t divisions[EBB_TORCH_INTERVALS]; /* by power of two, from 1 MiB; 0 for none */
    double collect_above;                    /* garbage_collection_threshold; 0 if unset */
    double fraction;                         /* per_process_memory_fraction; 1 if unset */
    bool expandable;
} ebb_torch_config;

/* NULL gives the defaults. Unknown keys, and values that PyTorch would refuse, are ignored, since
 * the text is what a program actually ran with. */
ebb_torch_config ebb_torch_config_parse(const char *text);

/* Returns a new string of the options, without those whose keys are in the NULL-terminated list. An
 * option is also dropped if it has a character other than letters, digits and `_.:,[]>`. */
char *ebb_torch_config_without(const char *text, const char *const *keys);

/* A request's rounded block size, and the size of the segment reserved for such a block. */
uint64_t ebb_torch_block_bytes(const ebb_torch_config *config, uint64_t request_bytes);
uint64_t ebb_torch_segment_bytes(const ebb_torch_config *config, uint64_t block_bytes);

/* Whether a free block may be used for one of this size. */
static inline bool ebb_torch_may_reuse(const ebb_torch_config *config, uint64_t block_bytes,
                                       uint64_t free_bytes) {
    return free_bytes >= block_bytes && (block_bytes < config->max_split_bytes
                                             ? free_bytes < config->max_split_bytes
                                             : free_bytes - block_bytes < config->max_slack_bytes);
}

/* The largest remainder that stays attached to a block of this size, instead of being split off. */
static inline uint64_t ebb_torch_max_unsplit_bytes(const ebb_torch_config *config,
                                                   uint64_t block_bytes) {
    if (block_bytes <= EBB_TORCH_SMALL_BYTES || config->expandable)
        return EBB_TORCH_UNIT_BYTES - 1;
    return block_bytes < config->max_split_bytes ? EBB_TORCH_SMALL_BYTES
                                                 : config->max_slack_bytes - 1;
}

#endif
