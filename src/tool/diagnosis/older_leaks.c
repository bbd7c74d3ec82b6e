#include "tool/diagnosis/older_leaks.h"

/* To show a leak alone, the older blocks must be this many steps' worth. */
enum { MIN_OLDER_STEPS = 8 };

/* What one line has allocated in one phase, and kept. */
typedef struct {
    uint64_t min_bytes, max_bytes; /* of the blocks that the history shows it keeping */
    int64_t kept_bytes, older_bytes;
} leaking_site;

typedef struct {
    ebb_map indices;
    EBB_VEC(leaking_site) all;
} site_list;

static uint64_t key_of(const ebb_block *block) {
    return (uint64_t)block->site * EBB_PHASES + block->phase;
}

/* Gradients and optimizer state outlive a step too, so a short history cannot accuse them. */
static bool is_seen_kept(const ebb_trace *trace, const ebb_growth *growth, const ebb_block *block) {
    if (growth->step_bytes > 0)
        return ebb_is_retained(growth, block);
    return block->alloc_event >= trace->history.initial_blocks && block->free_event == EBB_NONE &&
           block->alloc_event < growth->steps.at[growth->steps.count - 1].end &&
           (block->phase == EBB_PHASE_UNKNOWN || block->phase == EBB_PHASE_FORWARD);
}

static void add_kept(site_list *sites, const ebb_block *block) {
    if (ebb_map_get(&sites->indices, key_of(block)) == EBB_NONE) {
        ebb_map_put(&sites->indices, key_of(block), (uint32_t)sites->all.count);
        EBB_PUSH(sites->all, {.min_bytes = UINT64_MAX});
    }
    leaking_site *site = &sites->all.at[ebb_map_get(&sites->indices, key_of(block))];
    site->min_bytes = EBB_MIN(site->min_bytes, block->size_bytes);
    site->max_bytes = EBB_MAX(site->max_bytes, block->size_bytes);
    site->kept_bytes += (int64_t)block->size_bytes;
}

/* The leaking line of a block that is never freed, if its size is like those seen; or NULL. The
 * same line may also have made something else, such as a library's workspace. */
static leaking_site *site_of(const site_list *sites, const ebb_block *block) {
    uint32_t index = ebb_map_get(&sites->indices, key_of(block));
    leaking_site *site = index < sites->all.count ? &sites->all.at[index] : NULL;
    return site && block->free_event == EBB_NONE && block->size_bytes >= site->min_bytes / 4 &&
                   block->size_bytes <= 4 * site->max_bytes
               ? site
               : NULL;
}

static void add_older(ebb_growth *growth, const ebb_block *block) {
    ebb_map_put(&growth->older, block->alloc_event, 0);
    growth->older_bytes += (int64_t)block->size_bytes;
}

/* A block with no stack, as from before recording was turned on, must have a leaked block's exact
 * size. */
static void extend_leak(const ebb_trace *trace, const site_list *sites, ebb_growth *growth) {
    ebb_map sizes = {0};
    EBB_EACH (block, trace->blocks)
        if (ebb_is_retained(growth, block))
            ebb_map_put(&sizes, block->size_bytes, 0);
    EBB_EACH (block, trace->blocks) {
        bool has_size = block->site == EBB_NONE && block->free_event == EBB_NONE &&
                        ebb_map_get(&sizes, block->size_bytes) != EBB_NONE;
        if (block->alloc_event < growth->steps.at->end && (has_size || site_of(sites, block)))
            add_older(growth, block);
    }
    growth->total_bytes += growth->older_bytes;
    ebb_map_free(&sizes);
}

/* The history may begin after its first step's block was allocated, so a step's worth is the newest
 * step that kept something. */
static void infer_leak(const ebb_trace *trace, const site_list *sites, ebb_growth *growth) {
    int64_t steps_bytes[2] = {0};
    for (size_t i = 0; i < trace->history.initial_blocks; i++) {
        leaking_site *site = site_of(sites, &trace->blocks.at[i]);
        if (site)
            site->older_bytes += (int64_t)trace->blocks.at[i].size_bytes;
    }
    EBB_EACH (block, trace->blocks) {
        const leaking_site *site = site_of(sites, block);
        size_t step = ebb_steps_before(growth, block->alloc_event);
        if (!site || step == growth->steps.count ||
            site->older_bytes / MIN_OLDER_STEPS < site->kept_bytes / (int64_t)growth->steps.count)
            continue;
        add_older(growth, block);
        if (block->alloc_event >= trace->history.initial_blocks)
            steps_bytes[step] += (int64_t)block->size_bytes;
    }
    if (!growth->older_bytes)
        return;
    growth->step_bytes = steps_bytes[1] ? steps_bytes[1] : steps_bytes[0];
    growth->total_bytes = growth->older_bytes;
}

void ebb_add_older_leaks(const ebb_trace *trace, ebb_growth *growth) {
    if (!trace->history.initial_blocks || !growth->steps.count || !growth->step_bytes)
        return;
    site_list sites = {0};
    EBB_EACH (block, trace->blocks)
        if (block->site != EBB_NONE && block->size_bytes && is_seen_kept(trace, growth, block))
            add_kept(&sites, block);
    (growth->step_bytes > 0 ? extend_leak : infer_leak)(trace, &sites, growth);
    ebb_map_free(&sites.indices);
    free(sites.all.at);
}
