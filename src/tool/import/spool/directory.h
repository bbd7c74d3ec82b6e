/* A spool as a directory: its small files, and its removal. */
#ifndef EBB_TOOL_IMPORT_SPOOL_DIRECTORY_H
#define EBB_TOOL_IMPORT_SPOOL_DIRECTORY_H

#include <stdbool.h>

/* What a small file in a spool holds, or NULL. Release with free. */
char *ebb_spool_read_file(const char *directory, const char *name);

/* A spool is spent from the moment that its removal begins, so that what a kill leaves of it is
 * never taken for a recording. */
void ebb_spool_remove(const char *directory);
bool ebb_spool_is_partly_removed(const char *directory);

#endif
