#include "tool/plan/rebuilds.h"

ebb_rebuilds *ebb_rebuilds_retain(ebb_rebuilds *rebuilds) {
    if (rebuilds)
        rebuilds->references++;
    return rebuilds;
}

void ebb_rebuilds_release(ebb_rebuilds *rebuilds) {
    if (!rebuilds || --rebuilds->references)
        return;
    ebb_cycle_free(&rebuilds->cycle);
    free(rebuilds->op_origins.at);
    free(rebuilds->block_origins.at);
    free(rebuilds);
}
