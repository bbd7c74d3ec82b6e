/* Reads and writes a buffer list in CSV: a placement problem with one row per buffer, which is live
 * over [lower, upper). */
#include "base/radix_sort.h"
#include "tool/import/csv/trace_csv.h"

#include <inttypes.h>
#include <strings.h>

/* An edge is the start or end of a lifetime, sorted by time and then kind. Its index is its row,
 * which is also its label, because ids are unique and are the trace's only names. */
enum { ENDS, IS_EMPTY, BEGINS, EDGE_KINDS };

typedef struct {
    ebb_trace *trace;
    EBB_VEC(ebb_keyed) edges;
    EBB_VEC(uint64_t) sizes_bytes; /* by row */
    uint64_t total_bytes;
} buffer_reader;

static void add_edge(buffer_reader *r, int64_t time, unsigned kind, uint32_t row) {
    EBB_PUSH(r->edges, {(uint64_t)time * EDGE_KINDS + kind, row});
}

static ebb_status read_row(void *context, const char *const *fields, ebb_error *err) {
    buffer_reader *r = context;
    int64_t lower, upper, size_bytes;
    EBB_TRY(ebb_csv_parse_size(fields[3], &size_bytes, err));
    if (strncasecmp(fields[0], "total", 5) == 0 && r->edges.count > 2 &&
        (uint64_t)size_bytes == r->total_bytes) {
        ebb_log("note: the row '%s' is the sum of those above it, and is left out", fields[0]);
        return EBB_OK;
    }
    EBB_TRY(ebb_csv_parse_number(fields[1], "lower", &lower, err));
    EBB_TRY(ebb_csv_parse_number(fields[2], "upper", &upper, err));
    r->total_bytes += (uint64_t)size_bytes;
    if (upper < lower)
        return ebb_fail(err, EBB_BAD_INPUT, "upper %" PRId64 " is below lower %" PRId64, upper,
                        lower);
    if (upper > EBB_MAX_TIME_NS || (uint64_t)size_bytes > EBB_MAX_BLOCK_BYTES)
        return ebb_fail(err, EBB_BAD_INPUT, "%s is too large",
                        upper > EBB_MAX_TIME_NS ? "upper" : "size");
    if (!*fields[0])
        return ebb_fail(err, EBB_BAD_INPUT, "id is empty");
    uint32_t row = (uint32_t)r->trace->names.starts.count;
    if (ebb_names_add(&r->trace->names, fields[0]) != row)
        return ebb_fail(err, EBB_BAD_INPUT, "id '%s' is used twice", fields[0]);
    EBB_PUSH(r->sizes_bytes, (uint64_t)size_bytes);
    add_edge(r, lower, lower < upper ? BEGINS : IS_EMPTY, row);
    if (lower < upper)
        add_edge(r, upper, ENDS, row);
    return EBB_OK;
}

const ebb_csv_schema ebb_buffer_csv_schema = {{"id", "lower", "upper", "size"}, read_row};

static ebb_status add_events(buffer_reader *r, uint32_t *block_of_row, ebb_error *err) {
    ebb_sort_keyed(r->edges.at, r->edges.count);
    EBB_EACH (at, r->edges) {
        uint32_t row = at->index, kind = (uint32_t)(at->key % EDGE_KINDS);
        ebb_event event = {.time_ns = (int64_t)(at->key / EDGE_KINDS), .kind = EBB_EVENT_FREE};
        if (kind != ENDS) {
            block_of_row[row] = (uint32_t)r->trace->blocks.count;
            EBB_TRY(ebb_trace_alloc(r->trace, event, r->sizes_bytes.at[row], row, err));
        }
        event.subject = block_of_row[row];
        if (kind != BEGINS)
            EBB_TRY(ebb_trace_add(r->trace, event, err));
    }
    return EBB_OK;
}

ebb_status ebb_buffer_csv_read(ebb_file_reader *input, ebb_trace *trace, ebb_error *err) {
    buffer_reader r = {.trace = trace};
    trace->origin = (ebb_origin){.source = EBB_SOURCE_BUFFERS, .alignment_bytes = 1};
    ebb_status status = ebb_csv_read_rows(&ebb_buffer_csv_schema, input, &r, err);
    uint32_t *block_of_row = EBB_NEW(uint32_t, trace->names.starts.count);
    if (status == EBB_OK && (status = add_events(&r, block_of_row, err)) != EBB_OK)
        ebb_error_set(err, "%s: %s", input->path, err->message);
    free(block_of_row);
    free(r.edges.at);
    free(r.sizes_bytes.at);
    return status;
}

/* Timestamps can be equal, so traces from other sources use the event's index as its time. */
static int64_t position(const ebb_trace *trace, uint32_t event) {
    if (event == EBB_NONE)
        return (int64_t)trace->events.count;
    return trace->origin.source == EBB_SOURCE_BUFFERS ? trace->events.at[event].time_ns : event;
}

void ebb_buffer_csv_write(const ebb_trace *trace, FILE *file) {
    fputs("id,lower,upper,size\n", file);
    for (uint32_t index = 0; index < trace->blocks.count; index++) {
        const ebb_block *block = &trace->blocks.at[index];
        ebb_text scratch;
        ebb_csv_write_field(file, ebb_block_label(trace, index, &scratch));
        fprintf(file, ",%" PRId64 ",%" PRId64 ",%" PRIu64 "\n", position(trace, block->alloc_event),
                position(trace, block->free_event), block->size_bytes);
    }
}
