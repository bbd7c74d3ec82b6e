/* A preloaded library that makes allocations or writes fail. It needs no privilege.
 *
 *   FAULT         alloc or write: that call fails. kill: SIGKILL before a write or removal.
 *                 full: the disk fills up
 *   FAULT_AT      which call, from 1; for full, the bytes of room
 *   FAULT_STAYS   if set, every later call fails too
 *   FAULT_IN      the name of the affected programs; for full, part of the affected paths
 *   FAULT_COUNTS  a file of two 64-bit counts that all processes share: calls, and faults
 *   FAULT_STACKS  a file that gets the 64-bit number of the first call from each call stack
 *   FAULT_LACKS   what file systems do not support: nameless (O_TMPFILE), or links */
#ifndef TESTS_DOUBLES_FAULTS_H
#define TESTS_DOUBLES_FAULTS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Each counts a call, and says whether it fails, with errno set. */
bool allocation_fails(void);
bool naming_fails(const char *path);

/* How many of the bytes may be written; errno is set if that is not all. */
size_t room_for(int fd, size_t size_bytes);

void open_stack_log(void);
void log_if_new_stack(uint64_t call);

void before_removal(void);
bool lacks(const char *feature);

#define EXPORT(name, function)                                                                     \
    __typeof__(function) exported_##name __asm__(#name)                                            \
        __attribute__((alias(#function), visibility("default")))

#endif
