#include "static_backend.h"

#include "suites.h"

#include <sys/mman.h>
#include <unistd.h>

enum { SLOW, FAST, RESERVED_BYTES = 1 << 30 };

struct ebb_copy {
    ebb_direction way;
    ebb_pages pages;
    bool done;
};

static bool fails(static_backend *b) {
    return b->fail_one_in && below(&b->random, b->fail_one_in) == 0;
}

static off_t offset_in(const static_backend *b, int tier, ebb_pages pages, uint32_t index) {
    return (off_t)((tier == FAST ? pages.frames[index] : pages.first + index) *
                   b->backend.page_bytes);
}

static void point(static_backend *b, int tier, ebb_pages pages) {
    uint64_t page_bytes = b->backend.page_bytes;
    b->mappings++;
    for (uint32_t i = 0; i < pages.count; i++)
        EXPECT(mmap(b->backend.base + (pages.first + i) * page_bytes, page_bytes,
                    PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED, b->fds[tier],
                    offset_in(b, tier, pages, i)) != MAP_FAILED);
}

static void transfer(static_backend *b, ebb_direction way, ebb_pages pages) {
    int from = way == EBB_OUT ? FAST : SLOW;
    size_t page_bytes = b->backend.page_bytes;
    char *page = EBB_NEW(char, page_bytes);
    for (uint32_t i = 0; i < pages.count; i++) {
        EXPECT(pread(b->fds[from], page, page_bytes, offset_in(b, from, pages, i)) > 0);
        EXPECT(pwrite(b->fds[!from], page, page_bytes, offset_in(b, !from, pages, i)) > 0);
    }
    free(page);
}

static bool map(ebb_backend *self, ebb_pages pages) {
    if (fails((static_backend *)self))
        return false;
    point((static_backend *)self, FAST, pages);
    return true;
}

static void unmap(ebb_backend *self, uint32_t first, uint32_t count) {
    ((static_backend *)self)->mappings++;
    EXPECT(mprotect(self->base + first * self->page_bytes, count * self->page_bytes, PROT_NONE) ==
           0);
}

static bool move(ebb_backend *self, ebb_direction way, ebb_pages pages) {
    static_backend *b = (static_backend *)self;
    if (fails(b))
        return false;
    transfer(b, way, pages);
    point(b, way == EBB_OUT ? SLOW : FAST, pages);
    return true;
}

static ebb_copy *start(ebb_backend *self, ebb_direction way, ebb_pages pages) {
    static_backend *b = (static_backend *)self;
    if (fails(b))
        return NULL;
    ebb_copy *copy = EBB_NEW(ebb_copy, 1);
    *copy = (ebb_copy){way, pages, below(&b->random, 2)};
    if (copy->done)
        transfer(b, way, pages);
    return copy;
}

static bool await(ebb_backend *self, ebb_copy *copy) {
    bool failed = fails((static_backend *)self);
    if (!copy->done && !failed)
        transfer((static_backend *)self, copy->way, copy->pages);
    free(copy);
    return !failed;
}

static void expose(ebb_backend *self, uint32_t first, uint32_t count) {
    point((static_backend *)self, SLOW, (ebb_pages){first, count, NULL});
}

void static_backend_open(static_backend *b, uint64_t page_bytes, uint64_t seed) {
    *b = (static_backend){
        {mmap(NULL, RESERVED_BYTES, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0),
         RESERVED_BYTES, page_bytes, 64, false, map, unmap, move, start, await, .expose = expose},
        {memfd_create("slow", 0), memfd_create("fast", 0)},
        .random = seed,
    };
    EXPECT(b->backend.base != MAP_FAILED);
    EXPECT(!ftruncate(b->fds[SLOW], RESERVED_BYTES) && !ftruncate(b->fds[FAST], RESERVED_BYTES));
}

void static_backend_close(static_backend *b) {
    munmap(b->backend.base, RESERVED_BYTES);
    close(b->fds[SLOW]);
    close(b->fds[FAST]);
}
