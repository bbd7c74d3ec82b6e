/* A process's rank in a distributed job, from the environment that torchrun, Slurm, Open MPI or
 * MPICH sets, and lists of ranks as users type them. */
#ifndef EBB_BASE_RANK_H
#define EBB_BASE_RANK_H

#include "base/error.h"

#include <stdbool.h>
#include <stdint.h>

#define EBB_MAX_RANK 9999999

/* All zeros is unknown. It is plain data, which passes through mapped files. */
typedef struct {
    uint32_t known; /* a launcher set the numbers; if not, the process counts as rank 0 */
    uint32_t number, local_number;
    uint32_t count, local_count; /* in the job and on the host; 0 if the launcher does not say */
    char host[68];
} ebb_rank;

/* From this process's environment. */
ebb_rank ebb_own_rank(void);

/* A list is "all", or numbers and ranges such as "0,4-7"; after "local:" they count within each
 * host. */
ebb_status ebb_check_ranks(const char *list, ebb_error *err);

/* NULL lists every rank. */
bool ebb_rank_is_listed(const char *list, const ebb_rank *rank);

#endif
