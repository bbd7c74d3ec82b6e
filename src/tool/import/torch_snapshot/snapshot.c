/* A snapshot has the allocator's final state and a ring buffer of its latest events. A block that
 * the events never allocate, but which they free or which is live at the end, existed before them.
 */
#include "tool/import/torch_snapshot/snapshot.h"

#include "tool/allocators/torch_infer_block_sizes.h"
#include "tool/import/torch_snapshot/annotations.h"
#include "tool/trace/segments.h"

#include <inttypes.h>
#include <string.h>

enum { MAX_DEVICES = 256, FREED = 0, LIVE = 1 };

typedef struct {
    uint64_t address, size_bytes;
    uint64_t held_bytes; /* the allocator's rounded size; 0 if freed before the end */
    int64_t stream;
    ebb_stack_info stack;
} snapshot_block;

typedef struct {
    const ebb_pickle *pickle;
    ebb_pickle_list segments; /* of every device */
    ebb_stack_cache stacks;
    ebb_annotations annotations;
} snapshot;

typedef struct {
    snapshot *file;
    int64_t device;
    ebb_pickle_list entries;
    uint32_t free_action;
    ebb_trace *trace;
    EBB_VEC(snapshot_block) at_end, at_start;
    ebb_segments segments, private_at_end;
    ebb_map streams, pools, sites, live; /* to the trace's numbers; `live` is keyed by address */
    EBB_VEC(uint32_t) pool_names;        /* from pool 1 on */
    int64_t first_ns, time_ns;
    bool inconsistent;
} snapshot_reader;

static uint32_t intern_stream(snapshot_reader *r, int64_t stream) {
    if (ebb_map_get(&r->streams, (uint64_t)stream) == EBB_NONE)
        ebb_map_put(&r->streams, (uint64_t)stream, (uint32_t)r->streams.count);
    return ebb_map_get(&r->streams, (uint64_t)stream);
}

static uint16_t intern_pool(snapshot_reader *r, ebb_pickle_list id) {
    int64_t parts[2] = {0};
    for (size_t i = 0; i < EBB_MIN(id.count, 2); i++)
        parts[i] = ebb_pickle_number(id.at[i], 0);
    uint64_t key = (uint64_t)parts[0] << 32 ^ (uint64_t)parts[1];
    if (key && ebb_map_get(&r->pools, key) == EBB_NONE) {
        char name[64];
        snprintf(name, sizeof name, "(%" PRId64 ", %" PRId64 ")", parts[0], parts[1]);
        EBB_PUSH(r->pool_names, ebb_names_add(&r->trace->names, name));
        ebb_map_put(&r->pools, key, (uint32_t)EBB_MIN(r->pools.count + 1, UINT16_MAX));
    }
    return key ? (uint16_t)ebb_map_get(&r->pools, key) : 0;
}

static uint32_t intern_site(snapshot_reader *r, uint32_t site) {
    if (site != EBB_NONE && ebb_map_get(&r->sites, site) == EBB_NONE)
        ebb_map_put(&r->sites, site,
                    ebb_names_add(&r->trace->names, ebb_name(&r->file->stacks.sites, site)));
    return ebb_map_get(&r->sites, site);
}

static bool is_valid_range(int64_t address, int64_t size_bytes) {
    return address > 0 && address < EBB_MAX_ADDRESS && size_bytes >= 0 &&
           (uint64_t)size_bytes <= EBB_MAX_BLOCK_BYTES;
}

/* The oldest files give no addresses, and keep a block's request and stack under `history`. */
static ebb_status read_blocks(snapshot_reader *r, ebb_pickle_value segment, int64_t address,
                              ebb_error *err) {
    const ebb_pickle *p = r->file->pickle;
    ebb_pickle_list blocks = EBB_SNAPSHOT_LIST(p, segment, blocks);
    for (size_t i = 0; i < blocks.count; i++) {
        ebb_pickle_value block = blocks.at[i];
        ebb_pickle_list block_history = EBB_SNAPSHOT_LIST(p, block, history);
        ebb_pickle_value latest = block_history.count ? block_history.at[0] : block;
        int64_t held_bytes = EBB_SNAPSHOT_NUMBER(p, block, size, -1);
        int64_t size_bytes = EBB_SNAPSHOT_NUMBER(
            p, block, requested_size, EBB_SNAPSHOT_NUMBER(p, latest, real_size, held_bytes));
        address = EBB_SNAPSHOT_NUMBER(p, block, address, address);
        if (!is_valid_range(address, held_bytes) || !is_valid_range(address, size_bytes))
            return ebb_fail(err, EBB_BAD_INPUT, "a block has no valid address and size");
        if (EBB_SNAPSHOT_WORD(p, block, state) != EBB_WORD_inactive)
            EBB_PUSH(r->at_end,
                     {address, size_bytes, EBB_MAX(held_bytes, size_bytes),
                      EBB_SNAPSHOT_NUMBER(p, segment, stream, 0),
                      ebb_stack_analyze(&r->file->stacks, EBB_SNAPSHOT_LIST(p, latest, frames))});
        address += held_bytes;
    }
    return EBB_OK;
}

static ebb_status read_final_state(snapshot_reader *r, ebb_error *err) {
    const ebb_pickle *p = r->file->pickle;
    for (size_t i = 0; i < r->file->segments.count; i++) {
        ebb_pickle_value segment = r->file->segments.at[i];
        if (EBB_SNAPSHOT_NUMBER(p, segment, device, 0) != r->device)
            continue;
        int64_t address = EBB_SNAPSHOT_NUMBER(p, segment, address, 0);
        int64_t size_bytes = EBB_SNAPSHOT_NUMBER(p, segment, total_size, -1);
        if (!is_valid_range(address, size_bytes))
            return ebb_fail(err, EBB_BAD_INPUT, "segment %zu has no valid address and size", i);
        ebb_pool_change change = {
            address,
            size_bytes,
            -1,
            .stream = intern_stream(r, EBB_SNAPSHOT_NUMBER(p, segment, stream, 0)),
            .site = EBB_NONE,
            .kind =
                EBB_SNAPSHOT_NUMBER(p, segment, is_expandable, 0) ? EBB_POOL_MAP : EBB_POOL_RESERVE,
            .private_pool = intern_pool(r, EBB_SNAPSHOT_LIST(p, segment, segment_pool_id))};
        ebb_segments_apply(&r->segments, &change, false);
        if (change.private_pool)
            ebb_segments_apply(&r->private_at_end, &change, false);
        EBB_TRY(read_blocks(r, segment, address, err));
    }
    return EBB_OK;
}

static bool changes_pool(uint32_t action) {
    return action >= EBB_WORD_segment_alloc && action <= EBB_WORD_oom;
}

/* The history may have been configured to skip either kind of free event. */
static ebb_status check_entries(snapshot_reader *r, ebb_error *err) {
    const ebb_pickle *p = r->file->pickle;
    r->free_action = EBB_WORD_free_requested;
    for (size_t i = 0; i < r->entries.count; i++) {
        ebb_pickle_value entry = r->entries.at[i];
        uint32_t action = EBB_SNAPSHOT_WORD(p, entry, action);
        if (action == EBB_NONE)
            return ebb_fail(err, EBB_BAD_INPUT, "event %zu has no action", i);
        if (action >= EBB_WORD_segment_alloc && action <= EBB_WORD_free_completed &&
            !is_valid_range(action == EBB_WORD_oom ? 1 : EBB_SNAPSHOT_NUMBER(p, entry, addr, 0),
                            EBB_SNAPSHOT_NUMBER(p, entry, size, -1)))
            return ebb_fail(err, EBB_BAD_INPUT, "event %zu has no valid addr and size", i);
        r->free_action = action == EBB_WORD_free_completed ? action : r->free_action;
    }
    return EBB_OK;
}

static ebb_pool_change read_change(snapshot_reader *r, ebb_pickle_value entry) {
    const ebb_pickle *p = r->file->pickle;
    uint8_t kind = (uint8_t)(EBB_SNAPSHOT_WORD(p, entry, action) - EBB_WORD_segment_alloc);
    ebb_pool_change change = {kind == EBB_POOL_OOM ? 0 : EBB_SNAPSHOT_NUMBER(p, entry, addr, 0),
                              EBB_SNAPSHOT_NUMBER(p, entry, size, 0),
                              -1,
                              (uint32_t)r->trace->events.count,
                              intern_stream(r, EBB_SNAPSHOT_NUMBER(p, entry, stream, 0)),
                              EBB_NONE,
                              kind,
                              intern_pool(r, EBB_SNAPSHOT_LIST(p, entry, pool_id))};
    if (kind == EBB_POOL_OOM) {
        change.device_free_bytes = EBB_MAX(EBB_SNAPSHOT_NUMBER(p, entry, device_free, -1), -1);
        change.site = intern_site(
            r, ebb_stack_analyze(&r->file->stacks, EBB_SNAPSHOT_LIST(p, entry, frames)).site);
    }
    return change;
}

static int by_address(const void *left, const void *right) {
    return EBB_COMPARE(((const snapshot_block *)left)->address,
                       ((const snapshot_block *)right)->address);
}

static void find_initial_state(snapshot_reader *r) {
    const ebb_pickle *p = r->file->pickle;
    ebb_map seen = {0};
    for (size_t i = 0; i < r->entries.count; i++) {
        ebb_pickle_value entry = r->entries.at[i];
        uint32_t action = EBB_SNAPSHOT_WORD(p, entry, action);
        uint64_t address = EBB_SNAPSHOT_NUMBER(p, entry, addr, 0);
        if (action == r->free_action && ebb_map_get(&seen, address) == EBB_NONE)
            EBB_PUSH(r->at_start, {address,
                                   EBB_SNAPSHOT_NUMBER(p, entry, size, 0),
                                   0,
                                   EBB_SNAPSHOT_NUMBER(p, entry, stream, 0),
                                   {.site = EBB_NONE}});
        if (action == r->free_action || action == EBB_WORD_alloc)
            ebb_map_put(&seen, address, action == r->free_action ? FREED : LIVE);
    }
    EBB_EACH (block, r->at_end) {
        r->inconsistent |= ebb_map_get(&seen, block->address) == FREED;
        if (ebb_map_get(&seen, block->address) == EBB_NONE) {
            EBB_PUSH(r->at_start, *block);
            ebb_map_put(&seen, block->address, LIVE);
        }
    }
    ebb_map_free(&seen);
    EBB_SORT(r->at_start, by_address);
    for (size_t i = r->entries.count; i-- > 0;)
        if (changes_pool(EBB_SNAPSHOT_WORD(p, r->entries.at[i], action))) {
            ebb_pool_change change = read_change(r, r->entries.at[i]);
            ebb_segments_apply(&r->segments, &change, true);
        }
}

static ebb_status add_free(snapshot_reader *r, uint32_t block, ebb_error *err) {
    return ebb_trace_add(r->trace, (ebb_event){r->time_ns, block, .kind = EBB_EVENT_FREE}, err);
}

static ebb_status add_block(snapshot_reader *r, const snapshot_block *from, ebb_error *err) {
    ebb_trace *trace = r->trace;
    uint32_t earlier = ebb_map_get(&r->live, from->address);
    r->inconsistent |= earlier != EBB_NONE;
    if (earlier != EBB_NONE)
        EBB_TRY(add_free(r, earlier, err));
    ebb_map_put(&r->live, from->address, (uint32_t)trace->blocks.count);
    EBB_PUSH(trace->history.locations, {from->address, 0});
    EBB_TRY(ebb_trace_alloc(trace, (ebb_event){.time_ns = r->time_ns}, from->size_bytes, EBB_NONE,
                            err));
    ebb_block *block = &trace->blocks.at[trace->blocks.count - 1];
    block->stream = intern_stream(r, from->stream);
    block->site = intern_site(r, from->stack.site);
    block->phase = from->stack.phase;
    return EBB_OK;
}

static void advance(snapshot_reader *r, int64_t file_ns) {
    r->first_ns = r->first_ns ? r->first_ns : file_ns;
    r->time_ns = EBB_MAX(r->time_ns, file_ns - r->first_ns);
}

static ebb_status add_mark(snapshot_reader *r, int64_t file_ns, ebb_error *err) {
    if (r->trace->events.count == r->trace->history.initial_blocks)
        return EBB_OK;
    advance(r, file_ns);
    return ebb_trace_add(r->trace, (ebb_event){r->time_ns, .kind = EBB_EVENT_STEP}, err);
}

static ebb_status add_entry(snapshot_reader *r, ebb_snapshot_step_finder *step_finder,
                            ebb_pickle_value entry, ebb_error *err) {
    const ebb_pickle *p = r->file->pickle;
    uint32_t action = EBB_SNAPSHOT_WORD(p, entry, action);
    if (action != EBB_WORD_alloc && action != r->free_action && !changes_pool(action))
        return EBB_OK;
    int64_t file_ns = ebb_snapshot_time_ns(p, entry), end_ns = 0;
    if (ebb_snapshot_step_ends_by_time(step_finder, file_ns, &end_ns))
        EBB_TRY(add_mark(r, end_ns, err));
    advance(r, file_ns);
    if (changes_pool(action)) {
        ebb_pool_change change = read_change(r, entry);
        EBB_PUSH(r->trace->history.changes, change);
        return EBB_OK;
    }
    uint64_t address = EBB_SNAPSHOT_NUMBER(p, entry, addr, 0);
    if (action == r->free_action) {
        uint32_t block = ebb_map_take(&r->live, address);
        r->inconsistent |= block == EBB_NONE;
        return block == EBB_NONE ? EBB_OK : add_free(r, block, err);
    }
    ebb_pickle_list frames = EBB_SNAPSHOT_LIST(p, entry, frames);
    snapshot_block block = {address, EBB_SNAPSHOT_NUMBER(p, entry, size, 0), 0,
                            EBB_SNAPSHOT_NUMBER(p, entry, stream, 0),
                            ebb_stack_analyze(&r->file->stacks, frames)};
    if (ebb_snapshot_step_ends_by_phase(step_finder, frames.count, file_ns, &block.stack.phase)) {
        ebb_allocator_history *history = &r->trace->history;
        for (size_t i = history->changes.count; /* these segments were added for this block */
             i-- > history->initial_changes &&
             history->changes.at[i].event == r->trace->events.count;)
            history->changes.at[i].event++;
        EBB_TRY(add_mark(r, file_ns, err));
    }
    return add_block(r, &block, err);
}

static ebb_status add_history(snapshot_reader *r, ebb_error *err) {
    ebb_allocator_history *history = &r->trace->history;
    EBB_EACH_SEGMENT (segment, &r->segments)
        EBB_PUSH(history->changes, *segment);
    EBB_EACH (block, r->at_start)
        EBB_TRY(add_block(r, block, err));
    history->initial_changes = history->changes.count;
    history->initial_blocks = r->trace->blocks.count;
    ebb_snapshot_step_finder step_finder =
        ebb_snapshot_step_finder_make(&r->file->annotations, &r->file->stacks, r->entries);
    for (size_t i = 0; i < r->entries.count; i++)
        EBB_TRY(add_entry(r, &step_finder, r->entries.at[i], err));
    int64_t end_ns = 0;
    if (ebb_snapshot_step_ends_at_last_entry(&step_finder, ebb_last_oom(history), &end_ns))
        EBB_TRY(add_mark(r, end_ns, err));
    EBB_EACH (block, r->at_end) {
        uint32_t index = ebb_map_get(&r->live, block->address);
        if (index != EBB_NONE && block->held_bytes >= r->trace->blocks.at[index].size_bytes)
            history->locations.at[index].held_bytes = block->held_bytes;
    }
    r->inconsistent |= r->live.count != r->at_end.count;
    return EBB_OK;
}

/* Older files name the pool only of the segments that are left at the end. */
static void mark_private(snapshot_reader *r) {
    ebb_allocator_history *history = &r->trace->history;
    for (size_t i = history->changes.count; i-- > history->initial_changes;) {
        ebb_pool_change *change = &history->changes.at[i];
        const ebb_pool_change *left = ebb_segment_from(&r->private_at_end, change->address);
        if (ebb_reserved_change(change) > 0 && left && left->address <= change->address) {
            change->private_pool = left->private_pool;
            ebb_segments_apply(&r->private_at_end, change, true);
        }
    }
}

/* Older files do not say in which pool a request failed. A graph is captured on a stream of its
 * own, so a request on a stream that only one private pool has used is taken to be that pool's. */
static void mark_private_failures(ebb_allocator_history *history) {
    ebb_map pools = {0}; /* by stream: the pool of all its segments so far, or 0 */
    EBB_EACH (change, history->changes) {
        uint32_t pool = ebb_map_get(&pools, change->stream);
        if (ebb_reserved_change(change) > 0)
            ebb_map_put(&pools, change->stream,
                        pool == EBB_NONE || pool == change->private_pool ? change->private_pool
                                                                         : 0);
        if (change->kind == EBB_POOL_OOM && change->stream && !change->private_pool &&
            pool != EBB_NONE)
            change->private_pool = (uint16_t)pool;
    }
    ebb_map_free(&pools);
}

static void name_pools(snapshot_reader *r) {
    EBB_EACH (change, r->trace->history.changes)
        if (change->private_pool && change->kind != EBB_POOL_OOM)
            change->site = r->pool_names.at[change->private_pool - 1];
}

/* Older files keep no settings, but an expandable segment shows. */
static char *read_settings(const snapshot_reader *r) {
    const ebb_pickle *p = r->file->pickle;
    uint32_t given = EBB_SNAPSHOT_WORD(p, EBB_SNAPSHOT_FIELD(p, p->root, allocator_settings),
                                       PYTORCH_CUDA_ALLOC_CONF);
    const char *text = given == EBB_NONE ? "" : ebb_name(&p->texts, given);
    EBB_EACH (change, r->trace->history.changes)
        if (change->kind == EBB_POOL_MAP && !strstr(text, "expandable_segments"))
            return ebb_format("%.500s%sexpandable_segments:True", text, *text ? "," : "");
    return given == EBB_NONE ? NULL : ebb_format("%.500s", text);
}

static ebb_status read_device(snapshot_reader *r, ebb_error *err) {
    ebb_trace *trace = r->trace;
    trace->origin = (ebb_origin){EBB_SOURCE_SNAPSHOT, EBB_GPU_ALIGNMENT, .page_bytes = 2 * EBB_MIB};
    trace->gpu.ordinal = (uint32_t)r->device;
    trace->gpu.name = ebb_names_add(&trace->names, "");
    trace->history.records = r->entries.count;
    intern_stream(r, 0);
    EBB_TRY(read_final_state(r, err));
    EBB_TRY(check_entries(r, err));
    find_initial_state(r);
    EBB_TRY(add_history(r, err));
    mark_private(r);
    mark_private_failures(&trace->history);
    name_pools(r);
    trace->history.settings = read_settings(r);
    ebb_infer_held_bytes(trace);
    if (r->inconsistent)
        ebb_trace_note(trace, "the history and the final state disagree, so events are missing; "
                              "was recording stopped before the dump?");
    if (r->pools.count)
        ebb_trace_note(trace, "some segments belong to private pools, such as CUDA graphs', whose "
                              "free bytes only their owners can use");
    return ebb_check_history(trace, err);
}

/* A real file never reuses a list, so this bounds the work that a small file can cause. */
static ebb_status count_devices(const snapshot *s, ebb_pickle_list histories, size_t *count,
                                ebb_error *err) {
    const ebb_pickle *p = s->pickle;
    uint64_t entries = 0;
    *count = histories.count;
    for (size_t i = 0; i < histories.count; i++)
        entries += ebb_pickle_items(p, histories.at[i]).count;
    for (size_t i = 0; i < s->segments.count; i++) {
        int64_t device = EBB_SNAPSHOT_NUMBER(p, s->segments.at[i], device, 0);
        entries += EBB_SNAPSHOT_LIST(p, s->segments.at[i], blocks).count;
        *count = EBB_MAX(*count, (size_t)(device < 0 ? MAX_DEVICES : device) + 1);
    }
    if (*count > MAX_DEVICES)
        return ebb_fail(err, EBB_BAD_INPUT, "it is over the limit of %d devices", MAX_DEVICES);
    return entries > p->opcodes
               ? ebb_fail(err, EBB_BAD_INPUT, "it lists the same events or blocks many times over")
               : EBB_OK;
}

static ebb_status read_devices(snapshot *s, ebb_traces *traces, ebb_error *err) {
    const ebb_pickle *p = s->pickle;
    ebb_pickle_list histories = EBB_SNAPSHOT_LIST(p, p->root, device_traces);
    size_t count, before = traces->count;
    EBB_TRY(count_devices(s, histories, &count, err));
    for (size_t device = 0; device < count; device++) {
        ebb_trace trace = {0};
        snapshot_reader r = {s, (int64_t)device, .trace = &trace};
        if (device < histories.count)
            r.entries = ebb_pickle_items(p, histories.at[device]);
        ebb_status status = read_device(&r, err);
        free(r.pool_names.at);
        free(r.at_end.at);
        free(r.at_start.at);
        ebb_segments_free(&r.segments);
        ebb_segments_free(&r.private_at_end);
        ebb_map_free(&r.streams);
        ebb_map_free(&r.pools);
        ebb_map_free(&r.sites);
        ebb_map_free(&r.live);
        if (status == EBB_OK && (trace.blocks.count || trace.history.changes.count))
            EBB_PUSH(*traces, trace);
        else
            ebb_trace_free(&trace);
        if (status != EBB_OK)
            return ebb_fail(err, status, "device %zu: %s", device, err->message);
    }
    if (traces->count > before)
        return EBB_OK;
    return ebb_fail(
        err, EBB_BAD_INPUT, "%s",
        EBB_SNAPSHOT_FIELD(p, p->root, segments)
            ? "the snapshot is empty: nothing had been allocated on a GPU"
            : "it is a pickle, but not a PyTorch memory snapshot: it has no 'segments'");
}

#define AS_TEXT(word) #word,

ebb_status ebb_snapshot_read(ebb_file_reader *stream, ebb_traces *traces, ebb_error *err) {
    static const char *const words[] = {EBB_SNAPSHOT_WORDS(AS_TEXT)};
    _Static_assert(EBB_WORD_segment_alloc <= EBB_PICKLE_KEYS, "a dict keeps a bit for each key");
    ebb_pickle pickle;
    ebb_status status = ebb_pickle_read(stream, words, EBB_SNAPSHOT_WORD_COUNT,
                                        EBB_WORD_segment_alloc, &pickle, err);
    if (status == EBB_OK) {
        snapshot s = {&pickle, EBB_SNAPSHOT_LIST(&pickle, pickle.root, segments),
                      .stacks.pickle = &pickle};
        if (!s.segments.count) /* torch.cuda.memory_snapshot() gives the bare list */
            s.segments = ebb_pickle_items(&pickle, pickle.root);
        ebb_annotations_read(&pickle, &s.annotations);
        if ((status = read_devices(&s, traces, err)) != EBB_OK)
            ebb_error_set(err, "%s: %s", stream->path, err->message);
        ebb_annotations_free(&s.annotations);
        ebb_stack_cache_free(&s.stacks);
    }
    ebb_pickle_free(&pickle);
    return status;
}
