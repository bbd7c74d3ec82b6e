#include "lib/host/protection.h"

#include "lib/host/fault_handler.h"

#include <errno.h>
#include <string.h>
#include <sys/mman.h>

/* What lies between the edges is write-protected, and may reach past the block's end. */
struct ebb_protected_block {
    uint64_t offset_bytes, head_bytes, middle_bytes, tail_bytes;
    char *edges; /* the head, then the tail */
};

static void set_read_only(ebb_host *host, uint64_t offset_bytes, uint64_t size_bytes, bool on) {
    if (!size_bytes)
        return;
    uint64_t first = offset_bytes / host->system_page_bytes,
             count = size_bytes / host->system_page_bytes;
    while (host->read_only.count < first + count)
        EBB_PUSH(host->read_only, false);
    memset(&host->read_only.at[first], on, count);
    if (mprotect(ebb_host_address(host, offset_bytes), size_bytes,
                 on ? PROT_READ : PROT_READ | PROT_WRITE) != 0)
        ebb_host_abort("change the protection of a block", errno);
}

static ebb_pages pages_of(const ebb_host *host, ebb_extent block) {
    uint64_t page_bytes = host->backend.page_bytes;
    return (ebb_pages){(uint32_t)(block.offset_bytes / page_bytes),
                       (uint32_t)ebb_divide_up(block.size_bytes, page_bytes), NULL};
}

/* Returns whether it had a record. The caller lifts the protection, if the pages are mapped. */
static bool take_record(ebb_host *host, ebb_extent block, struct ebb_protected_block *record) {
    uint32_t index = ebb_map_take(&host->protected_by_offset, block.offset_bytes);
    if (index == EBB_NONE)
        return false;
    *record = host->protected_blocks.at[index];
    free(record->edges);
    host->protected_blocks.at[index] = host->protected_blocks.at[--host->protected_blocks.count];
    if (index < host->protected_blocks.count)
        ebb_map_put(&host->protected_by_offset, host->protected_blocks.at[index].offset_bytes,
                    index);
    return true;
}

static bool is_hidden(const ebb_host *host, ebb_extent block) {
    return ebb_host_address(host, block.offset_bytes) != host->backend.base + block.offset_bytes;
}

void ebb_host_hide(ebb_host *host, ebb_extent block) {
    struct ebb_protected_block record;
    if (take_record(host, block, &record))
        memset(&host->read_only.at[block.offset_bytes / host->system_page_bytes], false,
               record.middle_bytes / host->system_page_bytes);
    ebb_host_use_page_table_cache(host);
    ebb_host_relocate(host, pages_of(host, block));
}

static void reveal(ebb_host *host, ebb_extent block) {
    if (is_hidden(host, block))
        ebb_host_end_relocation(host, pages_of(host, block));
    ebb_protection_generation += 2;
}

void ebb_host_write_protect(ebb_host *host, ebb_extent block, bool owns_pages) {
    uint64_t unit = host->system_page_bytes;
    const char *memory = host->backend.base + block.offset_bytes;
    struct ebb_protected_block record = {block.offset_bytes, .edges = NULL};
    if (owns_pages || is_hidden(host, block)) {
        record.middle_bytes = ebb_round_up(block.size_bytes, host->backend.page_bytes);
    } else {
        record.head_bytes = EBB_MIN(-block.offset_bytes % unit, block.size_bytes);
        record.tail_bytes = (block.size_bytes - record.head_bytes) % unit;
        record.middle_bytes = block.size_bytes - record.head_bytes - record.tail_bytes;
    }
    if (record.head_bytes + record.tail_bytes) {
        record.edges = ebb_realloc(NULL, record.head_bytes + record.tail_bytes);
        memcpy(record.edges, memory, record.head_bytes);
        memcpy(record.edges + record.head_bytes, memory + block.size_bytes - record.tail_bytes,
               record.tail_bytes);
    }
    if (!host->protected_blocks.count) /* about once a step */
        ebb_fault_handler_install();
    ebb_fault_handler_watch(memory, block.size_bytes);
    ebb_map_put(&host->protected_by_offset, block.offset_bytes,
                (uint32_t)host->protected_blocks.count);
    EBB_PUSH(host->protected_blocks, record);
    set_read_only(host, block.offset_bytes + record.head_bytes, record.middle_bytes, true);
    reveal(host, block);
}

void ebb_host_unprotect(ebb_host *host, ebb_extent block) {
    struct ebb_protected_block record;
    if (take_record(host, block, &record))
        set_read_only(host, block.offset_bytes + record.head_bytes, record.middle_bytes, false);
    reveal(host, block);
}

static const struct ebb_protected_block *record_of(const ebb_host *host, ebb_extent block) {
    return &host->protected_blocks.at[ebb_map_get(&host->protected_by_offset, block.offset_bytes)];
}

bool ebb_host_edges_changed(const ebb_host *host, ebb_extent block) {
    const struct ebb_protected_block *record = record_of(host, block);
    const char *memory = host->backend.base + block.offset_bytes;
    return record->edges &&
           (memcmp(record->edges, memory, record->head_bytes) != 0 ||
            memcmp(record->edges + record->head_bytes,
                   memory + block.size_bytes - record->tail_bytes, record->tail_bytes) != 0);
}

void ebb_host_restore_edges(const ebb_host *host, ebb_extent block, char *to) {
    const struct ebb_protected_block *record = record_of(host, block);
    if (!record->edges)
        return;
    memcpy(to, record->edges, record->head_bytes);
    memcpy(to + block.size_bytes - record->tail_bytes, record->edges + record->head_bytes,
           record->tail_bytes);
}
