/* ebbtide's C API. A program that allocates through it, and says which blocks each op uses, can be
 * recorded with `ebbtide record` and run under a plan with `ebbtide run` or EBBTIDE_PLAN. Run any
 * other way, it gets ordinary aligned memory. Link with -lebbtide.
 *
 * Every function may be called from any thread, and none from a signal handler. */
#ifndef EBBTIDE_EBBTIDE_H
#define EBBTIDE_EBBTIDE_H

#include <stddef.h>

#ifdef __cplusplus
extern "C" {
#endif

#define EBB_API __attribute__((visibility("default")))
#define EBB_ALIGNMENT 64

typedef enum {
    EBB_READ = 1,
    EBB_WRITE = 2,
    EBB_READ_WRITE = 3,
    EBB_SIDE_EFFECT = 6, /* the op changes it, but its results do not depend on it */
} ebb_mode;

typedef struct {
    const void *address; /* anywhere in a block; other memory is ignored */
    ebb_mode mode;
} ebb_access;

/* A block that keeps its address for life, aligned to EBB_ALIGNMENT and not cleared. NULL for size
 * 0, and with errno ENOMEM when memory or the budget has run out. */
EBB_API void *ebb_alloc(size_t size_bytes);

/* Why this thread's last allocation failed, on the host or a GPU. If the budget was too small, it
 * names the op, what that needs at once, and a budget that would do. It lasts until the next. */
EBB_API const char *ebb_alloc_error(void);

/* Accepts NULL, and memory from malloc, which it passes to free. */
EBB_API void ebb_free(void *block);

/* An op uses the blocks that it names and those that it allocates, from its beginning to its end
 * on the same thread. An op inside another adds its blocks to the outer one. Using a block that
 * was not named gives the right result, but may be slow. The arguments are not kept. */
EBB_API void ebb_op_begin(const char *name, const ebb_access *accesses, size_t count);
EBB_API void ebb_op_end(void);

/* How to run an op again, so that a plan can drop its results and rebuild them later.
 *
 * `replay` must give the same bits each time, and return 0. It finds each block through
 * ebb_replay_address, and writes only the op's results or the block that the op updates. It may
 * allocate as the op did, and then gets the memory that is meant for those blocks. It is called on
 * any thread, from inside the library's functions or while the program waits for a dropped block,
 * so it must take no lock of the program's. `release` may be NULL. */
typedef struct {
    int (*replay)(void *context);
    void (*release)(void *context);
    void *context;
} ebb_recipe;

/* Promises, before the first op, that every op's modes include all its writes. Returns 0 if the
 * process follows a plan that was recorded without this call; no recipe is then asked for. */
EBB_API int ebb_use_recipes(void);

/* Says that the open op could be replayed. Such an op names each result, and only those, with
 * EBB_WRITE, which here means that it overwrites the whole block. It names a result that it
 * allocates in an op inside it. Or it has no result, and updates one block with EBB_READ_WRITE.
 * Returns nonzero if the library wants the recipe, which is then given before the op ends. */
EBB_API int ebb_op_offer_recipe(void);
EBB_API void ebb_op_set_recipe(const ebb_recipe *recipe);

/* Inside `replay`: where to find or put the byte that the op knew by this address. NULL for a side
 * effect's block, which a replay must leave alone. */
EBB_API void *ebb_replay_address(const void *address);

/* Pins bytes of a block for code that may use them at any time, such as a collective or an
 * io_uring. They are neither moved nor protected until they are taken back, with the same arguments
 * and by any thread. A large range may be sent to the swap file first, unless it is made inside an
 * op, which then uses the block. Calls nest. Other memory is ignored. A buffer that is given to one
 * of libc's calls, such as read or recv, is pinned automatically. */
EBB_API void ebb_lend(const void *address, size_t size_bytes);
EBB_API void ebb_take_back(const void *address, size_t size_bytes);

/* As ebb_lend, but the bytes are put in memory that a device's driver can pin, even if that takes
 * more than the budget. */
EBB_API void ebb_lend_to_device(const void *address, size_t size_bytes);

/* Says that a block's address has been given to code that names no accesses, which may keep it for
 * the rest of the block's life. The address is anywhere in a block of the host's or of a GPU's.
 * Other memory is ignored. */
EBB_API void ebb_escape(const void *address);

/* Marks the end of a training step. Without marks, steps are found by their repetition. */
EBB_API void ebb_step(void);

enum { EBB_FOR_HOST = 1, EBB_FOR_GPU = 2 };

/* Runs this process as `ebbtide run --plan PLAN --budget BUDGET` would; either may be NULL. Call it
 * before the first block is made or a GPU is used, and while no other thread calls the library.
 * Returns the memories above that it is for; 0, having changed nothing, if it has been told what to
 * do already; or -1, with a message in `why` that lasts until the next call. */
EBB_API int ebb_enable(const char *plan, const char *budget, const char **why);

/* Nonzero if this process is being recorded, or runs under a plan or a budget. */
EBB_API int ebb_is_active(void);

/* Which memories that applies to: EBB_FOR_HOST, EBB_FOR_GPU, both or neither. */
EBB_API int ebb_active_memories(void);

#ifdef __cplusplus
}
#endif

#endif
