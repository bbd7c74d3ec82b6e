/* The file that this process's events are for, when `record` was given a name with escapes. */
#ifndef EBB_LIB_RECORDER_OUTPUT_PATH_H
#define EBB_LIB_RECORDER_OUTPUT_PATH_H

#include <stdint.h>

/* Leaves the name in the spool and returns its number, or 0 if all processes share one file. If the
 * file could not be written, says why and exits with status 125, before the program has trained. */
uint64_t ebb_register_output(const char *spool);

#endif
