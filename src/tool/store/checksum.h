/* A checksum of every byte of a file, which holds until SQLite next writes to it. So damage is
 * found, and a user may still add an index or a table, or change a row.
 *
 * It uses two fields of SQLite's header that may have any value. The count of changes, which each
 * transaction raises, is set to a mark. The schema cookie is set to the file's CRC-32. */
#ifndef EBB_TOOL_STORE_CHECKSUM_H
#define EBB_TOOL_STORE_CHECKSUM_H

#include <sqlite3.h>
#include <stdbool.h>

/* Both return an SQLite code. This comes after the last commit. */
int ebb_checksum_write(sqlite3 *handle);

/* A file that has no seal, or has been written since, is not broken. */
int ebb_checksum_verify(sqlite3 *handle, bool *broken);

#endif
