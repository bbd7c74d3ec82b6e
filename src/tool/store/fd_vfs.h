/* SQLite on an open file, since a draft has no name. It takes no locks and keeps no journal. */
#ifndef EBB_TOOL_STORE_FD_VFS_H
#define EBB_TOOL_STORE_FD_VFS_H

#include <sqlite3.h>

/* As sqlite3_open_v2, for reading and writing. Borrows the descriptor. SQLITE_FCNTL_LAST_ERRNO
 * gives the cause of a failed read or write. */
int ebb_sqlite_open_fd(int fd, sqlite3 **handle);

#endif
