#include "lib/cuda/device/last_uses.h"

void ebb_pending_uses_free(ebb_pending_uses *p) {
    free(p->pages.at);
    free(p->frames.at);
    free(p->blocks.at);
    free(p->replays.at);
    *p = (ebb_pending_uses){0};
}

void ebb_page_uses_note_mapping(ebb_pending_uses *pending, ebb_pages pages) {
    for (uint32_t i = 0; i < pages.count; i++) {
        ebb_page_uses_at(pending, pages.first + i)->frame =
            pages.frames ? pages.frames[i] : EBB_NONE;
        while (pages.frames && pending->frames.count <= pages.frames[i])
            EBB_PUSH(pending->frames, {0});
    }
}
