/* Decides which pins made outside ops forbid swapping a block. Only a long pin, one that is open
 * when an op begins, can conflict with a swap. It counts if it recurs every step: the block is
 * freed before the last op, or is long-pinned again. A persistent block that is pinned once is
 * planned normally; the runtime leaves it out of the plan while it is pinned. */
#include "tool/import/spool/process_importer.h"
#include "tool/store/gpu_tables.h"

static ebb_pin_history *find_pinned(const ebb_process_importer *process, uint32_t block) {
    uint32_t index = ebb_map_get(&process->pinned_of_block, block);
    return index == EBB_NONE ? NULL : &process->pinned.at[index];
}

static void end_pins(const ebb_process_importer *process, ebb_pin_history *pinned) {
    if (pinned->open_count && pinned->pinned_at != process->host.op_count) {
        pinned->long_count++;
        pinned->ended_at = process->host.op_count;
    }
    pinned->open_count = 0;
}

void ebb_importer_add_pin(ebb_process_importer *process, const ebb_record *record) {
    uint32_t block = ebb_importer_block_at(&process->host, record->subject);
    if (block == EBB_NONE)
        return;
    if (!find_pinned(process, block)) {
        ebb_map_put(&process->pinned_of_block, block, (uint32_t)process->pinned.count);
        EBB_PUSH(process->pinned, {block, .ended_at = EBB_NONE, .freed_at = EBB_NONE});
    }
    ebb_pin_history *pinned = find_pinned(process, block);
    if (ebb_record_value(record)) {
        if (pinned->open_count++ == 0)
            pinned->pinned_at = process->host.op_count;
    } else if (pinned->open_count > 1) {
        pinned->open_count--;
    } else {
        end_pins(process, pinned);
    }
}

void ebb_importer_free_pinned(ebb_process_importer *process, uint32_t block) {
    ebb_pin_history *pinned = find_pinned(process, block);
    if (!pinned)
        return;
    end_pins(process, pinned);
    pinned->freed_at = process->host.op_count;
}

/* Whatever follows the last op is the program's shutdown, not part of a step. */
static bool is_repeated(const ebb_pin_history *pinned, uint32_t op_count) {
    uint32_t long_count = pinned->long_count - (pinned->ended_at == op_count);
    return long_count > 1 || (long_count && pinned->freed_at < op_count);
}

void ebb_importer_finish_pins(ebb_process_importer *process) {
    EBB_EACH (pinned, process->pinned)
        if (is_repeated(pinned, process->host.op_count) &&
            !(process->host.blocks.at[pinned->block].no_swap_reasons >> EBB_NO_SWAP_EXPORTED & 1))
            ebb_write_no_swap_reason(process->output->writer, process->host.id, pinned->block,
                                     EBB_NO_SWAP_EXPORTED);
    free(process->pinned.at);
    ebb_map_free(&process->pinned_of_block);
}
