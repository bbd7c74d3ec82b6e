/* The bandwidth and latency of the link between fast and slow memory: PCIe for a GPU, the disk for
 * the CPU. The link has one channel in each direction. */
#ifndef EBB_BASE_LINK_SPEED_H
#define EBB_BASE_LINK_SPEED_H

#include "base/error.h"

#include <stdint.h>

typedef enum { EBB_OUT, EBB_IN } ebb_direction;

typedef struct {
    uint64_t bytes_per_s[2];        /* by ebb_direction; zero when unknown */
    uint64_t duplex_bytes_per_s[2]; /* while the other channel is busy too */
    int64_t latency_ns;
} ebb_link;

/* "pcie3", "pcie4", "pcie5" or "RATE[,LATENCY]", as in "12GB/s,10us". */
ebb_status ebb_parse_link(const char *text, ebb_link *link, ebb_error *err);

/* Divides the bandwidth equally among `users`. */
void ebb_share_link(ebb_link *link, uint64_t users);

/* The rates and the latency, as text. */
typedef struct {
    char text[160];
} ebb_link_description;
ebb_link_description ebb_describe_link(const ebb_link *link);

/* The duration of one copy on an otherwise idle link. */
static inline double ebb_copy_ns(const ebb_link *link, ebb_direction direction, uint64_t bytes) {
    return (double)link->latency_ns + (double)bytes * 1e9 / (double)link->bytes_per_s[direction];
}

#endif
