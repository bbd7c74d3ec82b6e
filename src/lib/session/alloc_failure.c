#include "lib/session/alloc_failure.h"

#include "lib/recorder/recorder.h"
#include "lib/session/host_session.h"

#include <stdio.h>
#include <string.h>

enum { MAX_NOTED_BLOCKS = 1 << 16 }; /* an op may stay open for ever */

typedef struct {
    char op[EBB_NAME_BYTES + 1];
    EBB_VEC(uintptr_t) addresses;
    ebb_error explanation;
} thread_notes;

/* Only a pointer, since the library's thread-local bytes must fit the loader's small reserve. */
static _Thread_local thread_notes *own_notes __attribute__((tls_model("initial-exec")));
static pthread_key_t notes_key;

static void free_notes(void *notes) {
    own_notes = NULL;
    free(((thread_notes *)notes)->addresses.at);
    free(notes);
}

static void make_key(void) {
    pthread_key_create(&notes_key, free_notes);
}

static thread_notes *get_notes(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    if (own_notes)
        return own_notes;
    pthread_once(&once, make_key);
    own_notes = EBB_NEW(thread_notes, 1);
    pthread_setspecific(notes_key, own_notes);
    return own_notes;
}

typedef struct {
    uint64_t total_bytes, largest_bytes;
    uint64_t paged_bytes; /* the most that their pages can come to */
} op_size;

static void add_block(op_size *size, uint64_t size_bytes, uint64_t page_bytes) {
    size->total_bytes += size_bytes;
    size->largest_bytes = EBB_MAX(size->largest_bytes, size_bytes);
    size->paged_bytes += ebb_round_up(size_bytes, page_bytes) + page_bytes;
}

static op_size measure_op(const ebb_runtime *r, const uintptr_t *addresses, size_t count,
                          uint64_t request_bytes) {
    const ebb_backend *backend = r->pager.backend;
    op_size size = {0};
    ebb_map seen = {0};
    add_block(&size, request_bytes, backend->page_bytes);
    for (size_t i = 0; i < count; i++) {
        uint64_t offset_bytes = addresses[i] - (uintptr_t)backend->base;
        if (offset_bytes >= backend->reserved_bytes)
            continue;
        ebb_extent block = ebb_runtime_find_block(r, offset_bytes).extent;
        if (!block.size_bytes || ebb_map_get(&seen, block.offset_bytes) != EBB_NONE)
            continue;
        ebb_map_put(&seen, block.offset_bytes, 0);
        add_block(&size, block.size_bytes, backend->page_bytes);
    }
    ebb_map_free(&seen);
    return size;
}

/* The op may have more to allocate, and its backward op or an optimizer's commonly holds three
 * tensors of its largest size. A larger budget also has larger pages. */
static uint64_t suggest_budget(op_size size) {
    uint64_t bytes = size.paged_bytes + size.largest_bytes;
    bytes = EBB_MAX(bytes, 3 * size.largest_bytes);
    return ebb_round_up(bytes + bytes / 16, EBB_MIB);
}

void ebb_explain_system_failure(const char *op, uint64_t request_bytes) {
    ebb_error_set(&get_notes()->explanation,
                  "cannot get %s%s%s: the system is short of memory, mappings or swap space",
                  ebb_size_text(request_bytes).text, op ? " for " : "", op ? op : "");
}

void ebb_explain_alloc_failure(ebb_session *s, const char *op, const uintptr_t *addresses,
                               size_t count, uint64_t request_bytes) {
    ebb_run_stats *stats = s->runtime.stats;
    bool addressable = request_bytes <= UINT64_C(1) << 50;
    op_size size = measure_op(&s->runtime, addresses, count, addressable ? request_bytes : 0);
    if (!addressable || !s->runtime.strict || size.paged_bytes <= stats->limit_bytes) {
        ebb_explain_system_failure(op, request_bytes);
        if (addressable && stats->on_device && s->runtime.strict) {
            ebb_error *text = &get_notes()->explanation;
            ebb_error_set(text, "%s, or blocks that cannot be moved fill the budget",
                          text->message);
        }
        return;
    }
    stats->failure = (ebb_budget_failure){request_bytes, size.total_bytes, stats->limit_bytes,
                                          .suggested_bytes = suggest_budget(size)};
    snprintf(stats->failure.op, sizeof stats->failure.op, "%s", op ? op : "");
    stats->steps_at_failure = ebb_run_stats_steps(stats);
    get_notes()->explanation = ebb_budget_failure_text(&stats->failure);
    if (s->recorded)
        ebb_record_failure(stats->on_device ? s->device : EBB_HOST_DEVICE, &stats->failure);
}

const char *ebb_alloc_failure_text(void) {
    return own_notes ? own_notes->explanation.message : "";
}

void ebb_host_note_op_name(const char *name) {
    thread_notes *notes = get_notes();
    *(char *)mempcpy(notes->op, name, strnlen(name, EBB_NAME_BYTES)) = '\0';
    notes->addresses.count = 0;
}

void ebb_host_note_op_blocks(const ebb_access *accesses, size_t count) {
    thread_notes *notes = get_notes();
    for (size_t i = 0; i < count && notes->addresses.count < MAX_NOTED_BLOCKS; i++)
        EBB_PUSH(notes->addresses, (uintptr_t)accesses[i].address);
}

void ebb_host_explain_alloc_failure(uint64_t request_bytes) {
    const thread_notes *notes = get_notes();
    bool in_op = ebb_the_host_thread.op.open && !ebb_replaying;
    ebb_host_lock(&ebb_the_host);
    ebb_explain_alloc_failure(&ebb_the_host.session,
                              in_op           ? notes->op
                              : ebb_replaying ? "a replay"
                                              : NULL,
                              notes->addresses.at, in_op ? notes->addresses.count : 0,
                              request_bytes);
    ebb_host_unlock(&ebb_the_host);
}
