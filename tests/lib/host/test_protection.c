#include "lib/host/backend.h"
#include "lib/host/protection.h"
#include "support/unit/suites.h"

#include <stdatomic.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum { PAGE_BYTES = 65536, PAGES = 12, BYTES = PAGES * PAGE_BYTES, MAX_BLOCKS = 64 };

typedef enum { WRITABLE, READ_ONLY, HIDDEN } protection;

typedef struct {
    ebb_extent extent;
    bool owns_pages;
    protection state;
} model_block;

typedef struct {
    ebb_host host;
    uint64_t random;
    uint32_t frames[PAGES];
    bool on_file[PAGES];
    model_block blocks[MAX_BLOCKS];
    uint32_t count;
    char bytes[BYTES];
    int scratch_fd;
} protection_model;

/* The kernel reports a fault, where the processor would raise a signal. */
static bool can_read(int scratch_fd, const char *address) {
    return pwrite(scratch_fd, address, 1, 0) == 1;
}

static bool can_write(int scratch_fd, char *address) {
    return can_read(scratch_fd, address) && pread(scratch_fd, address, 1, 0) == 1;
}

static ebb_pages pages_under(const protection_model *m, ebb_extent extent) {
    uint32_t first = (uint32_t)(extent.offset_bytes / PAGE_BYTES);
    uint32_t end = (uint32_t)ebb_divide_up(extent.offset_bytes + extent.size_bytes, PAGE_BYTES);
    return (ebb_pages){first, end - first, &m->frames[first]};
}

static void fill(protection_model *m, ebb_extent extent) {
    int value = (int)below(&m->random, 256);
    memset(ebb_host_address(&m->host, extent.offset_bytes), value, extent.size_bytes);
    memset(&m->bytes[extent.offset_bytes], value, extent.size_bytes);
}

static void open_model(protection_model *m, int seed) {
    ebb_error err;
    ck_assert_msg(ebb_host_open(&m->host, PAGE_BYTES, &err) == EBB_OK, "%s", err.message);
    m->random = seed;
    m->host.tried_cache = seed % 4 == 3;
    m->scratch_fd = memfd_create("scratch", 0);
    for (uint32_t page = 0, shift = below(&m->random, PAGES); page < PAGES; page++)
        m->frames[page] = (page + shift) % PAGES + page / 5 * PAGES;
    ck_assert(m->host.backend.map(&m->host.backend, (ebb_pages){0, PAGES, m->frames}));
    for (uint64_t at = 0; m->count < MAX_BLOCKS;) {
        bool owns_pages = below(&m->random, 3) == 0;
        uint64_t unit = owns_pages ? PAGE_BYTES : 64;
        ebb_extent extent = {ebb_round_up(at, unit),
                             1 + below(&m->random, below(&m->random, 2) ? 6000 : 3 * PAGE_BYTES)};
        at = extent.offset_bytes + ebb_round_up(extent.size_bytes, unit);
        if (at > BYTES)
            break;
        m->blocks[m->count++] = (model_block){extent, owns_pages, WRITABLE};
        fill(m, extent);
    }
}

static void check_block(protection_model *m, const model_block *block) {
    uint64_t first = block->extent.offset_bytes, end = first + block->extent.size_bytes;
    uint64_t unit = m->host.system_page_bytes;
    char *base = m->host.backend.base;
    EXPECT(memcmp(ebb_host_address(&m->host, first), &m->bytes[first], end - first) == 0);
    for (uint64_t at = first; at < end; at = (at / unit + 1) * unit) {
        bool is_edge = !block->owns_pages && (at % unit || at + unit > end);
        EXPECT(can_read(m->scratch_fd, base + at) == (block->state != HIDDEN));
        EXPECT(can_write(m->scratch_fd, base + at) ==
               (block->state == WRITABLE || (block->state == READ_ONLY && is_edge)));
    }
    EXPECT(block->state != READ_ONLY || !ebb_host_edges_changed(&m->host, block->extent));
}

static void move_some_pages(protection_model *m) {
    ebb_backend *backend = &m->host.backend;
    uint32_t first = below(&m->random, PAGES), end = first + 1;
    while (end < PAGES && m->on_file[end] == m->on_file[first] && below(&m->random, 4))
        end++;
    EXPECT(backend->move(backend, m->on_file[first] ? EBB_IN : EBB_OUT,
                         (ebb_pages){first, end - first, &m->frames[first]}));
    memset(&m->on_file[first], !m->on_file[first], end - first);
}

static void drop_and_restore(protection_model *m, model_block *block) {
    ebb_backend *backend = &m->host.backend;
    ebb_pages pages = pages_under(m, block->extent);
    backend->unmap(backend, pages.first, pages.count);
    ebb_host_hide(&m->host, block->extent);
    EXPECT(backend->map(backend, pages));
    memset(&m->on_file[pages.first], false, pages.count);
    block->state = HIDDEN;
    fill(m, block->extent);
}

/* Any byte of a protected block that can be written is noticed, and can be put back. */
static void write_past_protection(protection_model *m, const model_block *block) {
    char *memory = m->host.backend.base + block->extent.offset_bytes;
    uint64_t size_bytes = block->extent.size_bytes;
    uint64_t from_end = below(&m->random, EBB_MIN(size_bytes, m->host.system_page_bytes));
    char *byte = memory + (below(&m->random, 2) ? from_end : size_bytes - 1 - from_end);
    if (!can_write(m->scratch_fd, byte))
        return;
    ++*byte;
    EXPECT(ebb_host_edges_changed(&m->host, block->extent));
    ebb_host_restore_edges(&m->host, block->extent, memory);
}

static void change_block(protection_model *m, model_block *block) {
    uint32_t choice = below(&m->random, 3);
    if (block->state != READ_ONLY && choice) {
        ebb_host_write_protect(&m->host, block->extent, block->owns_pages);
        block->state = READ_ONLY;
    } else if (block->state == READ_ONLY && choice && block->owns_pages) {
        drop_and_restore(m, block);
    } else if (block->state == READ_ONLY && choice) {
        write_past_protection(m, block);
    } else {
        ebb_host_unprotect(&m->host, block->extent);
        block->state = WRITABLE;
        fill(m, block->extent);
    }
}

START_TEST(protection_and_bytes_last_through_every_move) {
    protection_model *m = EBB_NEW(protection_model, 1);
    open_model(m, _i);
    for (int i = 0; m->count && i < 150; i++) {
        if (below(&m->random, 4))
            change_block(m, &m->blocks[below(&m->random, m->count)]);
        else
            move_some_pages(m);
        for (uint32_t k = 0; k < m->count; k++)
            check_block(m, &m->blocks[k]);
    }
    for (uint32_t k = 0; k < m->count; k++)
        ebb_host_unprotect(&m->host, m->blocks[k].extent);
    close(m->scratch_fd);
    ebb_host_close(&m->host);
    free(m);
}
END_TEST

static atomic_bool stop_writing;
static _Atomic uint64_t attempts;

static void *try_to_write(void *address) {
    int scratch_fd = memfd_create("scratch", 0);
    for (; !stop_writing; attempts++)
        EXPECT(!can_write(scratch_fd, address));
    close(scratch_fd);
    return NULL;
}

/* With and without the cache of page table entries. */
START_TEST(a_protected_block_is_never_writable_while_it_moves) {
    static const uint32_t frames[] = {1, 2, 0};
    const ebb_pages pages = {0, 3, frames};
    const ebb_extent block = {0, UINT64_C(3) * PAGE_BYTES};
    ebb_host host;
    ebb_backend *backend = &host.backend;
    ebb_error err;
    ck_assert_msg(ebb_host_open(&host, PAGE_BYTES, &err) == EBB_OK, "%s", err.message);
    ck_assert(backend->map(backend, pages));
    if (_i)
        ebb_host_use_page_table_cache(&host);
    ebb_host_write_protect(&host, block, true);
    pthread_t thread;
    pthread_create(&thread, NULL, try_to_write, backend->base);
    for (int i = 0; i < 50 || attempts < 1000; i++) {
        EXPECT(backend->await(backend, backend->start(backend, EBB_OUT, pages)));
        EXPECT(backend->map(backend, (ebb_pages){3, 3, frames})); /* the frames' next user */
        backend->unmap(backend, 3, 3);
        EXPECT(backend->move(backend, EBB_IN, pages));
    }
    stop_writing = true;
    pthread_join(thread, NULL);
    ebb_host_unprotect(&host, block);
    ebb_host_close(&host);
}
END_TEST

void add_protection_tests(TCase *tests) {
    tcase_add_loop_test(tests, protection_and_bytes_last_through_every_move, 0, seeds(12, 200));
    tcase_add_loop_test(tests, a_protected_block_is_never_writable_while_it_moves, 0, 2);
}
