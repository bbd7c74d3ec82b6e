/* The runtime's backend for CPU memory. Frames are pages of a memfd, and slow memory is a swap file
 * indexed by address. A block's address holds the right bytes at all times, whoever reads or writes
 * it. */
#ifndef EBB_LIB_HOST_BACKEND_H
#define EBB_LIB_HOST_BACKEND_H

#include "base/swap_file.h"
#include "lib/host/io_queue.h"
#include "lib/runtime/pager.h"

typedef struct {
    ebb_backend backend; /* first, so that a pointer to it is one to the host */
    int frames_fd;
    uint64_t frames_bytes;
    int pagemap_fd; /* -1 where the kernel does not tell which pages were written */
    ebb_swap_file file;
    uint64_t identity; /* of the files behind frames_fd and file */
    ebb_io_queue io_queues[2];
    bool warned;
    ebb_swap_file fork_file; /* during a fork */
    uint64_t fork_file_bytes;
    ebb_error fork_error;
} ebb_host;

ebb_status ebb_host_open(ebb_host *host, uint64_t page_bytes, ebb_error *err);
void ebb_host_close(ebb_host *host);

/* For the pager's `map_slow`. */
bool ebb_host_map_slow(ebb_backend *backend, uint32_t first, uint32_t count);

/* Starts read-ahead for swapped pages that are about to be used in place. They would otherwise be
 * read one system page at a time. */
void ebb_host_read_ahead(const ebb_host *host, ebb_page_range range);

/* Set once other processes may be reading the blocks with process_vm_readv. */
extern _Atomic bool ebb_host_has_readers;

/* Frames are shared across a fork, so the child gets a copy: begin, add each range that holds
 * blocks, fork, and end in both processes. The child must not use the backend again. */
void ebb_host_fork_copy_begin(ebb_host *host);
void ebb_host_fork_copy_add(ebb_backend *backend, ebb_page_range range, bool slow);
void ebb_host_fork_copy_end(ebb_host *host, bool child);

/* The rest is private to this folder. */

/* Maps pages onto their frames, or with no frames onto the file. `flags` has MAP_SHARED or
 * MAP_PRIVATE. */
bool ebb_host_map(ebb_host *host, ebb_pages pages, int flags);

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

int ebb_host_open_pagemap(const ebb_host *host);
bool ebb_host_move(ebb_backend *backend, ebb_direction direction, ebb_pages pages);
ebb_copy *ebb_host_start(ebb_backend *backend, ebb_direction direction, ebb_pages pages);
bool ebb_host_await(ebb_backend *backend, ebb_copy *copy);

#endif
