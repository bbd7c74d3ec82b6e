/* The spool: a directory of chunk files that recorded threads map and append to. The kernel keeps
 * what they wrote however they end. It passes between the library and the command of one build. */
#ifndef EBB_FORMATS_SPOOL_LAYOUT_H
#define EBB_FORMATS_SPOOL_LAYOUT_H

#include <stdatomic.h>
#include <stdint.h>

#define EBB_SPOOL_MAGIC UINT64_C(0x016c6f6f70736265)
#define EBB_SPOOL_SUFFIX ".chunk"
#define EBB_SPOOL_COMMAND "command" /* the file that holds the recorded command line */

/* Beside the kinds of ebb_event_kind. */
enum {
    EBB_RECORD_NAME = 100, /* `value` bytes of text follow, padded to whole records */
    EBB_RECORD_FULL,       /* the chunk ends here; this record takes no number of its own */
};

typedef struct {
    _Atomic uint64_t order; /* from 1 within the process; stored last, so 0 means not yet written */
    int64_t time_ns;
    uint64_t subject; /* an address, or the hash of a name */
    uint64_t packed;  /* kind, thread and value */
} ebb_record;

static inline uint64_t ebb_record_pack(unsigned kind, uint16_t thread, uint64_t value) {
    return kind | (uint64_t)(thread & 0x3ff) << 7 | value << 17;
}

static inline unsigned ebb_record_kind(const ebb_record *record) {
    return record->packed & 0x7f;
}

static inline uint16_t ebb_record_thread(const ebb_record *record) {
    return (record->packed >> 7) & 0x3ff;
}

static inline uint64_t ebb_record_value(const ebb_record *record) {
    return record->packed >> 17; /* 47 bits: no process has a larger block */
}

typedef struct {
    _Atomic uint64_t magic; /* stored last */
    int64_t pid, began_ns;  /* together they name the process */
    uint64_t alignment_bytes, page_bytes;
    _Atomic uint64_t lost_events; /* kept in the chunk that `is_first` */
    uint64_t is_first, unused;
    ebb_record records[];
} ebb_chunk;

#endif
