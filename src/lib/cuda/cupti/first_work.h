/* When each stream began its first work of an in-memory recording. Safe from any thread. */
#ifndef EBB_LIB_CUDA_CUPTI_FIRST_WORK_H
#define EBB_LIB_CUDA_CUPTI_FIRST_WORK_H

#include "protocol/spool_format.h"

#include <stdbool.h>

void ebb_note_recorded_work(unsigned recording, const ebb_spooled_work *work);

/* Whether some work that has been noted began before this, on the same stream. */
bool ebb_follows_recorded_work(unsigned recording, const ebb_spooled_work *work);

#endif
