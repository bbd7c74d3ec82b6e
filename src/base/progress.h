/* A progress line on standard error, if that is a terminal. It appears once the command has run for
 * a second. Call these from the main thread. */
#ifndef EBB_BASE_PROGRESS_H
#define EBB_BASE_PROGRESS_H

#include <stdint.h>

/* Until this is called the others do nothing, as in a program that hosts the library. */
void ebb_progress_allow(void);

/* Names the work, in place of any other. Only ebb_log may print until it ends. */
void ebb_progress_begin(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* How far the work has come. A total of 0 is unknown. */
void ebb_progress_count(uint64_t done_bytes, uint64_t total_bytes);

/* Erases the line. */
void ebb_progress_end(void);

#endif
