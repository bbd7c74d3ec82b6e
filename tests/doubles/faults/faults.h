/* Preloaded, it makes allocations or writes fail, with no privilege.
 *
 *   FAULT        alloc or write: that call fails. kill: SIGKILL comes ahead of a write or removal.
 *                full: files run out of room
 *   FAULT_AT     which call, from 1; or for full, how many bytes there is room for
 *   FAULT_STAYS  if set, every later call fails too
 *   FAULT_IN     the name of the programs that suffer; or for full, a part of the files' paths
 *   FAULT_COUNTS  a file of two 64-bit counts, common to all processes: of calls, and of faults
 *   FAULT_STACKS a file that gets the 64-bit number of each call that comes by a new chain of calls
 *   FAULT_LACKS  what file systems cannot do: nameless (files), or links */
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
