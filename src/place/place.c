#include "place/place.h"

const ebb_placer *const ebb_placers[] = {&ebb_placer_smartpool, &ebb_placer_smartpool_first_fit};

void ebb_packing_free(ebb_packing *packing) {
    free(packing->items.at);
    free(packing->spans.at);
    *packing = (ebb_packing){0};
}
