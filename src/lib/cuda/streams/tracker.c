#include "lib/cuda/streams/tracker.h"

#include "base/numbers.h"

#include <string.h>

enum { MARKS_KEPT_UNASKED = 16 };

_Atomic bool ebb_any_blocker;

static _Thread_local uint64_t own_thread;

ebb_stream_key ebb_stream_key_of(CUcontext context, CUstream stream, bool per_thread) {
    static _Atomic uint64_t thread_count;
    if (!stream)
        stream = per_thread ? CU_STREAM_PER_THREAD : CU_STREAM_LEGACY;
    if (stream == CU_STREAM_PER_THREAD && !own_thread)
        own_thread = ++thread_count;
    return (ebb_stream_key){context, stream, stream == CU_STREAM_PER_THREAD ? own_thread : 0};
}

/* With no group free, the oldest gives its streams to the next oldest. */
void ebb_uses_add_any(ebb_uses *uses, ebb_stream_set streams, uint64_t at) {
    __typeof__(*uses->groups) all[EBB_USE_GROUPS + 1];
    size_t count = 0;
    for (size_t i = 0; i < EBB_USE_GROUPS; i++)
        streams &= uses->groups[i].at > at ? ~uses->groups[i].streams : EBB_ALL_STREAMS;
    for (size_t i = 0; i <= EBB_USE_GROUPS; i++) {
        __typeof__(*all) group = {streams, at};
        if (i < EBB_USE_GROUPS)
            group = (__typeof__(*all)){uses->groups[i].streams & ~streams, uses->groups[i].at};
        if (!group.streams)
            continue;
        size_t place = count++;
        for (; place && all[place - 1].at < group.at; place--)
            all[place] = all[place - 1];
        all[place] = group;
    }
    if (count > EBB_USE_GROUPS)
        all[EBB_USE_GROUPS - 1].streams |= all[--count].streams;
    *uses = (ebb_uses){0};
    memcpy(uses->groups, all, count * sizeof *all);
}

static void drop_unblocked(const ebb_timeline *t, ebb_uses *uses) {
    ebb_uses kept = {0};
    for (uint32_t entry = 0; entry < t->streams.count; entry++) {
        uint64_t at = ebb_uses_latest(uses, entry);
        const ebb_blockers *ahead = ebb_timeline_ahead_of(&t->streams.at[entry], at);
        if (ahead && !ebb_timeline_is_behind(t, NULL, ahead))
            ebb_uses_add(&kept, ebb_stream_bit(entry), at);
    }
    *uses = kept;
}

void ebb_uses_merge(const ebb_timeline *t, ebb_uses *uses, const ebb_uses *others) {
    for (size_t i = 0; i < EBB_USE_GROUPS && others->groups[i].streams; i++) {
        if (uses->groups[EBB_USE_GROUPS - 1].streams)
            drop_unblocked(t, uses);
        ebb_uses_add(uses, others->groups[i].streams, others->groups[i].at);
    }
}

uint64_t ebb_uses_latest(const ebb_uses *uses, uint32_t entry) {
    uint64_t at = 0;
    for (size_t i = 0; i < EBB_USE_GROUPS; i++)
        if (uses->groups[i].streams & ebb_stream_bit(entry))
            at = EBB_MAX(at, uses->groups[i].at);
    return at;
}

static size_t width(const ebb_timeline *t) {
    return EBB_MIN(t->streams.count, EBB_STREAM_BITS);
}

static size_t bit_of(const ebb_timeline *t, const ebb_stream *stream) {
    return (size_t)(stream - t->streams.at) % EBB_STREAM_BITS;
}

static void join(const ebb_timeline *t, ebb_blockers *blockers, const ebb_blockers *others) {
    for (size_t i = 0; i < width(t); i++)
        blockers->at[i] = EBB_MAX(blockers->at[i], others->at[i]);
}

static bool covers(const ebb_timeline *t, const ebb_blockers *some, const ebb_blockers *others) {
    for (size_t i = 0; t->blocked && i < width(t); i++)
        if (others->at[i] > t->ended.at[i] && others->at[i] > some->at[i])
            return false;
    return true;
}

bool ebb_timeline_is_behind(const ebb_timeline *t, const ebb_stream *waiter,
                            const ebb_blockers *blockers) {
    return covers(t, waiter ? &waiter->behind : &t->ended, blockers);
}

bool ebb_timeline_is_overdue(const ebb_timeline *t, const ebb_mark *mark) {
    EBB_EACH (stream, t->streams) {
        const ebb_mark *oldest = stream->marks.count ? stream->marks.at[0] : NULL;
        if (oldest && oldest->overdue && !covers(t, &t->ended, &oldest->behind) &&
            covers(t, &mark->behind, &oldest->behind))
            return true;
    }
    return false;
}

/* It can now wait for more. If it stopped short of something, it catches up again. */
static void widen_reach(ebb_stream *stream) {
    if (stream->followed_all_at < stream->caught_up_at)
        stream->caught_up_at = 0;
}

static void note_ended(ebb_timeline *t, const ebb_blockers *blockers) {
    if (!covers(t, &t->ended, blockers))
        EBB_EACH (stream, t->streams)
            widen_reach(stream);
    join(t, &t->ended, blockers);
    t->blocked = !ebb_timeline_is_behind(t, NULL, &t->queued);
}

static bool is_blocking(ebb_stream_key key) {
    unsigned flags = CU_STREAM_DEFAULT;
    if (key.handle == CU_STREAM_LEGACY)
        return false;
    if (key.handle != CU_STREAM_PER_THREAD)
        ebb_cu.cuStreamGetFlags(key.handle, &flags);
    return !(flags & CU_STREAM_NON_BLOCKING);
}

uint32_t ebb_timeline_add(ebb_timeline *t, ebb_stream_key key, bool ours) {
    uint32_t entry = 0;
    while (entry < t->streams.count && t->streams.at[entry].key.context)
        entry++;
    if (entry == t->streams.count)
        EBB_PUSH(t->streams, {0});
    t->streams.at[entry] = (ebb_stream){key, t->numbered, .ended_through = t->clock++,
                                        .blocking = !ours && is_blocking(key)};
    t->numbered += !ours;
    t->program_streams += !ours;
    return entry;
}

static void pass_marks(ebb_stream *stream, size_t count) {
    for (size_t i = 0; i < count; i++)
        EBB_PUSH(stream->spare, stream->marks.at[i]);
    stream->marks.count -= count;
    if (count)
        memmove(stream->marks.at, stream->marks.at + count,
                stream->marks.count * sizeof(ebb_mark *));
}

void ebb_timeline_forget(ebb_timeline *t, ebb_stream *stream, bool ours) {
    if (!stream->key.context)
        return;
    pass_marks(stream, stream->marks.count);
    EBB_EACH (mark, stream->spare) {
        if ((*mark)->event)
            ebb_cu.cuEventDestroy((*mark)->event);
        free(*mark);
    }
    free(stream->marks.at);
    free(stream->spare.at);
    note_ended(t, &stream->behind);
    t->program_streams -= !ours;
    *stream = (ebb_stream){0};
}

void ebb_timeline_pass(ebb_timeline *t, ebb_stream *stream) {
    const ebb_mark *mark = stream->marks.at[0];
    stream->ended_through = EBB_MAX(stream->ended_through, mark->through);
    if (mark->exact)
        note_ended(t, &mark->behind);
    pass_marks(stream, 1);
}

static uint64_t queued_through(const ebb_timeline *t, const ebb_stream *stream) {
    return stream->open_ops ? stream->opened_at - 1 : t->clock;
}

void ebb_timeline_pass_all(ebb_timeline *t) {
    EBB_EACH (stream, t->streams) {
        pass_marks(stream, stream->marks.count);
        stream->ended_through = EBB_MAX(stream->ended_through, queued_through(t, stream));
        stream->busy = stream->open_ops && stream->key.handle;
        stream->stuck = false;
    }
    note_ended(t, &t->queued);
    t->clock++;
}

bool ebb_timeline_poll(ebb_timeline *t, ebb_stream *stream) {
    const ebb_mark *mark = stream->marks.at[0];
    if (!mark->recorded || ebb_cu.cuEventQuery(mark->event) != CUDA_SUCCESS)
        return false;
    ebb_timeline_pass(t, stream);
    return true;
}

static ebb_mark *last_mark(const ebb_stream *stream) {
    return stream->marks.count ? stream->marks.at[stream->marks.count - 1] : NULL;
}

static ebb_mark *add_mark(ebb_timeline *t, ebb_stream *stream) {
    while (stream->marks.count >= MARKS_KEPT_UNASKED && ebb_timeline_poll(t, stream))
        continue;
    ebb_mark *mark =
        stream->spare.count ? stream->spare.at[--stream->spare.count] : EBB_NEW(ebb_mark, 1);
    mark->overdue = mark->fixed = false;
    mark->behind = stream->behind;
    EBB_PUSH(stream->marks, mark);
    stream->changed = false;
    return mark;
}

/* Another thread's own stream cannot be named, but the legacy stream follows it. */
static bool record(const ebb_stream *stream, ebb_mark *mark) {
    bool nameless = stream->key.thread && stream->key.thread != own_thread;
    if (!mark->event && !EBB_CU(cuEventCreate, &mark->event, CU_EVENT_DISABLE_TIMING))
        mark->event = NULL;
    return mark->event &&
           EBB_CU(cuEventRecord, mark->event, nameless ? CU_STREAM_LEGACY : stream->key.handle);
}

ebb_mark *ebb_timeline_mark(ebb_timeline *t, ebb_stream *stream) {
    if (!stream->busy)
        return last_mark(stream);
    ebb_visit visit = ebb_driver_enter(stream->key.context);
    ebb_mark *mark = last_mark(stream);
    if (!mark || mark->fixed || stream->changed)
        mark = add_mark(t, stream);
    mark->exact = !atomic_load(&t->launching[bit_of(t, stream)]);
    mark->recorded = stream->key.handle && record(stream, mark);
    mark->through = queued_through(t, stream);
    mark->made_at = ++t->clock;
    ebb_driver_leave(visit);
    return mark;
}

ebb_mark *ebb_timeline_seal(ebb_timeline *t, ebb_stream *stream) {
    ebb_mark *mark = ebb_timeline_mark(t, stream);
    stream->busy &= stream->open_ops > 0;
    return mark;
}

static bool take_turns(const ebb_stream *a, const ebb_stream *b) {
    return a->key.context == b->key.context &&
           ((a->key.handle == CU_STREAM_LEGACY && b->blocking) ||
            (b->key.handle == CU_STREAM_LEGACY && a->blocking));
}

static void gain(ebb_timeline *t, ebb_stream *stream, const ebb_blockers *blockers) {
    join(t, &stream->behind, blockers);
    stream->changed = stream->after_blocker = stream->busy = true;
    widen_reach(stream);
}

/* A mark on a stream that takes turns with this one would land behind the blockers too. */
static void seal_for_blockers(ebb_timeline *t, ebb_stream *stream) {
    ebb_timeline_seal(t, stream);
    EBB_EACH (other, t->streams)
        if (take_turns(stream, other))
            ebb_timeline_seal(t, other);
}

static void pass_on_blockers(ebb_timeline *t, const ebb_stream *stream) {
    EBB_EACH (other, t->streams)
        if (other->busy && take_turns(stream, other))
            gain(t, other, &stream->behind);
}

void ebb_timeline_follow(ebb_timeline *t, ebb_stream *stream, const ebb_blockers *blockers) {
    if (ebb_timeline_is_behind(t, stream, blockers))
        return;
    ebb_blockers gained = *blockers; /* they may be those of a mark that sealing uses again */
    seal_for_blockers(t, stream);
    gain(t, stream, &gained);
    pass_on_blockers(t, stream);
}

void ebb_timeline_resume(ebb_timeline *t, ebb_stream *stream) {
    if (t->blocked && !stream->busy)
        EBB_EACH (other, t->streams)
            if (take_turns(stream, other))
                ebb_timeline_follow(t, stream, &other->behind);
    stream->busy = true;
}

void ebb_timeline_suspect(const ebb_timeline *t, ebb_stream *stream) {
    if (stream->busy || stream->guest || !stream->key.handle)
        return;
    EBB_EACH (other, t->streams)
        if (take_turns(stream, other) && !ebb_timeline_is_behind(t, stream, &other->behind))
            return;
    stream->busy = true;
}

/* Work that some waiter has been told it can follow is never merged with a later blocker. */
void ebb_timeline_block(ebb_timeline *t, ebb_stream *stream, bool merging) {
    size_t bit = bit_of(t, stream);
    if (!merging || !stream->changed || stream->behind.at[bit] <= t->ended.at[bit])
        seal_for_blockers(t, stream);
    if (!ebb_any_blocker)
        ebb_any_blocker = true;
    ebb_timeline_resume(t, stream);
    stream->behind.at[bit] = t->queued.at[bit] = ++t->clock;
    stream->changed = t->blocked = true;
    stream->collectives.after = 0;
    if (merging)
        return;
    stream->after_blocker = true;
    if (t->streams.count > EBB_STREAM_BITS) /* it stands for those of others with its bit */
        widen_reach(stream);
    pass_on_blockers(t, stream);
}

void ebb_timeline_mark_blockers_end(ebb_timeline *t, ebb_stream *stream) {
    ebb_mark *mark =
        ebb_timeline_is_behind(t, NULL, &stream->behind) ? NULL : ebb_timeline_mark(t, stream);
    if (mark)
        mark->fixed = true;
}

const ebb_blockers *ebb_timeline_ahead_of(const ebb_stream *stream, uint64_t at) {
    if (at <= stream->ended_through)
        return NULL;
    if (stream->marks.count && (at <= last_mark(stream)->through || !stream->busy)) {
        size_t i = stream->marks.count - 1;
        while (i && at <= stream->marks.at[i - 1]->through)
            i--;
        return &stream->marks.at[i]->behind;
    }
    return stream->busy ? &stream->behind : NULL;
}

ebb_mark *ebb_timeline_safe_mark(ebb_timeline *t, const ebb_stream *waiter, ebb_stream *stream) {
    if (ebb_timeline_is_behind(t, waiter, &stream->behind))
        return ebb_timeline_mark(t, stream);
    for (size_t i = stream->marks.count; i-- > 0;)
        if (ebb_timeline_is_behind(t, waiter, &stream->marks.at[i]->behind))
            return stream->marks.at[i];
    return NULL;
}
