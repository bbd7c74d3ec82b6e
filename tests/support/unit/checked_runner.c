#include "checked_runner.h"

#include "suites.h"

#include <string.h>

enum { SAMPLE_STRIDE = 504, FIRST_EXTRA = MAX_VARIABLES - 8 };

/* Checks the variable's pattern, if it has one, and writes a new one. The pattern differs with the
 * version and the place. */
static void use(checked_runner *p, variable *v) {
    if (!v->bytes)
        return;
    uint64_t old = v->version, fresh = v->version = ebb_mix(++p->versions) | 1, wrong = 0;
    uint64_t *words = (uint64_t *)v->bytes, count = v->size_bytes / sizeof *words;
    uint64_t stride = p->every_byte ? 1 : SAMPLE_STRIDE / sizeof *words;
    for (uint64_t i = 0; i < count; i += stride) {
        wrong |= words[i] ^ old * (i + 1);
        words[i] = fresh * (i + 1);
    }
    uint64_t tail = count * sizeof *words;
    if (!p->every_byte && count > 1 && (count - 1) % stride)
        tail -= sizeof *words;
    for (uint64_t at = tail; at < v->size_bytes; at++) {
        wrong |= v->bytes[at] ^ (uint8_t)ebb_mix(old + at);
        v->bytes[at] = (uint8_t)ebb_mix(fresh + at);
    }
    EXPECT(!old || !wrong);
}

/* A size of 0 only frees. */
static void bind(checked_runner *p, ebb_open_op *op, variable *v, uint64_t size_bytes) {
    unsigned char *old = v->bytes;
    *v = (variable){size_bytes ? ebb_runtime_alloc(&p->runtime, op, size_bytes) : NULL, size_bytes,
                    0};
    EXPECT(v->bytes || !size_bytes || p->may_run_out);
    EXPECT((uintptr_t)v->bytes % EBB_ALIGNMENT == 0);
    use(p, v);
    if (old)
        EXPECT(ebb_runtime_release(&p->runtime, old));
}

static void begin(checked_runner *p, ebb_open_op *op, const char *name, const uint32_t *variables) {
    ebb_access accesses[MAX_OPERANDS];
    size_t count = 0;
    for (; variables[count] != EBB_NONE; count++) {
        const variable *v = &p->variables[variables[count]];
        accesses[count] =
            (ebb_access){v->bytes ? v->bytes + below(&p->random, v->size_bytes) : NULL, EBB_WRITE};
    }
    op->operands = (ebb_operands){accesses, count};
    ebb_runtime_op_begin(&p->runtime, op, ebb_hash_text(name, EBB_NAME_BYTES), accesses, count);
    for (size_t i = 0; i < count; i++)
        use(p, &p->variables[variables[i]]);
}

static uint32_t some_bound_variable(checked_runner *p) {
    uint32_t index = below(&p->random, MAX_VARIABLES);
    for (int tries = 0; tries < 20 && !p->variables[index].bytes; tries++)
        index = below(&p->random, MAX_VARIABLES);
    return index;
}

static void end_other_op(checked_runner *p) {
    use(p, &p->variables[p->other_variable]);
    ebb_runtime_op_end(&p->runtime, &p->other_op);
}

static void end_op(checked_runner *p) {
    for (const uint32_t *index = p->operands; *index != EBB_NONE; index++)
        use(p, &p->variables[*index]);
    ebb_runtime_op_end(&p->runtime, &p->op);
}

/* Returns whether to go on with the instruction, whose size it may change. */
static bool deviate(checked_runner *p, instruction *next) {
    variable *extra = &p->variables[FIRST_EXTRA + below(&p->random, MAX_VARIABLES - FIRST_EXTRA)];
    switch (below(&p->random, 8)) {
    case 0: /* an unplanned block, often a small one */
        bind(p, &p->op, extra, below(&p->random, below(&p->random, 2) ? 100 : 300000));
        return true;
    case 1: /* a block that lives too long */
        if (next->what == DROP && next->variables[0] != p->other_variable &&
            extra != &p->variables[p->other_variable]) {
            bind(p, &p->op, extra, 0);
            *extra = p->variables[next->variables[0]];
            p->variables[next->variables[0]].bytes = NULL;
        }
        return true;
    case 2: /* one that dies too soon */
        bind(p, &p->op, &p->variables[some_bound_variable(p)], 0);
        return true;
    case 3:
        next->size_bytes = next->size_bytes ? 1 + below(&p->random, 2 * next->size_bytes) : 0;
        return true;
    case 4:
        return next->what == BEGIN || next->what == END;
    case 5:
        ebb_runtime_step(&p->runtime);
        return true;
    default: /* another thread's op, which may stay open for a while */
        if (p->other_op.open)
            end_other_op(p);
        p->other_variable = some_bound_variable(p);
        begin(p, &p->other_op, below(&p->random, 4) ? "log" : "forward",
              (uint32_t[]){p->other_variable, EBB_NONE});
        return true;
    }
}

static void run_instruction(checked_runner *p, instruction next) {
    if (p->deviate_one_in && below(&p->random, p->deviate_one_in) == 0 && !deviate(p, &next))
        return;
    if (p->hidden && below(&p->random, 4) == 0)
        use(p, &p->variables[some_bound_variable(p)]);
    if (p->other_op.open && (below(&p->random, 6) == 0 ||
                             (next.what < BEGIN && next.variables[0] == p->other_variable)))
        end_other_op(p);
    if (next.what == BEGIN)
        begin(p, &p->op, next.name, memcpy(p->operands, next.variables, sizeof p->operands));
    else if (next.what == END)
        end_op(p);
    else if (next.what == BIND && p->shrink)
        bind(p, &p->op, &p->variables[next.variables[0]],
             ebb_divide_up(next.size_bytes, p->shrink));
    else if (next.what != BIND_ONCE || !p->variables[next.variables[0]].bytes)
        bind(p, &p->op, &p->variables[next.variables[0]], next.size_bytes);
}

void runner_run(checked_runner *p, const program *code, int steps) {
    for (int step = 0; step < steps; step++) {
        EBB_EACH (next, code->step)
            run_instruction(p, *next);
        if (p->other_op.open && below(&p->random, 4))
            end_other_op(p);
        const ebb_worker *w = p->runtime.workers.at[0];
        bool outgrown = w->on_plan && ebb_executor_is_outgrown(&w->executor);
        uint64_t steps_on_plan = p->stats.steps_on_plan;
        if (code->marked)
            ebb_runtime_step(&p->runtime);
        p->outgrown_steps += outgrown && p->stats.steps_on_plan > steps_on_plan;
    }
    if (p->other_op.open)
        end_other_op(p);
}

void runner_open(checked_runner *p, ebb_backend *backend, const ebb_compiled_plan *compiled,
                 uint64_t budget_bytes, uint64_t seed) {
    *p = (checked_runner){.random = seed};
    ebb_runtime_init(&p->runtime, backend, compiled, budget_bytes, &p->stats);
}

void runner_close(checked_runner *p) {
    for (uint32_t i = 0; i < MAX_VARIABLES; i++) {
        begin(p, &p->op, "check", (uint32_t[]){i, EBB_NONE});
        ebb_runtime_op_end(&p->runtime, &p->op);
        bind(p, &p->op, &p->variables[i], 0);
    }
    ebb_runtime *r = &p->runtime;
    ebb_runtime_set_plan(r, NULL);
    size_t mapped = 0;
    EBB_EACH (page, r->pager.pages) {
        EXPECT(!page->users && page->frame != EBB_SLOW && page->slot == EBB_NONE);
        mapped += page->frame != EBB_UNMAPPED;
    }
    EXPECT(mapped + r->pager.free_frames.count == r->pager.frames.count);
    EXPECT(r->heap.unused.count == r->heap.blocks.count && !r->workers.at[0]->open_unplanned_ops);
    ebb_pair last_gap;
    EXPECT(ebb_tree_floor(&r->heap.gaps.by_offset, (ebb_pair){UINT64_MAX, 0}, &last_gap) &&
           last_gap.first <=
               r->heap.page_bytes + ebb_round_up(r->heap.packed_bytes, r->heap.page_bytes));
    ebb_runtime_free(r);
}
