#include "replaying_runner.h"

#include "lib/recompute/bans.h"
#include "lib/recompute/capture.h"
#include "lib/recompute/guard.h"
#include "lib/recompute/planned.h"
#include "lib/recompute/replay.h"
#include "suites.h"

#include <string.h>

enum { WORD_STRIDE = 128, MOST_SKIPPED = 12 };

/* One call of an op: its recipe. */
typedef struct {
    replaying_runner *runner;
    tensor sources[MAX_SOURCES], updated, results[MAX_RESULTS];
    uint64_t temporary_bytes;
    uint64_t salt; /* as a generator's state */
    bool preallocated;
} op_call;

static size_t word_count(const tensor *t) {
    return t->size_bytes / sizeof *t->words;
}

static void fill(const tensor *t, uint64_t *words, uint64_t contents) {
    for (size_t i = 0; i < word_count(t); i += WORD_STRIDE)
        words[i] = contents + i;
    words[word_count(t) - 1] = contents + word_count(t) - 1;
}

/* Any wrong word gives other contents. */
static uint64_t contents_of(const tensor *t, const uint64_t *words) {
    uint64_t differences = (words[word_count(t) - 1] - (word_count(t) - 1)) ^ words[0];
    for (size_t i = 0; i < word_count(t); i += WORD_STRIDE)
        differences |= (words[i] - i) ^ words[0];
    return words[0] ^ differences;
}

static void verify(const tensor *t) {
    EXPECT(!t->words || contents_of(t, t->words) == t->contents);
}

static bool strays(replaying_runner *p) {
    return p->stray_one_in && below(&p->random, p->stray_one_in) == 0;
}

/* These four do what a session does. */

static void *allocate(replaying_runner *p, uint64_t size_bytes) {
    void *block = ebb_replaying ? ebb_replay_alloc(&p->recompute, size_bytes) : NULL;
    if (block)
        return block;
    if (!p->op.open)
        ebb_recompute_before_alloc(&p->recompute, size_bytes);
    EXPECT(block = ebb_runtime_alloc(&p->runtime, &p->op, size_bytes));
    ebb_capture_alloc(&p->recompute, &p->op, block);
    return block;
}

static void release(replaying_runner *p, void *block) {
    EXPECT(!block || ebb_recompute_keeps(&p->recompute, block) ||
           ebb_runtime_release(&p->runtime, block));
}

static void begin_op(replaying_runner *p, ebb_open_op *op, const char *name,
                     const ebb_access *accesses, size_t count) {
    uint64_t name_hash = ebb_hash_text(name, EBB_NAME_BYTES);
    op->operands = (ebb_operands){accesses, count};
    ebb_recompute_before_op(&p->recompute, op, name_hash);
    ebb_recompute_guard(&p->recompute, op, accesses, count);
    ebb_runtime_op_begin(&p->runtime, op, name_hash, accesses, count);
}

static void add_access(replaying_runner *p, ebb_access access) {
    ebb_recompute_guard(&p->recompute, &p->op, &access, 1);
    ebb_runtime_access(&p->runtime, &p->op, &access, 1);
}

static void free_tensor(replaying_runner *p, uint32_t number) {
    void *block = p->tensors[number].words;
    p->tensors[number] = (tensor){0};
    release(p, block);
}

static uint64_t *place_of(const op_call *call, const tensor *t) {
    return ebb_replaying ? ebb_replay_translate(&call->runner->recompute, t->words) : t->words;
}

/* The op's body, for the program and for a replay. */
static void compute(op_call *call, uint64_t salt) {
    replaying_runner *p = call->runner;
    tensor temporary = {call->temporary_bytes ? allocate(p, call->temporary_bytes) : NULL,
                        .size_bytes = call->temporary_bytes};
    uint64_t *results[MAX_RESULTS] = {0}, contents = salt;
    for (int i = 0; i < MAX_RESULTS && call->results[i].size_bytes; i++) {
        tensor *result = &call->results[i];
        results[i] = call->preallocated ? place_of(call, result) : allocate(p, result->size_bytes);
        EXPECT(!ebb_replaying || results[i] == place_of(call, result));
        if (!ebb_replaying && !call->preallocated)
            add_access(p, (ebb_access){result->words = results[i], EBB_WRITE});
        fill(result, results[i], 0); /* which would spoil a source in the same place */
    }
    if (temporary.words)
        fill(&temporary, temporary.words, 1);
    for (const tensor *source = call->sources; source < call->sources + MAX_SOURCES; source++)
        if (source->words)
            contents = ebb_mix(contents + contents_of(source, place_of(call, source)));
    if (call->updated.words) {
        uint64_t *words = place_of(call, &call->updated);
        fill(&call->updated, words, ebb_mix(contents + contents_of(&call->updated, words)));
    }
    for (int i = 0; i < MAX_RESULTS && results[i]; i++)
        fill(&call->results[i], results[i], ebb_mix(contents + i));
    EXPECT(!temporary.words || contents_of(&temporary, temporary.words) == 1);
    if (!ebb_replaying || !ebb_replay_free(&p->recompute, temporary.words))
        release(p, temporary.words);
}

static int replay(void *context) {
    op_call *call = context;
    if (call->runner->quality == RECIPES_FAIL)
        return 1;
    compute(call, call->salt + (call->runner->quality == RECIPES_DIFFER));
    return 0;
}

static void release_recipe(void *context) {
    ((op_call *)context)->runner->live_recipes--;
    free(context);
}

static tensor tensor_at(const replaying_runner *p, uint32_t number) {
    return number == EBB_NONE ? (tensor){0} : p->tensors[number];
}

static bool is_in_use(const replaying_runner *p, uint32_t number) {
    const tensor_op *op = p->running;
    bool used =
        (p->other_op.open && number == p->other_tensor) || (number && number == p->hook_tensor);
    for (int i = 0; op && i < MAX_SOURCES; i++)
        used |= op->sources[i] == number;
    return used || (op && (op->updated == number || op->side_effect == number));
}

/* An allocated tensor from this number on that no open op is using, or EBB_NONE. */
static uint32_t any_tensor(replaying_runner *p, uint32_t first) {
    for (int attempt = 0; attempt < 50; attempt++) {
        uint32_t number = first + below(&p->random, TENSORS - first);
        if (p->tensors[number].words && !is_in_use(p, number))
            return number;
    }
    return EBB_NONE;
}

static void write_tensor(replaying_runner *p, tensor *t) {
    verify(t);
    fill(t, t->words, t->contents = ebb_random(&p->random));
}

static void end_other_op(replaying_runner *p) {
    if (!p->other_op.open)
        return;
    verify(&p->tensors[p->other_tensor]);
    ebb_capture_op_end(&p->recompute, &p->other_op);
    ebb_runtime_op_end(&p->runtime, &p->other_op);
}

/* As a hook does. */
static void stray_inside_op(replaying_runner *p) {
    uint32_t number = any_tensor(p, 0);
    if (number == EBB_NONE)
        return;
    bool writes = below(&p->random, 2);
    p->hook_tensor = number;
    add_access(p, (ebb_access){p->tensors[number].words, writes ? EBB_SIDE_EFFECT : EBB_READ});
    verify(&p->tensors[number]);
    if (writes)
        write_tensor(p, &p->tensors[number]);
    p->hook_tensor = 0;
}

static size_t list_accesses(replaying_runner *p, const op_call *call, tensor side_effect,
                            ebb_access *accesses) {
    size_t count = 0;
    for (int i = 0; i < MAX_SOURCES; i++)
        if (call->sources[i].words) /* anywhere in the block */
            accesses[count++] = (ebb_access){
                call->sources[i].words + below(&p->random, 2) * (word_count(&call->sources[i]) - 1),
                EBB_READ};
    for (int i = 0; i < MAX_RESULTS; i++)
        if (call->results[i].words)
            accesses[count++] = (ebb_access){call->results[i].words, EBB_WRITE};
    if (call->updated.words)
        accesses[count++] = (ebb_access){call->updated.words, EBB_READ_WRITE};
    if (side_effect.words)
        accesses[count++] = (ebb_access){side_effect.words, EBB_SIDE_EFFECT};
    return count;
}

static void offer_recipe(replaying_runner *p, const op_call *call) {
    if (!ebb_capture_wants_recipe(&p->recompute, &p->op))
        return;
    op_call *kept = memcpy(EBB_NEW(op_call, 1), call, sizeof *call);
    p->live_recipes++;
    ebb_capture_recipe(&p->recompute, &p->op, &(ebb_recipe){replay, release_recipe, kept}, 0);
}

static void run_op(replaying_runner *p, const tensor_op *op) {
    if (p->other_op.open && (op->updated == p->other_tensor || op->side_effect == p->other_tensor))
        end_other_op(p);
    p->running = op;
    op_call call = {p, .temporary_bytes = op->temporary_bytes, .salt = ebb_random(&p->random),
                    .preallocated = op->preallocates};
    for (int i = 0; i < MAX_RESULTS && op->results[i] != EBB_NONE; i++) {
        uint64_t size_bytes = op->result_bytes[i] / EBB_MAX(p->shrink, 1);
        if (p->grow_one_in && below(&p->random, p->grow_one_in) == 0)
            size_bytes = size_bytes / 4 + below(&p->random, size_bytes * 11 / 4);
        call.results[i].size_bytes = ebb_round_up(size_bytes, 8);
        call.results[i].words = op->preallocates ? allocate(p, call.results[i].size_bytes) : NULL;
    }
    for (int i = 0; i < MAX_SOURCES; i++)
        call.sources[i] = tensor_at(p, op->sources[i]);
    call.updated = tensor_at(p, op->updated);
    ebb_access accesses[MAX_SOURCES + MAX_RESULTS + 2];
    begin_op(p, &p->op, op->name, accesses,
             list_accesses(p, &call, tensor_at(p, op->side_effect), accesses));
    if (strays(p))
        stray_inside_op(p);
    for (int i = 0; i < MAX_SOURCES; i++)
        verify(&call.sources[i]);
    verify(&call.updated);
    compute(&call, call.salt);
    if (op->side_effect != EBB_NONE)
        write_tensor(p, &p->tensors[op->side_effect]);
    if (call.updated.words)
        p->tensors[op->updated].contents = contents_of(&call.updated, call.updated.words);
    for (tensor *result = call.results; result < call.results + MAX_RESULTS; result++)
        result->contents = result->words ? contents_of(result, result->words) : 0;
    if (op->replayable && !strays(p))
        offer_recipe(p, &call);
    ebb_capture_op_end(&p->recompute, &p->op);
    ebb_runtime_op_end(&p->runtime, &p->op);
    p->running = NULL;
    for (int i = 0; i < MAX_RESULTS && op->results[i] != EBB_NONE; i++) {
        if (is_in_use(p, op->results[i]))
            end_other_op(p);
        free_tensor(p, op->results[i]);
        p->tensors[op->results[i]] = call.results[i];
    }
}

static void mark_step(replaying_runner *p) {
    ebb_recompute_before_step(&p->recompute);
    ebb_runtime_step(&p->runtime);
}

static void read_tensor(replaying_runner *p, uint32_t number) {
    tensor_op op = op_on_nothing("stray");
    op.sources[0] = number;
    run_op(p, &op);
}

/* As ebb_lend does: from now on its op's writes go unreported. */
static void expose(replaying_runner *p, tensor *t) {
    ebb_recompute_guard(&p->recompute, NULL, &(ebb_access){t->words, EBB_READ_WRITE}, 1);
    ebb_runtime_forbid_swap(&p->runtime, t->words);
    t->exposed = true;
}

/* Returns whether to leave out the next op or free. */
static bool stray_between_ops(replaying_runner *p, const replayable_program *code) {
    const ebb_compiled_plan *plan = p->runtime.plan;
    uint32_t number = any_tensor(p, below(&p->random, 4) ? PERSISTENT_TENSORS : 0);
    tensor_op write = op_on_nothing("stray");
    write.updated = number;
    switch (number == EBB_NONE ? 0 : below(&p->random, 12)) {
    case 0:
        return true;
    case 1:
    case 2:
        read_tensor(p, number);
        break;
    case 3:
    case 4:
    case 5:
        run_op(p, &write);
        break;
    case 6:
        if (number >= PERSISTENT_TENSORS)
            free_tensor(p, number);
        break;
    case 7:
        end_other_op(p);
        begin_op(p, &p->other_op, "other", &(ebb_access){p->tensors[number].words, EBB_READ}, 1);
        p->other_tensor = number;
        break;
    case 8:
        if (number >= PERSISTENT_TENSORS)
            expose(p, &p->tensors[number]);
        break;
    case 9:
        if (code->marked)
            mark_step(p);
        break;
    case 10:
        ebb_runtime_set_plan(&p->runtime, plan);
        break;
    default:
        release(p, allocate(p, (uint64_t)TEST_PAGE << below(&p->random, 4)));
    }
    return false;
}

static void write_exposed(replaying_runner *p) {
    for (uint32_t number = 0; p->stray_one_in && number < TENSORS; number++)
        if (p->tensors[number].exposed && !is_in_use(p, number))
            write_tensor(p, &p->tensors[number]);
}

/* A step may end early, as by an exception. */
static void run_step(replaying_runner *p, const replayable_program *code) {
    size_t count = code->step.count;
    if (p->stray_one_in && below(&p->random, 8) == 0)
        count = below(&p->random, count);
    for (const tensor_op *op = code->step.at; op < code->step.at + count; op++) {
        if (strays(p) && stray_between_ops(p, code))
            continue;
        if (p->grow_one_in && strays(p)) { /* as an idle expert's */
            op += below(&p->random, EBB_MIN(code->step.at + count - op, MOST_SKIPPED));
            continue;
        }
        write_exposed(p);
        if (below(&p->random, 8) == 0 || (!op->name && is_in_use(p, op->updated)))
            end_other_op(p);
        if (op->name)
            run_op(p, op);
        else
            free_tensor(p, op->updated);
    }
    end_other_op(p);
    if (code->marked && (count == code->step.count || below(&p->random, 2)))
        mark_step(p);
}

void replaying_run(replaying_runner *p, const replayable_program *code, int steps) {
    while (steps--)
        run_step(p, code);
}

static void lock(ebb_recompute *rc) {
    (void)rc;
}

/* Another thread may free a block whenever the lock is let go. */
static void unlock(ebb_recompute *rc) {
    replaying_runner *p = rc->context;
    uint32_t number = p->running && strays(p) ? any_tensor(p, PERSISTENT_TENSORS) : EBB_NONE;
    if (number != EBB_NONE)
        free_tensor(p, number);
}

static ebb_open_op *begin_replay(ebb_recompute *rc, uint32_t stream) {
    (void)stream;
    replaying_runner *p = rc->context;
    p->interrupted_op = p->op;
    ebb_runtime_replay_begin(&p->runtime, &p->op);
    return &p->op;
}

static void end_replay(ebb_recompute *rc) {
    replaying_runner *p = rc->context;
    ebb_runtime_op_end(&p->runtime, &p->op);
    p->op = p->interrupted_op;
}

static void *alloc_for_replay(ebb_recompute *rc, uint64_t size_bytes) {
    return ebb_runtime_alloc(rc->runtime, &((replaying_runner *)rc->context)->op, size_bytes);
}

static bool restore(ebb_recompute *rc, void *block) {
    return ebb_runtime_restore(rc->runtime, &((replaying_runner *)rc->context)->op, block);
}

static void use(ebb_recompute *rc, const ebb_extent *blocks, size_t count) {
    ebb_runtime_use(rc->runtime, &((replaying_runner *)rc->context)->op, blocks, count);
}

static void free_block(ebb_recompute *rc, void *block) {
    EXPECT(ebb_runtime_release(rc->runtime, block));
}

static bool is_exposed(ebb_recompute *rc, ebb_extent block) {
    const replaying_runner *p = rc->context;
    for (const tensor *t = p->tensors; t < p->tensors + TENSORS; t++)
        if (t->exposed && t->words == ebb_recompute_address(rc, block.offset_bytes))
            return true;
    return false;
}

static void *save(ebb_recompute *rc, ebb_extent block) {
    replaying_runner *p = rc->context;
    if (strays(p))
        return NULL;
    p->live_copies++;
    return memcpy(ebb_calloc(1, block.size_bytes), ebb_recompute_address(rc, block.offset_bytes),
                  block.size_bytes);
}

/* The words that no op fills are left out. */
static bool check(ebb_recompute *rc, ebb_extent block, void *copy) {
    tensor t = {ebb_recompute_address(rc, block.offset_bytes), .size_bytes = block.size_bytes};
    bool same = contents_of(&t, t.words) == contents_of(&t, copy);
    memcpy(t.words, copy, block.size_bytes);
    return same;
}

static void discard(ebb_recompute *rc, void *copy) {
    ((replaying_runner *)rc->context)->live_copies--;
    free(copy);
}

/* Otherwise its bytes might happen to survive. */
static void dropping(ebb_recompute *rc, void *block) {
    memset(block, 0xdd,
           ebb_runtime_find_block(rc->runtime, ebb_recompute_offset(rc, block)).extent.size_bytes);
}

static void banned(ebb_recompute *rc) {
    replaying_runner *p = rc->context;
    EXPECT(p->quality != RECIPES_WORK || !strstr(p->stats.ban_reason, "differed"));
}

void replaying_lift_bans(replaying_runner *p) {
    ebb_map_free(&p->recompute.banned);
    ebb_map_put(&p->recompute.banned, 0, 1); /* keeps the first ban's warning out of the log */
    ebb_clear_blame(&p->recompute);
}

void replaying_open(replaying_runner *p, const replayable_program *code, ebb_backend *backend,
                    const ebb_compiled_plan *compiled, uint64_t seed) {
    static const ebb_recompute_hooks hooks = {
        lock,    unlock,  begin_replay,         end_replay,      alloc_for_replay,
        restore, use,     free_block,           is_exposed,      save,
        check,   discard, .dropping = dropping, .banned = banned};
    *p = (replaying_runner){.random = seed};
    ebb_runtime_init(&p->runtime, backend, compiled, 0, &p->stats);
    p->runtime.warn_above_bytes = UINT64_MAX;
    ebb_recompute_init(&p->recompute, &p->runtime, &hooks, p);
    replaying_lift_bans(p);
    for (tensor *t = p->tensors; t < p->tensors + PERSISTENT_TENSORS; t++) {
        t->size_bytes = code->persistent_bytes[t - p->tensors];
        t->words = allocate(p, t->size_bytes);
        fill(t, t->words, t->contents = ebb_random(&p->random));
    }
}

void replaying_close(replaying_runner *p) {
    p->stray_one_in = 0;
    for (uint32_t number = 0; number < TENSORS; number++)
        if (p->tensors[number].words) {
            read_tensor(p, number);
            free_tensor(p, number);
        }
    ebb_runtime_detach(&p->runtime, "the test is over");
    ebb_recompute_before_step(&p->recompute);
    EXPECT(!p->runtime.has_lineage && !p->live_recipes && !p->live_copies);
    EBB_EACH (block, p->runtime.heap.blocks)
        EXPECT(!block->size_bytes);
    ebb_recompute_free(&p->recompute);
    ebb_runtime_free(&p->runtime);
}
