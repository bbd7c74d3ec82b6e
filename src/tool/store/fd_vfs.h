/* A SQLite VFS that writes a database to an open file descriptor, with no locks and no journal. An
 * output has no name until it is complete (O_TMPFILE), and SQLite's own VFS cannot open such a
 * file: it resolves /proc/self/fd/N as a symbolic link. Building the database elsewhere and copying
 * it would need twice the disk space. */
#ifndef EBB_TOOL_STORE_FD_VFS_H
#define EBB_TOOL_STORE_FD_VFS_H

#include <sqlite3.h>

/* As sqlite3_open_v2, for reading and writing. Borrows the descriptor. SQLITE_FCNTL_LAST_ERRNO
 * gives the cause of a failed read or write. */
int ebb_sqlite_open_fd(int fd, sqlite3 **handle);

#endif
