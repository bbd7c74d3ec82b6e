#include "tool/import/spool/live_stats.h"

#include <string.h>

enum { THREADS = 1024 };

typedef struct {
    uint64_t name;
    int64_t begin_ns;
    bool open;
} open_op;

typedef struct {
    ebb_spool_stats *out;
    uint64_t after;
    bool counting;
    ebb_map name_of_hash, row_of_key;
    ebb_map launched_by_program; /* by correlation id */
    ebb_map size_at[2];          /* by address: an index in `sizes` */
    ebb_map size_index;
    EBB_VEC(uint64_t) sizes;
    open_op ops[2][THREADS];
    int64_t step_start_ns[THREADS]; /* 0 if the start of the thread's step is unknown */
} stats_reader;

static void add_sample(const stats_reader *r, ebb_spool_stat *a, int64_t amount) {
    if (!r->counting)
        return;
    uint64_t value = (uint64_t)EBB_MAX(amount, 0);
    a->min = a->count++ ? EBB_MIN(a->min, value) : value;
    a->max = EBB_MAX(a->max, value);
    a->total += value;
}

static void count_time(stats_reader *r, ebb_spool_timing_kind kind, bool on_device, uint64_t hash,
                       int64_t ns) {
    if (!r->counting)
        return;
    uint32_t name = ebb_map_get(&r->name_of_hash, hash);
    name = name == EBB_NONE ? ebb_names_add(&r->out->names, "unknown") : name;
    uint64_t key = (uint64_t)name << 8 | kind << 1 | on_device;
    uint32_t row = ebb_map_get(&r->row_of_key, key);
    if (row == EBB_NONE) {
        row = (uint32_t)r->out->timings.count;
        ebb_map_put(&r->row_of_key, key, row);
        EBB_PUSH(r->out->timings, {kind, on_device, .name = name});
    }
    add_sample(r, &r->out->timings.at[row].ns, ns);
}

static void add_block(stats_reader *r, bool on_device, uint64_t address, uint64_t size_bytes) {
    uint32_t index = ebb_map_get(&r->size_index, size_bytes);
    if (index == EBB_NONE) {
        index = (uint32_t)r->sizes.count;
        ebb_map_put(&r->size_index, size_bytes, index);
        EBB_PUSH(r->sizes, size_bytes);
    }
    ebb_map_put(&r->size_at[on_device], address, index);
    ebb_spool_memory_stats *memory = &r->out->memory[on_device];
    memory->live_bytes += size_bytes;
    memory->peak_bytes = EBB_MAX(memory->peak_bytes, memory->live_bytes);
}

/* Returns its size, or -1 for memory that the recorder never saw allocated. */
static int64_t remove_block(stats_reader *r, bool on_device, uint64_t address) {
    uint32_t index = ebb_map_take(&r->size_at[on_device], address);
    if (index == EBB_NONE)
        return -1;
    r->out->memory[on_device].live_bytes -= r->sizes.at[index];
    return (int64_t)r->sizes.at[index];
}

static void read_event(stats_reader *r, const ebb_record *record, unsigned kind, bool on_device) {
    uint16_t thread = ebb_record_thread(record);
    open_op *op = &r->ops[on_device][thread];
    if (kind == EBB_EVENT_ALLOC) {
        add_block(r, on_device, record->subject, ebb_record_value(record));
        add_sample(r, &r->out->memory[on_device].allocations, (int64_t)ebb_record_value(record));
    } else if (kind == EBB_EVENT_FREE) {
        int64_t size_bytes = remove_block(r, on_device, record->subject);
        if (size_bytes >= 0)
            add_sample(r, &r->out->memory[on_device].frees, size_bytes);
    } else if (kind == EBB_EVENT_OP) {
        *op = (open_op){record->subject, record->time_ns, true};
    } else if (kind == EBB_EVENT_OP_END && op->open) {
        count_time(r, EBB_TIMED_OP, on_device, op->name, record->time_ns - op->begin_ns);
        op->open = false;
    } else if (kind == EBB_EVENT_STEP) {
        if (r->step_start_ns[thread])
            add_sample(r, &r->out->steps, record->time_ns - r->step_start_ns[thread]);
        r->step_start_ns[thread] = record->time_ns;
    }
}

static void read_gpu_work(stats_reader *r, uint64_t name, const void *payload) {
    ebb_spooled_work work;
    memcpy(&work, payload, sizeof work);
    if (ebb_map_get(&r->launched_by_program, work.correlation) != false)
        count_time(r, work.kind == EBB_WORK_KERNEL ? EBB_TIMED_KERNEL : EBB_TIMED_COPY, true, name,
                   work.end_ns - work.start_ns);
}

static void read_pause_change(stats_reader *r, const void *payload) {
    ebb_spooled_change change;
    memcpy(&change, payload, sizeof change);
    if (change.kind == EBB_CHANGE_ALLOC)
        add_block(r, change.memory != 0, change.address, change.size_bytes);
    else if (change.kind == EBB_CHANGE_FREE)
        remove_block(r, change.memory != 0, change.address);
}

static void begin_counting(stats_reader *r) {
    r->counting = true;
    for (size_t i = 0; i < EBB_LENGTH(r->out->memory); i++)
        r->out->memory[i].peak_bytes = r->out->memory[i].live_bytes;
}

static void read_record(void *context, const ebb_record *record, const void *payload,
                        size_t payload_bytes) {
    stats_reader *r = context;
    unsigned kind = ebb_record_kind(record);
    if (!r->counting && record->order > r->after)
        begin_counting(r);
    if (kind < EBB_EVENT_KINDS) {
        read_event(r, record, kind, false);
    } else if (kind - EBB_RECORD_ON_DEVICE < EBB_EVENT_STEP) {
        read_event(r, record, kind - EBB_RECORD_ON_DEVICE, true);
    } else if (kind == EBB_RECORD_NAME) {
        char *text = ebb_format("%.*s", (int)payload_bytes, (const char *)payload);
        ebb_map_put(&r->name_of_hash, record->subject, ebb_names_add(&r->out->names, text));
        free(text);
    } else if (kind == EBB_RECORD_CALL) {
        if (ebb_record_value(record) ||
            ebb_map_get(&r->launched_by_program, record->subject) == EBB_NONE)
            ebb_map_put(&r->launched_by_program, record->subject, ebb_record_value(record) != 0);
    } else if (kind == EBB_RECORD_WORK && payload_bytes == sizeof(ebb_spooled_work)) {
        read_gpu_work(r, record->subject, payload);
    } else if (kind == EBB_RECORD_CHANGE && payload_bytes == sizeof(ebb_spooled_change)) {
        read_pause_change(r, payload);
    } else if (kind == EBB_RECORD_RESUME) {
        memset(r->step_start_ns, 0, sizeof r->step_start_ns);
    }
}

static int by_total_descending(const void *left, const void *right) {
    const ebb_spool_timing *a = left, *b = right;
    EBB_ORDER_BY(b->ns.total, a->ns.total);
    return EBB_COMPARE(a->name, b->name);
}

ebb_status ebb_spool_stats_read(const ebb_spool_prefix *part, uint64_t after, ebb_spool_stats *out,
                                ebb_error *err) {
    *out = (ebb_spool_stats){0};
    stats_reader *r = EBB_NEW(stats_reader, 1);
    r->out = out;
    r->after = after;
    ebb_status status = ebb_spool_walk(part, read_record, r, err);
    if (!r->counting)
        begin_counting(r);
    EBB_SORT(out->timings, by_total_descending);
    ebb_map *maps[] = {&r->name_of_hash, &r->row_of_key, &r->launched_by_program,
                       &r->size_at[0],   &r->size_at[1], &r->size_index};
    for (size_t i = 0; i < EBB_LENGTH(maps); i++)
        ebb_map_free(maps[i]);
    free(r->sizes.at);
    free(r);
    return status;
}

void ebb_spool_stats_free(ebb_spool_stats *stats) {
    free(stats->timings.at);
    ebb_names_free(&stats->names);
}
