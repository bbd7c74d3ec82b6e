/* Converts one recorded process's spool records, in order, into the rows of a SQLite trace. There
 * is one timeline for host memory and one for each GPU. */
#ifndef EBB_TOOL_IMPORT_SPOOL_PROCESS_IMPORTER_H
#define EBB_TOOL_IMPORT_SPOOL_PROCESS_IMPORTER_H

#include "base/btree.h"
#include "protocol/spool_format.h"
#include "tool/store/trace_tables.h"

/* The output that all processes of a spool share. */
typedef struct {
    ebb_trace_writer *writer;
    int64_t epoch_ns; /* time zero for every timeline */
    uint64_t event_count;
    uint32_t timeline_count;
    ebb_budget_failure failure; /* of those that no step followed, the one that needed most */
} ebb_spool_output;

typedef struct {
    uint64_t size_bytes;
    uint8_t no_swap_reasons;
} ebb_device_importer_block;

/* A thread's current state on the host, or on one GPU. */
typedef struct {
    uint32_t op, site; /* EBB_NONE outside an op */
    uint32_t stream;
    bool has_events;
    bool offered_recipe, named_other_memory; /* in its open op */
} ebb_device_importer_thread;

typedef struct {
    uint32_t id; /* the timeline's; EBB_NONE until its first row is written */
    ebb_origin origin;
    int64_t time_ns;
    ebb_tree live; /* (address, block) */
    EBB_VEC(ebb_device_importer_block) blocks;
    ebb_names names;
    ebb_map name_of_hash;
    uint32_t op_count, event_count;
    ebb_budget_failure failure;             /* the last */
    uint32_t failure_event, events_at_step; /* counts at that, and after the last step mark */
    ebb_pauses pauses;
    size_t pause_edges_done; /* how many of the process's are in `pauses` */

    uint32_t ordinal, device_name; /* of a GPU; the name is EBB_NONE until it is known */
    EBB_VEC(ebb_device_importer_thread) threads;
    ebb_map op_of_call;
} ebb_device_importer;

/* The start of a pause, or its end with the number of step marks that it skipped. */
typedef struct {
    int64_t time_ns;
    uint64_t steps;
} ebb_pause_edge;

/* A host block that the program has pinned, as for background I/O. Times are op counts. */
typedef struct {
    uint32_t block, open_count;
    uint32_t pinned_at;          /* when the open pins began */
    uint32_t long_count;         /* pins that were open when an op began */
    uint32_t ended_at, freed_at; /* of the last long pin, and of the block; or EBB_NONE */
} ebb_pin_history;

typedef struct {
    ebb_spool_output *output;
    ebb_names texts;
    ebb_map text_of_hash;
    ebb_device_importer host;
    EBB_VEC(ebb_device_importer *) gpus; /* in order of appearance */
    EBB_VEC(uint32_t) gpu_of_thread;
    EBB_VEC(ebb_pin_history) pinned;
    ebb_map pinned_of_block;

    /* The rest is process-wide, and is copied to each GPU at the end. Names index `texts`. */
    ebb_map calls_without_op, range_of_marker;
    EBB_VEC(ebb_gpu_range) open_ranges; /* NVTX ranges with only one end seen */
    EBB_VEC(ebb_gpu_range) ranges;
    EBB_VEC(ebb_gpu_note) notes;
    EBB_VEC(ebb_pause_edge) pause_edges;
    size_t missing_data_count;
    bool complete, has_calls, has_work;
} ebb_process_importer;

void ebb_process_importer_open(ebb_process_importer *process, ebb_spool_output *output,
                               const ebb_spool_chunk *chunk);

/* `payload` is the bytes after the record, for the kinds that have any. */
void ebb_process_importer_add(ebb_process_importer *process, const ebb_record *record,
                              const void *payload, size_t payload_bytes);

/* Whether any GPU has had an allocation. */
bool ebb_process_importer_has_gpu(const ebb_process_importer *process);

/* Writes the last rows and frees. `link` is the swap speed for host memory, or NULL. */
void ebb_process_importer_close(ebb_process_importer *process, uint64_t lost_events,
                                const ebb_link *link);

/* The rest is internal. First the helpers in process_importer.c. */

uint32_t ebb_importer_timeline_id(ebb_process_importer *process, ebb_device_importer *device);
const char *ebb_importer_text_of_hash(const ebb_process_importer *process, uint64_t hash);

/* A name's number in the device's timeline. Its row is written on first use. */
uint32_t ebb_importer_name_of_hash(ebb_process_importer *process, ebb_device_importer *device,
                                   uint64_t hash);
uint32_t ebb_importer_name_of_text(ebb_process_importer *process, ebb_device_importer *device,
                                   const char *text);

/* The live block that contains the address, or EBB_NONE. */
uint32_t ebb_importer_block_at(const ebb_device_importer *device, uint64_t address);

/* A GPU's importer, and the state of the record's thread on it. Each is created on first use. */
ebb_device_importer *ebb_importer_gpu(ebb_process_importer *process, uint32_t ordinal);
ebb_device_importer_thread *ebb_importer_thread(ebb_device_importer *device,
                                                const ebb_record *record);

/* The ordinal of the GPU that the record's thread last selected. */
uint32_t *ebb_importer_current_gpu(ebb_process_importer *process, const ebb_record *record);

void ebb_importer_add_event(ebb_process_importer *process, ebb_device_importer *device,
                            const ebb_record *record, unsigned kind, unsigned flags);

/* In gpu_records.c. */
void ebb_importer_add_gpu_record(ebb_process_importer *process, const ebb_record *record,
                                 const void *payload, size_t payload_bytes);
void ebb_importer_finish_gpus(ebb_process_importer *process);

/* In pin_records.c. Call ebb_importer_free_pinned when any host block is freed. */
void ebb_importer_add_pin(ebb_process_importer *process, const ebb_record *record);
void ebb_importer_free_pinned(ebb_process_importer *process, uint32_t block);
void ebb_importer_finish_pins(ebb_process_importer *process);

/* In pause_records.c. Call ebb_importer_sync_pauses before adding an event to the device. */
void ebb_importer_add_pause_record(ebb_process_importer *process, const ebb_record *record,
                                   const void *payload, size_t payload_bytes);
void ebb_importer_sync_pauses(const ebb_process_importer *process, ebb_device_importer *device);
void ebb_importer_finish_pauses(const ebb_process_importer *process, ebb_device_importer *device);

#endif
