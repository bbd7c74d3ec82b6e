/* Does for a recording's events what a session does for a program's. See protocol/dry_run.h. */
#include "protocol/dry_run.h"
#include "lib/dry_run/no_memory.h"
#include "lib/recompute/capture.h"
#include "lib/recompute/guard.h"
#include "lib/recompute/planned.h"

EBB_API ebb_dry_run_call ebb_dry_run;

/* Without marks, the set-up may look like one more step. */
enum { UNMARKED_WARM_UP = 2 };

typedef struct {
    ebb_open_op op;
    uint32_t depth;
} dry_thread;

typedef struct {
    ebb_no_memory memory;
    EBB_VEC(void *) blocks; /* NULL for one that has no address */
    dry_thread *threads;
    EBB_VEC(ebb_access) accesses;
    uint64_t steps, steps_on_plan; /* as last counted */
    uint64_t warm_up_steps;        /* that no plan could hold */
    uint64_t paged_bytes,
        expected_bytes; /* the count when the step began, and if it has no surprise */
} dry_session;

static ebb_access access_of(const dry_session *s, const ebb_dry_event *event) {
    ebb_mode writing = event->flag ? EBB_SIDE_EFFECT : EBB_WRITE;
    return (ebb_access){s->blocks.at[event->block],
                        event->kind == EBB_EVENT_READ ? EBB_READ : writing};
}

/* Lists the accesses from this event on, and returns how many events that is. */
static size_t list_accesses(dry_session *s, const ebb_dry_event *first, const ebb_dry_event *end) {
    const ebb_dry_event *event = first;
    s->accesses.count = 0;
    for (; event < end && event->thread == first[-1].thread &&
           (event->kind == EBB_EVENT_READ || event->kind == EBB_EVENT_WRITE);
         event++)
        EBB_PUSH(s->accesses, access_of(s, event));
    return (size_t)(event - first);
}

static void allocate(dry_session *s, ebb_open_op *op, uint64_t size_bytes) {
    ebb_recompute *rc = &s->memory.recompute;
    if (size_bytes && !op->open)
        ebb_recompute_before_alloc(rc, size_bytes);
    void *block = size_bytes ? ebb_runtime_alloc(rc->runtime, op, size_bytes) : NULL;
    ebb_capture_alloc(rc, op, block);
    EBB_PUSH(s->blocks, block);
}

static void begin_op(dry_session *s, ebb_open_op *op, uint64_t name_hash) {
    ebb_recompute *rc = &s->memory.recompute;
    op->operands = (ebb_operands){s->accesses.at, s->accesses.count};
    ebb_recompute_before_op(rc, op, name_hash);
    ebb_recompute_guard(rc, op, s->accesses.at, s->accesses.count);
    ebb_runtime_op_begin(rc->runtime, op, name_hash, s->accesses.at, s->accesses.count);
}

static int replay_nothing(void *context) {
    (void)context;
    return 0;
}

static void end_op(dry_session *s, ebb_open_op *op, bool has_recipe) {
    ebb_recompute *rc = &s->memory.recompute;
    if (has_recipe)
        ebb_capture_recipe(rc, op, &(ebb_recipe){.replay = replay_nothing}, 0);
    ebb_capture_op_end(rc, op);
    ebb_runtime_op_end(rc->runtime, op);
}

static void add_access(dry_session *s, ebb_open_op *op, const ebb_dry_event *event) {
    ebb_recompute *rc = &s->memory.recompute;
    ebb_access access = access_of(s, event);
    ebb_recompute_guard(rc, op->open ? op : NULL, &access, 1);
    if (op->open)
        ebb_runtime_access(rc->runtime, op, &access, 1);
}

/* Returns how many of the following events it has used too. */
static size_t pass_event(dry_session *s, const ebb_dry_event *event, const ebb_dry_event *end) {
    ebb_recompute *rc = &s->memory.recompute;
    dry_thread *t = &s->threads[event->thread];
    if (event->kind == EBB_EVENT_ALLOC) {
        allocate(s, &t->op, event->value);
    } else if (event->kind == EBB_EVENT_FREE) {
        void *block = s->blocks.at[event->block];
        if (block && !ebb_recompute_keeps(rc, block))
            ebb_runtime_release(rc->runtime, block);
    } else if (event->kind == EBB_EVENT_OP) {
        if (t->depth++)
            return 0;
        size_t count = list_accesses(s, event + 1, end);
        begin_op(s, &t->op, event->value);
        return count;
    } else if (event->kind == EBB_EVENT_OP_END) {
        if (t->depth && !--t->depth)
            end_op(s, &t->op, event->flag);
    } else if (event->kind == EBB_EVENT_STEP) {
        ebb_recompute_before_step(rc);
        ebb_runtime_step(rc->runtime);
    } else {
        add_access(s, &t->op, event);
    }
    return 0;
}

/* On the CPU the pager copies ahead what the plan swaps, so that costs no more than planned. */
static uint64_t expected_paged_bytes(const ebb_no_memory *memory) {
    const ebb_worker *w = memory->runtime.workers.at[0];
    return w->step_paged_bytes + (memory->backend.remaps ? 2 * w->executor.sent_out_bytes : 0);
}

static void count_step(dry_session *s, ebb_dry_result *result) {
    const ebb_run_stats *stats = &s->memory.stats;
    bool on_plan = stats->steps_on_plan > s->steps_on_plan;
    uint64_t bytes = stats->paged_bytes -
                     EBB_MIN(stats->paged_bytes, on_plan ? s->expected_bytes : s->paged_bytes);
    if (on_plan || s->steps >= s->warm_up_steps) {
        result->steps++;
        result->steps_on_plan += on_plan;
        result->paged_on_plan_bytes += on_plan && s->steps_on_plan ? bytes : 0;
        result->paged_off_plan_bytes += on_plan ? 0 : bytes;
    }
    s->steps = ebb_run_stats_steps(stats);
    s->steps_on_plan = stats->steps_on_plan;
    s->paged_bytes = stats->paged_bytes;
}

void ebb_dry_run(const ebb_compiled_plan *plan, const ebb_dry_event *events, size_t count,
                 ebb_dry_result *result) {
    dry_session *s = EBB_NEW(dry_session, 1);
    s->threads = EBB_NEW(dry_thread, UINT16_MAX + 1);
    ebb_no_memory_open(&s->memory, plan);
    *result = (ebb_dry_result){0};
    s->warm_up_steps =
        plan->boundary == EBB_BEGINS_AT_MARK ? plan->marks_per_cycle : UNMARKED_WARM_UP;
    for (const ebb_dry_event *event = events; event < events + count; event++) {
        s->expected_bytes = expected_paged_bytes(&s->memory);
        event += pass_event(s, event, events + count);
        if (ebb_run_stats_steps(&s->memory.stats) != s->steps)
            count_step(s, result);
    }
    ebb_no_memory_close(&s->memory);
    free(s->blocks.at);
    free(s->threads);
    free(s->accesses.at);
    free(s);
}
