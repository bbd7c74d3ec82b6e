/* File operations on a spool, the directory where a recorded program writes its events: reading its
 * small text files, and removing it. */
#ifndef EBB_TOOL_IMPORT_SPOOL_DIRECTORY_H
#define EBB_TOOL_IMPORT_SPOOL_DIRECTORY_H

#include <stdbool.h>

/* The contents of a small file in the spool, or NULL. Release with free. */
char *ebb_spool_read_file(const char *directory, const char *name);

/* Removal starts by marking the spool, so that what is left after a kill is never mistaken for a
 * recording. */
void ebb_spool_remove(const char *directory);
bool ebb_spool_is_partly_removed(const char *directory);

#endif
