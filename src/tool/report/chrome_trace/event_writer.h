/* Writes Chrome trace events: slices, instants and counters. They go on tracks within groups, which
 * the format calls threads and processes. */
#ifndef EBB_TOOL_REPORT_CHROME_TRACE_EVENT_WRITER_H
#define EBB_TOOL_REPORT_CHROME_TRACE_EVENT_WRITER_H

#include "base/alloc.h"
#include "tool/report/output/json_writer.h"

/* Initialize with a generator that is inside the traceEvents array, and zeros. */
typedef struct {
    yajl_gen json;
    int64_t group, last_id;
} ebb_chrome_writer;

/* Starts a group. Later events belong to it. */
void ebb_chrome_group(ebb_chrome_writer *chrome, const char *name);

typedef struct {
    int64_t id;
    EBB_VEC(int64_t) ends_ns; /* of the slices that are open, outermost first */
} ebb_chrome_track_row;

/* Viewers drop a slice that only partly overlaps another, so a track gets as many rows as it needs.
 * It appears with its first slice. Initialize with the name, which is borrowed, and `nests`. */
typedef struct {
    const char *name;
    bool nests; /* a slice may lie within another on the same row */
    EBB_VEC(ebb_chrome_track_row) rows;
    size_t rows_made;
} ebb_chrome_track;

void ebb_chrome_track_free(ebb_chrome_track *track);

/* These leave the event's "args" open until ebb_chrome_end_event. A track's slices must be added in
 * order of start time, the longer first. */
void ebb_chrome_slice(ebb_chrome_writer *chrome, ebb_chrome_track *track, const char *category,
                      const char *name, int64_t begin_ns, int64_t end_ns);
void ebb_chrome_instant(ebb_chrome_writer *chrome, ebb_chrome_track *track, const char *name,
                        int64_t time_ns);

/* Async slices, which may overlap and come in any order. Viewers give each name a track. */
void ebb_chrome_async_begin(ebb_chrome_writer *chrome, const char *name, uint32_t id,
                            int64_t begin_ns);
void ebb_chrome_async_end(ebb_chrome_writer *chrome, const char *name, uint32_t id, int64_t end_ns);
void ebb_chrome_end_event(ebb_chrome_writer *chrome);

/* A counter track of bytes. Of several values at one time it keeps the highest and the last.
 * Initialize with the name, which is borrowed. */
typedef struct {
    const char *name;
    bool begun, written;
    int64_t time_ns, highest_bytes, last_bytes, written_bytes;
} ebb_chrome_counter;

void ebb_chrome_counter_set(ebb_chrome_writer *chrome, ebb_chrome_counter *counter, int64_t time_ns,
                            int64_t bytes);
void ebb_chrome_counter_end(ebb_chrome_writer *chrome, ebb_chrome_counter *counter,
                            int64_t time_ns);

#endif
