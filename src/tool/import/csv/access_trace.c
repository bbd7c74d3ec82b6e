/* Reads and writes an access trace in CSV: one row per allocation, free, read, write or op. An op's
 * row gives its name and duration. */
#include "tool/import/csv/trace_csv.h"

#include <inttypes.h>
#include <strings.h>

typedef struct {
    ebb_trace *trace;
    ebb_map block_of_label; /* the most recent block with each id */
    int64_t time_ns;
    int64_t op_end_ns; /* of the open op; -1 if there is none */
} access_reader;

static ebb_status end_op(access_reader *r, int64_t latest_ns, ebb_error *err) {
    if (r->op_end_ns < 0)
        return EBB_OK;
    int64_t end_ns = EBB_MAX(EBB_MIN(r->op_end_ns, latest_ns), r->time_ns);
    r->op_end_ns = -1;
    return ebb_trace_add(r->trace, (ebb_event){.time_ns = end_ns, .kind = EBB_EVENT_OP_END}, err);
}

static ebb_status read_alloc(access_reader *r, ebb_event event, const char *id, uint64_t size_bytes,
                             ebb_error *err) {
    ebb_trace *trace = r->trace;
    uint32_t name = ebb_names_add(&trace->names, id), label = name;
    uint32_t earlier = ebb_map_get(&r->block_of_label, name);
    if (earlier != EBB_NONE && trace->blocks.at[earlier].free_event == EBB_NONE)
        return ebb_fail(err, EBB_BAD_INPUT, "alloc of block '%s', which is still live", id);
    /* An id that is an address is reused after a free, but a plan needs unique ids. */
    for (size_t suffix = trace->blocks.count; ebb_map_get(&r->block_of_label, label) != EBB_NONE;
         suffix++) {
        char *unique = ebb_format("%s~%zu", id, suffix);
        label = ebb_names_add(&trace->names, unique);
        free(unique);
    }
    ebb_map_put(&r->block_of_label, name, (uint32_t)trace->blocks.count);
    ebb_map_put(&r->block_of_label, label, (uint32_t)trace->blocks.count);
    return ebb_trace_alloc(trace, event, size_bytes, label, err);
}

static ebb_status read_access_or_free(access_reader *r, ebb_event event, const char *id,
                                      uint64_t size_bytes, ebb_error *err) {
    const char *verb = ebb_event_names[event.kind];
    event.subject = ebb_map_get(&r->block_of_label, ebb_names_find(&r->trace->names, id));
    if (event.subject == EBB_NONE)
        return ebb_fail(err, EBB_BAD_INPUT, "%s of unknown block '%s'", verb, id);
    uint64_t allocated_bytes = r->trace->blocks.at[event.subject].size_bytes;
    if (size_bytes != allocated_bytes)
        return ebb_fail(err, EBB_BAD_INPUT,
                        "%s of block '%s' gives size %" PRIu64
                        ", but it was allocated with %" PRIu64 "; is the file truncated?",
                        verb, id, size_bytes, allocated_bytes);
    return ebb_trace_add(r->trace, event, err);
}

static ebb_status read_row(void *context, const char *const *fields, ebb_error *err) {
    access_reader *r = context;
    ebb_event event = {0};
    int64_t size;
    EBB_TRY(ebb_csv_parse_number(fields[0], "time_ns", &event.time_ns, err));
    while (event.kind <= EBB_EVENT_OP && strcasecmp(fields[1], ebb_event_names[event.kind]) != 0)
        event.kind++;
    if (event.kind > EBB_EVENT_OP)
        return ebb_fail(err, EBB_BAD_INPUT, "event '%.40s' is not alloc, free, read, write or op",
                        fields[1]);
    EBB_TRY(event.kind == EBB_EVENT_OP ? ebb_csv_parse_number(fields[3], "size", &size, err)
                                       : ebb_csv_parse_size(fields[3], &size, err));
    if (!*fields[2])
        return ebb_fail(err, EBB_BAD_INPUT, "block is empty");
    if (event.time_ns < r->time_ns)
        return ebb_fail(err, EBB_BAD_INPUT,
                        "time_ns goes back from %" PRId64 " to %" PRId64
                        "; rows must be in time order",
                        r->time_ns, event.time_ns);
    if (event.kind == EBB_EVENT_OP || (!ebb_is_access(&event) && event.time_ns >= r->op_end_ns))
        EBB_TRY(end_op(r, event.time_ns, err));
    r->time_ns = event.time_ns;
    if (event.kind == EBB_EVENT_ALLOC)
        return read_alloc(r, event, fields[2], size, err);
    if (event.kind != EBB_EVENT_OP)
        return read_access_or_free(r, event, fields[2], size, err);
    if (size > EBB_MAX_TIME_NS - event.time_ns)
        return ebb_fail(err, EBB_BAD_INPUT, "the op's time_ns plus its duration is too large");
    r->op_end_ns = event.time_ns + size;
    event.subject = ebb_names_add(&r->trace->names, fields[2]);
    return ebb_trace_add(r->trace, event, err);
}

const ebb_csv_schema ebb_access_csv_schema = {{"time_ns", "event", "block", "size"}, read_row};

ebb_status ebb_access_csv_read(ebb_file_reader *input, ebb_trace *trace, ebb_error *err) {
    access_reader r = {.trace = trace, .op_end_ns = -1};
    trace->origin = (ebb_origin){
        .source = EBB_SOURCE_ACCESSES, .alignment_bytes = 512, .page_bytes = 2 * EBB_MIB};
    ebb_status status = ebb_csv_read_rows(&ebb_access_csv_schema, input, &r, err);
    ebb_map_free(&r.block_of_label);
    return status == EBB_OK ? end_op(&r, INT64_MAX, err) : status;
}

static int64_t op_duration_ns(const ebb_trace *trace, const ebb_event *op) {
    const ebb_event *end = op, *last = &trace->events.at[trace->events.count - 1];
    while (end < last && (end->kind != EBB_EVENT_OP_END || end->thread != op->thread))
        end++;
    return end->time_ns - op->time_ns;
}

void ebb_access_csv_write(const ebb_trace *trace, FILE *file) {
    fputs("time_ns,event,block,size\n", file);
    EBB_EACH (event, trace->events) {
        if (event->kind > EBB_EVENT_OP)
            continue;
        ebb_text scratch;
        bool op = event->kind == EBB_EVENT_OP;
        fprintf(file, "%" PRId64 ",%s,", event->time_ns, ebb_event_names[event->kind]);
        const char *name = op ? ebb_name(&trace->names, event->subject)
                              : ebb_block_label(trace, event->subject, &scratch);
        ebb_csv_write_field(file, name[strspn(name, " \t\r\n")] ? name : "(unnamed)");
        fprintf(file, ",%" PRId64 "\n",
                op ? op_duration_ns(trace, event)
                   : (int64_t)trace->blocks.at[event->subject].size_bytes);
    }
}
