/* The swap file for CPU memory: an unnamed file that bypasses the page cache, which would otherwise
 * keep the swapped data in memory. */
#ifndef EBB_BASE_SWAP_FILE_H
#define EBB_BASE_SWAP_FILE_H

#include "base/link_speed.h"

#include <stdbool.h>
#include <sys/uio.h>

typedef struct {
    int fd;
    bool direct; /* O_DIRECT; otherwise cached pages are flushed and dropped */
} ebb_swap_file;

/* EBBTIDE_SWAP_DIR, or /var/tmp. */
const char *ebb_swap_directory(void);

/* Private to the user, and deleted when closed. */
ebb_status ebb_swap_file_open(ebb_swap_file *file, ebb_error *err);

/* Writes or reads whole system pages. Returns 0 or an errno. Safe from any thread. */
int ebb_swap_file_copy(const ebb_swap_file *file, ebb_direction way, char *memory,
                       uint64_t offset_bytes, uint64_t size_bytes);

/* The same for consecutive bytes of the file and at most IOV_MAX buffers, in one request to the
 * disk. */
int ebb_swap_file_copy_buffers(const ebb_swap_file *file, ebb_direction way,
                               const struct iovec *buffers, size_t count, uint64_t offset_bytes);

/* Allocates and zeroes whole system pages on disk. Returns 0 or an errno. */
int ebb_swap_file_clear(const ebb_swap_file *file, uint64_t offset_bytes, uint64_t size_bytes);

/* Measures a swap file's bandwidth and latency. Takes a fraction of a second. */
ebb_status ebb_measure_disk_bandwidth(ebb_link *link, ebb_error *err);

#endif
