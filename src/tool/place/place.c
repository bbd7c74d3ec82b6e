#include "tool/place/place.h"

const ebb_placer *const ebb_placers[] = {&ebb_placer_smartpool, &ebb_placer_smartpool_first_fit,
                                         &ebb_placer_search};

ebb_span *ebb_packing_moments(const ebb_packing *packing, uint32_t *moment_count) {
    enum { BEGINS = 1, ENDS = 2 };
    uint32_t *moments = EBB_NEW(uint32_t, (size_t)packing->length + 1), count = 0;
    EBB_EACH (span, packing->spans) {
        moments[span->from] |= BEGINS;
        moments[span->to] |= ENDS;
    }
    bool rising = false;
    for (size_t time = 0; time <= packing->length; time++) {
        if (moments[time] & ENDS) {
            count += rising;
            rising = false;
        }
        rising |= moments[time] & BEGINS;
        moments[time] = count;
    }
    ebb_span *spans = EBB_NEW(ebb_span, packing->spans.count);
    EBB_EACH (span, packing->spans)
        spans[span - packing->spans.at] = (ebb_span){moments[span->from], moments[span->to]};
    free(moments);
    *moment_count = count;
    return spans;
}

uint64_t *ebb_packing_loads(const ebb_packing *packing) {
    uint64_t *loads_bytes = EBB_NEW(uint64_t, (size_t)packing->length + 1);
    EBB_EACH (item, packing->items)
        EBB_EACH_SPAN (span, packing, item) {
            loads_bytes[span->from] += item->size_bytes;
            loads_bytes[span->to] -= item->size_bytes;
        }
    for (size_t time = 0; time < packing->length; time++)
        loads_bytes[time + 1] += loads_bytes[time];
    return loads_bytes;
}

uint64_t ebb_packing_load_bytes(const ebb_packing *packing) {
    uint64_t *loads_bytes = ebb_packing_loads(packing), max_bytes = 0;
    for (size_t time = 0; time < packing->length; time++)
        max_bytes = EBB_MAX(max_bytes, loads_bytes[time]);
    free(loads_bytes);
    return max_bytes;
}

uint32_t ebb_packing_peak_time(const ebb_packing *packing) {
    uint64_t *loads = ebb_packing_loads(packing);
    uint32_t peak = 0;
    for (uint32_t time = 0; time < packing->length; time++)
        peak = loads[time] > loads[peak] ? time : peak;
    free(loads);
    return peak;
}

uint64_t ebb_packing_height_bytes(const ebb_packing *packing, const uint64_t *offsets_bytes) {
    uint64_t height_bytes = 0;
    for (size_t i = 0; i < packing->items.count; i++)
        height_bytes = EBB_MAX(height_bytes, offsets_bytes[i] + packing->items.at[i].size_bytes);
    return height_bytes;
}

void ebb_packing_free(ebb_packing *packing) {
    free(packing->items.at);
    free(packing->spans.at);
    *packing = (ebb_packing){0};
}
