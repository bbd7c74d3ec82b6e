/* Physical memory and race detection. Work runs in an order that respects every clock, so comparing
 * each use with the last write, and each write with the reads since, finds every unordered pair. */
#include "address_space.h"

static uint64_t device_bytes[DBL_DEVICES], peak_bytes[DBL_DEVICES];

uint64_t dbl_peak_bytes(int device) {
    return peak_bytes[device];
}

uint64_t dbl_device_bytes(int device) {
    return device_bytes[device];
}

static bool has_room(int device, uint64_t size) {
    return device < 0
               ? size <= dbl_config.pinned_bytes - dbl_count.host_bytes
               : size <= dbl_config.device_bytes - dbl_config.context_bytes - device_bytes[device];
}

static void charge(int device, uint64_t change) {
    if (device < 0) {
        dbl_count.host_bytes += change;
    } else {
        device_bytes[device] += change;
        peak_bytes[device] = EBB_MAX(peak_bytes[device], device_bytes[device]);
        dbl_count.device_bytes += change;
    }
    dbl_count.peak_host_bytes = EBB_MAX(dbl_count.peak_host_bytes, dbl_count.host_bytes);
    dbl_count.peak_device_bytes = EBB_MAX(dbl_count.peak_device_bytes, dbl_count.device_bytes);
}

dbl_memory *dbl_memory_new(int device, uint64_t size, void *borrowed) {
    if (!has_room(device, size))
        dbl_run_all(); /* some of it may be frees */
    void *bytes = borrowed;
    if (!has_room(device, size) || (!bytes && posix_memalign(&bytes, device < 0 ? 4096 : 16, size)))
        return NULL;
    dbl_memory *memory = EBB_NEW(dbl_memory, 1);
    *memory = (dbl_memory){bytes, size, device, borrowed != NULL, .references = 1};
    EBB_PUSH(memory->spans, (dbl_span){.filled = memory->borrowed});
    dbl_count.records++;
    charge(device, size);
    if (device < 0)
        dbl_note_pinning(size);
    return memory;
}

void dbl_memory_release(dbl_memory *memory) {
    if (--memory->references)
        return;
    charge(memory->device, -memory->size);
    dbl_count.records -= memory->spans.count;
    if (!memory->borrowed)
        free(memory->bytes);
    free(memory->spans.at);
    free(memory);
}

static size_t span_at(const dbl_memory *memory, uint64_t offset) {
    size_t low = 0, high = memory->spans.count;
    while (high - low > 1) {
        size_t middle = (low + high) / 2;
        *(memory->spans.at[middle].start <= offset ? &low : &high) = middle;
    }
    return low;
}

/* The index of the span that starts at the offset, which is made if need be. */
static size_t split(dbl_memory *memory, uint64_t offset) {
    if (offset == memory->size)
        return memory->spans.count;
    size_t i = span_at(memory, offset);
    if (memory->spans.at[i].start == offset)
        return i;
    EBB_RESERVE(memory->spans, memory->spans.count + 1);
    dbl_span *span = &memory->spans.at[i];
    memmove(span + 1, span, (memory->spans.count++ - i) * sizeof *span);
    span[1].start = offset;
    dbl_count.records++;
    return i + 1;
}

static const char *verb(bool writes) {
    return writes ? "writes" : "reads";
}

static void check_order(const dbl_use *use, bool writes, const dbl_use *earlier, bool wrote,
                        uint64_t offset) {
    const dbl_work *work = dbl_running;
    if (earlier->tick > work->clock.at[earlier->lane])
        dbl_violation("race", "%s %s %#lx, and nothing orders it with %s, which %s it as %#lx",
                      use->name, verb(writes), use->window + offset, earlier->name, verb(wrote),
                      earlier->window + offset);
    if (earlier->lane == use->lane && earlier->tick >= work->overlap_from &&
        earlier->tick < use->tick && earlier->window != use->window)
        dbl_violation("overlap", "the dependent launch of %s %s %#lx while %s %s its alias %#lx",
                      use->name, verb(writes), use->window + offset, earlier->name, verb(wrote),
                      earlier->window + offset);
}

/* Copies are exempt: swapping a block out also carries the bytes that it never wrote. */
static void check_window(const dbl_mapping *mapping, const dbl_span *span) {
    const dbl_use *writer = &span->writer;
    if (dbl_running->record.kind == DBL_KERNEL && writer->tick &&
        writer->window != mapping->address && span->written_serial > mapping->serial)
        dbl_violation("window", "%s reads %#lx, which %s last wrote through its alias %#lx",
                      dbl_running->record.name, mapping->address + span->start, writer->name,
                      writer->window + span->start);
}

/* A read that is ordered before this one can be forgotten: a write after this one follows both. */
static void add_reader(dbl_span *span, const dbl_use *use) {
    uint32_t kept = 0;
    for (uint32_t i = 0; i < span->reader_count; i++) {
        const dbl_use *old = &span->readers[i];
        bool overlaps = old->lane == use->lane && old->tick >= dbl_running->overlap_from &&
                        old->window != use->window;
        if (overlaps || old->tick > dbl_running->clock.at[old->lane])
            span->readers[kept++] = *old;
    }
    span->reader_count = EBB_MIN(kept + 1, DBL_READERS);
    span->readers[kept < DBL_READERS ? kept : dbl_random(DBL_READERS)] = *use;
}

void dbl_use_memory(const dbl_mapping *mapping, uint64_t offset, uint64_t size, bool writes,
                    void *host) {
    dbl_memory *memory = mapping->memory;
    const dbl_work *work = dbl_running;
    dbl_use use = {work->lane, work->tick, mapping->address, work->record.name};
    size_t first = split(memory, offset), end = split(memory, offset + size);
    dbl_span *spans = memory->spans.at;
    bool keeps_bytes = writes && !host && work->record.kind == DBL_KERNEL;
    for (size_t i = first; i < end; i++) {
        dbl_span *span = &spans[i];
        uint64_t length = (i + 1 < end ? span[1].start : offset + size) - span->start;
        check_order(&use, writes, &span->writer, true, span->start);
        for (uint32_t r = 0; writes && r < span->reader_count; r++)
            check_order(&use, true, &span->readers[r], false, span->start);
        if (keeps_bytes && !span->filled)
            memset(memory->bytes + span->start, (int)dbl_config.poison, length);
        if (writes)
            continue;
        check_window(mapping, span);
        add_reader(span, &use);
        if (host && span->filled)
            memcpy((char *)host + (span->start - offset), memory->bytes + span->start, length);
        else if (host)
            memset((char *)host + (span->start - offset), (int)dbl_config.poison, length);
    }
    if (!writes)
        return;
    if (host)
        memcpy(memory->bytes + offset, host, size);
    spans[first] = (dbl_span){offset, work->serial, use, .filled = host || keeps_bytes};
    memmove(&spans[first + 1], &spans[end], (memory->spans.count - end) * sizeof *spans);
    memory->spans.count -= end - first - 1;
    dbl_count.records -= end - first - 1;
}

void dbl_peek(const dbl_mapping *mapping, uint64_t offset, void *into, size_t size) {
    const dbl_memory *memory = mapping->memory;
    if (memory->spans.at[span_at(memory, offset)].filled)
        memcpy(into, memory->bytes + offset, size);
    else
        memset(into, (int)dbl_config.poison, size);
}

void dbl_check_host_use(const dbl_mapping *mapping, uint64_t offset, uint64_t size, bool writes) {
    const dbl_memory *memory = mapping->memory;
    for (size_t i = span_at(memory, offset);
         i < memory->spans.count && memory->spans.at[i].start < offset + size; i++) {
        const dbl_span *span = &memory->spans.at[i];
        for (uint32_t r = 0; r <= (writes ? span->reader_count : 0); r++) {
            const dbl_use *use = r ? &span->readers[r - 1] : &span->writer;
            if (use->tick > dbl_host.at[use->lane])
                dbl_violation("race", "the CPU %s %#lx without having waited for %s, which %s it",
                              verb(writes), mapping->address + EBB_MAX(span->start, offset),
                              use->name, verb(!r));
        }
    }
}
