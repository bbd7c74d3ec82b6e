/* This process's output file, when `ebbtide record -o` was given a path template such as
 * run.%r.db. */
#ifndef EBB_LIB_RECORDER_OUTPUT_PATH_H
#define EBB_LIB_RECORDER_OUTPUT_PATH_H

#include <stdint.h>

/* Writes the expanded path to the spool and returns its id, or 0 if all processes share one file.
 * If the path is not writable, prints why and exits with status 125, before any training. */
uint64_t ebb_register_output(const char *spool);

#endif
