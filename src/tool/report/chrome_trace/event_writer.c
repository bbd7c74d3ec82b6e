#include "tool/report/chrome_trace/event_writer.h"

#include "base/numbers.h"

#include <inttypes.h>

enum { MAX_ROWS_TRIED = 64 };

/* The format counts microseconds, and a double would lose the nanoseconds of a long trace. */
static void put_time(yajl_gen json, const char *key, int64_t ns) {
    char text[32];
    int length = snprintf(text, sizeof text, "%" PRId64 ".%03d", ns / 1000, (int)(ns % 1000));
    ebb_json_text(json, NULL, key);
    yajl_gen_number(json, text, (size_t)length);
}

static void begin_event(ebb_chrome_writer *chrome, const char *phase, const char *name, int64_t row,
                        int64_t time_ns) {
    ebb_json_object(chrome->json, NULL);
    ebb_json_text(chrome->json, "ph", phase);
    ebb_json_text(chrome->json, "name", name);
    ebb_json_number(chrome->json, "pid", chrome->group);
    ebb_json_number(chrome->json, "tid", row);
    put_time(chrome->json, "ts", time_ns);
}

void ebb_chrome_end_event(ebb_chrome_writer *chrome) {
    yajl_gen_map_close(chrome->json);
    yajl_gen_map_close(chrome->json);
}

static void put_label(ebb_chrome_writer *chrome, bool group, int64_t id, const char *name) {
    begin_event(chrome, "M", group ? "process_name" : "thread_name", id, 0);
    ebb_json_object(chrome->json, "args");
    ebb_json_text(chrome->json, "name", name);
    ebb_chrome_end_event(chrome);
    begin_event(chrome, "M", group ? "process_sort_index" : "thread_sort_index", id, 0);
    ebb_json_object(chrome->json, "args");
    ebb_json_number(chrome->json, "sort_index", id);
    ebb_chrome_end_event(chrome);
}

void ebb_chrome_group(ebb_chrome_writer *chrome, const char *name) {
    chrome->group = ++chrome->last_id;
    put_label(chrome, true, chrome->group, name);
}

static bool has_room(const ebb_chrome_track *track, ebb_chrome_track_row *row, int64_t begin_ns,
                     int64_t end_ns) {
    while (row->ends_ns.count && row->ends_ns.at[row->ends_ns.count - 1] <= begin_ns)
        row->ends_ns.count--;
    return !row->ends_ns.count ||
           (track->nests && end_ns <= row->ends_ns.at[row->ends_ns.count - 1]);
}

static ebb_chrome_track_row *find_row(ebb_chrome_writer *chrome, ebb_chrome_track *track,
                                      int64_t begin_ns, int64_t end_ns) {
    EBB_EACH (row, track->rows)
        if (has_room(track, row, begin_ns, end_ns))
            return row;
    if (track->rows.count == MAX_ROWS_TRIED)
        free(track->rows.at[--track->rows.count].ends_ns.at);
    EBB_PUSH(track->rows, {.id = ++chrome->last_id});
    char *name =
        ++track->rows_made > 1 ? ebb_format("%s (%zu)", track->name, track->rows_made) : NULL;
    put_label(chrome, false, chrome->last_id, name ? name : track->name);
    free(name);
    return &track->rows.at[track->rows.count - 1];
}

void ebb_chrome_track_free(ebb_chrome_track *track) {
    EBB_EACH (row, track->rows)
        free(row->ends_ns.at);
    free(track->rows.at);
}

void ebb_chrome_slice(ebb_chrome_writer *chrome, ebb_chrome_track *track, const char *category,
                      const char *name, int64_t begin_ns, int64_t end_ns) {
    end_ns = EBB_MAX(begin_ns, end_ns);
    ebb_chrome_track_row *row = find_row(chrome, track, begin_ns, end_ns);
    EBB_PUSH(row->ends_ns, end_ns);
    begin_event(chrome, "X", name, row->id, begin_ns);
    put_time(chrome->json, "dur", end_ns - begin_ns);
    ebb_json_text(chrome->json, "cat", category);
    ebb_json_object(chrome->json, "args");
}

void ebb_chrome_instant(ebb_chrome_writer *chrome, ebb_chrome_track *track, const char *name,
                        int64_t time_ns) {
    begin_event(chrome, "i", name, find_row(chrome, track, time_ns, time_ns)->id, time_ns);
    ebb_json_text(chrome->json, "s", "t");
    ebb_json_text(chrome->json, "cat", "mark");
    ebb_json_object(chrome->json, "args");
}

static void put_async(ebb_chrome_writer *chrome, const char *phase, const char *name, uint32_t id,
                      int64_t time_ns) {
    begin_event(chrome, phase, name, chrome->group, time_ns);
    ebb_json_text(chrome->json, "cat", "block");
    ebb_json_number(chrome->json, "id", (int64_t)id + 1); /* some viewers take 0 for none */
    ebb_json_object(chrome->json, "args");
}

void ebb_chrome_async_begin(ebb_chrome_writer *chrome, const char *name, uint32_t id,
                            int64_t begin_ns) {
    put_async(chrome, "b", name, id, begin_ns);
}

void ebb_chrome_async_end(ebb_chrome_writer *chrome, const char *name, uint32_t id,
                          int64_t end_ns) {
    put_async(chrome, "e", name, id, end_ns);
    ebb_chrome_end_event(chrome);
}

static void put_value(ebb_chrome_writer *chrome, ebb_chrome_counter *counter, int64_t bytes) {
    if (counter->written && bytes == counter->written_bytes)
        return;
    begin_event(chrome, "C", counter->name, chrome->group, counter->time_ns);
    ebb_json_object(chrome->json, "args");
    ebb_json_number(chrome->json, "bytes", EBB_MAX(bytes, 0));
    ebb_chrome_end_event(chrome);
    counter->written = true;
    counter->written_bytes = bytes;
}

void ebb_chrome_counter_set(ebb_chrome_writer *chrome, ebb_chrome_counter *counter, int64_t time_ns,
                            int64_t bytes) {
    if (counter->begun && time_ns <= counter->time_ns) {
        counter->highest_bytes = EBB_MAX(counter->highest_bytes, bytes);
    } else {
        if (counter->begun) {
            put_value(chrome, counter, counter->highest_bytes);
            put_value(chrome, counter, counter->last_bytes);
        }
        counter->begun = true;
        counter->time_ns = time_ns;
        counter->highest_bytes = bytes;
    }
    counter->last_bytes = bytes;
}

/* A viewer draws a curve as far as its last point. */
void ebb_chrome_counter_end(ebb_chrome_writer *chrome, ebb_chrome_counter *counter,
                            int64_t time_ns) {
    if (!counter->begun)
        return;
    ebb_chrome_counter_set(chrome, counter, time_ns, counter->last_bytes);
    counter->written = false;
    put_value(chrome, counter, counter->highest_bytes);
    put_value(chrome, counter, counter->last_bytes);
}
