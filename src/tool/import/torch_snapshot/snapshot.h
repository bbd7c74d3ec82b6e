/* Imports a PyTorch memory snapshot, the pickle that torch.cuda.memory._dump_snapshot writes. */
#ifndef EBB_TOOL_IMPORT_TORCH_SNAPSHOT_SNAPSHOT_H
#define EBB_TOOL_IMPORT_TORCH_SNAPSHOT_SNAPSHOT_H

#include "tool/import/torch_snapshot/pickle.h"
#include "tool/trace/trace.h"

/* Adds a trace for each device that was used. Free them even if this fails. */
ebb_status ebb_snapshot_read(ebb_file_reader *stream, ebb_traces *traces, ebb_error *err);

/* Internal from here on. The dict keys that are read, then the strings that values are compared
 * with. */
// clang-format off
#define EBB_SNAPSHOT_WORDS(X)                                                                      \
    X(segments) X(device_traces) X(allocator_settings) X(external_annotations) X(device)           \
    X(address) X(total_size) X(stream) X(is_expandable) X(segment_pool_id) X(blocks) X(size)       \
    X(requested_size) X(state) X(frames) X(history) X(real_size) X(name) X(filename) X(line)       \
    X(action) X(addr) X(time_us) X(device_free) X(stage) X(pool_id) X(PYTORCH_CUDA_ALLOC_CONF)     \
    X(segment_alloc) X(segment_free) X(segment_map) X(segment_unmap) X(oom)                        \
    X(alloc) X(free_requested) X(free_completed) X(inactive) X(START)
// clang-format on

#define EBB_AS_WORD(word) EBB_WORD_##word,
enum { EBB_SNAPSHOT_WORDS(EBB_AS_WORD) EBB_SNAPSHOT_WORD_COUNT };

#define EBB_SNAPSHOT_FIELD(pickle, dict, key) ebb_pickle_get(pickle, dict, EBB_WORD_##key)
#define EBB_SNAPSHOT_NUMBER(pickle, dict, key, otherwise)                                          \
    ebb_pickle_number(EBB_SNAPSHOT_FIELD(pickle, dict, key), otherwise)
#define EBB_SNAPSHOT_LIST(pickle, dict, key)                                                       \
    ebb_pickle_items(pickle, EBB_SNAPSHOT_FIELD(pickle, dict, key))
#define EBB_SNAPSHOT_WORD(pickle, dict, key) ebb_pickle_text(EBB_SNAPSHOT_FIELD(pickle, dict, key))

/* The time of a history entry or annotation, or 0 if it has none. */
static inline int64_t ebb_snapshot_time_ns(const ebb_pickle *pickle, ebb_pickle_value entry) {
    int64_t time_us = EBB_SNAPSHOT_NUMBER(pickle, entry, time_us, 0);
    return time_us > 0 && time_us < EBB_MAX_TIME_NS / 1000 ? time_us * 1000 : 0;
}

#endif
