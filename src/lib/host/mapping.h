/* The state of the CPU backend, and the mapping of its pages onto frames (a memfd) or onto the swap
 * file. The functions are private to this folder. */
#ifndef EBB_LIB_HOST_MAPPING_H
#define EBB_LIB_HOST_MAPPING_H

#include "base/swap_file.h"
#include "lib/host/io_queue.h"
#include "lib/runtime/backend.h"

typedef struct {
    ebb_backend backend; /* first, so that a pointer to it is one to the host */
    int frames_fd;
    uint64_t frames_bytes;
    int pagemap_fd; /* -1 where the kernel does not tell which pages were written */
    ebb_swap_file file;
    uint64_t identity; /* of the files behind frames_fd and file */
    ebb_io_queue io_queues[2];
    bool warned;
    ebb_swap_file originals; /* of dropped blocks; opened when it is first needed */
    ebb_swap_file fork_file; /* during a fork */
    uint64_t fork_file_bytes;
    ebb_error fork_error;
} ebb_host;

/* Maps pages onto their frames, or with no frames onto the file. `flags` has MAP_SHARED or
 * MAP_PRIVATE. */
bool ebb_host_map(ebb_host *host, ebb_pages pages, int flags);

/* A hash of the inodes behind frames_fd and file; 0 if either is closed. */
uint64_t ebb_host_identify(const ebb_host *host);

/* Aborts if the program has closed our descriptors, whose numbers may now refer to its own
 * files. */
void ebb_host_check_files(const ebb_host *host);

/* Makes sure that the memfd holds these frames. */
bool ebb_host_make_frames(ebb_host *host, ebb_pages pages);

/* How many pages from the index-th on lie on consecutive frames. */
uint32_t ebb_host_run_length(ebb_pages pages, uint32_t index);

/* Warns about the first failure only, and returns false. */
bool ebb_host_warn_once(ebb_host *host, const char *what, int cause);

#endif
