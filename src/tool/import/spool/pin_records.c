/* Which of the loans that were made outside ops keep a block from being swapped. Only a long one,
 * during which an op began, can meet a swap. It counts if steps repeat it: the block is one that
 * dies while the program works, or it is lent so again. A lasting block that is lent once is
 * planned as any other. The runtime leaves it out of the plan for that time, so it need not fit. */
#include "tool/import/spool/process_importer.h"
#include "tool/store/gpu_tables.h"

static ebb_pin_history *find(const ebb_process_importer *t, uint32_t block) {
    uint32_t index = ebb_map_get(&t->lent_of_block, block);
    return index == EBB_NONE ? NULL : &t->lent.at[index];
}

static void end_loans(const ebb_process_importer *t, ebb_pin_history *lent) {
    if (lent->open_count && lent->lent_at != t->host.op_count) {
        lent->long_count++;
        lent->ended_at = t->host.op_count;
    }
    lent->open_count = 0;
}

void ebb_importer_add_pin(ebb_process_importer *t, const ebb_record *record) {
    uint32_t block = ebb_importer_block_at(&t->host, record->subject);
    if (block == EBB_NONE)
        return;
    if (!find(t, block)) {
        ebb_map_put(&t->lent_of_block, block, (uint32_t)t->lent.count);
        EBB_PUSH(t->lent, {block, .ended_at = EBB_NONE, .freed_at = EBB_NONE});
    }
    ebb_pin_history *lent = find(t, block);
    if (ebb_record_value(record)) {
        if (lent->open_count++ == 0)
            lent->lent_at = t->host.op_count;
    } else if (lent->open_count > 1) {
        lent->open_count--;
    } else {
        end_loans(t, lent);
    }
}

void ebb_importer_free_pinned(ebb_process_importer *t, uint32_t block) {
    ebb_pin_history *lent = find(t, block);
    if (!lent)
        return;
    end_loans(t, lent);
    lent->freed_at = t->host.op_count;
}

/* What happens after the last op is the program's ending, and no part of a step. */
static bool is_repeated(const ebb_pin_history *lent, uint32_t op_count) {
    uint32_t long_count = lent->long_count - (lent->ended_at == op_count);
    return long_count > 1 || (long_count && lent->freed_at < op_count);
}

void ebb_importer_finish_pins(ebb_process_importer *t) {
    EBB_EACH (lent, t->lent)
        if (is_repeated(lent, t->host.op_count) &&
            !(t->host.blocks.at[lent->block].stays >> EBB_NO_SWAP_EXPORTED & 1))
            ebb_write_no_swap_reason(t->tables->writer, t->host.id, lent->block,
                                     EBB_NO_SWAP_EXPORTED);
    free(t->lent.at);
    ebb_map_free(&t->lent_of_block);
}
