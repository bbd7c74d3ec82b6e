/* Takes the place of the library's API for the PyTorch adapter, with no plan. It logs each op,
 * notices writes that an op has not declared, and replays any op on request, on copies of the
 * blocks as that op found them. tests/scripts/recipe_checker.py drives it.
 *
 * Once it is given a GPU's memory, it serves the CUDA API instead, and looks at no bytes. */
#include "ebbtide/cuda.h"

#include <malloc.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_BLOCKS = 1 << 14, MAX_OPS = 1 << 12, GPU_ALIGNMENT = 512, NUMBER_BYTES = 16 };

typedef struct {
    char *address;
    size_t size_bytes;
    bool escaped;
    uint64_t hash; /* as of the latest op's beginning or end */
} checked_block;

typedef struct {
    char *address;
    size_t size_bytes;
    int mode; /* all that it was named with */
    bool allocated, freed;
    char *before, *after; /* copies */
    char *place;          /* in a replay */
    bool given;
} checked_use;

typedef struct {
    const char *name;
    int offered, named_other_memory, has_recipe, undeclared_writes, use_count;
    checked_use *uses;
    ebb_recipe recipe;
} checked_op;

typedef enum { SAME, DIFFERS, FAILED, WROTE_ELSEWHERE } checked_outcome;

typedef struct {
    int on_new_thread;
    int reverses;          /* gives the op's allocations of a size in the opposite order */
    int withholds;         /* gives it none of them */
    int refuses;           /* has no memory at all */
    int extra_allocations; /* counts those that the op did not make */
    void (*on_alloc)(void);
} checked_replay_options;

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static checked_block blocks[MAX_BLOCKS];
static checked_op ops[MAX_OPS];
static int block_count, op_count;
static bool logging;
static int writes_outside_ops;
static char *gpu_free, *gpu_end; /* never reused */
static checked_replay_options options;
static _Thread_local checked_op *open_op, *replayed;
static _Thread_local int depth;

static char *filled(size_t size_bytes, int byte) {
    if (gpu_end) {
        char *block = gpu_free;
        gpu_free += (size_bytes / GPU_ALIGNMENT + 1) * GPU_ALIGNMENT;
        if (gpu_free > gpu_end)
            abort();
        return block;
    }
    void *memory = memalign(EBB_ALIGNMENT, size_bytes);
    if (!memory)
        abort();
    return memset(memory, byte, size_bytes);
}

static char *copy_of(const char *bytes, size_t size_bytes) {
    return gpu_end ? filled(0, 0) : memcpy(filled(size_bytes, 0), bytes, size_bytes);
}

static void discard(void *memory) {
    if (!gpu_end)
        free(memory);
}

static uint64_t hash_of(const checked_block *block) {
    uint64_t hash = 0;
    for (size_t at = 0; !gpu_end && at < block->size_bytes; at += sizeof hash) {
        uint64_t word = 0;
        size_t left = block->size_bytes - at;
        memcpy(&word, block->address + at, left < sizeof word ? left : sizeof word);
        hash = (hash ^ word ^ hash >> 29) * UINT64_C(0x9e3779b97f4a7c15);
    }
    return hash;
}

static bool is_within(const void *address, const char *begin, size_t size_bytes) {
    return (uintptr_t)address - (uintptr_t)begin < size_bytes;
}

static checked_block *block_at(const void *address) {
    for (int i = block_count - 1; i >= 0; i--)
        if (is_within(address, blocks[i].address, blocks[i].size_bytes))
            return &blocks[i];
    return NULL;
}

static checked_use *use_at(const checked_op *op, const void *address) {
    for (checked_use *use = op->uses; use < op->uses + op->use_count; use++)
        if (!use->freed && is_within(address, use->address, use->size_bytes))
            return use;
    return NULL;
}

static checked_use *add_use(checked_op *op, const checked_block *block) {
    op->uses = realloc(op->uses, (size_t)(op->use_count + 1) * sizeof *op->uses);
    if (!op->uses)
        abort();
    op->uses[op->use_count] =
        (checked_use){.address = block->address, .size_bytes = block->size_bytes};
    return &op->uses[op->use_count++];
}

/* How many blocks have changed since the last call, other than those that the op may write. Between
 * ops, torch writes the numbers that it wraps. */
static int count_changes(const checked_op *op) {
    int changes = 0;
    for (checked_block *block = blocks; block < blocks + block_count; block++) {
        const checked_use *use = op ? use_at(op, block->address) : NULL;
        uint64_t hash = hash_of(block);
        bool allowed = use ? use->allocated || use->mode & EBB_WRITE
                           : !op && block->size_bytes <= NUMBER_BYTES;
        changes += hash != block->hash && !allowed;
        block->hash = hash;
    }
    return changes;
}

static checked_block new_block(size_t size_bytes) {
    checked_block block = {.address = filled(size_bytes, 0x5a), .size_bytes = size_bytes};
    block.hash = logging ? hash_of(&block) : 0;
    pthread_mutex_lock(&mutex);
    if (block_count == MAX_BLOCKS)
        abort();
    blocks[block_count++] = block;
    pthread_mutex_unlock(&mutex);
    return block;
}

static void *replay_alloc(size_t size_bytes) {
    if (options.on_alloc)
        options.on_alloc();
    if (options.refuses)
        return NULL;
    for (int i = 0; !options.withholds && i < replayed->use_count; i++) {
        checked_use *use = &replayed->uses[options.reverses ? replayed->use_count - 1 - i : i];
        if (use->allocated && !use->given && use->size_bytes == size_bytes) {
            use->given = true;
            return use->place;
        }
    }
    options.extra_allocations++;
    return new_block(size_bytes).address;
}

void *ebb_alloc(size_t size_bytes) {
    if (replayed)
        return replay_alloc(size_bytes);
    checked_block block = new_block(size_bytes);
    if (open_op)
        add_use(open_op, &block)->allocated = true;
    return block.address;
}

void ebb_free(void *address) {
    for (int i = 0; replayed && i < replayed->use_count; i++)
        if (replayed->uses[i].place == address)
            return;
    checked_use *use = open_op ? use_at(open_op, address) : NULL;
    if (use)
        use->freed = true;
    pthread_mutex_lock(&mutex);
    checked_block *block = block_at(address);
    if (block)
        *block = blocks[--block_count];
    pthread_mutex_unlock(&mutex);
    discard(address);
}

static void name_block(checked_op *op, const ebb_access *access) {
    const checked_block *block = block_at(access->address);
    op->named_other_memory |= !block;
    if (!block)
        return;
    checked_use *use = use_at(op, access->address);
    if (!use) {
        use = add_use(op, block);
        use->before = copy_of(block->address, block->size_bytes);
    }
    use->mode |= (int)access->mode;
}

void ebb_op_begin(const char *name, const ebb_access *accesses, size_t count) {
    if (replayed)
        abort(); /* the adapter has seen its own replay */
    pthread_mutex_lock(&mutex);
    if (depth++ == 0 && logging) {
        if (op_count == MAX_OPS)
            abort();
        open_op = &ops[op_count++];
        *open_op = (checked_op){.name = name};
        writes_outside_ops += count_changes(NULL);
    }
    for (size_t i = 0; open_op && i < count; i++)
        name_block(open_op, &accesses[i]);
    pthread_mutex_unlock(&mutex);
}

void ebb_op_end(void) {
    if (--depth || !open_op)
        return;
    pthread_mutex_lock(&mutex);
    open_op->undeclared_writes = count_changes(open_op);
    pthread_mutex_unlock(&mutex);
    for (checked_use *use = open_op->uses; use < open_op->uses + open_op->use_count; use++)
        if (open_op->has_recipe && !use->freed && use->mode && use->mode != EBB_SIDE_EFFECT)
            use->after = copy_of(use->address, use->size_bytes);
    open_op = NULL;
}

void ebb_escape(const void *address) {
    checked_block *block = block_at(address);
    if (block)
        block->escaped = true;
}

int ebb_use_recipes(void) {
    return 1;
}

int ebb_op_offer_recipe(void) {
    return open_op && depth == 1 && (open_op->offered = true);
}

void ebb_op_set_recipe(const ebb_recipe *recipe) {
    open_op->recipe = *recipe;
    open_op->has_recipe = true;
}

void *ebb_replay_address(const void *address) {
    const checked_use *use = use_at(replayed, address);
    return use && use->after ? use->place + ((const char *)address - use->address) : NULL;
}

ebb_cuda_answer ebb_cuda_alloc(int device, size_t size_bytes, void *stream, void **block) {
    (void)device, (void)stream;
    *block = ebb_alloc(size_bytes);
    return *block ? EBB_CUDA_SERVED : EBB_CUDA_EXHAUSTED;
}

size_t ebb_cuda_free(void *block) {
    const checked_block *found = block_at(block);
    size_t size_bytes = found ? found->size_bytes : 0;
    ebb_free(block);
    return size_bytes;
}

int ebb_cuda_device_of(const void *address) {
    return block_at(address) ? 0 : -1;
}

void ebb_cuda_op_begin(const ebb_cuda_op *op) {
    if (gpu_end)
        ebb_op_begin(op->name, op->accesses, op->count);
}

void ebb_cuda_op_end(void) {
    if (gpu_end)
        ebb_op_end();
}

int ebb_cuda_op_offer_recipe(void) {
    return ebb_op_offer_recipe();
}

void ebb_cuda_op_set_recipe(const ebb_recipe *recipe) {
    ebb_op_set_recipe(recipe);
}

/* As under a plan. The adapter must get the results that a recipe needs by itself. */
int ebb_cuda_wants_results(void) {
    return 0;
}

static void *run_recipe(void *op) {
    replayed = op;
    bool failed = replayed->recipe.replay(replayed->recipe.context);
    replayed = NULL;
    return failed ? op : NULL;
}

EBB_API checked_outcome checker_replay(checked_op *op, checked_replay_options *given);
EBB_API void checker_start(void);
EBB_API int checker_has_escaped(const void *address);
EBB_API checked_op *checker_stop(int *count, int *unseen_writes);
EBB_API void checker_use_gpu(char *memory, size_t size_bytes);

checked_outcome checker_replay(checked_op *op, checked_replay_options *given) {
    options = *given;
    for (checked_use *use = op->uses; use < op->uses + op->use_count; use++) {
        bool is_read = !gpu_end && use->before && use->mode & EBB_READ;
        use->place =
            is_read ? copy_of(use->before, use->size_bytes) : filled(use->size_bytes, 0xa5);
        use->given = false;
    }
    pthread_mutex_lock(&mutex);
    count_changes(NULL);
    pthread_mutex_unlock(&mutex);
    void *failed;
    pthread_t thread;
    if (!options.on_new_thread)
        failed = run_recipe(op);
    else if (pthread_create(&thread, NULL, run_recipe, op) || pthread_join(thread, &failed))
        abort();
    pthread_mutex_lock(&mutex);
    checked_outcome outcome = failed                            ? FAILED
                              : count_changes(&(checked_op){0}) ? WROTE_ELSEWHERE
                                                                : SAME;
    pthread_mutex_unlock(&mutex);
    for (checked_use *use = op->uses; use < op->uses + op->use_count; use++) {
        if (outcome == SAME && !gpu_end && use->after &&
            memcmp(use->place, use->after, use->size_bytes) != 0)
            outcome = DIFFERS;
        discard(use->place);
    }
    *given = options;
    return outcome;
}

/* Forgets the ops that were logged before. */
void checker_start(void) {
    for (checked_op *op = ops; op < ops + op_count; op++) {
        if (op->recipe.release)
            op->recipe.release(op->recipe.context);
        for (int i = 0; i < op->use_count; i++) {
            discard(op->uses[i].before);
            discard(op->uses[i].after);
        }
        free(op->uses);
    }
    count_changes(NULL);
    op_count = writes_outside_ops = 0;
    logging = true;
}

int checker_has_escaped(const void *address) {
    return block_at(address)->escaped;
}

void checker_use_gpu(char *memory, size_t size_bytes) {
    gpu_free = memory;
    gpu_end = memory + size_bytes;
}

checked_op *checker_stop(int *count, int *unseen_writes) {
    logging = false;
    *unseen_writes = writes_outside_ops + count_changes(NULL);
    *count = op_count;
    return ops;
}
