/* A CRC-32 of a whole trace or plan file. SQLite has none of its own, so a flipped bit in a row
 * would otherwise give wrong figures. It is stored in the header's schema cookie, and applies only
 * while the header's change counter has a marker value. SQLite increments that counter on every
 * write, so a user can still edit the file with SQL, which turns the check off. */
#ifndef EBB_TOOL_STORE_CHECKSUM_H
#define EBB_TOOL_STORE_CHECKSUM_H

#include <sqlite3.h>
#include <stdbool.h>

/* Both return a SQLite result code. Call this one after the last commit. */
int ebb_checksum_write(sqlite3 *handle);

/* A file that has no checksum, or was edited with SQL since, is not a mismatch. */
int ebb_checksum_verify(sqlite3 *handle, bool *mismatch);

#endif
