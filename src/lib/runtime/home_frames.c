#include "lib/runtime/home_frames.h"

#include <string.h>

/* Unmapping this many pages to either side costs little more than one. */
enum { NEIGHBOURS = 64 };

static bool is_unused(const ebb_pager *p, uint32_t page) {
    return page < p->pages.count && p->pages.at[page].frame < EBB_SLOW && !p->pages.at[page].users;
}

/* Frees the frame if an unused page has it, and those of that page's unused neighbours. */
static bool free_if_unused(ebb_pager *p, uint32_t frame) {
    uint32_t page = frame == EBB_NONE ? EBB_NONE : p->frames.at[frame].page;
    if (!is_unused(p, page) || p->pages.at[page].frame != frame)
        return false;
    ebb_page_range run = {page, page + 1};
    while (page - run.first < NEIGHBOURS && is_unused(p, run.first - 1))
        run.first--;
    while (run.end - page < NEIGHBOURS && is_unused(p, run.end))
        run.end++;
    return ebb_pager_evict(p, run);
}

/* The rest keep their order, which keeps them in runs. */
static bool take_if_free(ebb_pager *p, uint32_t frame) {
    uint32_t *all = p->free_frames.at;
    for (size_t i = p->free_frames.count; i-- > 0;)
        if (all[i] == frame) {
            memmove(&all[i], &all[i + 1], (--p->free_frames.count - i) * sizeof *all);
            return true;
        }
    return false;
}

void ebb_take_back_frames(ebb_arena *a, ebb_page_range range) {
    ebb_pager *p = a->pager;
    size_t missing = 0;
    for (uint32_t page = range.first; page < range.end; page++) {
        uint32_t home = a->homes[page];
        if (a->frames[page] != EBB_NONE)
            continue;
        free_if_unused(p, home);
        if (home != EBB_NONE && take_if_free(p, home))
            a->frames[page] = home;
        else
            missing++;
    }
    while (p->free_frames.count + (p->frame_limit - p->frames.count) < missing &&
           free_if_unused(p, p->coldest))
        continue;
}
