/* The settings of PyTorch's caching allocator, and the sizes that follow from them. */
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

/* Reads the syntax of PYTORCH_CUDA_ALLOC_CONF; NULL is the default. The text is what a program ran
 * with, so other keys, and values that PyTorch would refuse, are passed over. */
ebb_torch_config ebb_torch_config_parse(const char *text);

/* A new string of the text's options, less those whose keys are in the list, which ends with NULL.
 * It has only letters, digits and `_.:,[]>`: an option with any other character is left out. */
char *ebb_torch_config_without(const char *text, const char *const *keys);

/* The block that a request needs, and the segment that is reserved for such a block. */
uint64_t ebb_torch_block_bytes(const ebb_torch_config *tuning, uint64_t request_bytes);
uint64_t ebb_torch_segment_bytes(const ebb_torch_config *tuning, uint64_t block_bytes);

/* Whether a free block may be used for one of this size. */
static inline bool ebb_torch_may_reuse(const ebb_torch_config *tuning, uint64_t block_bytes,
                                       uint64_t free_bytes) {
    return free_bytes >= block_bytes && (block_bytes < tuning->max_split_bytes
                                             ? free_bytes < tuning->max_split_bytes
                                             : free_bytes - block_bytes < tuning->max_slack_bytes);
}

/* The most that is left on a block of this size, rather than split off. */
static inline uint64_t ebb_torch_max_unsplit_bytes(const ebb_torch_config *tuning,
                                                   uint64_t block_bytes) {
    if (block_bytes <= EBB_TORCH_SMALL_BYTES || tuning->expandable)
        return EBB_TORCH_UNIT_BYTES - 1;
    return block_bytes < tuning->max_split_bytes ? EBB_TORCH_SMALL_BYTES
                                                 : tuning->max_slack_bytes - 1;
}

#endif
