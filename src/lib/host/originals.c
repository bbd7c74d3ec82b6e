#include "lib/host/originals.h"

#include "base/alloc.h"
#include "base/numbers.h"
#include "lib/host/swap_space.h"

#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum { PIECE_BYTES = 2 << 20 };

static uint64_t whole_pages(const ebb_host *host, uint64_t size_bytes) {
    return ebb_round_up(size_bytes, host->backend.page_bytes);
}

bool ebb_host_save_original(ebb_host *host, ebb_extent block) {
    ebb_error err;
    ebb_host_check_files(host);
    if (host->originals.fd < 0 && ebb_swap_file_open(&host->originals, &err) != EBB_OK) {
        if (!host->warned)
            ebb_log("warning: %s", err.message);
        host->warned = true;
        return false;
    }
    int cause =
        ebb_swap_file_copy(&host->originals, EBB_OUT, host->backend.base + block.offset_bytes,
                           block.offset_bytes, whole_pages(host, block.size_bytes));
    host->original_count += !cause;
    return !cause || ebb_host_warn_once(host, "copy a block to check its rebuild", cause);
}

bool ebb_host_check_original(ebb_host *host, ebb_extent block) {
    uint64_t piece_bytes = whole_pages(host, PIECE_BYTES);
    char *piece =
        mmap(NULL, piece_bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    bool same = true;
    if (piece == MAP_FAILED)
        ebb_exit_out_of_memory();
    for (uint64_t done = 0; done < block.size_bytes; done += piece_bytes) {
        uint64_t at = block.offset_bytes + done;
        uint64_t size_bytes = EBB_MIN(piece_bytes, block.size_bytes - done);
        int cause =
            ebb_swap_file_copy(&host->originals, EBB_IN, piece, at, whole_pages(host, size_bytes));
        if (cause)
            ebb_host_abort("read a block's copy to check its rebuild", cause);
        if (memcmp(ebb_host_address(host, at), piece, size_bytes) != 0) {
            memcpy(ebb_host_address(host, at), piece, size_bytes);
            same = false;
        }
    }
    munmap(piece, piece_bytes);
    return same;
}

void ebb_host_discard_original(ebb_host *host, ebb_extent block) {
    uint64_t size_bytes = whole_pages(host, block.size_bytes);
    ebb_host_check_files(host);
    bool emptied = !--host->original_count && ftruncate(host->originals.fd, 0) == 0;
    if (!emptied && size_bytes >= EBB_MIN_HOLE_BYTES)
        fallocate(host->originals.fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE,
                  (off_t)block.offset_bytes, (off_t)size_bytes);
}
