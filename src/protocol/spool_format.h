/* The format of the spool: a directory of chunk files that the recorded program's threads map and
 * append to, and that the command imports into SQLite. The kernel keeps the data even if the
 * program crashes. The library and the command must be from the same build. */
#ifndef EBB_PROTOCOL_SPOOL_FORMAT_H
#define EBB_PROTOCOL_SPOOL_FORMAT_H

#include "base/link_speed.h"
#include "base/numbers.h"
#include "base/rank.h"

#include <inttypes.h>
#include <stdatomic.h>
#include <stdint.h>

#define EBB_SPOOL_MAGIC UINT64_C(0x036c6f6f70736265)
#define EBB_SPOOL_SUFFIX ".chunk"
#define EBB_SPOOL_NAME_SUFFIX ".name" /* of a file that holds an output path */
#define EBB_SPOOL_COMMAND "command"   /* the file that holds the recorded command line */
#define EBB_SPOOL_REMOVING "spent"    /* the same file, while the spool is being removed */

#define EBB_LONG_NAME_BYTES 4096 /* of a kernel's name, or of a note */

/* Record kinds in addition to ebb_event_kind, whose events are on the host. A step mark also
 * applies to the GPUs in its `subject`. A write's `value` says whether it is a side effect. */
enum {
    EBB_RECORD_ON_DEVICE = 32, /* added to a kind of event */

    EBB_RECORD_STREAM = 64,        /* `value`: the stream of the thread's next allocations */
    EBB_RECORD_SITE,               /* `subject`: the call site of the thread's open op */
    EBB_RECORD_SCAN_HIT,           /* `subject`: an address (0: all escaped); `value`: if direct */
    EBB_RECORD_NO_SWAP,            /* `subject`: an address; `value`: an ebb_no_swap_reason */
    EBB_RECORD_IO_PIN_UNTIL_FREED, /* `subject`: an address on the host */
    EBB_RECORD_NOTE,               /* `subject`: its text; `value`: whether data is missing */
    EBB_RECORD_CALL,               /* `subject`: a correlation id; `value`: whether the program's */
    EBB_RECORD_COMPLETE,           /* CUPTI has delivered its last record */
    EBB_RECORD_GPU,                /* `value`: the GPU of the thread's next records; at first 0 */
    EBB_RECORD_USES_RECIPES,       /* as the chunks' field, for those that were made before it */
    EBB_RECORD_REPLAYABLE,         /* the thread's open op; `subject`: 0 or EBB_RECORD_ON_DEVICE */
    EBB_RECORD_HOST_ESCAPE,        /* `subject`: an address on the host */

    EBB_RECORD_PAGING = 80,   /* the thread waited for paging since the time in `subject` */
    EBB_RECORD_PAUSE,         /* `subject`: when it began */
    EBB_RECORD_RESUME,        /* `subject`: how many step marks were skipped */
    EBB_RECORD_IO_PIN_CHANGE, /* `subject`: an address on the host; `value`: whether it begins */

    /* After each of these come `value` bytes, padded to whole records. The subject is a name. */
    EBB_RECORD_NAME = 96, /* its text */
    EBB_RECORD_DEVICE,    /* an ebb_spooled_device */
    EBB_RECORD_USAGE,     /* an ebb_gpu_usage */
    EBB_RECORD_WORK,      /* an ebb_spooled_work */
    EBB_RECORD_MARKER,    /* an ebb_spooled_marker */
    EBB_RECORD_CHANGE,    /* an ebb_spooled_change */
    EBB_RECORD_ACCESSES,  /* a word each; the subject is 0 or EBB_RECORD_ON_DEVICE, and no name */
    EBB_RECORD_FAILURE,   /* an ebb_budget_failure; the subject is as for accesses */

    EBB_RECORD_FULL = 127, /* the chunk ends here; this record takes no number of its own */
};

/* The low bits of such a word. The rest are an address. */
enum {
    EBB_ACCESS_READS = 1,
    EBB_ACCESS_WRITES = 2,
    EBB_ACCESS_SIDE_EFFECT = 4,
    EBB_ACCESS_BITS = 3
};

typedef struct {
    uint64_t ordinal, page_bytes;
    ebb_link link;
} ebb_spooled_device;

typedef struct {
    int64_t start_ns, end_ns;
    uint64_t size_bytes;
    uint32_t stream, correlation;
    uint32_t kind, gpu; /* an ebb_work_kind, and the GPU that ran it */
} ebb_spooled_work;

/* One end of an NVTX range, or both. Only a beginning has a name. */
typedef struct {
    int64_t time_ns;
    uint32_t id, thread;
    uint32_t begins, ends;
} ebb_spooled_marker;

enum { EBB_CHANGE_NONE, EBB_CHANGE_ALLOC, EBB_CHANGE_FREE };

/* An allocation or free that happened during a pause, written when the pause ends. */
typedef struct {
    uint64_t address, size_bytes;
    uint64_t transient_count; /* blocks of this size allocated and freed since the last change */
    uint64_t site;            /* a name, or 0 */
    uint32_t stream;
    uint16_t thread;
    uint8_t kind, memory; /* 0 for the host's, or 1 + a GPU's number */
} ebb_spooled_change;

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
    int64_t pid, began_ns;  /* together they identify the process */
    uint64_t alignment_bytes, page_bytes;
    _Atomic uint64_t lost_events; /* kept in the chunk that `is_first` */
    uint64_t is_first, size_bytes;
    uint64_t output_id;    /* of its output path; 0 if all processes share one */
    uint64_t uses_recipes; /* the process has called ebb_use_recipes */
    ebb_rank rank;
    ebb_record records[];
} ebb_spool_chunk;

static inline uint64_t ebb_output_id(const char *name) {
    return ebb_hash_text(name, SIZE_MAX) | 1;
}

#endif
