/* The parts of a Chrome trace: groups of lanes, which the format calls processes and threads. */
#ifndef EBB_TOOL_REPORT_CHROME_TRACE_EVENT_WRITER_H
#define EBB_TOOL_REPORT_CHROME_TRACE_EVENT_WRITER_H

#include "base/alloc.h"
#include "tool/report/output/json_writer.h"

/* Begin with the generator, inside the array of events; the rest is zeros. */
typedef struct {
    yajl_gen json;
    int64_t group, last_id;
} ebb_chrome;

/* What is added from now on belongs to this group. */
void ebb_chrome_group(ebb_chrome *chrome, const char *name);

typedef struct {
    int64_t id;
    EBB_VEC(int64_t) ends_ns; /* of the slices that are open, outermost first */
} ebb_chrome_track_row;

/* Viewers drop a slice that only partly overlaps another, so a lane takes as many rows as it needs.
 * It appears with its first slice. Begin with the name, which is borrowed, and `nests`. */
typedef struct {
    const char *name;
    bool nests; /* a slice may lie within another on the same row */
    EBB_VEC(ebb_chrome_track_row) rows;
    size_t rows_made;
} ebb_chrome_track;

void ebb_chrome_track_free(ebb_chrome_track *lane);

/* These leave the event's arguments open until ebb_chrome_done. A lane's slices must come by their
 * beginning, the longer first. */
void ebb_chrome_slice(ebb_chrome *chrome, ebb_chrome_track *lane, const char *category,
                      const char *name, int64_t begin_ns, int64_t end_ns);
void ebb_chrome_instant(ebb_chrome *chrome, ebb_chrome_track *lane, const char *name,
                        int64_t time_ns);

/* For slices that overlap freely and come in any order. Viewers give each name a track. */
void ebb_chrome_life(ebb_chrome *chrome, const char *name, uint32_t id, int64_t begin_ns);
void ebb_chrome_life_end(ebb_chrome *chrome, const char *name, uint32_t id, int64_t end_ns);
void ebb_chrome_done(ebb_chrome *chrome);

/* A curve of bytes. Of the values at one time it keeps the highest and the last. Begin with the
 * name, which is borrowed. */
typedef struct {
    const char *name;
    bool begun, written;
    int64_t time_ns, highest_bytes, last_bytes, written_bytes;
} ebb_counter;

void ebb_counter_set(ebb_chrome *chrome, ebb_counter *counter, int64_t time_ns, int64_t bytes);
void ebb_counter_end(ebb_chrome *chrome, ebb_counter *counter, int64_t time_ns);

#endif
